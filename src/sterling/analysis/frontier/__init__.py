"""The policies that cannot be improved in one of two measures without losing in the other.

Inside this package a *point* holds a policy's two totals, each with the sign at which more is
better.
"""
