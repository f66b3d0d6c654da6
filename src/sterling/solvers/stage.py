"""The decisions of a solution at one step, and how the other actions compare with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.policies.fixed import Policy
from sterling.solvers.criteria.average import keeps_gain
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude


class Ties(tuple[object, ...]):
    """Equally good actions. In a file they are written with " | " between them."""

    def __str__(self) -> str:
        return " | ".join(map(str, self))


def checked_step(step: int, last: int) -> int:
    """A user's step, from 0 to `last`."""
    if checks.count("step", step, 0) > last:
        raise SterlingError(f"step must be from 0 to {last}, not {step}.")
    return int(step)


def actions_of(model: MDP, pairs: Integers) -> Integers:
    """The action of each pair, or -1."""
    action = np.full(pairs.shape, -1)
    is_pair = pairs < model.transitions.num_pairs
    action[is_pair] = model.transitions.narrow_action[pairs[is_pair]]
    return action


@dataclass(eq=False)
class Stage:
    """One step of a finite horizon, or every step of an infinite one. It deals in rewards."""

    model: MDP
    problem: BellmanSystem
    error_bound: float
    next_values: Floats
    pairs: Integers
    """The chosen pair of each state."""
    gain: Floats | None = None

    @cached_property
    def q(self) -> Floats:
        """The value of each pair. Under the average reward, losing gain is an endless loss."""
        problem = self.problem
        q = problem.action_values(self.next_values)
        if self.gain is None:
            return q
        gain = np.nan_to_num(self.gain, neginf=0)  # Where that is -inf, so is q.
        kept = keeps_gain(problem, gain, self.error_bound) | problem.pairs_taken(self.pairs)
        return np.where(kept, q - gain[problem.state], -np.inf)

    @property
    def weights(self) -> Floats:
        """The probability with which the policy takes each pair. Visits and plots follow it."""
        return self.problem.pairs_taken(self.pairs).astype(float)

    @cached_property
    def _chosen_q(self) -> Floats:
        return np.append(self.q, np.nan)[np.minimum(self.pairs, len(self.q))]

    @cached_property
    def is_best(self) -> Flags:
        """Which pairs may be optimal."""
        return self._has_best_q()

    def _has_best_q(self) -> Flags:
        """Two q's can each be off by the error bound."""
        finite = np.nan_to_num(self.next_values, posinf=0, neginf=0)
        slack = 2 * self.error_bound + 2 * self.problem.rounding(magnitude(finite))
        return self.q >= self._chosen_q[self.problem.state] - slack

    @cached_property
    def policy(self) -> Policy:
        model = self.model
        choices = actions_of(model, self.pairs)
        policy = Policy.deterministic(model.states, model.actions, choices, self._q_of_state)
        return replace(policy, files=model.files, provenance=model.provenance)

    def _pairs_of(self, state: int) -> slice:
        offsets = self.model.transitions.pairs
        return slice(offsets[state], offsets[state + 1])

    def _q_of_state(self, state: int) -> Floats:
        pairs = self._pairs_of(state)
        actions = self.model.transitions.actions_in(state)
        q = np.full(len(self.model.actions), -np.inf)
        q[actions] = np.nan_to_num(self.q[pairs], nan=-np.inf, neginf=-np.inf)
        return q

    def best_actions(self, state: int) -> list[Any]:
        pairs = self._pairs_of(state)
        best = self.model.transitions.actions_in(state)[self.is_best[pairs]]
        return [self.model.actions[action] for action in best]

    def leading(self, count: int) -> "Stage":
        """A stage that is the same in the first `count` states, and needs no work in the others."""
        offsets = self.model.transitions.pairs
        stop = int(offsets[count])
        problem = self.problem.rebuilt(np.arange(stop), np.diff(np.minimum(offsets, stop)))
        return replace(
            self, problem=problem, pairs=np.where(self.pairs < stop, self.pairs, NO_PAIR)
        )

    def by_row(self, visits: Floats) -> Floats:
        """The visits that belong to each row of `columns`, from those of each state."""
        return visits

    def columns(self, values: Floats, rows: int | None = None) -> dict[str, Array]:
        """The table of a solution, or its first `rows`."""
        model, problem = self.model, self.problem
        is_tied = np.bincount(problem.state[self.is_best], minlength=problem.size) > 1
        ties = np.empty(problem.size, object)
        ties.fill(Ties())
        for state in np.flatnonzero(is_tied[:rows]).tolist():
            ties[state] = Ties(self.best_actions(state))
        others = np.where(problem.pairs_taken(self.pairs), -np.inf, self.q)
        with np.errstate(invalid="ignore"):
            margin = np.where(is_tied, 0.0, self._chosen_q - problem.best_of(others)[:-1])
        return model.states.columns(np.arange(problem.size)[:rows]) | {
            "value": values[:rows],
            "action": model.actions.take(actions_of(model, self.pairs[:rows])),
            "tied_actions": ties[:rows],
            "margin": np.where(self.pairs == NO_PAIR, np.nan, margin)[:rows],
        }
