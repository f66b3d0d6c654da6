"""Fixed policies, exploration, and the schedules of rates."""
