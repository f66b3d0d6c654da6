"""Policies that a person can read: if-then rules from a solution, and a user's rule, tuned."""
