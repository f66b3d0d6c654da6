"""Policy improvement that moves only where a test shows it to help.

Each pair's advantage is tested, and the share of false findings is held to `FALSE_SHARE`
(Benjamini and Hochberg 1995). A state with a better action takes it, and any other only drops its
worse actions.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.linear_fqe import RARE, LinearFQE, RBFFeatures
from sterling.policies.base import BatchablePolicy, Mixture
from sterling.spaces import Labels, Vector
from sterling.spaces.alignment import is_series

FALSE_SHARE = 0.1
_ROUNDS, _FEWEST_ROWS = 12, 5


def _threshold(scores: Floats) -> float:
    """The least score that counts as a finding, in standard errors."""
    from scipy.special import ndtri

    ranked = np.sort(np.abs(scores))[::-1]
    needed = -ndtri(FALSE_SHARE * np.arange(1, len(ranked) + 1) / max(len(ranked), 1) / 2)
    return float(needed[ranked >= needed].min(initial=np.inf))


def rescaled(weights: Floats) -> Floats:
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def advice_for(model: EmpiricalMDP, available: Flags) -> Flags:
    """The actions to keep in each state: all that are available, where nothing is known."""
    e, n, kept = model.evidence, model.counts, available.copy()
    tried = (n > 0) & available
    tested = tried & (tried.sum(axis=1, keepdims=True) > 1)
    pair = model.pair[model.outcome]
    for _ in range(_ROUNDS):
        chances = rescaled(n * kept)
        fit = model.fit(chances)
        v = fit.known + fit.lacking * e.typical
        q = model.q(v, n)
        errors = model.weighted(model.errors(v, q))
        squares = np.bincount(pair, errors**2, n.size).reshape(n.shape)
        # Few rows show little spread, so each pair is lent three rows of the usual, and a rare one.
        usual, rare = squares.sum() / max((n[n > 0] - 1).sum(), 1), np.abs(errors).max() ** 2
        variance = (squares + 3 * usual + rare) / (n + 2) / np.maximum(n, 1)
        # The next states' values are uncertain too, to first order.
        doubt = np.append(
            (chances**2 * variance).sum(axis=1) + (fit.lacking * (e.high - e.low)) ** 2, 0
        )
        variance += (
            e.discount**2
            * model.by_pair(model.whole[0] ** 2 * doubt[model.after])
            / np.maximum(n, 1) ** 2
        )
        others = (chances**2 * variance).sum(axis=1, keepdims=True) - chances**2 * variance
        error = (
            np.sqrt((1 - chances) ** 2 * variance + np.maximum(others, 0))
            + 1e-9 * (e.high - e.low)
            + 1e-300
        )
        advantage = (q - (chances * q).sum(axis=1, keepdims=True)) * tested
        threshold = _threshold((advantage / error)[tested & (chances < 1)])
        gain = np.where(n >= _FEWEST_ROWS, advantage - threshold * error, 0)
        better, worse = gain.max(axis=1) > 0, advantage < -threshold * error
        advised = np.where(
            better[:, None], np.eye(n.shape[1], dtype=bool)[gain.argmax(axis=1)], kept & ~worse
        )
        if (advised == kept).all():
            break
        kept = advised
    return kept


def availability(available: Any, states: Labels, actions: Labels) -> Flags:
    """From an array, a mapping from states to actions, a function of the state, or a model."""
    from sterling.models.from_arrays import availability

    allowed = np.ones((len(states), len(actions)), bool)
    if is_series(available):
        available = available.to_dict()
    if isinstance(available, MDP):
        rows, columns = available.states.match(states), available.actions.match(actions)
        return (
            np.pad(available.available, [(0, 1), (0, 1)])[np.ix_(rows, columns)]
            | (rows < 0)[:, None]
        )
    if available is not None and not (callable(available) or isinstance(available, Mapping)):
        return availability(available, states, actions)
    for row, state in enumerate(states if available is not None else ()):
        own = available(state) if callable(available) else available.get(state, actions)
        own = [own] if isinstance(own, str) or not hasattr(own, "__iter__") else list(own)
        if any(isinstance(one, bool | np.bool_) for one in own) and not isinstance(
            actions[0], bool
        ):
            raise SterlingError(f"available must give the actions of {state!r}, not flags.")
        allowed[row] = np.isin(np.arange(len(actions)), list(map(actions.find, own)))
    if isinstance(available, Mapping) and all(states.find(key) < 0 for key in available):
        raise SterlingError(f"No key of available is one of the log's states: {states}.")
    return allowed


class Advised(NamedTuple):
    """On continuous states: the estimated behavior, except where one action is surely better."""

    states: Vector
    actions: Labels
    bumps: RBFFeatures
    preferences: Floats
    weights: Floats
    covariances: Floats
    threshold: float

    @classmethod
    def of(cls, model: LinearFQE, states: Vector, actions: Labels) -> "Advised":
        weights, inverses = model.fit(model.behavior, model.sample)
        errors = model.values(model.behavior, model.sample)[1]
        rule = cls(
            states,
            actions,
            model.bumps,
            model.preferences,
            weights,
            inverses * (errors**2).mean(),
            0.0,
        )
        scores = rule.scores(model.bumps.of(model.evidence.rows.state[model.sample]))[1]
        return rule._replace(threshold=max(_threshold(scores[np.isfinite(scores)]), 2.0))

    def scores(self, X: Floats) -> tuple[Floats, Floats]:
        """The behavior, and each supported action's advantage in standard errors."""
        from scipy.special import softmax

        behavior, q = softmax(X @ self.preferences, axis=1), X @ self.weights
        variance = ((X @ self.covariances) * X).sum(axis=2).T
        spread = (1 - 2 * behavior) * variance + (behavior**2 * variance).sum(axis=1, keepdims=True)
        scores = (q - (behavior * q).sum(axis=1, keepdims=True)) / np.sqrt(
            np.maximum(spread, 1e-300)
        )
        return behavior, np.where(behavior >= 2 * RARE / len(self.actions), scores, -np.inf)

    def chances(self, states: Floats) -> Floats:
        def of(X: Floats) -> Floats:
            behavior, scores = self.scores(X)
            sure = scores.max(axis=1, keepdims=True) > self.threshold
            return np.where(sure, np.eye(len(self.actions))[scores.argmax(axis=1)], behavior)

        return self.bumps.apply(states, of)


class AdvisedPolicy(BatchablePolicy):
    def __init__(self, rule: Advised) -> None:
        self.rule, self.actions, self.rng = rule, rule.actions, np.random.default_rng()

    def decide(self, observation: Any, mask: Flags | None, step: int | None = None) -> Mixture:
        return Mixture.of(self.actions, self.probabilities(observation))

    def probability_table(self, states: Array) -> Floats:
        return self.rule.chances(states)

    def probabilities(self, observation: Any) -> Floats:
        return self.rule.chances(self.rule.states.encode_all([observation], "observation"))[0]

    def advice(self, observation: Any) -> Any:
        """The action that is surely better, or None: act as before."""
        rule = self.rule
        scores = rule.scores(rule.bumps.of(rule.states.encode_all([observation], "observation")))[1]
        return self.actions.decode(scores.argmax()) if scores.max() > rule.threshold else None

    def __call__(self, observation: Any) -> Any:
        return self.actions.decode(
            self.rng.choice(len(self.actions), p=self.probabilities(observation))
        )

    def save(self, path: Any) -> None:
        raise SterlingError("A policy over features is no table. Save the improvement's own table.")
