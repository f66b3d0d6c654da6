"""PPO's defaults, which depend on the function and on the actions. They are ours.

Those for networks were chosen on CartPole, Acrobot, Pendulum and Walker2d.
"""

from typing import NamedTuple

from sterling.policies.schedules import Schedule, Visits


class Defaults(NamedTuple):
    rollout_steps: int
    """Over all the envs."""
    epochs: int
    minibatches: int
    trace_decay: float
    step_sizes: tuple[Schedule, Schedule]
    """Those of a network for the policy and for the critic. Any other function has its own."""


def _fading(start: float, scale: int) -> Visits:
    return Visits(scale, "step", start=start, end=start / 10)


NETWORK = Defaults(1_024, 4, 8, 0.95, (_fading(1e-3, 200_000), _fading(3e-3, 200_000)))

LINEAR = NETWORK._replace(trace_decay=0.9)

GAUSSIAN_NETWORK = Defaults(2_048, 10, 16, 0.95, (_fading(3e-4, 500_000), _fading(1e-3, 500_000)))
"""A step of the same size moves a narrow Gaussian much further than it does a softmax."""
