"""The values that a method is improving, and the Bellman backup that judges them."""

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, members
from sterling.compiled import kernel
from sterling.compiled.arithmetic import EPSILON
from sterling.compiled.threads import in_slices
from sterling.solvers.graphs import made_proper
from sterling.solvers.problem import NO_PAIR, Equations, Problem, renumbered


@kernel
def _greedy_on_rewards(first: int, stop: int, e: Equations, out: Floats, policy: Integers) -> None:
    for state in range(first, stop):
        best, choice = 0.0, INDEX(NO_PAIR)
        for pair in range(e.pairs[state], e.pairs[state + 1]):
            better = choice == NO_PAIR or e.reward[pair] > best
            best, choice = (e.reward[pair], INDEX(pair)) if better else (best, choice)
        out[state], policy[state] = best, choice


@kernel
def _backup(
    first: int,
    stop: int,
    e: Equations,
    values: Floats,
    out: Floats,
    policy: Integers,
    ceiling: Floats,
    drift: float,
    known: bool,
) -> int:
    """out = T values. A pair's q is at most its ceiling + drift, so most are never computed.

    The action that a state holds wins a tie, and if `known`, `out` already has its q. Returns the
    number of states that changed their action.
    """
    changes = 0
    for state in range(first, stop):
        held = choice = policy[state]
        if held == NO_PAIR:
            out[state] = 0.0
            continue
        best = out[state] if known else e.q(held, values)
        ceiling[held] = best - drift
        for pair in range(e.pairs[state], e.pairs[state + 1]):
            if ceiling[pair] + drift > best and pair != held:
                q = e.q(pair, values)
                ceiling[pair] = q - drift
                if q > best:
                    best, choice = q, INDEX(pair)
        out[state], policy[state] = best, choice
        changes += choice != held
    return changes


@kernel
def _compare(pairs: Integers, old: Floats, new: Floats) -> tuple[float, float, float]:
    """The least and the most of new − old, and the size of both, over states with an action."""
    low, high, scale = np.inf, -np.inf, 0.0
    for state in range(len(pairs) - 1):
        if pairs[state + 1] > pairs[state]:
            change = new[state] - old[state]
            low, high = min(low, change), max(high, change)
            scale = max(scale, abs(old[state]), abs(new[state]))
            if change != change:
                return -np.inf, np.inf, np.inf
    return (low, high, scale) if low <= high else (0.0, 0.0, 0.0)


class SolverState:
    """After `backup`, `improved` is T `values`, and `policy` holds the pair that attains it.

    `low` and `high` bound `improved − values`. A method sets `values`, and leaves the rest alone.
    """

    def __init__(
        self, problem: Problem, values: Floats | None = None, policy: Integers | None = None
    ) -> None:
        self.problem, self.cold = problem, values is None
        self.values: Floats = np.zeros(problem.size + 1)
        self._backed_up: Floats = self.values
        self.improved: Floats = np.zeros(problem.size + 1)
        self.policy: Integers = np.empty(problem.size, INDEX)
        arguments = problem.equations, self.improved, self.policy
        in_slices(_greedy_on_rewards, problem.equations.pairs, len(problem.reward), *arguments)
        self._ceiling, self._drift = problem.reward.copy(), 0.0
        self._origins: tuple[Integers, Integers] | None = None
        self.changes, self.wanted = problem.size, 0.0
        self.limit = np.inf
        """The size of values at which the solver is given up."""
        self.starts: Floats | None = None
        """The start probabilities, for a method that looks only where episodes go."""
        self.followed: Floats | None = None
        """One sweep of `values` under `policy`, which a method that has it can hand in."""
        if policy is not None:
            self.policy = np.where(policy == NO_PAIR, self.policy, policy).astype(INDEX)
        if values is None and policy is None:
            self._measure()
        else:
            self.values = self.values if values is None else values
            self.backup()

    def backup(self) -> None:
        problem = self.problem
        if self.values is not self._backed_up:
            _, rise, scale = _compare(problem.equations.pairs, self._backed_up, self.values)
            rise = max(rise, 0.0) if problem.traits.ends else rise
            margin = problem.rounding(scale) + 4 * EPSILON * abs(self._drift)
            self._drift += problem.discount * rise + margin
        known, self.followed = self.followed, None
        self._backed_up = self.values
        self.improved = np.zeros(problem.size + 1) if known is None else known
        arrays = (
            self.values,
            self.improved,
            self.policy,
            self._ceiling,
            self._drift,
            known is not None,
        )
        self.changes = sum(
            in_slices(
                _backup, problem.equations.pairs, problem.num_outcomes, problem.equations, *arrays
            )
        )
        self._measure()

    def forget_ceilings(self) -> None:
        """Have the next backup compute every pair, as it must if a state with none has a value."""
        self._ceiling[:] = np.inf

    def hold(self, policy: Integers) -> None:
        """Make `policy` the one that is evaluated next. `low` and `high` then prove nothing."""
        live = np.flatnonzero(policy != NO_PAIR)
        self.policy = policy.copy()
        self.improved[live] = self.problem.action_values(self.values)[policy[live]]

    def keep_proper(self) -> None:
        """At discount 1, only a policy that ends has values to solve for."""
        if self.problem.discount == 1:
            proper = made_proper(self.problem, self.policy)
            if proper is not self.policy:
                self.hold(proper)

    def _measure(self) -> None:
        self.low, self.high, self.scale = _compare(
            self.problem.equations.pairs, self.values, self.improved
        )
        if self.problem.traits.ends:
            self.low, self.high = min(self.low, 0.0), max(self.high, 0.0)

    @property
    def span(self) -> float:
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
        """The span at which the solver is done: the one `wanted`, or the least that can be seen."""
        return max(self.wanted, self.noise)

    def reorder(self, order: Integers) -> None:
        """Renumber the states, so that state i is what `order[i]` was."""
        problem, names = self.problem, np.empty(len(order) + 1, INDEX)
        names[order], names[-1] = np.arange(len(order)), len(order)
        chosen, pairs = members(problem.equations.pairs, order)
        self.problem = problem.rebuilt(chosen, np.diff(pairs), names)
        held = self.policy[order]
        self.policy = np.where(
            held == NO_PAIR, held, held - problem.equations.pairs[order] + pairs[:-1]
        )
        everything = np.append(order, len(order))
        self.values = self._backed_up = self.values[everything]
        self.improved, self._ceiling = self.improved[everything], self._ceiling[chosen]
        self._origins = names, chosen

    def in_first_order(self, values: Floats) -> Floats:
        """Values of the present states, in the order that the work began with."""
        return values if self._origins is None else values[self._origins[0]]

    def greedy(self) -> Integers:
        """The policy, in the states and pairs that the work began with."""
        if self._origins is None:
            return self.policy
        return renumbered(self.policy, self._origins[1])[self._origins[0][:-1]]
