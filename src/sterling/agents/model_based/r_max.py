"""R-max."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.model_based.optimism import Optimistic
from sterling.agents.model_based.prioritized_sweeping import Sweeper
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions.values import Values
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_TOLERANCE = 1e-4
"""Ours. Planning stops when the values are right to about this share of R_max."""

_MOST_BACKUPS = 1_000_000
"""Ours. This limits the planning in one step, and any backups that are left wait for the next."""


@dataclass(frozen=True, kw_only=True)
class RMax(Optimistic):
    """R-max: explores by assuming that whatever it does not know yet pays the most.

    It acts greedily on the optimal values of a model in which a pair is known after m visits:

        Q(s, a) = R_max / (1 − γ)                          while N(s, a) < m
        Q(s, a) = Σ p̂(s′ | s, a) [r̂ + γ max_a′ Q(s′, a′)]  afterward

    Once a pair is known, its model stays as those m visits showed it. `q` stays optimistic about
    the pairs with fewer visits.

    References
    ----------
    Brafman and Tennenholtz (2002). Silver, lecture 9.
    """

    visits: int = setting(50, "m: the number of visits after which a state and action are known.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("visits", self.visits)

    def build(self, task: Task) -> "RMaxRule":
        r_max = self.max_reward(task)
        # Where every reward is negative, the best that can happen is that the episode ends at once.
        v_max = max(r_max / (1 - task.discount), r_max)
        sweeper = Sweeper.of(
            task,
            initial_value=task.source.sign * v_max,
            threshold=_TOLERANCE * (1 - task.discount) * (abs(r_max) or 1),
            unknown_until=self.visits - 1,
        )
        return RMaxRule(sweeper)

    def learned(self, rule: "RMaxRule") -> Values:
        return rule.sweeper.q


@part
class RMaxRule(NamedTuple):
    sweeper: Sweeper

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        self.sweeper.model.meet(state, actions)
        return self.sweeper.q.at(state, actions).best_action(rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """A known pair keeps the model of its first m steps. It plans when one becomes known."""
        pair = self.sweeper.model.pair(step.state, step.action)
        if not self.sweeper.is_known(pair):
            self.sweeper.model.update(step)
            self.sweeper.prioritize(pair)
        self.sweeper.sweep(_MOST_BACKUPS)
