"""Many seeded runs of several agents: what they are, where they run, and their results."""
