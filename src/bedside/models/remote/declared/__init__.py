"""`endpoint/NAME`: any HTTP endpoint, declared in bedside.toml by a template and the paths into its reply."""
