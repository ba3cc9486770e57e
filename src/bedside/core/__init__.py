"""The vocabulary that every other layer shares. Nothing here reads, writes or connects."""
