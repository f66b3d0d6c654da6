"""Natural actor-critic (Kakade 2002; Bhatnagar et al. 2009; Silver, lecture 7)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient import objectives
from sterling.agents.policy_gradient.actor import (
    CriticReport,
    GradientObjective,
    ParameterizedPolicy,
)
from sterling.agents.policy_gradient.settings import (
    ADVANTAGE_WINDOW,
    AgentWithCritic,
    discounted_time_limit,
)
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.kinds import Neural
from sterling.functions.networks.values import NetworkTrace, NetworkValues
from sterling.functions.running_rms import RunningRMS
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.exploration import State
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.function_factory import FunctionKind
from sterling.training.task import Task
from sterling.training.unused import Unused

# These are ours.
_SCORE_WINDOW = 1_000
_LEAST_SQUARED_NORM = 1e-3
"""ψ vanishes as the policy becomes deterministic, and u's step size must stay finite."""


@dataclass(frozen=True, kw_only=True)
class NaturalActorCritic(AgentWithCritic):
    """Natural actor-critic, with compatible function approximation (Kakade 2002).

    It fits the advantage as u·ψ, where ψ = ∇ log π(A | S). The weights u are then the natural
    gradient, along which the policy moves.

    The policy moves by plain SGD even if it is a network. An update moves the weights of all
    states, so a schedule for `step_size` must count steps or episodes.

    With the objective "start_value" and no time limit, an episode is cut off once γᵗ is 0.001.

    Examples
    --------
    >>> agent = sl.NaturalActorCritic(update_every=50)
    """

    objective: str = setting("start_value", objectives.OBJECTIVE_HELP)
    gain_step_size: float = setting(0.002, objectives.GAIN_STEP_SIZE_HELP)
    advantage_step_size: float = setting(
        0.02, "The share of its error that the advantage u·ψ typically corrects in one step."
    )
    update_every: int = setting(20, "The number of steps between updates of the policy.")

    linear_step_size: ClassVar[float] = 0.03
    network_step_size: ClassVar[float] = 0.01
    moves_all_weights: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        objectives.check_objective(self.objective, self.gain_step_size)
        checks.number("advantage_step_size", self.advantage_step_size, 0, 1, above=True)
        checks.count("update_every", self.update_every)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        yield from objectives.unused_gain_step_size(self, self.objective)
        optimizer = self.function.optimizer if isinstance(self.function, Neural) else "sgd"
        if optimizer not in ("sgd", Neural.optimizer) and self.critic_function is not None:
            because = "its policy moves by plain SGD, and its critic has a function of its own"
            fix = "Leave it out of function."
            yield Unused(type(self).__name__, "optimizer", optimizer, because, fix)

    @property
    def averages(self) -> bool:
        return self.objective == "average_reward"

    def time_limit(self, source: Source, discount: float) -> int | None:
        return discounted_time_limit(discount) if self.objective == "start_value" else None

    def _policy_function(self, task: Task) -> FunctionKind:
        """Adam would turn the step away from u, so a policy's network moves by plain SGD."""
        function = super()._policy_function(task)
        return replace(function, optimizer="sgd") if isinstance(function, Neural) else function

    def build(self, task: Task) -> "NaturalRule":
        # ψ must be the true score. SGD does not adapt to the scale of rewards, even in a network.
        window = ADVANTAGE_WINDOW if self.step_size is None else 0
        policy = self._new_policy(task)._replace(
            scales_by_variance=False, advantage_rms=RunningRMS.over(window)
        )
        psi = trace_for(policy.theta)
        return NaturalRule(
            policy=policy,
            v=self._new_critic(task),
            psi=psi,
            u=np.zeros_like(psi.entries),
            advantage_step_size=float(self.advantage_step_size),
            score_rms=RunningRMS.over(_SCORE_WINDOW),
            update_every=int(self.update_every),
            steps=np.zeros(1, np.int64),
            objective=objectives.new_objective(task, self.objective, self.gain_step_size),
            gain=np.zeros(1),
            report=CriticReport.of(task),
        )


@part
class NaturalRule(NamedTuple):
    policy: ParameterizedPolicy
    v: Values | NetworkValues
    psi: Trace | NetworkTrace
    """∇ log π(A | S), with respect to θ."""
    u: Floats
    advantage_step_size: float
    score_rms: RunningRMS
    """The typical norm of ψ."""
    update_every: int
    steps: Integers
    objective: GradientObjective
    gain: Floats
    report: CriticReport

    def act(self, state: State, actions: Integers, rng: Generator) -> object:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """u ← u + β I (δ − u·ψ) ψ;  θ ← θ + α u"""
        policy, psi = self.policy, self.psi
        value = self.v.value(step.state, 0)
        next_value = self.v.value(step.next_state, 0)
        td_error = self.objective.td_error(step, value, next_value, self.gain)
        self.report.sample(value, td_error)
        self.v.move_toward(step.state, 0, value + td_error)

        psi.clear()
        psi.add_each(step.state, policy.score, 1.0)
        beta = self.next_beta(psi.squared_norm()) * self.objective.weight(step)
        advantage = policy.advantage_rms.normalize(td_error)
        psi.add_into(self.u, beta * (advantage - psi.inner(self.u)))

        self.steps[0] += 1
        if self.steps[0] % self.update_every == 0:
            policy.theta.add_vector(self.u, policy.theta.next_step_size(step.state, 0))

    def next_beta(self, squared_norm: float) -> float:
        """A step size that suits the typical ψ, and never overshoots for a rare large one."""
        self.score_rms.add(math.sqrt(squared_norm))
        typical = self.score_rms.value() ** 2 / self.advantage_step_size
        return 1 / max(typical, squared_norm, _LEAST_SQUARED_NORM)
