"""Natural actor-critic (Kakade 2002; Bhatnagar et al. 2009; Silver, lecture 7)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.actor import GradientObjective, PolicyParameters
from sterling.agents.policy_gradient.actor_critic import Bootstrapped
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.running_rms import Magnitude
from sterling.functions.networks.kinds import Neural
from sterling.functions.values import trace_for
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Kind, Task
from sterling.training.unused import Unused


@dataclass(frozen=True, kw_only=True)
class NaturalActorCritic(Bootstrapped):
    """Fits the advantage as u·ψ, with compatible features, so that u is the natural gradient."""

    advantage_step_size: float = setting(
        0.02, "The share of its error that u·ψ typically corrects."
    )
    update_every: int = setting(20, "The steps between moves of the policy.")

    linear_pace: ClassVar[tuple[float, float]] = (0.03, 20_000)
    network_step: ClassVar[float] = 0.01
    moves_all_weights: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("advantage_step_size", self.advantage_step_size, 0, 1, above=True)
        checks.count("update_every", self.update_every)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        optimizer = self.function.optimizer if isinstance(self.function, Neural) else "sgd"
        if optimizer not in ("sgd", Neural.optimizer) and self.critic_function is not None:
            because = "its policy moves by plain SGD, and its critic has a function of its own"
            fix = "Leave it out of function."
            yield Unused(type(self).__name__, "optimizer", optimizer, because, fix)

    def chosen(self, task: Task) -> Kind:
        """Adam would turn the step away from u, so a policy's network moves by plain SGD."""
        function = super().chosen(task)
        return replace(function, optimizer="sgd") if isinstance(function, Neural) else function

    def build(self, task: Task) -> "NaturalRule":
        policy = self.new_actor(task)._replace(
            tempered=False, sizes=Magnitude.over(10_000 * (self.step_size is None))
        )
        psi = trace_for(policy.theta)
        return NaturalRule(
            *(policy, self.new_v(task), psi, np.zeros_like(psi.amount)),
            *(float(self.advantage_step_size), Magnitude.over(1_000), int(self.update_every)),
            *(np.zeros(1, np.int64), *self.new_objective(task)),
        )


@part
class NaturalRule(NamedTuple):
    policy: PolicyParameters
    v: Any
    psi: Any
    u: Floats
    share: float
    lengths: Magnitude
    update_every: int
    steps: Integers
    objective: GradientObjective
    gain: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """u ← u + β I (δ − u·ψ) ψ;  θ ← θ + α u"""
        policy, psi, state = self.policy, self.psi, step.state
        value, ahead = self.v.value(state, 0), self.v.value(step.next_state, 0)
        error = self.objective.error(step, value, ahead, self.gain)
        self.v.move_toward(state, 0, value + error)

        psi.clear()
        psi.add_each(state, policy.score, 1.0)
        beta = self.beta(psi.squared_length()) * self.objective.weight(step)
        psi.add_into(self.u, beta * (policy.sizes.scaled(error) - psi.inner(self.u)))
        self.steps[0] += 1
        if self.steps[0] % self.update_every == 0:
            policy.theta.add_vector(self.u, policy.theta.next_step_size(state, 0))

    def beta(self, squared_length: float) -> float:
        """It suits the typical ψ, and never overshoots for a rare large one."""
        self.lengths.add(math.sqrt(squared_length))
        return 1 / max(self.lengths.size() ** 2 / self.share, squared_length, 1e-3)
