"""Least-squares TD(λ)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling import checks
from sterling.agents import settings
from sterling.agents.importance_sampling import new_policies
from sterling.agents.multistep.settings import TRACE_DECAY, check_trace_decay
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.exploration import State
from sterling.policies.forms import PolicyLike
from sterling.policies.given import Policies
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent, setting
from sterling.training.task import Task

_MOST_FEATURES = 5_000
"""Ours. The matrix A then takes 200 MB."""

_RANK_CUTOFF = 1e-12
"""Ours. Directions in which A is smaller than this, relative to its largest, count as unseen."""


@dataclass(frozen=True, kw_only=True)
class LSTD(Agent):
    """Least-squares TD(λ): solves for the fixed point of TD(λ) on all the steps so far.

    It has no step size. It sums A and b, and solves A w = b when it is asked for values:

        z ← γλz + x;  A ← A + z (x − γx′)ᵀ;  b ← b + R z

    References
    ----------
    Bradtke and Barto (1996). Boyan (2002). Sutton and Barto (2018), section 9.8. Silver, lecture 6.
    """

    initial_value: ArrayLike = setting(0.0, settings.INITIAL_VALUE)
    function: Table | Linear | None = setting(
        None, "What holds the values: Table(), or Linear(...) with at most 5,000 features."
    )
    behavior: "PolicyLike | None" = setting(None, settings.BEHAVIOR)
    policy: "PolicyLike" = setting("random", settings.POLICY)
    trace_decay: float = setting(0.0, TRACE_DECAY)
    regularization: float = setting(
        0.0, "A number that is added to the diagonal of A, to hold the weights near their start."
    )

    takes_logs: ClassVar[bool] = True
    is_monitored: ClassVar[bool] = False  # Its values are solved for only when they are read.

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.check_value_settings(self.initial_value, self.function, self.behavior)
        settings.check_policy_to_evaluate(self.policy)
        settings.require_linear(self.function, "LSTD")
        check_trace_decay(self.trace_decay)
        checks.number("regularization", self.regularization, 0)

    def target(self) -> PolicyLike:
        return self.policy

    def learns_q(self, rule: object) -> bool:
        return False

    def build(self, task: Task) -> "LSTDRule":
        v = task.state_values(0.0, self.initial_value, self.function)
        size = len(v.weights)
        if size > _MOST_FEATURES:
            raise SterlingError(
                f"LSTD keeps a square matrix, so it takes at most {_MOST_FEATURES:,} features, not "
                f"{size:,}. Give a function with fewer, or use TD."
            )
        return LSTDRule(
            v=v,
            policies=new_policies(task, self.policy, self.behavior),
            z=trace_for(v),
            trace_decay=float(self.trace_decay),
            A=np.zeros((size, size)),
            b=np.zeros(size),
        )

    def learned(self, rule: "LSTDRule") -> Values:
        """Solve A w = b. A weight that the steps do not settle stays near its start."""
        from scipy.linalg import lstsq

        if not np.isfinite(rule.A).all():
            raise SterlingError("LSTD's sums have overflowed. Lower trace_decay.")
        weights = rule.v.weights.copy()
        seen = np.flatnonzero(rule.A.any(axis=1))
        if len(seen):
            A = rule.A[np.ix_(seen, seen)] + self.regularization * np.eye(len(seen))
            residual = rule.b[seen] - rule.A[seen] @ weights[:, 0]
            weights[seen, 0] += lstsq(A, residual, _RANK_CUTOFF, lapack_driver="gelsy")[0]
        return rule.v._replace(weights=weights)


@part
class LSTDRule(NamedTuple):
    v: Values
    """The features, and the first weights, which the rule never changes."""
    policies: Policies
    z: Trace
    trace_decay: float
    A: Floats
    b: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """z ← ρ (γλz + x);  A ← A + z (x − γx′)ᵀ;  b ← b + R z"""
        if step.first:
            self.z.clear()
        self.z.add(step.state, 0, 1.0)
        self.z.decay(self.policies.ratio())
        self.z.add_outer(self.A, step.state, 1.0)
        self.z.add_outer(self.A, step.next_state, -step.discount)
        self.z.add_into(self.b, step.reward)
        self.z.decay(step.discount * self.trace_decay)
