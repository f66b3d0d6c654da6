"""Off-policy evaluation, and safe policy improvement, from a log."""
