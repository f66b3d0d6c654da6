"""Fitted Q iteration and LSPI on a table, where least squares is a mean over each pair's steps."""

import copy
import itertools
from typing import TYPE_CHECKING

import numpy as np

from sterling.agents.batch.data import LoggedSteps
from sterling.agents.batch.least_squares import lu_solver
from sterling.agents.batch.progress import is_reported, report
from sterling.arrays import Flags, Floats, Integers
from sterling.errors import Diverged
from sterling.loop.diagnostics import IterationReports
from sterling.simulators.replayed import LogSource

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# These are ours.
_VALUE_TOLERANCE = 1e-8
"""Fitted Q iteration stops when its error is at most this share of the largest value."""
_LEAST_CONTRACTION = 1e-4
"""What stands in for 1 − γ in that bound, where γ is 1 or nearly so."""
_MOST_ITERATIONS = 200_000
_ALL_REPORTED = 32
"""After so many iterations, fewer are reported, since a report costs about as much as one."""
_CHECK_EVERY = 2_000
"""With no discount, the iterations between checks that the values can settle at all."""
_LEAST_IMPROVEMENT = 1e-10
"""LSPI changes an action only for a larger relative gain, so that rounding cannot make it cycle."""
_UNDISCOUNTED_RIDGE = 1e-11
"""It keeps LSTDQ's matrix regular when γ is 1, and a policy never ends its episodes."""
_LONGEST_EPISODE = 1e7
"""Values of more than so many rewards are made by that ridge, and are really infinite."""
_SOLVER_TOLERANCE = 1e-13
_SOLVER_ITERATIONS = 200
_LARGEST_DIRECT = 300
"""A system with up to so many unknowns is factored at once."""


class TabularRegression:
    """The mean of R + γ v(S′) over the steps of each state and action, for any values v."""

    def __init__(self, source: LogSource, discount: float) -> None:
        from scipy import sparse

        steps = LoggedSteps.of(source, discount)
        self.discount = discount
        self.available = source.available()
        states, actions = self.available.shape
        pair = steps.state * actions + steps.action
        share = steps.times / source.counts.ravel()[pair]
        self.rewards = np.bincount(pair, share * steps.reward, states * actions).astype(float)
        """The mean reward of each pair."""
        self.shares = source.counts.ravel() / source.counts.sum()
        """Each pair's share of the steps."""
        entries = share * steps.discount, (pair, steps.next_state)
        self.transitions = sparse.csr_array(entries, (states * actions, states))
        """γ times the share of each pair's steps that go on to each state."""
        self._excluded = np.where(self.available, 0.0, -np.inf)
        # No step goes on to a state that shows no action, so any finite value will do there.
        self._excluded[~self.available.any(axis=1), 0] = 0.0

    def fit(self, values: Floats) -> Floats:
        """Q, as an (S, A) array. It is 0 for a pair with no steps."""
        return (self.rewards + self.transitions @ values).reshape(self.available.shape)

    def greedy_actions(self, q: Floats) -> Integers:
        return (q + self._excluded).argmax(axis=1)

    def costless_actions(self) -> Flags:
        """The pairs after which it is possible never to get another reward, of either sign."""
        costless = self.available & (self.rewards == 0).reshape(self.available.shape)
        while True:
            risk = self.transitions @ ~costless.any(axis=1)
            kept = costless & (risk == 0).reshape(costless.shape)
            if (kept == costless).all():
                return kept
            costless = kept

    def pairs(self, policy: Integers) -> Integers:
        """The flat index of each state's action."""
        return np.arange(len(policy)) * self.available.shape[1] + policy


def fitted_q_iteration(
    regression: TabularRegression, iterations: int | None, reports: IterationReports
) -> Floats:
    """Q ← the mean of R + γ max_a Q(S′, a), until it settles or for so many iterations."""
    values: Floats = np.zeros(len(regression.available))
    has_both_signs = regression.rewards.min() < 0 < regression.rewards.max()
    undiscounted = iterations is None and regression.discount == 1
    if undiscounted and has_both_signs and regression.costless_actions().any():
        # A free cycle would keep an early value that has seen a gain but not the loss after it.
        # The values of the losses alone are too low, and from there the values only rise.
        losses = copy.copy(regression)
        losses.rewards = np.minimum(regression.rewards, 0)
        q = _iterate(losses, values, None, IterationReports())
        values = q.ravel()[losses.pairs(losses.greedy_actions(q))]
    return _iterate(regression, values, iterations, reports)


def _iterate(
    regression: TabularRegression, values: Floats, iterations: int | None, reports: IterationReports
) -> Floats:
    tolerance = _VALUE_TOLERANCE * max(1 - regression.discount, _LEAST_CONTRACTION)
    q: Floats = np.zeros(regression.available.shape)
    for iteration in range(1, (iterations or _MOST_ITERATIONS) + 1):
        before = q.ravel()
        q = regression.fit(values)
        if is_reported(iteration, _ALL_REPORTED):
            report(reports, iteration, regression.shares, before, q.ravel())
        policy = regression.greedy_actions(q)
        previous = values
        values = q.ravel()[regression.pairs(policy)]
        if np.abs(values - previous).max() <= tolerance * np.abs(values).max():
            return q
        if iterations is None and regression.discount == 1 and iteration % _CHECK_EVERY == 0:
            _refuse_infinite(regression, _lstdq(regression, policy, values).max())
    if iterations is None:
        raise Diverged(
            f"FittedQ's values had not settled after {_MOST_ITERATIONS:,} iterations. "
            "Give iterations= or a lower discount, or use LSPI."
        )
    return q


def least_squares_policy_iteration(regression: TabularRegression, iterations: int | None) -> Floats:
    """LSTDQ and greedy improvement in turn, until the policy stays or for so many iterations."""
    largest_reward = np.abs(regression.rewards).max()
    values: Floats = np.zeros(len(regression.available))
    policy = regression.greedy_actions(np.zeros(regression.available.shape))
    if regression.discount == 1:
        # Staying in a free cycle only ties with leaving it at a loss, so improvement would never
        # come to that. The first policy therefore stays wherever it can.
        costless = regression.costless_actions()
        policy = np.where(costless.any(axis=1), costless.argmax(axis=1), policy)
    may_be_infinite = iterations is None and regression.discount == 1
    seen = set()
    for iteration in itertools.count(1):
        values = _lstdq(regression, policy, values)
        if may_be_infinite:
            # Values only rise, so one that is infinitely low may yet become finite.
            _refuse_infinite(regression, values.max())
        q = regression.fit(values)
        seen.add(hash(policy.tobytes()))
        greedy = regression.greedy_actions(q)
        current = q.ravel()[regression.pairs(policy)]
        gain = q.ravel()[regression.pairs(greedy)] - current
        improves = gain > _LEAST_IMPROVEMENT * (np.abs(current) + largest_reward)
        policy = np.where(improves, greedy, policy)
        if iteration == iterations or hash(policy.tobytes()) in seen:
            break
    if may_be_infinite:
        _refuse_infinite(regression, np.abs(values).max())
    return q


def _refuse_infinite(regression: TabularRegression, value: float) -> None:
    if value > _LONGEST_EPISODE * np.abs(regression.rewards).max():
        raise Diverged(
            "With discount=1 the values are unbounded, because the log shows a cycle of rewards "
            "that can go on for ever. Give a lower discount."
        )


def _lstdq(regression: TabularRegression, policy: Integers, guess: Floats) -> Floats:
    """The values Q(s, π(s)). LSTDQ's equations for the other pairs only read these."""
    from scipy import sparse

    pairs = regression.pairs(policy)
    ridge = _UNDISCOUNTED_RIDGE if regression.discount == 1 else 0.0
    matrix = (1 + ridge) * sparse.eye_array(len(pairs)) - regression.transitions[pairs]
    return _solve(matrix.tocsr(), regression.rewards[pairs], guess)


def _solve(matrix: "csr_array", b: Floats, guess: Floats) -> Floats:
    """BiCGSTAB is quick where states mix fast, which is just where LU factors would be dense."""
    from scipy.sparse.linalg import bicgstab

    if len(b) > _LARGEST_DIRECT:
        with np.errstate(all="ignore"):
            x, _ = bicgstab(matrix, b, guess, rtol=_SOLVER_TOLERANCE, maxiter=_SOLVER_ITERATIONS)
            # Its own residual is kept by a recurrence, which can drift from the true one.
            residual = np.linalg.norm(matrix @ x - b)
            size = np.linalg.norm(b) + np.linalg.norm(x)
        if residual < 10 * _SOLVER_TOLERANCE * size < np.inf:
            return x
    return lu_solver(matrix)(b)
