"""Nature's move: the worst probabilities of a pair's outcomes within an L1 distance of their own.

Each outcome is worth z = r + γ v(s′). Within the distance κ, nature takes a probability of κ / 2
from the best outcomes, and gives it to the worst (Iyengar 2005, section 4.3). If t is the worth of
the *marginal* outcome, which is the last one that it takes from, that costs the agent

    penalty = Σ p max(z − t, 0) + κ / 2 (t − min z).

In a model that was fitted to a log, min z also ranges over one outcome that the pair has not shown.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, offsets_of, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import in_any_order, mixed
from sterling.compiled.threads import in_slices
from sterling.models.rows import CompressedRows, Row, SharedRewards, SharedRows, check_listable
from sterling.solvers.problem import Equations

_FEW = 12
"""Among so few outcomes, the search goes down from the best, and not at random. It is ours."""

_BYTES_PER_OUTCOME = 12


@part
class AmbiguitySets(NamedTuple):
    """The outcomes of each pair, and how much of their probability nature may move."""

    rows: SharedRows
    rewards: SharedRewards
    budget: Floats
    """Half of each pair's L1 distance, or one number for all pairs."""
    marginal: Integers
    """The marginal outcome that each pair had last time. It is only a guess, and seldom changes."""

    def budget_of(self, pair: int) -> float:
        return self.budget[pair] if len(self.budget) > 1 else self.budget[0]

    # What follows is for Python only.

    def of_pairs(self, pairs: Integers, rows: SharedRows) -> "AmbiguitySets":
        """The sets of some pairs, whose outcomes are now `rows`."""
        budget = frozen(self.budget[pairs]) if len(self.budget) > 1 else self.budget
        return AmbiguitySets(rows, self.rewards.of_pairs(pairs), budget, self.marginal[pairs])


@part
class UnseenOutcome(NamedTuple):
    """An outcome of probability 0 that every pair has, and to which nature may move probability."""

    successor: int
    worth: float


NO_UNSEEN_OUTCOME = UnseenOutcome(0, np.inf)


class _Split(NamedTuple):
    """A pair's outcomes, divided at the worth t of one of them."""

    threshold: float
    above: float
    """The probability of a worth above t."""
    at: float
    excess: float
    """Σ p max(z − t, 0)"""
    lowest: float


@in_any_order
def _split_at(row: Row, worths: Floats, threshold: float) -> _Split:
    above = at = excess = 0.0
    lowest = threshold
    for i in range(row.length):
        worth = worths[unsigned(i)]
        probability = row.probability(i)
        above += probability if worth > threshold else 0.0
        at += probability if worth == threshold else 0.0
        excess += probability * (worth - threshold) if worth > threshold else 0.0
        lowest = worth if worth < lowest else lowest
    return _Split(threshold, above, at, excess, lowest)


@part
class Nature(NamedTuple):
    """The adversary at some values. Each thread needs its own, for the last three arrays."""

    sets: AmbiguitySets
    discount: float
    values: Floats
    unseen: UnseenOutcome
    worths: Floats
    masses: Floats
    candidates: Integers

    @classmethod
    def at(
        cls,
        sets: AmbiguitySets,
        discount: float,
        values: Floats,
        unseen: UnseenOutcome,
        longest: int,
    ) -> "Nature":
        scratch = np.empty(longest), np.empty(longest), np.empty(longest, INDEX)
        return cls(sets, discount, values, unseen, *scratch)

    def for_thread(self) -> "Nature":
        return Nature.at(self.sets, self.discount, self.values, self.unseen, len(self.worths))

    def divided(self, pair: int) -> _Split:
        """Divide the outcomes at the guess of the marginal one, and leave each one's worth."""
        row = self.sets.rows.of(pair)
        rewards = self.sets.rewards
        entry = rewards.entry_of(pair)  # The compiler cannot take this out of the loop itself.
        base, first = rewards.base[entry], signed(rewards.first[entry])
        for i in range(row.length):
            ahead = self.discount * self.values[row.successor(i)]
            self.worths[unsigned(i)] = base + rewards.excess[unsigned(first + i)] + ahead
        return _split_at(row, self.worths, self.worths[self.sets.marginal[pair]])

    def marginal_outcome(self, pair: int, split: _Split) -> int:
        """Find it by weighted quickselect (Hoare 1961), whose first pivot was wrong."""
        row = self.sets.rows.of(pair)
        worths, masses, candidates = self.worths, self.masses, self.candidates
        count = row.length
        for i in range(count):
            masses[i] = row.probability(i)
            candidates[i] = i
        left = self.sets.budget_of(pair)
        outcome = self.sets.marginal[pair]
        threshold, above, at = split.threshold, split.above, split.at
        while above > left or above + at < left:
            side = 1.0 if above > left else -1.0
            left -= 0.0 if above > left else above + at
            kept = unsigned(0)
            for i in range(count):  # Each is written, and is overwritten unless it is kept.
                worth = worths[i]
                worths[kept], masses[kept], candidates[kept] = worth, masses[i], candidates[i]
                kept += unsigned(side * (worth - threshold) > 0)
            count = signed(kept)
            if count == 0:
                break
            pivot = self.pivot(count)
            outcome, threshold = candidates[pivot], worths[pivot]
            above = at = 0.0
            for i in range(count):
                above += masses[i] * (worths[i] > threshold)
                at += masses[i] * (worths[i] == threshold)
        return outcome

    def pivot(self, count: int) -> int:
        if count > _FEW:
            return unsigned(mixed(count, signed(self.candidates[0])) % count)
        best = 0
        most = self.worths[0]
        for i in range(1, count):
            best = i if self.worths[i] > most else best
            most = max(most, self.worths[i])
        return unsigned(best)

    def split(self, pair: int) -> _Split:
        """Divide the outcomes at the marginal one."""
        budget = self.sets.budget_of(pair)
        is_marginal = False
        while True:
            split = self.divided(pair)
            is_enough = split.above + split.at >= budget or split.threshold == split.lowest
            if is_marginal or (split.above <= budget and is_enough):
                return split
            self.sets.marginal[pair] = self.marginal_outcome(pair, split)
            is_marginal = True

    def penalty(self, pair: int) -> float:
        """How far the worst case of a pair's q is below its q in the model."""
        return self.penalty_at(pair, self.split(pair))

    def penalty_at(self, pair: int, split: _Split) -> float:
        lowest = min(split.lowest, self.unseen.worth)
        return split.excess + self.sets.budget_of(pair) * (split.threshold - lowest)


@part
class RobustEquations(NamedTuple):
    """Equations as a backup reads them, in which each q is the worst that nature can make it."""

    pairs: Integers
    nominal: Equations
    nature: Nature

    def q(self, pair: int, values: Floats) -> float:
        return self.q_if_above(pair, values, -np.inf)

    def q_if_above(self, pair: int, values: Floats, floor: float) -> float:
        q = self.nominal.q(pair, values)
        return q if q < floor else q - self.nature.penalty(pair)


@kernel
def _list_worst_cases(
    first: int, stop: int, nature: Nature, chosen: Integers, rows: CompressedRows, penalty: Floats
) -> None:
    """With no room in `rows`, it finds only the penalties."""
    for k in range(first, stop):
        pair = chosen[k]
        budget = nature.sets.budget_of(pair)
        split = nature.split(pair)
        penalty[k] = nature.penalty_at(pair, split)
        if len(rows.successor) == 0:
            continue
        taken_at = min(max(budget - split.above, 0.0), split.at)
        is_unseen_worst = nature.unseen.worth < split.lowest
        if split.threshold == split.lowest and not is_unseen_worst:
            taken_at = 0.0
        share_left = 1 - taken_at / split.at
        row = nature.sets.rows.of(pair)
        at = signed(rows.offsets[k])
        worst = 0
        for i in range(row.length):
            worth = nature.worths[i]
            share = (worth < split.threshold) + share_left * (worth == split.threshold)
            rows.successor[unsigned(at + i)] = row.successor(i)
            rows.probability[unsigned(at + i)] = share * row.probability(i)
            worst = i if worth == split.lowest else worst
        if nature.unseen.worth < np.inf:
            rows.successor[unsigned(at + row.length)] = nature.unseen.successor
            rows.probability[unsigned(at + row.length)] = 0.0
            worst = row.length if is_unseen_worst else worst
        rows.probability[unsigned(at + worst)] += split.above + taken_at


def _worst_cases(nature: Nature, chosen: Integers, rows: CompressedRows, work: int) -> Floats:
    penalty = np.empty(len(chosen))
    chosen = frozen(chosen, INDEX)

    def in_thread(first: int, stop: int) -> None:
        _list_worst_cases(first, stop, nature.for_thread(), chosen, rows, penalty)

    in_slices(in_thread, len(chosen), work)
    return penalty


def penalties(nature: Nature, work: int) -> Floats:
    """The penalty of every pair. `work` is the number of their outcomes."""
    no_rows = CompressedRows(np.zeros(1, INDEX), np.empty(0, INDEX), np.empty(0))
    return _worst_cases(nature, np.arange(len(nature.sets.marginal), dtype=INDEX), no_rows, work)


def worst_rows(nature: Nature, chosen: Integers) -> CompressedRows:
    """The outcomes of some pairs with their worst probabilities. An unseen one comes last."""
    lengths = nature.sets.rows.lengths(chosen)
    if nature.unseen.worth < np.inf:
        lengths = lengths + 1
    count = int(lengths.sum(dtype=np.int64))
    check_listable(count, _BYTES_PER_OUTCOME)
    rows = CompressedRows(offsets_of(lengths), np.empty(count, INDEX), np.empty(count))
    _worst_cases(nature, chosen, rows, count)
    return rows
