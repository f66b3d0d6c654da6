"""Actor-critics for continuous actions, which learn off-policy from a replay buffer."""
