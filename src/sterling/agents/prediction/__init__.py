"""Agents that learn the values of a given policy (Silver, lectures 4 and 6)."""
