"""Monte Carlo control (Silver, lecture 5; Sutton and Barto 2018, sections 5.3 to 5.7)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.returns import Returns, logarithm, patience
from sterling.agents.settings import Control
from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.models import MDP
from sterling.policies.exploration import Behavior, EpsilonGreedyChoice
from sterling.policies.given import GivenChoice
from sterling.policies.schedules import Schedule, Visits
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class MonteCarloControl(Control):
    """Acts on the returns that each action has led to, with exploration that fades (GLIE).

    With a `behavior`, it learns the greedy policy's values from every visit, by weighted
    importance sampling.
    """

    first_visit: bool = setting(True, "False counts every visit to a pair in an episode.")
    exploring_starts: bool = setting(False, "Start from any state and action, and then be greedy.")

    linear_pace: ClassVar[tuple[float, float]] = (0.05, 50_000)
    tabular_epsilon: ClassVar[Schedule] = Visits(scale=100, per="state", power=0.5)

    # The returns of earlier, worse policies should be forgotten sooner than a mean forgets them.
    tabular_scale: ClassVar[float] = 4

    def time_limit(self, source: Source, discount: float) -> int | None:
        return patience(source)

    def to_train_on(self, model: MDP | None) -> MDP | None:
        if not self.exploring_starts:
            return model
        if model is None:
            raise SterlingError("exploring_starts needs a model, which can start in any state.")
        return model.replace(start=None)

    def build(self, task: Task) -> Any:
        q = self.new_q(task)
        mean = self.step_size is None and self.behavior is not None and self.is_tabular(task)
        unexplored = (
            self.exploring_starts and self.epsilon is self.temperature is self.behavior is None
        )
        behavior = EpsilonGreedyChoice(task.rate(0)) if unexplored else self.new_behavior(task)
        # Off-policy, a first visit seldom has any weight left.
        first_visit = self.first_visit and self.behavior is None
        returns = Returns.of(task, len(task.actions), first_visit, mean)
        if isinstance(behavior, GivenChoice):
            return OffPolicyRule(q, behavior, returns, np.ones(1))
        return OnPolicyRule(q, behavior, returns, np.array([self.exploring_starts] * 2))


@part
class OnPolicyRule(NamedTuple):
    q: Values
    behavior: Behavior
    returns: Returns
    at_random: Flags
    """Whether this action, and whether the first of each episode, is uniformly random."""

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        if self.at_random[0]:
            return actions[int(rng.random() * len(actions))]
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [G − Q(S, A)], when the episode ends."""
        episode = self.returns.episode
        episode.add(step, 0, 1.0)
        self.at_random[0] = step.last and self.at_random[1]
        if step.last:
            G = self.behavior.expectation(self.q.at(step.next_state, step.next_actions))
            for t in range(episode.length() - 1, -1, -1):
                G = episode.visit(t).reward + episode.visit(t).discount * G
                episode.note(t, G, 0.0)
            self.returns.average_into(self.q)


@part
class OffPolicyRule(NamedTuple):
    q: Values
    behavior: GivenChoice
    returns: Returns
    ratio: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        """ρ = π(A | S) / b(A | S), where π is greedy. Q does not change within an episode."""
        action = self.behavior.draw(state, actions, rng)
        greedy = self.q.at(state, actions).first_best()
        self.ratio[0] = (action == greedy) / self.behavior.chance(state, actions, action)
        return action

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S_t, A_t) is the mean of G_t weighted by W = ρ_{t+1} ⋯ ρ_{T−1}."""
        episode = self.returns.episode
        episode.add(step, 0, self.ratio[0])
        if step.last:
            G, log_weight = self.q.at(step.next_state, step.next_actions).best_value(), 0.0
            for t in range(episode.length() - 1, -1, -1):
                visit = episode.visit(t)
                G = visit.reward + visit.discount * G
                episode.note(t, G, log_weight)
                log_weight += logarithm(visit.ratio)
            self.returns.average_into(self.q)
