"""How often a policy visits each state: the solution of x = start + γ Pᵀ x.

These are the Bellman equations transposed, so the same linear solvers serve. The results are
accurate to about 12 digits of their sum, but come with no proof. The constants are ours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, inner
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.models.rows import NOT_SHARED, SharedRows, check_listable
from sterling.models.transitions import Traits
from sterling.solvers.linear_systems import BiCGSTAB, solve_by_lu
from sterling.solvers.ordering import strong_components
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations

_ACCURACY = 1e-13
"""The residuals may add up to this share of all the visits."""

_FAST = 0.7
_SWEEPS_ON_TRUST = 8
"""Sweeps go on while all but so many have each left at most the share `_FAST` of the residual."""

_CANCELLING = 300
"""In a total, the errors of many states are trusted to cancel by no more than this factor."""

_KRYLOV_STEPS = 150
_MOST_RESTARTS = 6
_ENOUGH_PROGRESS = 1e-2
"""BiCGSTAB is restarted for as long as each run leaves at most this share of the residual."""

_FEW_STATES = 300
"""Up to this many recurrent states, dense elimination is quick, and it loses no digits."""

_SCOUTING_DISCOUNT = 1 - 1e-4
_SCOUTING_ACCURACY = 1e-3
"""Rough visits at this discount find a state to which a large class returns often."""

_BYTES_PER_OUTCOME = 40


class Classes(NamedTuple):
    """The states that a policy can reach from the start, each before those that it leads to."""

    transient: Integers
    recurrent: Integers
    """The states that it never leaves the class of. Those of one class stand together."""
    of_recurrent: Integers
    """The number of the class of each of those, from 0."""


def occupancy(system: BellmanSystem, policy: Integers, start: Floats) -> Floats:
    """The expected, discounted number of times that a policy acts in each state.

    At a discount of 1, it is inf in the states to which the policy returns for ever.
    """
    if system.discount < 1:
        return DiscountedVisits(system, start).of(policy)
    found = classes(system, policy, start)
    visits = _visits(system, policy, found.transient, start)
    visits[found.recurrent] = np.inf
    return visits


class DiscountedVisits:
    """The visits of one policy after another, each of which is the first guess for the next."""

    def __init__(self, system: BellmanSystem, start: Floats) -> None:
        self._system = system
        self._start = start
        self._latest: Floats | None = None
        has_room = system.has_room_for(system.most_policy_outcomes)
        self._tries_sweeps = has_room and system.size > _FEW_STATES

    def of(self, policy: Integers, accuracy: float = 0.0, amounts: Floats | None = None) -> Floats:
        """A policy's visits, whose errors may add up to about the share `accuracy` of them.

        If there are `amounts`, with a row for each measure and a column for each state in which the
        policy acts, only their totals need to be so accurate.
        """
        system, start, guess = self._system, self._start, self._latest
        visits = None
        if self._tries_sweeps:
            sweeps = _sweeps(system, policy, start, start if guess is None else guess)
            visits = _once_settled(sweeps, max(accuracy, _ACCURACY), amounts)
        if visits is None:
            self._tries_sweeps = False
            order, _ = _reached(system, policy, start)
            residual = max(accuracy * (1 - system.discount), _ACCURACY)
            self._latest = _visits(system, policy, order, start, residual, guess)
        else:
            self._latest = np.zeros(system.size)
            self._latest[policy != NO_PAIR] = visits
        return self._latest


def long_run(system: BellmanSystem, policy: Integers, start: Floats) -> Floats:
    """The share of all steps that a policy spends in each state, in an undiscounted system.

    The shares add up to the probability that the episode never ends.
    """
    found = classes(system, policy, start)
    shares = np.zeros(system.size)
    if not len(found.recurrent):
        return shares
    flow = np.zeros(system.num_pairs)
    flow[policy[found.transient]] = _visits(system, policy, found.transient, start)[found.transient]
    arrivals = (start + system.arrivals(flow)[:-1])[found.recurrent]
    chance = np.bincount(found.of_recurrent, arrivals)
    within = _stationary(system, policy, found)
    within /= np.bincount(found.of_recurrent, within)[found.of_recurrent]
    shares[found.recurrent] = within * chance[found.of_recurrent]
    return shares


def classes(system: BellmanSystem, policy: Integers, start: Floats) -> Classes:
    """Which of the states that a policy acts in are transient, and which are recurrent."""
    order, component = _reached(system, policy, start)
    is_open = np.zeros(system.size, bool)
    _mark_open(system.equations, frozen(policy, INDEX), order, component, is_open)
    is_transient = is_open[component[order]]
    recurrent = order[~is_transient]
    begins_class = np.diff(component[recurrent].astype(np.int64), prepend=-1) != 0
    return Classes(order[is_transient], recurrent, np.cumsum(begins_class) - 1)


def _sweeps(
    system: BellmanSystem, policy: Integers, start: Floats, guess: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """The power method: the visits to the states in which a policy acts, and their last change."""
    chain = system.under(policy)
    acting = (
        slice(system.size) if chain.num_pairs == system.size else np.flatnonzero(policy != NO_PAIR)
    )
    entering = start[acting]
    if guess[start == 0].any():
        guess = np.where(reachable(chain, chain.every_pair(), start), guess, 0.0)
    visits = guess[acting]
    while True:
        following = chain.arrivals(visits)[acting]
        lost = float(visits.sum() - system.discount * following.sum())
        if not lost > 0:
            return
        # At this scale as much leaves as enters, which removes the slowest part of the error.
        scale = entering.sum() / lost
        following *= scale * system.discount
        following += entering
        yield following, following - scale * visits
        visits = following


def _once_settled(
    sweeps: Iterator[tuple[Floats, Floats]], accuracy: float, amounts: Floats | None
) -> Floats | None:
    """The visits, if the chain mixes quickly enough for sweeps to find them."""
    first_error = None
    for count, (visits, change) in enumerate(sweeps):
        error = float(np.abs(change).sum() / visits.sum())
        if error <= accuracy:
            return visits
        if amounts is not None and error <= _CANCELLING * accuracy:
            changes = np.abs(inner(amounts, change))
            if (changes <= (1 - _FAST) * accuracy * np.abs(inner(amounts, visits))).all():
                return visits
        first_error = first_error or error
        if error > first_error * _FAST ** (count - _SWEEPS_ON_TRUST):
            break
    return None


def reachable(system: BellmanSystem, allowed: Flags, start: Floats) -> Flags:
    """The states to which the allowed pairs can lead from the start."""
    is_reached = np.append(start > 0, True)
    _search_forward(system.equations, frozen(allowed), is_reached, np.empty(system.size, INDEX))
    return is_reached[:-1]


def _reached(system: BellmanSystem, policy: Integers, start: Floats) -> tuple[Integers, Integers]:
    """The states that a policy acts in, from upstream to downstream, and each state's component."""
    taken = system.pairs_taken(policy)
    acting = np.flatnonzero(reachable(system, taken, start) & (policy != NO_PAIR)).astype(INDEX)
    strong = strong_components(system, taken, acting)
    return frozen(strong.order[::-1]), strong.component


@kernel
def _search_forward(
    equations: Equations, allowed: Flags, is_reached: Flags, queue: Integers
) -> None:
    """Mark all that the states which are reached already can lead to, breadth first."""
    count = 0
    for state in range(len(queue)):
        if is_reached[state]:
            queue[count] = state
            count += 1
    done = 0
    while done < count:
        state = queue[done]
        done += 1
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            if allowed[pair]:
                row = equations.rows.of(pair)
                for i in range(row.length):
                    if not is_reached[row.successor(i)]:
                        is_reached[row.successor(i)] = True
                        queue[count] = row.successor(i)
                        count += 1


@kernel
def _mark_open(
    equations: Equations, policy: Integers, states: Integers, component: Integers, is_open: Flags
) -> None:
    for state in states:
        row = equations.rows.of(policy[state])
        for i in range(row.length):
            if component[row.successor(i)] != component[state]:
                is_open[component[state]] = True


def _stationary(system: BellmanSystem, policy: Integers, found: Classes) -> Floats:
    """A multiple of each class's stationary distribution, for each of the recurrent states."""
    shares = np.ones(len(found.recurrent))
    is_shared = np.bincount(found.of_recurrent)[found.of_recurrent] > 1
    states, of_class = found.recurrent[is_shared], found.of_recurrent[is_shared]
    if len(states) > _FEW_STATES:
        shares[is_shared] = _visits_between_returns(system, policy, states, of_class)
    elif len(states):
        shares[is_shared] = _by_elimination(system, policy, states, of_class)
    return shares


def _by_elimination(
    system: BellmanSystem, policy: Integers, states: Integers, of_class: Integers
) -> Floats:
    from scipy import sparse

    from sterling.models.stationary import stationary_distribution

    offsets, successor, probability = system.equations.rows.listed(policy[states])
    P = sparse.csr_array((probability, successor, offsets), (len(states), system.size))[:, states]
    groups = np.split(np.arange(len(states)), np.flatnonzero(np.diff(of_class)) + 1)
    return np.concatenate([stationary_distribution(P[group][:, group]) for group in groups])


def _visits_between_returns(
    system: BellmanSystem, policy: Integers, states: Integers, of_class: Integers
) -> Floats:
    """The visits between two arrivals in one state of each class.

    The equations are well conditioned only if that state is visited often.
    """
    scouting = BellmanSystem(system.equations._replace(discount=_SCOUTING_DISCOUNT), system.traits)
    flow = _Flow.of(scouting, policy, states, states)
    departures = flow.departures(np.ones(len(states)), _SCOUTING_ACCURACY)
    busiest_first = np.lexsort((-departures, of_class))
    is_home = np.zeros(len(states), bool)
    is_home[busiest_first[np.diff(of_class, prepend=-1) != 0]] = True
    flow = _Flow.of(system, policy, states, states[~is_home])
    return flow.departures(is_home.astype(float), _ACCURACY) / flow.leaving


def _visits(
    system: BellmanSystem,
    policy: Integers,
    states: Integers,
    start: Floats,
    accuracy: float = _ACCURACY,
    guess: Floats | None = None,
) -> Floats:
    """The visits to some states, before the policy leaves them or the discount runs out."""
    visits = np.zeros(system.size)
    if start[states].any():
        flow = _Flow.of(system, policy, states, states)
        departures = None if guess is None else guess[states] * flow.leaving
        visits[states] = flow.departures(start[states], accuracy, departures) / flow.leaving
    return visits


class _Flow(NamedTuple):
    """The balance of arrivals in some states and departures from them.

    A move from a state to itself counts as neither, so a rare exit loses no digits.
    """

    balance: BellmanSystem
    """Row i holds the share of each state's departures that arrive in state i."""
    leaving: Floats
    """Each state's probability of moving on, or of being cut off by the discount."""

    @classmethod
    def of(
        cls, system: BellmanSystem, policy: Integers, states: Integers, entered: Integers
    ) -> "_Flow":
        """Arrivals count only in the states `entered`."""
        size = len(states)
        states = frozen(states, INDEX)
        pairs = frozen(policy[states], INDEX)
        check_listable(
            int(system.equations.rows.lengths(pairs).sum(dtype=np.int64)), _BYTES_PER_OUTCOME
        )
        number = np.zeros(system.size, INDEX)
        number[states] = np.arange(size)
        place = np.full(system.size + 1, size, INDEX)
        place[entered] = number[entered]
        leaving = np.empty(size)
        # The counts begin two places on, so that filling the rows turns them into the offsets.
        offsets = np.zeros(size + 3, INDEX)
        _count_arrivals(system.equations, states, pairs, place, offsets[2:], leaving)
        np.cumsum(offsets, out=offsets)
        source = np.empty(offsets[-1], INDEX)
        share = np.empty(len(source))
        _transpose(system.equations, states, pairs, place, leaving, offsets[1:], source, share)
        offsets = offsets[: size + 1]
        rows = SharedRows.plain(offsets, source[: offsets[-1]], share[: offsets[-1]])
        equations = Equations(
            frozen(np.arange(size + 1), INDEX), rows, False, NOT_SHARED, frozen(np.zeros(size)), 1.0
        )
        traits = Traits(True, False, int(np.diff(offsets).max()), int(offsets[-1]), 0.0, 0.0)
        return cls(BellmanSystem(equations, traits), leaving)

    def departures(self, entering: Floats, accuracy: float, guess: Floats | None = None) -> Floats:
        """By BiCGSTAB or, if that is slow, by sparse LU, which suits the chains that mix slowly."""
        balance = self.balance.with_reward(entering)
        every_row = np.arange(balance.size, dtype=INDEX)
        krylov = BiCGSTAB(balance)
        found = np.zeros(balance.size + 1)
        residual = np.append(entering, 0.0)
        if guess is not None:
            found[:-1] = guess
            residual[:-1] = balance.action_values(found) - guess
        error = float(np.abs(residual).sum())
        for _ in range(_MOST_RESTARTS):
            if error == 0:
                return found[:-1]
            reduction = accuracy * max(found.sum(), entering.sum()) / error
            found += krylov.solve(every_row, residual, reduction / 2, _KRYLOV_STEPS)[0]
            residual[:-1] = balance.action_values(found) - found[:-1]
            error_before, error = error, float(np.abs(residual).sum())
            if error <= accuracy * found.sum():
                return np.maximum(found[:-1], 0.0)
            if not error <= _ENOUGH_PROGRESS * error_before:
                break
        exact = solve_by_lu(balance, every_row, np.append(entering, 0.0))
        if exact is None:
            raise SterlingError(
                "Some moves of this policy are too rare for float64 to count visits."
            )
        return np.maximum(exact[:-1], 0.0)


@kernel
def _count_arrivals(
    equations: Equations,
    states: Integers,
    pairs: Integers,
    place: Integers,
    counts: Integers,
    leaving: Floats,
) -> None:
    for i in range(len(states)):
        moving = 0.0
        row = equations.rows.of(pairs[i])
        for k in range(row.length):
            if row.successor(k) != states[i]:
                counts[place[row.successor(k)]] += 1
                moving += row.probability(k)
        leaving[i] = 1 - equations.discount + equations.discount * moving


@kernel
def _transpose(
    equations: Equations,
    states: Integers,
    pairs: Integers,
    place: Integers,
    leaving: Floats,
    slots: Integers,
    source: Integers,
    share: Floats,
) -> None:
    for i in range(len(states)):
        factor = equations.discount / leaving[i]
        row = equations.rows.of(pairs[i])
        for k in range(row.length):
            if row.successor(k) != states[i]:
                target = place[row.successor(k)]
                source[slots[target]] = i
                share[slots[target]] = factor * row.probability(k)
                slots[target] += 1
