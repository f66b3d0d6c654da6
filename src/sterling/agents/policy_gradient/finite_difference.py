"""Policy gradient by finite differences (Kohl and Stone 2004; Silver, lecture 7)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.actor import PolicyParameters
from sterling.agents.policy_gradient.settings import PolicyGradientAgent, faded
from sterling.agents.returns import patience
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Kind, Task

MOST_WEIGHTS = 10_000


@dataclass(frozen=True, kw_only=True)
class FiniteDifference(PolicyGradientAgent):
    """Tries each weight a little higher and lower for an episode. It is the slow baseline."""

    perturbation: float = setting(0.3, "ε: how far each weight is moved either way.")

    linear_pace: ClassVar[tuple[float, float]] = (0.05, 100_000)
    moves_all_weights: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("perturbation", self.perturbation, 0, above=True)

    def chosen(self, task: Task) -> Kind:
        return task.function(self.function)

    def time_limit(self, source: Source, discount: float) -> int | None:
        return faded(discount) or patience(source)

    def build(self, task: Task) -> "FiniteDifferenceRule":
        task.refuse_games("FiniteDifference")
        tried = self.new_actor(task)
        if not isinstance(tried.theta, Values) or tried.theta.weights.size > MOST_WEIGHTS:
            raise SterlingError(
                "FiniteDifference spends two episodes on each weight, so it takes a table or "
                f"linear features with at most {MOST_WEIGHTS:,} weights. Use Reinforce."
            )
        theta = Values.of(tried.theta.features, tried.theta.weights.copy(), tried.theta.step_size)
        counts = np.zeros(theta.weights.size), np.zeros(1, np.int64), np.zeros(2)
        rule = FiniteDifferenceRule(theta, tried, float(self.perturbation), *counts)
        rule.perturb()
        return rule

    def learned(self, rule: Any) -> None:
        return None

    def actor(self, rule: Any) -> tuple[Any, Any]:
        return rule.theta, rule.tried.distribution


@part
class FiniteDifferenceRule(NamedTuple):
    theta: Values
    tried: PolicyParameters
    epsilon: float
    gradient: Floats
    trial: Integers
    """Trials 2k and 2k + 1 raise and lower weight k."""
    running: Floats
    """The episode's return so far, and γ^t."""

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.tried.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """∂J / ∂θ_k ≈ [J(θ + ε u_k) − J(θ − ε u_k)] / 2ε. After all k, θ ← θ + α ∇J."""
        G, weight = (0.0, 1.0) if step.first else (self.running[0], self.running[1])
        self.running[0], self.running[1] = G + weight * step.reward, weight * step.discount
        if not step.last:
            return
        k, lowered = self.trial[0] // 2, self.trial[0] % 2
        slope = self.running[0] / (2 * self.epsilon)
        self.gradient[k] = self.tried.sizes.scaled(self.gradient[k] - slope) if lowered else slope
        self.trial[0] = (self.trial[0] + 1) % (2 * len(self.gradient))
        self.tried.theta.scratch_flat[k] = self.theta.scratch_flat[k]
        if self.trial[0] == 0:
            alpha = self.theta.next_step_size(step.state, 0)
            self.theta.add_vector(self.gradient, alpha)
            self.tried.theta.add_vector(self.gradient, alpha)
        self.perturb()

    def perturb(self) -> None:
        k, lowered = self.trial[0] // 2, self.trial[0] % 2
        self.tried.theta.scratch_flat[k] += -self.epsilon if lowered else self.epsilon
