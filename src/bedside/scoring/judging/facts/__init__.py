"""The rubric `facts`: which of the wanted facts an answer has, and which of its claims the source supports."""
