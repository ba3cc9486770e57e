"""Models behind a server: one retry loop, and a dialect for each API."""
