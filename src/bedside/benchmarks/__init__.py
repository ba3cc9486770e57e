"""The tasks: built-in sets, and those that users describe in a file."""
