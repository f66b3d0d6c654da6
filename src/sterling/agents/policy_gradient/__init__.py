"""Agents that climb the gradient of a policy's value (Silver, lecture 7)."""
