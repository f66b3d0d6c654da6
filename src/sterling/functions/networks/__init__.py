"""Networks, and the batches and optimizers through which they learn."""
