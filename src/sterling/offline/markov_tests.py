"""Tests of whether the logged state is all that matters, after Anderson and Goodman (1957).

Within each state and action, the step and the earlier actions should explain nothing of what
follows. Whatever does is added to the state.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.offline.context import Context, extend
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.logged_data import LoggedData

# All these are ours.
_SURE = 0.001
"""At a p-value under this, the state is extended."""
_DOUBTFUL = 0.35
"""Under this, the extended model is a rival. Else a fault just too small to be proved would spoil
the interval.
"""
_MIN_CELL_ROWS = 20
_ROWS_PER_PAIR = 5
"""What a stage or a history of actions needs, for each pair of state and action."""
_FEWEST_STAGES = 8
"""However many pairs there are, the rows may be parted into so many stages."""
_MIN_EPISODES_FOR_STAGES = 5
_EXACT_STEPS = 100
"""Later stages are at least a hundredth as long as the time before them."""
_LAGS_TESTED_AT_ONCE = 3
_MAX_LAGS = 8
_MAX_TESTED_ROWS = 500_000


class Diagnosis(NamedTuple):
    context: Context
    """What the log shows that a model needs."""
    rival: Context | None = None
    """A richer context, which the log suggests but does not prove."""


def diagnose(model: EmpiricalMDP) -> Diagnosis:
    """Extend the state, by earlier actions or by the stage, until neither explains any more."""
    data = model.data
    if data.log.lengths.max() == 1:
        return Diagnosis(Context())
    context = Context()
    while True:
        candidates = _Tests(model, context).candidates()
        proved = [richer for richer, p in candidates if p < _SURE]
        if not proved:
            break
        context = proved[0]
        model = EmpiricalMDP(extend(data, context).data)
    for richer, p in candidates:
        # An effect that lasts fades, so the last lag that can be proved is seldom the last.
        if richer.stage_starts[1:2] > (1,) and not context.has_stages:
            continue  # Too few episodes would have to stand for each stage.
        if p < _DOUBTFUL or richer.lags > context.lags > 0:
            return Diagnosis(context, richer)
    return Diagnosis(context)


class _Tests:
    """The tests of one model. A large log is tested on some of its episodes."""

    def __init__(self, model: EmpiricalMDP, context: Context) -> None:
        self.context = context
        self.data = data = model.data
        self.is_confounded = model.is_confounded
        self.action_count = model.shape[1]
        self.pair_count = int((model.counts > 0).sum())
        stride = 1 + len(data.log) // _MAX_TESTED_ROWS
        self.rows = np.flatnonzero(data.log.episode % stride == 0)[:_MAX_TESTED_ROWS]
        self.state = data.rows.state[self.rows]
        self.action = data.rows.action[self.rows]
        self.pair = self.state * self.action_count + self.action
        self.step = data.step[self.rows]
        self.residuals = model.behavior_residuals()[self.rows]
        # What is left of a sure outcome is rounding error, which is no evidence.
        self.residuals[np.abs(self.residuals) < 1e-7 * max(-data.low, data.high)] = 0

    def candidates(self) -> list[tuple[Context, float]]:
        """The richer contexts that the log could support, each with the p-value of its need."""
        candidates = [self._more_lags(), self._stages()]
        return [candidate for candidate in candidates if candidate is not None]

    def _more_lags(self) -> tuple[Context, float] | None:
        data = self.data
        lags = self.context.lags
        most = min(lags + _LAGS_TESTED_AT_ONCE, _MAX_LAGS, int(self.step.max()))
        p_values = {}
        for lag in range(lags + 1, most + 1):
            pairs = self.pair_count * self.action_count ** (lag - lags)
            if lag > 1 and _ROWS_PER_PAIR * pairs > len(data.log):
                break
            p = self._p_value_of_lag(lag)
            # Bonferroni's correction is uneven, since the next lag is the likeliest.
            p_values[lag] = p * (1 if lag == lags + 1 else 10)
        if not p_values:
            return None
        proved = [lag for lag, p in p_values.items() if p < _SURE]
        lag = min(
            proved or p_values, key=lambda lag: lag if proved else min(p_values[lag], _DOUBTFUL)
        )
        pairs = self.pair_count * self.action_count ** (lag - lags - 1)
        pools_starts = data.episodes < _MIN_CELL_ROWS * pairs and 4 * lag < data.log.lengths.mean()
        return self.context._replace(lags=lag, pools_starts=pools_starts), p_values[lag]

    def _p_value_of_lag(self, lag: int) -> float:
        has = self.step >= lag
        earlier = self.data.rows.at(self.rows[has] - lag)
        residuals = self.residuals[has]
        if self.is_confounded and earlier.probability is not None:
            # Otherwise the earlier action would stand for whatever it was chosen by.
            residuals = residuals / earlier.probability
        return dependence(residuals, self.pair[has], earlier.action)

    def _stages(self) -> tuple[Context, float] | None:
        if self.context.has_stages or self.data.episodes < _MIN_EPISODES_FOR_STAGES:
            return None
        staged = self.context._replace(stage_starts=_stage_starts(self.data, self.pair_count))
        if not staged.has_stages:
            return None
        # Later stages are tested in ever larger groups, or a slow drift would be lost among them.
        group = (3 * np.log2(1 + staged.stage_of(self.step))).astype(np.int64)
        ended = self.data.rows.terminated[self.rows].astype(float)
        others = [
            dependence(ended, self.pair, group),
            dependence(self._action_scores(), self.state, group),
        ]
        p = dependence(self.residuals, self.pair, group)
        # Endings and the behavior count only where they are sure to differ.
        return staged, min(others) if 4 * min(others) < _SURE else p

    def _action_scores(self) -> Floats:
        """Each row's action as a number, by which a change in the behavior can be told."""
        return np.sqrt(self.action)


def _stage_starts(data: LoggedData, pair_count: int) -> tuple[int, ...]:
    """Each step is a stage, unless it has too few rows. Then it is merged with the next."""
    total = len(data.log)
    needed = max(min(_ROWS_PER_PAIR * pair_count, total // _FEWEST_STAGES), _MIN_CELL_ROWS // 2)
    rows_before = np.append(0, np.bincount(data.step).cumsum())
    starts = [0]
    while True:
        last = starts[-1]
        start = int(np.searchsorted(rows_before, rows_before[last] + needed))
        start = max(start, last + last // _EXACT_STEPS)
        if start >= len(rows_before) or total - rows_before[start] < needed:
            return tuple(starts)
        starts.append(start)


def dependence(response: Floats, stratum: Integers, group: Integers) -> float:
    """The p-value of the hypothesis that, within each stratum, all groups have the same mean.

    One chi-square test is for differences of any pattern. The other is for a difference that all
    the strata share, which it finds in far fewer rows.
    """
    from pandas import factorize

    stratum, _ = factorize(stratum)
    sizes = np.bincount(stratum)
    centered = response - (np.bincount(stratum, response) / sizes)[stratum]
    variances = np.bincount(stratum, centered**2) / np.maximum(sizes - 1, 1)
    varies = (variances > 1e-20 * np.abs(response).max() ** 2)[stratum]
    if not varies.any():
        return 1.0
    stratum = stratum[varies]
    group = group[varies]
    z = centered[varies] / np.sqrt(variances[stratum])
    kurtosis = max(float(np.mean(np.square(z * z))) - 3, 0)

    cell, keys = factorize(stratum * (group.max() + 1) + group)
    strata_with_cells = len(np.unique(keys // (group.max() + 1)))
    any_pattern = _chi_square(z, cell, strata_with_cells, kurtosis)
    shared = _chi_square(z, group, 1, kurtosis)
    return min(2 * any_pattern, 2 * shared, 1.0)


def _chi_square(z: Floats, cell: Integers, constraints: int, kurtosis: float) -> float:
    """The p-value of the cells' sums of standardized responses.

    Small cells of heavy-tailed responses vary more than chi-square does, so its scale and degrees
    of freedom are matched to their variance (Satterthwaite 1946).
    """
    from scipy.special import chdtrc

    sizes = np.bincount(cell)
    sums = np.bincount(cell, z)[sizes > 0]
    sizes = sizes[sizes > 0]
    freedom = len(sizes) - constraints
    if freedom < 1:
        return 1.0
    statistic = (sums**2 / sizes).sum()
    scale = 1 + kurtosis * (1 / sizes).sum() / (2 * freedom)
    return float(chdtrc(freedom / scale, statistic / scale))
