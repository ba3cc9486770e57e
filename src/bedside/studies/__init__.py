"""A study: a grid of models, tasks and options on the same cases."""
