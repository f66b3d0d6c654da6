"""The peers' side of each workload, which runs in an environment of its own."""
