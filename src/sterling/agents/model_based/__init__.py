"""Agents that learn a model, and plan with it (Silver, lectures 8 and 9)."""
