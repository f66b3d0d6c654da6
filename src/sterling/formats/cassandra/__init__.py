"""Cassandra's text format for POMDPs and MDPs."""
