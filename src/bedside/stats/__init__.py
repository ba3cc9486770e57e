"""Intervals and tests, computed from tallies alone."""
