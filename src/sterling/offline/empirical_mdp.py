"""The direct method on finite states: a policy's value in the MDP of observed frequencies.

Its influence function is Σ d(s, a) δ / n(s, a) over the rows, where d counts the policy's visits.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.models.from_log import outcomes_of
from sterling.models.reachability import spread
from sterling.offline.estimators import FittedValues, direct_method
from sterling.offline.intervals import LOWER, UPPER, Endpoint, OffPolicyEstimate
from sterling.offline.logged_data import LoggedData
from sterling.spaces import Labels

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_DENSE_STATES = 1_500
_SAMPLED_ERRORS = 100_000

NEVER_VISITED = 1e-12
"""Expected visits below this are rounding errors."""


class OutcomeTotals(NamedTuple):
    """For each distinct (s, a, s′): how often it was seen, and the sum of its rewards."""

    times: Floats
    reward: Floats


class PolicyFit(NamedTuple):
    """A policy's values and visits in the empirical MDP."""

    known: Floats
    """The return from each state, until an unsupported decision."""
    unsupported: Floats
    """The discounted chance of coming to one."""
    visits: Floats
    counts: Floats
    """The rows of each pair that the fit rests on."""
    endless: Flags
    """The states that the policy was never seen to leave, at a discount of 1."""

    def values(self, fill: float) -> Floats:
        """v, if an unsupported decision returns `fill`."""
        return self.known + self.unsupported * fill


class EmpiricalMDP:
    """Termination is one more state, after the others."""

    def __init__(self, data: LoggedData) -> None:
        states, actions = data.log.states, data.log.actions
        assert isinstance(states, Labels)
        assert isinstance(actions, Labels)
        size = 80 * len(states) * len(actions)
        checks.fits_in_memory("This log's pairs of state and action", size, "Merge some.")
        self.data = data
        self.shape = len(states), len(actions)
        self.outcome, self.pair, next_state, ended = outcomes_of(data.rows, *self.shape)
        """Each row's outcome, and each outcome's pair."""
        self.state = self.pair // len(actions)
        self.next_state = np.where(ended, len(states), next_state)
        self.totals = self.totals_of(None)

    @cached_property
    def is_confounded(self) -> bool:
        """Whether the logged probabilities depend on more than the state."""
        logged = self.data.rows.probability
        if logged is None:
            return False
        pair = self.pair[self.outcome]
        last = np.zeros(np.prod(self.shape))
        last[pair] = logged
        usual = last[pair]
        differs = usual != logged
        return not np.allclose(usual[differs], logged[differs])

    def logged_probabilities(self) -> Floats | None:
        """Shaped (S, A), if they were logged and depend on the state alone."""
        rows = self.data.rows
        if rows.probability is None or self.is_confounded:
            return None
        logged = np.zeros(self.shape)
        logged[rows.state, rows.action] = rows.probability
        return logged if (logged.sum(axis=1) < 1.001).all() else None

    def _inverse_propensity_weights(self, rows: Flags | None) -> Floats:
        """For the chosen rows, or all. They are scaled so that each pair keeps its count.

        The earlier actions that a state holds were confounded too, and so count as well.
        """
        logged = self.data.rows.probability
        assert logged is not None
        pair = self.pair[self.outcome]
        chosen = np.ones(len(pair)) if rows is None else rows
        inverse = chosen / logged
        for lag in range(1, self.data.lags + 1):
            inverse /= np.where(self.data.step >= lag, np.roll(logged, lag), 1)
        scale = np.bincount(pair, chosen) / np.maximum(np.bincount(pair, inverse), 1)
        return inverse * scale[pair]

    def totals_of(self, rows: Flags | None) -> OutcomeTotals:
        """Over the chosen rows, or all."""
        weights = self._inverse_propensity_weights(rows) if self.is_confounded else rows
        rewards = self.data.rows.reward
        if weights is not None:
            rewards = rewards * weights
        count = np.bincount(self.outcome, weights, len(self.pair))
        reward = np.bincount(self.outcome, rewards, len(self.pair))
        return OutcomeTotals(count.astype(float), reward.astype(float))

    def weighted(self, td_errors: Floats) -> Floats:
        """Each row's δ, times the weight that the row has in the model."""
        if self.is_confounded:
            return td_errors * self._inverse_propensity_weights(None)
        return td_errors

    def by_pair(self, of_outcomes: Floats) -> Floats:
        """Sums over each pair's outcomes, shaped (S, A)."""
        sums = np.bincount(self.pair, of_outcomes, np.prod(self.shape))
        return sums.astype(float, copy=False).reshape(self.shape)

    @cached_property
    def counts(self) -> Floats:
        """n(s, a)."""
        return self.by_pair(self.totals.times).round()

    @cached_property
    def behavior(self) -> Floats:
        """Each action's frequency in each state."""
        return self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)

    @cached_property
    def start(self) -> Floats:
        first_states = self.data.rows.state[self.data.first_rows]
        return np.bincount(first_states, minlength=self.shape[0]) / len(first_states)

    def fit(self, policy: Floats, totals: OutcomeTotals | None = None) -> PolicyFit:
        """Evaluate a policy's (S, A) probabilities, in the model of some rows or of all."""
        from scipy import sparse

        size = self.shape[0]
        counts = self.counts if totals is None else self.by_pair(totals.times).round()
        totals = totals or self.totals
        per_row = (policy / np.maximum(counts, 1)).ravel()[self.pair]
        probability = per_row * totals.times
        taken = np.flatnonzero(probability)
        entries = probability[taken], (self.state[taken], self.next_state[taken])
        P = sparse.csr_array(entries, (size, size + 1))[:, :-1]
        reward = np.bincount(self.state, per_row * totals.reward, size).astype(float)
        unseen = 1 - (policy * (counts > 0)).sum(axis=1)
        unseen[unseen < 1e-9] = 0

        endless = np.zeros(size, bool)
        if self.data.discount == 1:
            # A loop that was never seen to end has no total, and so counts as unsupported.
            can_end = np.bincount(self.state[taken], self.next_state[taken] == size, size) > 0
            endless = ~spread(P.T.tocsr(), can_end | (unseen > 0))
            P = sparse.diags_array((~endless).astype(float)) @ P
            unseen[endless] = 1

        known, unsupported, visits = _solve(
            self.data.discount * P, np.where(endless, 0.0, reward), unseen, self.start
        )
        return PolicyFit(
            known=known,
            unsupported=np.clip(unsupported, 0, 1) if unseen.any() else np.zeros(size),
            visits=np.maximum(visits, 0),
            counts=counts,
            endless=endless & (reward != 0),
        )

    def _discounted_next(self, v: Floats) -> Floats:
        """γ v(s′) for each outcome."""
        return self.data.discount * np.append(v, 0)[self.next_state]

    def q(self, v: Floats, counts: Floats, totals: OutcomeTotals | None = None) -> Floats:
        """It is 0 for a pair that was never seen."""
        totals = totals or self.totals
        sums = self.by_pair(totals.reward + totals.times * self._discounted_next(v))
        return sums / np.maximum(counts, 1)

    def td_errors(self, v: Floats, q: Floats) -> Floats:
        """δ = R + γ v(S′) − q(S, A), for each row."""
        of_outcomes = self._discounted_next(v) - q.ravel()[self.pair]
        return self.data.rows.reward + of_outcomes[self.outcome]

    def behavior_residuals(self) -> Floats:
        """Each row's weighted δ under the logged behavior."""
        v = self.fit(self.behavior).values(self.data.typical_return)
        return self.weighted(self.td_errors(v, self.q(v, self.counts)))

    def cross_fit(self, policy: Floats) -> FittedValues:
        """Each half of the episodes gets its values from the model of the other half."""
        rows = self.data.rows
        first_rows = self.data.first_rows
        fold = self.data.folds(2)
        q = np.stack([self._fitted_q(policy, fold != own) for own in range(2)])
        v = (policy * q).sum(axis=2) + (1 - policy.sum(axis=1)) * self.data.typical_return
        return FittedValues(
            start=v[fold[first_rows], rows.state[first_rows]],
            taken=q[fold, rows.state, rows.action],
            following=np.where(rows.terminated, 0.0, v[fold, rows.next_state]),
        )

    def _fitted_q(self, policy: Floats, rows: Flags) -> Floats:
        """By the model of some rows. A pair that they lack gets the typical return."""
        typical = self.data.typical_return
        totals = self.totals_of(rows)
        fit = self.fit(policy, totals)
        q = self.q(fit.values(typical), fit.counts, totals)
        if self.data.log.is_bandit:
            q = typical + (q - typical) * self._reliability(q, fit.counts, rows)
        return np.where(fit.counts > 0, q, typical)

    def _reliability(self, means: Floats, n: Floats, rows: Flags) -> Floats:
        """How far to believe each mean reward, by empirical Bayes (Efron and Morris 1975)."""
        seen = n > 0
        spare_rows = n.sum() - seen.sum()
        if spare_rows < 1:
            return np.zeros(n.shape)
        residuals = self.data.rows.reward - means.ravel()[self.pair][self.outcome]
        noise = (residuals[rows] ** 2).sum() / spare_rows / np.maximum(n, 1)
        deviations = (means - self.data.typical_return) ** 2 - noise
        signal = max(float(np.average(deviations[seen], weights=n[seen])), 0.0)
        return np.divide(signal, signal + noise, out=np.ones(n.shape), where=noise > 0)

    def direct(self, policy: Floats, fit: PolicyFit) -> OffPolicyEstimate:
        """The direct estimate, whose ends give unsupported decisions the worst and the best."""
        data = self.data
        n = fit.counts
        occupancy = fit.visits[:, None] * policy * (n > 0)
        share = float(self.start @ fit.unsupported)
        # A mean fits its own n rows, so their errors are too small by √((n − 1) / n).
        pair_weights = occupancy / np.sqrt(np.maximum(n * (n - 1), 1))
        row_weights = pair_weights.ravel()[self.pair][self.outcome]
        clusters = data.effective_clusters(row_weights)
        endless_rewards = np.bincount(self.state, self.totals.reward, len(n))
        endless_rewards = endless_rewards[fit.endless & (fit.visits > NEVER_VISITED)]

        def evaluated(fill: float) -> tuple[float, Floats, Floats, Floats]:
            v = fit.values(fill)
            q = self.q(v, n)
            mean = direct_method(v[data.rows.state[data.first_rows]])
            td_errors = self.td_errors(v, q)
            influence = data.by_cluster(mean.influence, row_weights * self.weighted(td_errors))
            return mean.value, influence, q, td_errors

        at_both_ends = None if share else evaluated(0.0)

        def endpoint(side: int, extreme: float, bound: float) -> Endpoint:
            value, influence, q, td_errors = at_both_ends or evaluated(extreme)
            # As if each pair had had one more outcome, as surprising as any that were seen.
            unseen = side * (extreme - q) * data.unseen_share(1 / (n + 1))
            surprise = np.maximum(_largest_errors(side * td_errors, occupancy / (n + 1)), unseen)
            variance = float(((occupancy * surprise / (n + 1)) ** 2).sum())
            if np.isinf(bound) or (side * endless_rewards > 0).any():
                value = side * np.inf
            return Endpoint(value, influence, variance, clusters)

        low, high = data.unsupported_range(share)
        squares = (occupancy**2 / np.maximum(n, 1)).sum()
        effective_rows = occupancy.sum() ** 2 / squares if squares else 0.0
        return OffPolicyEstimate(
            method="direct",
            value=float(self.start @ fit.known) + share * data.typical_return,
            low=endpoint(LOWER, data.low, low),
            high=endpoint(UPPER, data.high, high),
            effective_size=effective_rows * data.episodes / len(data.log),
            unsupported=share,
        )


def _largest_errors(errors: Floats, leverage: Floats) -> Floats:
    """The largest error for the pair with the most leverage, the next for the next, and so on."""
    count = min(int(np.count_nonzero(leverage)), len(errors))
    dealt = np.zeros(leverage.size)
    if count:
        # np.partition is slow where many errors are equal, so a sample rules out most of them.
        sample = errors[:: max(len(errors) // max(count, _SAMPLED_ERRORS), 1)]
        floor = np.sort(sample)[-count]
        above = np.append(errors[errors > floor], np.full(count, floor))
        largest = np.sort(above)[-count:]
        dealt[np.argsort(leverage, axis=None)[-count:]] = np.maximum(largest, 0)
    return dealt.reshape(leverage.shape)


def _solve(
    P: "csr_array", reward: Floats, unseen: Floats, start: Floats
) -> tuple[Floats, Floats, Floats]:
    """(I − P)⁻¹ reward, (I − P)⁻¹ unseen, and start (I − P)⁻¹."""
    from scipy import linalg, sparse
    from scipy.sparse.linalg import lgmres, spsolve

    size = len(start)
    if P.nnz == 0:
        return reward, unseen, start
    if size <= _MAX_DENSE_STATES:
        factors = linalg.lu_factor(np.eye(size) - P.toarray(), check_finite=False)
        known, unsupported = linalg.lu_solve(factors, np.column_stack([reward, unseen])).T
        return known, unsupported, linalg.lu_solve(factors, start, trans=1)

    def solve(A: "csr_array", b: Floats) -> Floats:
        x, failed = lgmres(A, b, rtol=1e-11, maxiter=30)
        if failed:
            x = spsolve(A.tocsc(), b)
        if not np.isfinite(x).all():
            raise SterlingError("The policy's episodes last too long. Give a lower discount.")
        return x

    A = (sparse.eye_array(size) - P).tocsr()
    return solve(A, reward), solve(A, unseen), solve(A.T.tocsr(), start)
