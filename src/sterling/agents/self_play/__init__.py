"""Agents that learn from their own search, above all by playing a game against themselves."""
