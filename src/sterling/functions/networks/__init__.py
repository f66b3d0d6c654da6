"""Neural networks, and the optimizers through which they learn."""
