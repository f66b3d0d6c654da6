"""Actor-critic, with each critic and objective of Silver's lecture 7."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient import objectives
from sterling.agents.policy_gradient.actor import (
    CriticReport,
    GradientObjective,
    ParameterizedPolicy,
)
from sterling.agents.policy_gradient.settings import AgentWithCritic, discounted_time_limit
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.networks.values import NetworkTrace, NetworkValues
from sterling.functions.values import Trace, Values, ZeroValues, trace_for
from sterling.policies.distributions import Softmax
from sterling.policies.exploration import State
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused


@dataclass(frozen=True, kw_only=True)
class ActorCritic(AgentWithCritic):
    """One-step actor-critic, or actor-critic with eligibility traces.

    It moves the policy at each step, by a critic's estimate of how good the action was.

    On a table, its default step size and entropy bonus are those that `Reinforce` describes. With
    the critics "q" and "advantage", Q learns by expected SARSA. They need finite actions, and
    refuse more than a million joint actions.

    With the objective "start_value" and no time limit, an episode is cut off once γᵗ is 0.001.

    Examples
    --------
    >>> agent = sl.ActorCritic(trace_decay=0.8)
    """

    objective: str = setting("start_value", objectives.OBJECTIVE_HELP)
    gain_step_size: float = setting(0.002, objectives.GAIN_STEP_SIZE_HELP)
    critic: str = setting(
        "td", "What judges an action: td (the TD error), q, or advantage (Q − V)."
    )
    trace_decay: float = setting(0.0, "λ, for the traces of the TD critic and of its actor.")

    network_step_size: ClassVar[float] = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        objectives.check_objective(self.objective, self.gain_step_size)
        checks.number("trace_decay", self.trace_decay, 0, 1)
        checks.choice("critic", self.critic, ("td", "q", "advantage"))
        if self.trace_decay and self.critic != "td":
            raise SterlingError("trace_decay goes with critic='td'.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        yield from objectives.unused_gain_step_size(self, self.objective)

    @property
    def averages(self) -> bool:
        return self.objective == "average_reward"

    @property
    def takes_action_parts(self) -> bool:
        return self.critic == "td"

    def time_limit(self, source: Source, discount: float) -> int | None:
        return discounted_time_limit(discount) if self.objective == "start_value" else None

    def build(self, task: Task) -> "TDActorCriticRule | QActorCriticRule":
        policy = self._new_policy(task)
        objective = objectives.new_objective(task, self.objective, self.gain_step_size)
        if self.critic == "td":
            v = self._new_critic(task, self.trace_decay)
            return TDActorCriticRule(
                policy=policy,
                v=v,
                z_w=trace_for(v),
                z_theta=trace_for(policy.theta),
                trace_decay=float(self.trace_decay),
                objective=objective,
                gain=np.zeros(1),
                report=CriticReport.of(task),
            )
        return QActorCriticRule(
            policy=policy,
            q=task.action_values(self._critic_step_size(task), 0.0, self._critic_function(task)),
            baseline=self._new_critic(task) if self.critic == "advantage" else ZeroValues(0),
            objective=objective,
            gain=np.zeros(1),
            softmax=Softmax(np.zeros(len(task.actions))),
            report=CriticReport.of(task),
        )

    def learns_q(self, rule: object) -> bool:
        return self.critic != "td"

    def learned(self, rule: Any) -> Values | NetworkValues:
        return rule.v if self.critic == "td" else rule.q


@part
class TDActorCriticRule(NamedTuple):
    policy: ParameterizedPolicy
    v: Values | NetworkValues
    z_w: Trace | NetworkTrace
    z_theta: Trace | NetworkTrace
    trace_decay: float
    objective: GradientObjective
    gain: Floats
    report: CriticReport

    def act(self, state: State, actions: Integers, rng: Generator) -> object:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """z_w ← γλ z_w + β ∇v;  z_θ ← γλ z_θ + α I ψ;  w ← w + δ z_w;  θ ← θ + δ z_θ"""
        v, policy = self.v, self.policy
        if step.first:
            self.z_w.clear()
            self.z_theta.clear()
        value = v.value(step.state, 0)
        next_value = v.value(step.next_state, 0)
        td_error = self.objective.td_error(step, value, next_value, self.gain)
        self.report.sample(value, td_error)
        weight = self.objective.weight(step)
        policy.entropy_step(step.state, weight)

        beta = v.next_step_size(step.state, 0)
        self.z_w.add(step.state, 0, beta)
        alpha = policy.theta.next_step_size(step.state, 0)
        self.z_theta.add_each(step.state, policy.score, alpha * weight)

        v.add_trace(self.z_w, td_error)
        policy.theta.add_trace(self.z_theta, policy.scaled(td_error, alpha))
        self.z_w.decay(step.discount * self.trace_decay)
        self.z_theta.decay(step.discount * self.trace_decay)


@part
class QActorCriticRule(NamedTuple):
    policy: ParameterizedPolicy
    q: Values | NetworkValues
    baseline: Values | NetworkValues | ZeroValues
    objective: GradientObjective
    gain: Floats
    softmax: Softmax
    """It holds π(· | S′)."""
    report: CriticReport

    def act(self, state: State, actions: Integers, rng: Generator) -> object:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """θ ← θ + α I [Q(S, A) − V(S)] ψ, where V is 0 for the Q critic.

        Q and V both move toward R + γ Σ_a π(a | S′) Q(S′, a), the target of expected SARSA.
        """
        q, policy = self.q, self.policy
        next_value = self.expected_next_value(step)
        value = q.value(step.state, step.action)
        target = value + self.objective.td_error(step, value, next_value, self.gain)
        advantage = value - self.baseline.value(step.state, 0)
        self.report.sample(value, target - value)
        weight = self.objective.weight(step)
        policy.entropy_step(step.state, weight)
        policy.policy_step(step.state, policy.score, weight, advantage)
        q.move_toward(step.state, step.action, target)
        self.baseline.move_toward(step.state, 0, target)

    def expected_next_value(self, step: Transition) -> float:
        """Σ_a π(a | S′) Q(S′, a)"""
        if len(step.next_actions) == 0:
            return 0.0
        preferences = self.policy.theta.at(step.next_state, step.next_actions).values
        probabilities = self.softmax.scratch
        self.softmax.probabilities(preferences, step.next_actions, probabilities)
        values = self.q.at(step.next_state, step.next_actions).values
        total = 0.0
        for action in step.next_actions:
            total += probabilities[action] * values[action]
        return total
