"""Least-squares TD(λ) (Bradtke and Barto 1996; Boyan 2002; Silver, lecture 6)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.settings import Prediction
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.given import OffPolicy, OnPolicy
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

MOST_FEATURES = 5_000


@dataclass(frozen=True, kw_only=True)
class LSTD(Prediction):
    """Solves for the weights at which TD(λ) would come to rest on the steps so far."""

    trace_decay: float = setting(0.0, "λ, from 0 to 1.")
    regularization: float = setting(0.0, "Added to the diagonal, to hold weights near their start.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_linear("LSTD")
        checks.number("trace_decay", self.trace_decay, 0, 1)
        checks.number("regularization", self.regularization, 0)

    def build(self, task: Task) -> "LSTDRule":
        v = task.state_values(0.0, self.initial_value, self.function)
        if (size := len(v.weights)) > MOST_FEATURES:
            raise SterlingError(
                f"LSTD keeps a square matrix, so it takes at most {MOST_FEATURES:,} features, not "
                f"{size:,}. Give a function with fewer, or use TD."
            )
        sums = np.zeros((size, size)), np.zeros(size)
        return LSTDRule(v, self.new_policies(task), trace_for(v), float(self.trace_decay), *sums)

    def learned(self, rule: "LSTDRule") -> Values:
        """A w = b. Where the steps do not settle a weight, it stays as near its start as it can."""
        from scipy.linalg import lstsq

        weights, seen = rule.v.weights.copy(), np.flatnonzero(rule.A.any(axis=1))
        if not np.isfinite(rule.A).all():
            raise SterlingError("LSTD's sums have overflowed. Lower trace_decay.")
        if len(seen):
            A = rule.A[np.ix_(seen, seen)] + self.regularization * np.eye(len(seen))
            lacking = rule.b[seen] - rule.A[seen] @ weights[:, 0]
            weights[seen, 0] += lstsq(A, lacking, 1e-12, lapack_driver="gelsy")[0]
        return rule.v._replace(weights=weights)


@part
class LSTDRule(NamedTuple):
    v: Values
    policies: OnPolicy | OffPolicy
    z: Trace
    trace_decay: float
    A: Floats
    b: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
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
