"""Where envs put their action masks."""

MASK_KEY = "action_mask"
"""The usual name of a mask, in an env's info or in its observation."""


def mask_in(observation: object) -> object:
    """The mask that a Dict observation carries, or None."""
    return observation.get(MASK_KEY) if isinstance(observation, dict) else None
