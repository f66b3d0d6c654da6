"""Agents that learn from their own searches."""
