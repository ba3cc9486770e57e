"""Hugging Face models in this process. Only `model` may be imported without torch."""
