"""The version of the built-in readers and scorers."""

# Raise it with any change that gives a stored reply another answer or score. Stored runs are then scored again.
SCORING_VERSION = 3

# The version of tallies, summaries and reviews that name none, and of the scorers that never change.
FIRST_SCORING_VERSION = 1
