"""The decisions of a solution: how often each is made, and what a wrong one loses.

Arrays over the states have a row for each step of a horizon, or else one row. The constants are
ours.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.policies.rules import Rule
from sterling.policies.state_rules import names_in, wanted_by
from sterling.policies.substitution import Substitution, numbers_of, ranks_of
from sterling.solvers.occupancy import reachable
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.solution import Solution
from sterling.solvers.stage import actions_of
from sterling.spaces.fields import STEP, Field, fields_of_states

_MOST_CASES = 3_000
_ADJUSTMENTS = 4

_UNVISITED = 1e-4
"""This share of the weight is spread over all states, to settle what the visits leave open."""

_RUIN = 100
"""An infinite regret counts as so many times the largest finite one."""


class Cases(NamedTuple):
    """Some decisions, in order of step, which stand for all in proportion to their weights."""

    step: Integers
    state: Integers
    weight: Floats


class Decisions:
    """A solution's decisions, and those that rules would make in their place."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        model = self._model = solution.model
        self.steps = solution.horizon or 1
        self._optimal_pairs = np.atleast_2d(solution._result.policy)
        target = solution._objective.target
        self._is_decided = np.zeros(len(model.states), bool) if target is None else target.decided
        has_choice = np.array([self._has_choice(one) for one in model._steps])
        self.has_choice = np.broadcast_to(has_choice, self._optimal_pairs.shape)
        if not self.has_choice.any():
            raise SterlingError("No state has a choice of actions, so the model needs no rules.")
        self.fields = fields_of_states(model.states)
        self.optimal_shares = self.as_shares(solution.visits)
        self.optimal_actions = self.actions_of(self._optimal_pairs)

        acting = self.optimal_actions >= 0
        best, count = self.optimal_actions[acting], len(model.actions)
        use = np.bincount(best, self.optimal_shares[acting], count)
        most_used_first = np.argsort(-use, kind="stable")
        self.preferred = most_used_first[np.isin(most_used_first, best)]
        """The optimal actions, from the most used to the least."""
        self.numbers = numbers_of(model.actions)
        self.scale = ranks_of(self.preferred, count) if self.numbers is None else self.numbers
        self._substitution_in = functools.cache(self._new_substitution)

    def _has_choice(self, model: MDP) -> Flags:
        return (np.diff(model.transitions.pairs) > 1) & ~model.terminal & ~self._is_decided

    def _new_substitution(self, model: MDP) -> Substitution:
        transitions = model.transitions
        return self._substitution(transitions.pairs, transitions.narrow_action)

    def _substitution(self, offsets: Integers, action: Integers) -> Substitution:
        return Substitution(offsets, action, self.scale, self.numbers is not None)

    def actions_of(self, pairs: Integers) -> Integers:
        return np.array([actions_of(self._model._at(t), row) for t, row in enumerate(pairs)])

    def fields_at(self, step: int) -> dict[str, Field]:
        return self.fields | {STEP: Field.of_numbers(np.full(len(self._model.states), step))}

    def fields_of(self, cases: Cases) -> dict[str, Field]:
        fields = {name: field.at(cases.state) for name, field in self.fields.items()}
        return fields | {STEP: Field.of_numbers(cases.step)}

    def pairs_under(self, rules: Sequence[Rule]) -> Integers:
        """The pair that the rules take in each state. One row serves steps that are all alike."""
        rows = self.steps if STEP in names_in(rules) or self._model.horizon else 1
        pairs = np.full((rows, len(self._model.states)), NO_PAIR)
        for step, row in enumerate(pairs):
            model = self._model._at(step)
            acting = np.flatnonzero(np.diff(model.transitions.pairs))
            wanted = wanted_by(rules, self.fields_at(step), self.scale)
            row[acting] = self._substitution_in(model).entries(acting, wanted[acting])
        return pairs

    def visits_under(self, pairs: Integers) -> Floats:
        pairs = np.where(self._is_decided, NO_PAIR, pairs)

        def weights(step: int) -> Floats:
            system = self._solution._stage(step).problem
            return system.pairs_taken(pairs[step % len(pairs)]).astype(float)

        return np.atleast_2d(self._solution._visits_under(weights))

    def unreached_under(self, pairs: Integers, visits: Floats) -> Flags:
        """The states with a choice to which these pairs, which make these visits, never lead."""
        if self._solution.horizon:
            is_reached = visits > 0
        else:
            # Visits are only close to 0, and for the average they are 0 in any transient state.
            system = self._solution._stage(0).problem
            taken = system.pairs_taken(np.where(self._is_decided, NO_PAIR, pairs[0]))
            is_reached = reachable(system, taken, self._model.start)[None]
        return np.asarray(self.has_choice.any(axis=0) & ~is_reached.any(axis=0))

    def as_shares(self, visits: Floats) -> Floats:
        """Shares of the decisions. A state that is never left counts as the busiest other does."""
        is_endless = np.isinf(visits)
        weights = np.where(is_endless, visits[~is_endless].max(initial=1), visits) * self.has_choice
        return weights / (weights.sum() or 1)

    def sample(self, shares: Floats) -> Cases:
        """Every decision if they are few, or else the heavy ones and others at even intervals."""
        cells = np.flatnonzero(self.has_choice)
        weight = shares.ravel()[cells] + _UNVISITED / len(cells)
        if len(cells) > _MOST_CASES:
            heavy = 1 / _MOST_CASES
            for _ in range(_ADJUSTMENTS):  # The heavy ones leave more room for the others.
                heavy *= np.minimum(weight / heavy, 1).sum() / _MOST_CASES
            chance = np.minimum(weight / heavy, 1)
            drawn = np.flatnonzero(np.diff(np.floor(chance.cumsum() + 0.5), prepend=0))
            cells, weight = cells[drawn], weight[drawn] / chance[drawn]
        step, state = np.divmod(cells, len(self._model.states))
        return Cases(step, state, weight)

    def regrets(self, cases: Cases, choices: Sequence[Rule], is_trap: Flags) -> Floats:
        """What each choice loses in each case, if it is made once.

        An action that loses nothing once may lose all when it is repeated. So in a state that
        `is_trap`, where some rules have circled for ever, only the policy's own action is free.
        """
        steps = np.unique(cases.step).tolist()
        parts = [self._pairs_at(step, cases.state[cases.step == step]) for step in steps]
        counts, action, regret, is_other = map(np.concatenate, zip(*parts, strict=True))
        offsets = offsets_of(counts)
        is_finite = np.isfinite(regret)
        largest = regret[is_finite].max(initial=0) or 1.0
        regret[~is_finite] = _RUIN * largest
        may_circle = is_other & is_trap[cases.state][owners(offsets)]
        regret = np.maximum(regret, may_circle * largest)

        substitution = self._substitution(offsets, action)
        fields, rows = self.fields_of(cases), np.arange(len(counts))
        table = np.empty((len(rows), len(choices)))
        for column, rule in zip(table.T, choices, strict=True):
            column[:] = regret[substitution.entries(rows, wanted_by([rule], fields, self.scale))]
        return table

    def _pairs_at(self, step: int, states: Integers) -> tuple[Array, ...]:
        """How many pairs each state has; and their actions, regrets, and which are not chosen."""
        stage = self._solution._stage(step)
        transitions = stage.model.transitions
        pairs, offsets = members(transitions.pairs, states)
        chosen = self._optimal_pairs[step, states][owners(offsets)]
        is_other = (pairs != chosen) & (chosen != NO_PAIR)
        loses = is_other & ~stage.is_best[pairs]
        loses[loses] = np.isfinite(stage.q[chosen[loses]])
        regret = np.zeros(len(pairs))
        regret[loses] = stage.q[chosen[loses]] - stage.q[pairs[loses]]
        if stage.gain is not None:  # Visits are then shares of the time, and not of the decisions.
            regret *= self._solution._formulation.decisions(np.ones(len(stage.q)))[pairs]
        return np.diff(offsets), transitions.narrow_action[pairs], regret, is_other
