"""Agents that maximize each reward alone (Silver, lecture 9)."""
