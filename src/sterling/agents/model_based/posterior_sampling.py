"""Posterior sampling for reinforcement learning (PSRL)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.model_based.layers import Layers
from sterling.agents.model_based.optimism import Optimistic
from sterling.agents.model_based.sparse_model import SparseModel
from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.policies.distributions import ActionMasks
from sterling.policies.exploration import argmax
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_MOST_TRANSITIONS = 10_000_000
"""Ours. The counts and the drawn model then take up to 200 MB."""

_STEPS_PER_PERIOD = 50
"""Ours. A model is kept for up to 1/50 of the steps so far, so that draws grow rare."""

# Ours: the tolerances of value iteration, as shares of the rewards' range.
_ACTING_TOLERANCE = 1e-2
_REPORTING_TOLERANCE = 1e-6

_TINY = 1e-300
"""Keeps a sum of gamma draws above 0."""

_ROUNDING = 1e-11
"""Means of equal rewards can differ by this share of them."""

_SO_FAR, _NEXT_DRAW = range(2)
_TERMINATED = -1


@dataclass(frozen=True, kw_only=True)
class PosteriorSampling(Optimistic):
    """Posterior sampling (PSRL): Thompson sampling for MDPs.

    It draws one model from its posterior, solves it, and follows its best policy for a while:

        p(· | s, a) ~ Dirichlet(N(s, a, ·) + the prior's step);  r(s, a) ~ Normal

    The prior is one step that paid R_max, and led to a state drawn at random from those that have
    been met. Termination counts as one more state. While each state has always been the same
    number of steps from termination, the prior keeps to that. A model is drawn anew sooner if the
    visits to some state and action have doubled.

    Until then, a model is kept for more periods, up to 2% of the steps so far. `q` holds the action
    values of the observed frequencies. States × actions × states may be at most 10,000,000.

    Rewards are measured from `best_reward` in units of their range, so their scale does not change
    what the agent does. Nor does their offset, if episodes never terminate or if each state has a
    fixed number of steps left. In other problems an offset changes which policy is best, because it
    changes what it is worth to go on.

    References
    ----------
    Strens (2000). Osband, Russo and Van Roy (2013). Ouyang, Gagrani, Nayyar and Jain (2017).
    """

    period: int | None = setting(
        None, "The smallest number of steps between draws of a model. By default, 1 / (1 − γ)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None:
            checks.count("period", self.period)

    def build(self, task: Task) -> "PosteriorRule":
        task.refuse_games("PosteriorSampling")
        states, actions = task.shape
        max_reward = self.max_reward(task)
        if states * states * actions > _MOST_TRANSITIONS:
            raise SterlingError(
                "PosteriorSampling keeps a count for every state, action and next state, and "
                f"takes at most {_MOST_TRANSITIONS:,} of those. Use RMax."
            )
        return PosteriorRule(
            max_reward=max_reward,
            discount=task.discount,
            period=int(self.period or math.ceil(1 / (1 - task.discount))),
            steps=np.zeros(2, np.int64),
            unit=np.ones(1),
            offered=ActionMasks.of(np.ones((states, actions), bool)),
            counts=np.zeros((states, actions, states + 1)),
            paid=np.zeros((states, actions)),
            squares=np.zeros((states, actions)),
            visits_to_double=np.ones((states, actions)),
            q=np.zeros((states, actions)),
            v=np.zeros(states + 1),
            scratch_visits=np.zeros((states, actions)),
            scratch_met=np.zeros(states + 1, INDEX),
            scratch_layers=Layers.empty(states),
            scratch_model=SparseModel.empty(states, actions, most_outcomes=states + 2),
        )

    def steps_to_pause(self, rule: "PosteriorRule") -> int:
        return max(int(rule.steps[_NEXT_DRAW] - rule.steps[_SO_FAR]), 0) + 1

    def learned(self, rule: "PosteriorRule") -> Floats:
        """The optimal values of the maximum-likelihood model, not of the one that was drawn."""
        q = np.full_like(rule.q, -np.inf)
        _solve_observed_model(rule._replace(q=q, v=np.zeros_like(rule.v), unit=rule.unit.copy()))
        q[~rule.counts.any(axis=(1, 2))] = 0
        # An action that was never tried ranks below all the others.
        was_tried = np.isfinite(q)
        return np.where(was_tried, q, q[was_tried].min() - 1)


@part
class PosteriorRule(NamedTuple):
    """A drawn model measures rewards from R_max, in units of their range."""

    max_reward: float
    discount: float
    period: int
    steps: Integers
    """The steps so far, and the step of the next draw."""
    unit: Floats
    """One item, the range of the rewards when it was last measured."""
    offered: ActionMasks
    counts: Floats
    """N(s, a, s′). The last s′ stands for termination."""
    paid: Floats
    """The sum of each pair's rewards."""
    squares: Floats
    """The sum of their squared distances from R_max."""
    visits_to_double: Floats
    """The visits that each pair lacks to have twice as many as it had at the latest draw."""
    q: Floats
    v: Floats
    scratch_visits: Floats
    """N(s, a) at the latest draw."""
    scratch_met: Integers
    """The states that have been met, with termination if it has been."""
    scratch_layers: Layers
    scratch_model: SparseModel

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        self.offered.keep(state, actions)
        now = self.steps[_SO_FAR]
        if now >= self.steps[_NEXT_DRAW]:
            self.draw_model(state, rng)
            self.scratch_model.value_iteration(
                self.offered, self.discount, _ACTING_TOLERANCE, self.q, self.v
            )
            periods = max(1, now // _STEPS_PER_PERIOD // self.period)
            self.steps[_NEXT_DRAW] = now + periods * self.period
        return argmax(self.q[state], actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        next_state = _TERMINATED if step.discount == 0 else step.next_state
        self.counts[step.state, step.action, next_state] += 1
        self.paid[step.state, step.action] += step.reward
        self.squares[step.state, step.action] += (step.reward - self.max_reward) ** 2
        self.steps[_SO_FAR] += 1
        self.visits_to_double[step.state, step.action] -= 1
        if self.visits_to_double[step.state, step.action] == 0:
            # The model is out of date, so the current period is its last.
            steps_left = max(self.steps[_NEXT_DRAW] - self.steps[_SO_FAR], 0)
            self.steps[_NEXT_DRAW] = self.steps[_SO_FAR] + steps_left % self.period

    def draw_model(self, current_state: int, rng: Generator) -> None:
        """A Dirichlet draw is a draw of independent gammas, divided by their sum."""
        model = self.scratch_model
        self.measure()
        met = self.scratch_met[: self.list_states_met(current_state)]
        layered = self.count_layered(met)
        for state in range(self.q.shape[0]):
            for action in range(self.q.shape[1]):
                pair = model.begin(state, action)
                counts = self.counts[state, action]
                for next_state in range(len(counts)):
                    if counts[next_state]:
                        model.add(pair, next_state, rng.standard_gamma(counts[next_state]))
                prior_weight = rng.standard_gamma(1.0) + _TINY
                if layered:
                    prior_state = self.scratch_layers.draw_next(state, layered, rng)
                else:
                    prior_state = met[int(rng.random() * len(met))]
                model.add(pair, prior_state, prior_weight)
                prior_share = prior_weight / model.end(pair)
                model.rewards[state, action] = self.draw_reward(state, action, prior_share, rng)
                self.visits_to_double[state, action] = max(self.scratch_visits[state, action], 1.0)
        # After termination every step pays 0.
        self.v[_TERMINATED] = -self.max_reward / self.unit[0] / (1 - self.discount)

    def count_layered(self, met: Integers) -> int:
        """The number of states in layers, or 0 unless every state that has been met is in one.

        A prior that skipped a layer would gain or lose the rewards' offset by it.
        """
        size = self.scratch_layers.find(self.counts)
        for state in met:
            if not self.scratch_layers.has(state):
                return 0
        return size

    def draw_reward(self, state: int, action: int, prior_share: float, rng: Generator) -> float:
        """The prior's step pays R_max, and adds one deviation as large as the rewards' range."""
        visits = self.scratch_visits[state, action]
        unit = self.unit[0]
        mean = (self.paid[state, action] / visits - self.max_reward) / unit if visits else 0.0
        squares = max(self.squares[state, action] / unit**2 - visits * mean**2, 0.0)
        standard_error = math.sqrt(squares + 1) / (visits + 1)
        return (1 - prior_share) * mean + standard_error * rng.standard_normal()

    def measure(self) -> None:
        """Count each pair's visits, and find the range of the mean rewards and R_max."""
        lowest = highest = self.max_reward
        for state in range(self.q.shape[0]):
            for action in range(self.q.shape[1]):
                visits = 0.0
                for count in self.counts[state, action]:
                    visits += count
                self.scratch_visits[state, action] = visits
                if visits:
                    lowest = min(lowest, self.paid[state, action] / visits)
                    highest = max(highest, self.paid[state, action] / visits)
        if highest - lowest > _ROUNDING * abs(highest):
            self.unit[0] = highest - lowest
        else:  # Every step pays the same, so all that can matter is when the episode ends.
            self.unit[0] = abs(highest) or 1.0

    def list_states_met(self, current_state: int) -> int:
        """Returns their number. The prior leads only to these, as others may be out of reach."""
        size = 0
        endings = 0.0
        for state in range(self.q.shape[0]):
            visits = 0.0
            for action in range(self.q.shape[1]):
                visits += self.scratch_visits[state, action]
                endings += self.counts[state, action, _TERMINATED]
            if visits or state == current_state:
                self.scratch_met[size] = state
                size += 1
        if endings:
            self.scratch_met[size] = len(self.q)
            size += 1
        return size


@kernel
def _solve_observed_model(rule: PosteriorRule) -> None:
    """Solve the model of the observed frequencies. An untried action is worth −∞ in it."""
    model = rule.scratch_model
    rule.measure()
    for state in range(rule.q.shape[0]):
        for action in range(rule.q.shape[1]):
            pair = model.begin(state, action)
            counts = rule.counts[state, action]
            for next_state in range(len(counts)):
                if counts[next_state]:
                    model.add(pair, next_state, counts[next_state])
            visits = model.end(pair)
            model.rewards[state, action] = rule.paid[state, action] / visits if visits else -np.inf
    tolerance = _REPORTING_TOLERANCE * rule.unit[0]
    model.value_iteration(rule.offered, rule.discount, tolerance, rule.q, rule.v)
