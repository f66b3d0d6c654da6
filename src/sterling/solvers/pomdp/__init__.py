"""Solving POMDPs. A lower bound is a set of vectors, each the value of a plan in every state."""
