"""Policy gradient by finite differences (Kohl and Stone 2004; Silver, lecture 7)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.actor import ParameterizedPolicy
from sterling.agents.policy_gradient.settings import PolicyGradientAgent, discounted_time_limit
from sterling.agents.returns import default_time_limit
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.distributions import Distribution
from sterling.policies.exploration import State
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.function_factory import FunctionKind
from sterling.training.task import Task

MOST_WEIGHTS = 10_000

_RETURN, _DISCOUNT = range(2)


@dataclass(frozen=True, kw_only=True)
class FiniteDifference(PolicyGradientAgent):
    """Policy gradient by finite differences, the slow baseline (Kohl and Stone 2004).

    It runs one episode with each weight a little higher, and one with it a little lower. It takes
    a table or linear features with at most 10,000 weights.

    An update moves the weights of all states, so a schedule for `step_size` must count steps or
    episodes.

    Examples
    --------
    >>> agent = sl.FiniteDifference(perturbation=0.1)
    """

    perturbation: float = setting(0.3, "ε: how far each weight is moved either way.")

    linear_step_scale: ClassVar[float] = 100_000
    moves_all_weights: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("perturbation", self.perturbation, 0, above=True)

    def _policy_function(self, task: Task) -> FunctionKind:
        return task.function(self.function)

    def time_limit(self, source: Source, discount: float) -> int | None:
        return discounted_time_limit(discount) or default_time_limit(source)

    def build(self, task: Task) -> "FiniteDifferenceRule":
        task.refuse_games("FiniteDifference")
        perturbed = self._new_policy(task)
        theta = perturbed.theta
        if not isinstance(theta, Values) or theta.weights.size > MOST_WEIGHTS:
            raise SterlingError(
                "FiniteDifference spends two episodes on each weight, so it takes a table or "
                f"linear features with at most {MOST_WEIGHTS:,} weights. Use Reinforce."
            )
        rule = FiniteDifferenceRule(
            theta=Values.of(theta.features, theta.weights.copy(), theta.step_size),
            perturbed=perturbed,
            epsilon=float(self.perturbation),
            gradient=np.zeros(theta.weights.size),
            trial=np.zeros(1, np.int64),
            episode_so_far=np.zeros(2),
        )
        rule.perturb()
        return rule

    def learned(self, rule: object) -> None:
        return None

    def actor(self, rule: Any) -> tuple[Values, Distribution]:
        return rule.theta, rule.perturbed.distribution


@part
class FiniteDifferenceRule(NamedTuple):
    theta: Values
    perturbed: ParameterizedPolicy
    """The policy that acts. One of its weights differs from θ."""
    epsilon: float
    gradient: Floats
    trial: Integers
    """Trial 2k raises weight k, and trial 2k + 1 lowers it."""
    episode_so_far: Floats
    """The return so far, and γ^t."""

    def act(self, state: State, actions: Integers, rng: Generator) -> object:
        return self.perturbed.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """∂J / ∂θ_k ≈ [J(θ + ε u_k) − J(θ − ε u_k)] / 2ε. After all k, θ ← θ + α ∇J."""
        so_far = self.episode_so_far
        if step.first:
            so_far[_RETURN] = 0.0
            so_far[_DISCOUNT] = 1.0
        so_far[_RETURN] += so_far[_DISCOUNT] * step.reward
        so_far[_DISCOUNT] *= step.discount
        if not step.last:
            return

        k = self.trial[0] // 2
        term = so_far[_RETURN] / (2 * self.epsilon)
        if self.is_raised():
            self.gradient[k] = term
        else:
            self.gradient[k] = self.perturbed.advantage_rms.normalize(self.gradient[k] - term)
        self.perturbed.theta.scratch_flat[k] = self.theta.scratch_flat[k]

        self.trial[0] = (self.trial[0] + 1) % (2 * len(self.gradient))
        if self.trial[0] == 0:
            alpha = self.theta.next_step_size(step.state, 0)
            self.theta.add_vector(self.gradient, alpha)
            self.perturbed.theta.add_vector(self.gradient, alpha)
        self.perturb()

    def is_raised(self) -> bool:
        return self.trial[0] % 2 == 0

    def perturb(self) -> None:
        k = self.trial[0] // 2
        self.perturbed.theta.scratch_flat[k] += self.epsilon if self.is_raised() else -self.epsilon
