"""From a work-up and its final answer to scores."""
