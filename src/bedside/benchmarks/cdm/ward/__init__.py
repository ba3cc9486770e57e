"""The ward: reading an order, and carrying it out."""
