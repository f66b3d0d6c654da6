"""Monte Carlo control: on-policy, with exploring starts, and off-policy."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.returns import Returns, default_time_limit, log_ratio
from sterling.agents.settings import Control
from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.models import MDP
from sterling.policies.exploration import Behavior, EpsilonGreedyChoice, State, random_action
from sterling.policies.given import GivenChoice
from sterling.policies.schedules import Schedule, Visits
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_THIS_ACTION, _FIRST_ACTIONS = range(2)


@dataclass(frozen=True, kw_only=True)
class MonteCarloControl(Control):
    """Monte Carlo control: acts on the returns that each action has led to.

    When an episode ends, each pair of state and action moves toward the return G that followed it:

        Q(S, A) ← Q(S, A) + α [G − Q(S, A)]

    By default its exploration fades, so that it is greedy in the limit (GLIE). With a `behavior`,
    it learns the greedy policy's values from every visit, by weighted importance sampling.

    Off-policy, the target policy is the one that was greedy during the episode. On a problem with
    no time limit, episodes are cut off after 1,000 steps, or after four for each state if that is
    more. `step_size=Visits()` gives the plain sample mean.

    References
    ----------
    Sutton and Barto (2018), sections 5.3 to 5.7. Silver, lecture 5.
    """

    first_visit: bool = setting(
        True, "True counts only the first visit to a pair in each episode, and False every visit."
    )
    exploring_starts: bool = setting(
        False, "Start each episode at a random state and action, and then act greedily."
    )

    # The returns of earlier, worse policies should be forgotten sooner than a mean forgets them.
    tabular_step: ClassVar[Visits] = Visits(scale=7)
    linear_step: ClassVar[Visits] = Visits(scale=50_000, per="step", start=0.05)
    # Ours, measured on Easy21, blackjack, Taxi and five more. It counts steps for the same reason
    # as ON_POLICY_EPSILON, and starts higher because Monte Carlo must find whole episodes that end.
    tabular_epsilon: ClassVar[Schedule] = Visits(scale=150_000, per="step")

    def time_limit(self, source: Source, discount: float) -> int | None:
        return default_time_limit(source)

    def to_train_on(self, model: MDP | None) -> MDP | None:
        if not self.exploring_starts:
            return model
        if model is None:
            raise SterlingError("exploring_starts needs a model, which can start in any state.")
        return model.replace(start=None)

    def new_behavior(self, task: Task) -> Behavior:
        if self.exploring_starts and not self._given_exploration():
            return EpsilonGreedyChoice(task.rate(0))
        return super().new_behavior(task)

    def build(self, task: Task) -> "OnPolicyMonteCarloRule | OffPolicyMonteCarloRule":
        q = self.new_q(task)
        behavior = self.new_behavior(task)
        if isinstance(behavior, GivenChoice):
            # Off-policy, a first visit seldom has any weight left, so every visit counts.
            sample_mean = self.step_size is None and self.is_tabular(task)
            returns = Returns.of(task, len(task.actions), False, sample_mean)
            return OffPolicyMonteCarloRule(q, behavior, returns, np.ones(1))
        returns = Returns.of(task, len(task.actions), self.first_visit, sample_mean=False)
        return OnPolicyMonteCarloRule(q, behavior, returns, np.full(2, self.exploring_starts))


@part
class OnPolicyMonteCarloRule(NamedTuple):
    q: Values
    behavior: Behavior
    returns: Returns
    at_random: Flags
    """Whether this action is uniformly random, and whether the first of each episode is."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        if self.at_random[_THIS_ACTION]:
            return random_action(actions, rng)
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """When the episode ends, Q(S_t, A_t) ← Q(S_t, A_t) + α [G_t − Q(S_t, A_t)] for each t."""
        episode = self.returns.episode
        episode.add(step, 0, 1.0)
        self.at_random[_THIS_ACTION] = step.last and self.at_random[_FIRST_ACTIONS]
        if not step.last:
            return
        G = self.behavior.expectation(self.q.at(step.next_state, step.next_actions))
        for t in range(episode.length() - 1, -1, -1):
            visit = episode.visit(t)
            G = visit.reward + visit.discount * G
            episode.note(t, G, 0.0)
        self.returns.average_into(self.q)


@part
class OffPolicyMonteCarloRule(NamedTuple):
    q: Values
    behavior: GivenChoice
    returns: Returns
    ratio: Floats
    """One item, ρ of the latest action."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """ρ = π(A | S) / b(A | S), where π is greedy. Q does not change within an episode."""
        action = self.behavior.draw(state, actions, rng)
        pi = 1.0 if action == self.q.at(state, actions).first_best() else 0.0
        self.ratio[0] = pi / self.behavior.probability(state, actions, action)
        return action

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S_t, A_t) is the mean of G_t, weighted by W = ρ_{t+1} ⋯ ρ_{T−1}."""
        episode = self.returns.episode
        episode.add(step, 0, self.ratio[0])
        if not step.last:
            return
        G = self.q.at(step.next_state, step.next_actions).best_value()
        log_weight = 0.0
        for t in range(episode.length() - 1, -1, -1):
            visit = episode.visit(t)
            G = visit.reward + visit.discount * G
            episode.note(t, G, log_weight)
            log_weight += log_ratio(visit.ratio)
        self.returns.average_into(self.q)
