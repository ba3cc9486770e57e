"""A simulated patient who must be asked: the history, the model that answers from it, the record and its scores."""
