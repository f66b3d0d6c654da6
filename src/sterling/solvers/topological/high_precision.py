"""Policy iteration with as many digits as it takes, for a block that float64 cannot prove.

Where an episode lasts 1e30 steps, the advantage that decides between two actions can be 1e-30 of
the values. The optimum is at most the solution with a bonus for each step, and the policy is worth
at least its own value with that bonus as a charge. One backup checks each. The digits are doubled
until the bonus no longer shows in float64.
"""

import decimal
import heapq
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.topological.blocks import Block
from sterling.solvers.topological.collapsed import UNDERFLOW

_FIRST_DIGITS = 64

_SPARE_DIGITS = 10
"""The bonus is so many digits above the rounding of a backup."""

_MOST_WORK = 30_000_000
"""Counted in products of short numbers, this takes some tens of seconds."""

_SHORT = 400
"""With more digits than this, their number decides what a product costs."""


class _Pair(NamedTuple):
    moves: dict[int, Decimal]
    leaving: Decimal
    reward: Decimal
    margin: Decimal
    """Moving the reward this far makes up for every error in the block's own numbers."""

    def advantage(self, reward: Decimal, values: list[Decimal], state: int) -> Decimal:
        own = values[state]
        change = sum(p * (values[successor] - own) for successor, p in self.moves.items())
        return reward - self.leaving * own + change


class _OutOfWork(Exception):
    pass


class _NeverLeaves(Exception):
    """The policy has no values."""


def solve_in_high_precision(block: Block, size: int, report: Callable[[str], None]) -> None:
    """Replace the block's solution, starting from its policy, which must surely leave it.

    Nothing is changed if that would take too long.
    """
    if block.outcomes[block.pairs[size]] > _MOST_WORK // 30:
        return
    context = decimal.Context(_FIRST_DIGITS, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
    with decimal.localcontext(context) as context:
        solver = _PolicyIteration(block, size, report)
        try:
            while not solver.solve(context.prec):
                context.prec *= 2
        except _OutOfWork:
            pass


class _PolicyIteration:
    def __init__(self, block: Block, size: int, report: Callable[[str], None]) -> None:
        self._block = block
        self._report = report
        self._offsets: list[int] = block.pairs[: size + 1].tolist()
        self._pairs = [_pair_of(block, pair, size) for pair in range(self._offsets[-1])]
        self._policy: list[int] = block.policy[:size].tolist()
        self._scale = max(abs(pair.reward) + pair.margin for pair in self._pairs) or Decimal(1)
        self._work = 0.0

    def solve(self, digits: int) -> bool:
        """Write the solution to the block, or return False if it needs more digits."""
        bonus = self._scale.scaleb(-digits // 2)
        largest_value = bonus.scaleb(digits - _SPARE_DIGITS)
        high = [pair.reward + pair.margin for pair in self._pairs]
        policy = self._policy
        while True:
            self._report(f"policy iteration with {digits} digits")
            try:
                factors = _Factors([self._pairs[pair] for pair in policy], self._spend)
            except _NeverLeaves:  # The bonus was more than some cycle loses.
                return False
            self._policy = policy
            upper = factors.solve([high[pair] + 2 * bonus for pair in policy])
            if max(map(abs, upper)) > largest_value:
                return False
            policy, most = self._improved(high, upper, bonus)
            if policy == self._policy:
                break

        chosen = [self._pairs[pair] for pair in policy]
        lower = factors.solve([pair.reward - pair.margin - 2 * bonus for pair in chosen])
        least = min(
            pair.advantage(pair.reward - pair.margin, lower, state)
            for state, pair in enumerate(chosen)
        )
        is_proved = most <= -bonus / 2 and least >= bonus / 2
        if not is_proved or max(map(abs, lower)) > largest_value:
            return False
        values = factors.solve([pair.reward for pair in chosen])
        of_bonus = factors.solve([2 * bonus] * len(chosen))
        for state, value in enumerate(values):
            if of_bonus[state] > Decimal(EPSILON) * abs(value) + Decimal(UNDERFLOW):
                return False

        size = len(policy)
        errors = [max(u - v, v - w) for u, v, w in zip(upper, values, lower, strict=True)]
        block = self._block
        block.policy[:size] = policy
        block.values[:size] = np.array(values, float)
        block.errors[:size] = np.array(errors, float) + EPSILON * np.abs(block.values[:size])
        block.errors[:size] += UNDERFLOW
        return True

    def _improved(
        self, reward: list[Decimal], values: list[Decimal], bonus: Decimal
    ) -> tuple[list[int], Decimal]:
        """The greedy policy, and the largest advantage, in which the bonus is not paid."""
        self._spend(int(self._block.outcomes[len(self._pairs)]) + len(self._pairs))
        policy = self._policy.copy()
        most = Decimal("-Infinity")
        for state in range(len(policy)):
            best = -bonus
            for pair in range(self._offsets[state], self._offsets[state + 1]):
                advantage = self._pairs[pair].advantage(reward[pair], values, state)
                most = max(most, advantage)
                if advantage > best:
                    best = advantage
                    policy[state] = pair
        return policy, most

    def _spend(self, products: int) -> None:
        self._work += products * (1 + (decimal.getcontext().prec / _SHORT) ** 2)
        if self._work > _MOST_WORK:
            raise _OutOfWork


def _pair_of(block: Block, pair: int, size: int) -> _Pair:
    """An error of 4 epsilons in each row moves a value by 8 · size of them, as in `elimination`."""
    moves: dict[int, Decimal] = {}
    for k in range(block.outcomes[pair], block.outcomes[pair + 1]):
        successor = int(block.successor[k])
        moves[successor] = moves.get(successor, 0) + Decimal(block.probability[k])
    reward = block.reward[pair]
    margin = block.reward_error[pair] + 9 * EPSILON * size * (
        abs(reward) + block.reward_error[pair]
    )
    return _Pair(moves, Decimal(block.leaving[pair]), Decimal(reward), Decimal(margin))


class _Factors:
    """The elimination of `elimination`, in numbers that compiled code does not have."""

    def __init__(self, chain: list[_Pair], spend: Callable[[int], None]) -> None:
        rows = [pair.moves.copy() for pair in chain]
        leaving = [pair.leaving for pair in chain]
        sources: list[set[int]] = [set() for _ in chain]
        for state, row in enumerate(rows):
            for successor in row:
                sources[successor].add(state)

        self._rows = rows
        self._steps: list[tuple[int, Decimal, dict[int, Decimal]]] = []
        """Each eliminated state with its pivot, and the factor of each row that led to it."""
        waiting = [(0, state) for state in range(len(chain))]
        while waiting:
            known_cost, state = heapq.heappop(waiting)
            row = rows[state]
            cost = len(row) * len(sources[state])
            if cost > known_cost:
                heapq.heappush(waiting, (cost, state))
                continue
            spend(cost + 2 * (len(row) + len(sources[state]) + 1))
            pivot = leaving[state] + sum(row.values())
            if pivot == 0:
                raise _NeverLeaves
            factors = {source: rows[source].pop(state) / pivot for source in sources[state]}
            for successor in row:
                sources[successor].discard(state)
            for source, factor in factors.items():
                leaving[source] += factor * leaving[state]
                for successor, p in row.items():
                    if successor != source:
                        rows[source][successor] = rows[source].get(successor, 0) + factor * p
                        sources[successor].add(source)
            self._steps.append((state, pivot, factors))

    def solve(self, reward: list[Decimal]) -> list[Decimal]:
        values = reward.copy()
        for state, _, factors in self._steps:
            for source, factor in factors.items():
                values[source] += factor * values[state]
        for state, pivot, _ in reversed(self._steps):
            ahead = sum(p * values[successor] for successor, p in self._rows[state].items())
            values[state] = (values[state] + ahead) / pivot
        return values
