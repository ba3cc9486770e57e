"""Reading answers out of replies, and turning them into tallies."""
