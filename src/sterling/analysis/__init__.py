"""Decision analysis: what else there is to ask of a model, besides its optimal policy."""
