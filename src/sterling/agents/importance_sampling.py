"""Off-policy learning: the coverage that it needs, and the ratios ρ = π(A | S) / b(A | S)."""

import numpy as np

from sterling.arrays import Floats, frozen
from sterling.errors import SterlingError
from sterling.policies.forms import PolicyLike
from sterling.policies.given import Logged, OffPolicy, OnPolicy, Policies
from sterling.simulators.replayed import LogSource
from sterling.training.task import Task

LOG_HAS_A_BEHAVIOR = (
    "A log has its own behavior, so it takes no behavior=, true online traces or "
    "online forward view."
)

_LARGEST_DISCOUNT = 0.999
"""Ours. The check of a log's support solves a discounted model, so it needs a discount below 1."""


def new_policies(task: Task, policy: PolicyLike, behavior: "PolicyLike | None") -> Policies:
    """The part that chooses a prediction agent's actions, and gives the ratio of each."""
    if isinstance(task.source, LogSource):
        ratios = _logged_ratios(task, task.source, policy, behavior)
        return Logged(frozen(ratios), frozen(task.source.simulator.cursor))
    if behavior is None:
        return OnPolicy(task.policy_part(policy))
    require_coverage(task, policy, behavior)
    return OffPolicy(task.policy_part(policy), task.policy_part(behavior), np.ones(1))


def largest_ratio(task: Task, policy: PolicyLike, behavior: "PolicyLike | None") -> float:
    """The largest ρ that can occur, and at least 1."""
    if isinstance(task.source, LogSource):
        return float(_logged_ratios(task, task.source, policy, behavior).max(initial=1))
    if behavior is None:
        return 1.0
    if not task.is_finite or task.is_called(behavior):
        # The ratios cannot be listed. This is their bound under a uniform behavior.
        return len(task.actions)
    pi = task.policy_table(policy)
    b = task.policy_table(behavior)
    return float((pi[b > 0] / b[b > 0]).max(initial=1))


def require_coverage(task: Task, policy: "PolicyLike | None", behavior: PolicyLike) -> None:
    """Refuse a behavior that never takes an action which the target policy may take.

    A `policy` of None is the greedy one, which may come to take any action. Policies that cannot
    be listed are not checked here.
    """
    if not task.is_finite or task.is_called(behavior) or task.is_called(policy):
        return
    needed = task.available()
    if policy is not None:
        needed = needed & (task.policy_table(policy) > 0)
    taken = task.policy_table(behavior) > 0
    is_defined = taken.any(axis=1, keepdims=True)
    missing = np.argwhere(needed & is_defined & ~taken)
    if len(missing):
        state, action = missing[0]
        raise SterlingError(
            f"behavior never takes the action {task.actions[action]!r} in state "
            f"{task.states.decode(state)!r}, and the policy that is learned about may."
        )


def supported_ratios(source: LogSource, policy: PolicyLike, discount: float) -> Floats:
    """ρ for each row of a log. It refuses a policy whose actions the log does not show."""
    from sterling.offline.study import Study  # It is slow to import.

    return Study(source.log, min(discount, _LARGEST_DISCOUNT)).ratios(policy)


def _logged_ratios(
    task: Task, source: LogSource, policy: PolicyLike, behavior: "PolicyLike | None"
) -> Floats:
    if behavior is not None:
        raise SterlingError(LOG_HAS_A_BEHAVIOR)
    if task.ratios is None:
        task.ratios = supported_ratios(source, policy, task.discount)
    return task.ratios
