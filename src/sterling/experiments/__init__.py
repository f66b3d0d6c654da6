"""The verbs that put agents, policies and problems together."""
