"""The library: one function for each command. `bedside` exports the public ones."""
