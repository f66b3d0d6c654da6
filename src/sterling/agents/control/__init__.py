"""Agents that learn action values, and act greedily on them (Silver, lectures 5 and 6)."""
