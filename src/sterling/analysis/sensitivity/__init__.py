"""Sensitivity analysis: how values and decisions depend on a model's uncertain parameters.

`parameters` draws them. `scenarios` builds a model for each set of them, `batches` evaluates many
such models at once, and `running` chooses where. `one_way` moves one parameter at a time. `choice`
compares the policies, for the `result` and for its `cost_effectiveness`.
"""
