"""The values that a method is improving, and the Bellman backup that judges them."""

from typing import NamedTuple, Protocol

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, members, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.compiled.threads import in_slices
from sterling.solvers.graphs import made_proper
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations, renumbered

_SINGLE = np.finfo(np.float32)
_SINGLE_EPSILON = float(_SINGLE.eps)
_SINGLE_TINY = float(_SINGLE.tiny)
_SINGLE_LOWEST = float(_SINGLE.min)


class ActionValues(Protocol):
    """What a backup reads of some equations."""

    @property
    def pairs(self) -> Integers: ...

    def q(self, pair: int, values: Floats) -> float: ...

    def q_if_above(self, pair: int, values: Floats, floor: float) -> float:
        """The pair's q or, if that is below the floor, any number between the two."""


@part
def rounded_up_for_single(number: float) -> float:
    """A number that stays at least this one in float32, in which ceilings take half the memory."""
    number = max(number, _SINGLE_LOWEST)
    return number + _SINGLE_EPSILON * abs(number) + _SINGLE_TINY


@kernel
def _greedy_on_rewards(
    first: int, stop: int, equations: Equations, out: Floats, policy: Integers, ceiling: Floats
) -> None:
    """The backup of values that are all 0, which needs no transitions."""
    for state in range(first, stop):
        best = 0.0
        choice = INDEX(NO_PAIR)
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            reward = equations.reward_of(pair)
            ceiling[pair] = rounded_up_for_single(reward)
            is_better = choice == NO_PAIR or reward > best
            best = reward if is_better else best
            choice = INDEX(pair) if is_better else choice
        out[state] = best
        policy[state] = choice


@kernel
def greedy_backup(
    first: int,
    stop: int,
    equations: ActionValues,
    values: Floats,
    out: Floats,
    policy: Integers,
    ceiling: Floats,
    drift: float,
    has_policy_backup: bool,
) -> int:
    """out = T values, with temporary action elimination (Hastings and van Nunen 1977).

    A pair's q is at most its ceiling + drift, so most are never computed. A state's current action
    wins a tie. With `has_policy_backup`, `out` already holds the q of that action. Returns the
    number of states that changed their action.
    """
    changes = 0
    for i in range(first, stop):
        state = unsigned(i)
        current = policy[state]
        if current == NO_PAIR:
            out[state] = 0.0
            continue
        choice = current
        best = out[state] if has_policy_backup else equations.q(current, values)
        ceiling[current] = rounded_up_for_single(best - drift)
        for pair in range(equations.pairs[state], equations.pairs[unsigned(i + 1)]):
            if ceiling[pair] + drift > best and pair != current:
                q = equations.q_if_above(pair, values, best)
                ceiling[pair] = rounded_up_for_single(q - drift)
                if q > best:
                    best = q
                    choice = INDEX(pair)
        out[state] = best
        policy[state] = choice
        changes += choice != current
    return changes


@kernel
def _range_of_change(pairs: Integers, old: Floats, new: Floats) -> tuple[float, float, float]:
    """The least and the most of new − old, and the size of both, over states with an action."""
    low, high = np.inf, -np.inf
    scale = 0.0
    for state in range(len(pairs) - 1):
        if pairs[state + 1] > pairs[state]:
            change = new[state] - old[state]
            low = min(low, change)
            high = max(high, change)
            scale = max(scale, abs(old[state]), abs(new[state]))
            if change != change:  # It is NaN.
                return -np.inf, np.inf, np.inf
    if low <= high:
        return low, high, scale
    return 0.0, 0.0, 0.0


class _Reordering(NamedTuple):
    order: Integers
    new_number: Integers
    """Of each original state, and then of the end."""
    origins: Integers
    """The original pair of each present one."""


class SolverState:
    """After `backup`, `improved` is T `values`, and `policy` holds the pairs that attain it.

    `low` and `high` bound the Bellman errors, `improved − values`, and `scale` is the size of the
    values. A method sets `values`, and leaves the rest alone.
    """

    def __init__(
        self, problem: BellmanSystem, values: Floats | None = None, policy: Integers | None = None
    ) -> None:
        self.problem = problem
        self.values: Floats = np.zeros(problem.size + 1)
        self.improved: Floats = np.zeros(problem.size + 1)
        self.policy: Integers = np.empty(problem.size, INDEX)
        self.changes = problem.size
        """The number of states whose action the last backup changed."""
        self.sweeps = 0
        """The work so far. A backup counts 1, and a method adds what it does beyond one sweep."""
        self.is_cold = values is None
        """Whether the values hold nothing that is worth keeping yet."""
        self.wanted_span = 0.0
        self.value_limit = np.inf
        """The size of values at which the solve is given up."""
        self.starts: Floats | None = None
        """The start probabilities, for a method that looks only where episodes go."""
        self.policy_backup: Floats | None = None
        """One sweep of `values` under `policy`. A method that has it can save the backup work."""
        self._backed_up: Floats = self.values
        self._ceiling = np.empty(problem.num_pairs, np.float32)
        self._drift = 0.0
        self._reordering: _Reordering | None = None

        in_slices(
            _greedy_on_rewards,
            problem.equations.pairs,
            problem.num_pairs,
            problem.equations,
            self.improved,
            self.policy,
            self._ceiling,
        )
        if values is None and policy is None:
            self._measure_errors()
            return
        if policy is not None:
            self.policy = np.where(policy == NO_PAIR, self.policy, policy).astype(INDEX)
        if values is not None:
            self.values = values
        self.backup()

    def backup(self) -> None:
        problem = self.problem
        if self.values is not self._backed_up:
            self._add_drift()
        self._backed_up = self.values
        policy_backup = self.policy_backup
        self.policy_backup = None
        self.improved = np.zeros(problem.size + 1) if policy_backup is None else policy_backup
        self.changes = self._improve(policy_backup is not None)
        self.sweeps += 1
        self._measure_errors()

    def _improve(self, has_policy_backup: bool) -> int:
        """Fill `improved` and `policy`. Returns the number of states that changed their action."""
        problem = self.problem
        changes = in_slices(
            greedy_backup,
            problem.equations.pairs,
            problem.num_outcomes,
            problem.equations,
            self.values,
            self.improved,
            self.policy,
            self._ceiling,
            self._drift,
            has_policy_backup,
        )
        return sum(changes)

    def _add_drift(self) -> None:
        """Since the last backup, no q has risen by more than γ times the largest rise of v."""
        problem = self.problem
        _, rise, scale = _range_of_change(problem.equations.pairs, self._backed_up, self.values)
        if problem.ends:
            rise = max(rise, 0.0)
        margin = problem.rounding(scale) + 4 * EPSILON * abs(self._drift)
        self._drift += problem.discount * rise + margin

    def forget_ceilings(self) -> None:
        """Have the next backup compute every pair, as it must if a state with none has a value."""
        self._ceiling[:] = np.inf

    def set_policy(self, policy: Integers) -> None:
        """Make `policy` the one that is evaluated next. `low` and `high` then prove nothing."""
        acting = np.flatnonzero(policy != NO_PAIR)
        self.policy = policy.copy()
        self.improved[acting] = self.problem.action_values(self.values)[policy[acting]]

    def keep_proper(self) -> None:
        """At discount 1, only a proper policy, which surely ends, has values to solve for."""
        if self.problem.discount == 1:
            proper = made_proper(self.problem, self.policy)
            if proper is not self.policy:
                self.set_policy(proper)

    def _measure_errors(self) -> None:
        pairs = self.problem.equations.pairs
        self.low, self.high, self.scale = _range_of_change(pairs, self.values, self.improved)
        if self.problem.ends:  # The end is a state too, and its error is 0.
            self.low = min(self.low, 0.0)
            self.high = max(self.high, 0.0)

    @property
    def span(self) -> float:
        """The span seminorm of the Bellman errors."""
        return self.high - self.low

    @property
    def residual(self) -> float:
        """The largest Bellman error, max |T v − v|."""
        return max(self.high, -self.low)

    @property
    def noise(self) -> float:
        """The most that rounding can have moved `low` or `high`."""
        return self.problem.rounding(self.scale)

    @property
    def goal(self) -> float:
        """The span at which to stop: the one that is wanted, or the least that can be seen."""
        return max(self.wanted_span, self.noise)

    def reorder(self, order: Integers) -> None:
        """Renumber the states, so that state i is what `order[i]` was."""
        end = len(order)
        new_number = np.empty(end + 1, INDEX)
        new_number[order] = np.arange(end)
        new_number[end] = end
        old_pairs = self.problem.equations.pairs
        origins, new_pairs = members(old_pairs, order)
        self.problem = self.problem.rebuilt(origins, np.diff(new_pairs), new_number)
        chosen = self.policy[order]
        moved = chosen - old_pairs[order] + new_pairs[:-1]
        self.policy = np.where(chosen == NO_PAIR, chosen, moved)
        with_end = np.append(order, end)
        is_current = self.values is self._backed_up
        self.values = self.values[with_end]
        self._backed_up = self.values if is_current else self._backed_up[with_end]
        self.improved = self.improved[with_end]
        self._ceiling = self._ceiling[origins]
        self._reordering = _Reordering(order, new_number, origins)

    @property
    def order(self) -> Integers | None:
        """The order that `reorder` was given, if it was called."""
        return None if self._reordering is None else self._reordering.order

    def in_original_order(self, values: Floats) -> Floats:
        """Values of the present states, in the order that they had before `reorder`."""
        if self._reordering is None:
            return values
        return values[self._reordering.new_number]

    def original_policy(self) -> Integers:
        """The policy, in the states and pairs as they were numbered before `reorder`."""
        if self._reordering is None:
            return self.policy
        _, new_number, origins = self._reordering
        return renumbered(self.policy, origins)[new_number[:-1]]
