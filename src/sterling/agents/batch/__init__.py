"""Agents that learn from a whole log at once (Silver, lecture 6)."""
