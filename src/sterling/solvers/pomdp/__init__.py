"""Solving POMDPs.

An *alpha vector* holds the value, in every state, of one conditional plan: a first action, and a
plan to go on with after each observation. A set of them is both a policy and a lower bound.
"""
