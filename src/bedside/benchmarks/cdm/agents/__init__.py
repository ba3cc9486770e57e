"""Agents: each works a case up on the ward, and returns its final answer."""
