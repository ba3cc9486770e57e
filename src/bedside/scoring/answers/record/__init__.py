"""A record: several fields in one reply, each with its own kind of answer and its own reference."""
