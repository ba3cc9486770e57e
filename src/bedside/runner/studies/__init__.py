"""Studies: many runs from one file, planned so that no call is paid for twice."""
