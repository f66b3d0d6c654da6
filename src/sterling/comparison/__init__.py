"""Many seeded runs of several agents: what they are, where they run, and their results.

`arguments` and `grid` list the runs, `experiment` makes one, and `metrics` measures it. `executors`
chooses among threads, a `process_pool` and a `cluster`, and `workers` hands them the runs, or the
tasks of any other `job`. `store` keeps the runs in a folder, whose `manifest` holds `digests` of
the user's code.
"""
