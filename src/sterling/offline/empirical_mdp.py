"""The direct estimate on finite states: a policy's value in the model of observed frequencies.

To first order its error is Σ d(s, a) δ / n(s, a) over the rows, where d counts the policy's visits.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.models.from_log import outcomes_of
from sterling.models.reachability import spread
from sterling.offline.logged_data import End, Evidence, OffPolicyEstimate

_MOST_DENSE = 1_500


class Fit(NamedTuple):
    """v = known + lacking · x, where x is what an unsupported decision returns."""

    known: Floats
    lacking: Floats
    visits: Floats
    counts: Floats
    endless: Flags
    """The states that the policy was never seen to leave, at a discount of 1."""


class EmpiricalMDP:
    def __init__(self, evidence: Evidence, shape: tuple[int, int]) -> None:
        self.evidence, self.shape = evidence, shape
        self.outcome, self.pair, after, ended = outcomes_of(evidence.rows, *shape)
        self.after, self.state = np.where(ended, shape[0], after), self.pair // shape[1]
        self.whole = self.episode_stats(None)

    @cached_property
    def is_confounded(self) -> bool:
        """Whether the logged probabilities depend on more than the state."""
        logged, pair = self.evidence.rows.probability, self.pair[self.outcome]
        if logged is None:
            return False
        last = np.zeros(np.prod(self.shape))
        last[pair] = logged
        return not np.allclose(last[pair], logged)

    def weights(self, rows: Flags | None = None) -> Any:
        """Rows count alike or, if confounded, by 1 / probability. A pair keeps its count."""
        if not self.is_confounded:
            return rows
        pair, chosen = self.pair[self.outcome], np.ones(len(self.outcome)) if rows is None else rows
        inverse = chosen / self.evidence.rows.probability  # type: ignore[operator]
        scale = np.bincount(pair, chosen) / np.maximum(np.bincount(pair, inverse), 1)
        return inverse * scale[pair]

    def episode_stats(self, rows: Flags | None) -> tuple[Floats, Floats]:
        """Each outcome's count and total reward, over some rows or all."""
        reward, size, weights = self.evidence.rows.reward, len(self.pair), self.weights(rows)
        paid = np.bincount(self.outcome, reward if weights is None else reward * weights, size)
        return 1.0 * np.bincount(self.outcome, weights, size), 1.0 * paid

    def weighted(self, errors: Floats) -> Floats:
        return errors * self.weights() if self.is_confounded else errors

    def by_pair(self, of_outcomes: Floats) -> Floats:
        return 1.0 * np.bincount(self.pair, of_outcomes, np.prod(self.shape)).reshape(self.shape)

    @cached_property
    def counts(self) -> Floats:
        return self.by_pair(self.whole[0]).round()

    @cached_property
    def behavior(self) -> Floats:
        """Each action's frequency in each state."""
        return self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)

    @cached_property
    def start(self) -> Floats:
        firsts = self.evidence.rows.state[self.evidence.firsts]
        return np.bincount(firsts, minlength=self.shape[0]) / len(firsts)

    def fit(self, chances: Floats, episode_stats: tuple[Floats, Floats] | None = None) -> Fit:
        from scipy import sparse

        (count, paid), size, discount = (
            episode_stats or self.whole,
            self.shape[0],
            self.evidence.discount,
        )
        counts = self.counts if episode_stats is None else self.by_pair(count).round()
        share = (chances / np.maximum(counts, 1)).ravel()[self.pair]
        lack = 1 - (chances * (counts > 0)).sum(axis=1)
        lack[lack < 1e-9] = 0
        taken = np.flatnonzero(share * count)
        moves = sparse.csr_array(
            ((share * count)[taken], (self.state[taken], self.after[taken])), (size, size + 1)
        )
        reward, P, endless = (
            np.bincount(self.state, share * paid, size),
            moves[:, :-1],
            np.zeros(size, bool),
        )
        if discount == 1:
            ending = np.bincount(self.state[taken], self.after[taken] == size, size) > 0
            endless = ~spread(P.T.tocsr(), ending | (lack > 0))
            P, lack[endless] = sparse.diags_array(1.0 * ~endless) @ P, 1
        known, lacking, visits = _solved(discount * P, 1.0 * reward * ~endless, lack, self.start)
        return Fit(
            known,
            np.clip(lacking, 0, 1) * lack.any(),
            np.maximum(visits, 0),
            counts,
            endless & (reward != 0),
        )

    def q(
        self, v: Floats, counts: Floats, episode_stats: tuple[Floats, Floats] | None = None
    ) -> Floats:
        """It is 0 for a pair that was never seen."""
        count, paid = episode_stats or self.whole
        ahead = self.evidence.discount * np.append(v, 0)[self.after]
        return self.by_pair(paid + count * ahead) / np.maximum(counts, 1)

    def errors(self, v: Floats, q: Floats) -> Floats:
        """δ = R + γ v(S′) − q(S, A), for each row."""
        moved = self.evidence.discount * np.append(v, 0)[self.after] - q.ravel()[self.pair]
        return self.evidence.rows.reward + moved[self.outcome]

    def crossed(self, chances: Floats) -> tuple[Floats, Floats]:
        """Each episode's v(S₀) and each row's δ, by the model of the other half of the episodes."""
        e = self.evidence
        odd = (e.episode & 1).astype(bool)
        found = []
        for episode_stats in (self.episode_stats(odd), self.episode_stats(~odd)):
            fit = self.fit(chances, episode_stats)
            v = fit.known + fit.lacking * e.typical
            q = np.where(fit.counts > 0, self.q(v, fit.counts, episode_stats), e.typical)
            v = (chances * q).sum(axis=1) + (1 - chances.sum(axis=1)) * e.typical
            found.append((v[e.rows.state[e.firsts]], self.errors(v, q)))
        return np.where(odd[e.firsts], found[1][0], found[0][0]), np.where(
            odd, found[1][1], found[0][1]
        )

    def direct(self, chances: Floats, fit: Fit) -> OffPolicyEstimate:
        e, n = self.evidence, fit.counts
        use, share = fit.visits[:, None] * chances * (n > 0), float(self.start @ fit.lacking)
        # A mean fits its own n rows, so their errors are too small by √((n − 1) / n).
        weight = (use / np.sqrt(np.maximum(n * (n - 1), 1))).ravel()[self.pair][self.outcome]

        def parts(fill: float) -> tuple[float, Floats, Floats, Floats]:
            v = fit.known + fit.lacking * fill
            q, value = self.q(v, n), float(self.start @ v)
            errors, starts = self.errors(v, q), v[e.rows.state[e.firsts]] - value
            return value, e.terms(starts / e.count, weight * self.weighted(errors)), q, errors

        ends, shared = [], None if share else parts(0.0)
        stuck = np.bincount(self.state, self.whole[1], len(n))[fit.endless & (fit.visits > 1e-12)]
        for side, fill, limit in zip((-1, 1), (e.low, e.high), e.unknown(share), strict=True):
            value, terms, q, errors = shared or parts(fill)
            # As if each pair had had one more outcome, as surprising as any that was seen.
            surprise = np.maximum((side * errors).max(), side * (fill - q) * e.jump(1 / (n + 1)))
            doubt = float(((use * surprise / (n + 1)) ** 2).sum())
            unbounded = np.isinf(limit) or (side * stuck > 0).any()
            ends.append(End(side * np.inf if unbounded else value, terms, doubt, len(terms)))
        squares = (use**2 / np.maximum(n, 1)).sum()
        effective = use.sum() ** 2 / squares * e.count / len(e.log) if squares else 0.0
        value = float(self.start @ fit.known) + share * e.typical
        return OffPolicyEstimate("direct", value, ends[0], ends[1], effective, share)


def _solved(P: Any, reward: Floats, lack: Floats, start: Floats) -> tuple[Floats, Floats, Floats]:
    """(I − P)⁻¹ of the first two, and the third times that."""
    from scipy import linalg, sparse
    from scipy.sparse.linalg import lgmres, spsolve

    size = len(start)
    if P.nnz == 0:
        return reward, lack, start
    if size <= _MOST_DENSE:
        factors = linalg.lu_factor(np.eye(size) - P.toarray(), check_finite=False)
        known, lacking = linalg.lu_solve(factors, np.column_stack([reward, lack])).T
        return known, lacking, linalg.lu_solve(factors, start, trans=1)

    def solve(A: Any, b: Floats) -> Floats:
        x, failed = lgmres(A, b, rtol=1e-11, maxiter=30)
        if not np.isfinite(x := spsolve(A.tocsc(), b) if failed else x).all():
            raise SterlingError("The policy's episodes last too long. Give a lower discount.")
        return x

    A = (sparse.eye_array(size) - P).tocsr()
    return solve(A, reward), solve(A, lack), solve(A.T.tocsr(), start)
