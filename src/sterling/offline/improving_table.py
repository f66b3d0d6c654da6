"""Policy improvement among labeled states: the behavior, less the actions that are surely worse."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.advantage_tests import actions_to_keep
from sterling.offline.availability import AvailableLike, available_actions
from sterling.offline.behavior_cloning import THIN, clone_behavior, normalized, shared_actions
from sterling.offline.context import Context
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.intervals import student_quantile
from sterling.offline.logged_data import CERTAIN, LoggedData
from sterling.offline.on_labels import LabelEstimator
from sterling.offline.targets import QueryStates, finite_actions, target_policy
from sterling.policies.advice import AdviceByStage, AdviceTable
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy
from sterling.policies.provenance import Provenance
from sterling.spaces import Labels

_GAIN_LEVEL = 0.9
"""Ours. The one-sided test that all the changes together must pass, on the episodes that chose."""


class FoundTable(NamedTuple):
    policy: AdviceTable | AdviceByStage
    changed: float
    """The share of the log's decisions that would have been another."""
    changes: dict[str, Array]


class TableFinder:
    """`whole` is the model of the whole log, and `chooser` has the episodes that choose.

    Its arrays are shaped (stages, states, actions).
    """

    def __init__(
        self,
        whole: EmpiricalMDP,
        chooser: LabelEstimator,
        available: AvailableLike | None,
        behavior: BasePolicy | None,
        provenance: Provenance,
    ) -> None:
        self.log = log = whole.data.log
        assert isinstance(log.states, Labels)
        self.states = log.states
        self.actions = finite_actions(log)
        self.chooser = chooser
        self.context = chooser.diagnosis.context
        self.provenance = provenance
        self.shape = len(self.context.stage_starts), *whole.shape
        self.available = available_actions(available, self.states, self.actions)
        if not whole.counts[self.available].any():
            raise SterlingError(
                f"available allows none of the log's decisions. Its actions: {self.actions}."
            )
        self.may_borrow = self.available if available is not None else shared_actions(whole)
        self.given = None if behavior is None else self._table_of(behavior)
        self.counts, self.clone = self._cloned(whole)
        self.is_known = self.may_borrow.any(axis=1) | (whole.counts.sum(axis=1) >= THIN)
        if (logged := whole.logged_probabilities()) is not None:
            self.is_known |= logged.sum(axis=1) > CERTAIN
        if self.given is not None:
            self.is_known |= self.given.any(axis=(0, 2))

    def _table_of(self, behavior: BasePolicy) -> Floats:
        stages, size, _ = self.shape
        every = np.arange(stages * size)
        steps = np.repeat(self.context.stage_starts, size)
        visited = every[np.isin(every % size, self.log.rows.state)]
        queries = QueryStates(every % size, steps, visited, self.log.rows.state)
        table = target_policy(behavior, self.log, queries).probabilities
        return normalized(table * np.tile(self.available, (stages, 1))).reshape(self.shape)

    def _cloned(self, model: EmpiricalMDP) -> tuple[Floats, Floats]:
        """The counts of a model of the log's own states, and the behavior that they show."""
        counts = model.counts[None]
        clone = clone_behavior(model, self.available, self.may_borrow)[None]
        if self.context.has_stages:
            tiles = len(self.context.stage_starts), 1
            staged = EmpiricalMDP(_by_stage(model.data, self.context))
            counts = staged.counts.reshape(self.shape)
            own = clone_behavior(
                staged, np.tile(self.available, tiles), np.tile(self.may_borrow, tiles)
            )
            is_thin = counts.sum(axis=2, keepdims=True) < THIN
            clone = np.where(is_thin, clone, own.reshape(self.shape))
        if self.given is not None:
            clone = np.where(self.given.any(axis=2, keepdims=True), self.given, clone)
        return counts, clone

    def find(self) -> FoundTable:
        chooser = self.chooser
        available = np.broadcast_to(self.available, self.shape)
        group = chooser.extended.stage * len(self.states) + chooser.extended.state
        kept = actions_to_keep(chooser.model, group, available.reshape(-1, len(self.actions)))
        unchanged = self._keeping(available)
        if (kept.reshape(self.shape) == available).all():
            return unchanged
        found = self._keeping(kept.reshape(self.shape))
        return found if self._gains(found, unchanged) else unchanged

    def _gains(self, found: FoundTable, unchanged: FoundTable) -> bool:
        """The tests of single actions trust the model, and count rows. This one need not."""
        baseline = unchanged.policy if unchanged.changed else None
        new, old = self.chooser.estimates([found.policy, baseline], "auto")
        gain = new.minus(old)
        if gain.low.clusters < 2:
            return gain.value > 0
        return gain.value > student_quantile(gain.low.clusters, _GAIN_LEVEL) * gain.standard_error()

    def _keeping(self, kept: Flags) -> FoundTable:
        changed = ((self.counts + self.clone) * ~kept).sum(axis=2) > 0
        probabilities = self.clone
        if changed.any():
            # The held-out episodes have no say in a change, not even through the clone.
            _, clone = self._cloned(self.chooser.plain)
            probabilities = np.where(changed[..., None], _restricted(clone, kept), self.clone)
        tables = tuple(map(self._table, probabilities, changed, self.counts.sum(axis=2) > 0))
        policy: AdviceTable | AdviceByStage = tables[0]
        if self.context.has_stages:
            horizon = int(self.log.lengths.max())
            policy = AdviceByStage.of(horizon, self.context.stage_starts, tables)
        share = float(self.counts[~kept].sum() / self.counts.sum())
        return FoundTable(policy, share, self._changes(changed, probabilities))

    def _table(self, probabilities: Floats, changed: Flags, is_visited: Flags) -> AdviceTable:
        plain = Policy.stochastic(self.states, self.actions, probabilities)
        plain = replace(plain, files=(self.log.name,), provenance=self.provenance)
        return AdviceTable.of(plain, changed, self.is_known | changed, is_visited)

    def _changes(self, changed: Flags, improved: Floats) -> dict[str, Array]:
        """A row for each action of each state that has changed."""
        visits = self.counts.sum(axis=2)
        logged = self.counts / np.maximum(visits[..., None], 1)
        stage, state, action = np.nonzero(changed[..., None] & (logged + improved > 0))
        columns: dict[str, Array] = {}
        if self.context.has_stages:
            columns["step"] = np.array(self.context.stage_starts)[stage]
        if len(self.states) > 1:
            columns |= self.states.columns(state)
        columns["action"] = self.actions.take(action)
        columns["visits"] = visits[stage, state].astype(int)
        columns["logged"] = logged[stage, state, action]
        columns["improved"] = improved[stage, state, action]
        return columns


def _by_stage(data: LoggedData, context: Context) -> LoggedData:
    """The same rows, with a state for each stage and each of the log's states."""
    log = data.log
    assert isinstance(log.states, Labels)
    size = len(log.states)
    rows = data.rows._replace(
        state=context.stage_of(data.step) * size + data.rows.state,
        next_state=context.stage_of(data.step + 1) * size + data.rows.next_state,
    )
    states = Labels(range(len(context.stage_starts) * size))
    return data.with_log(
        Log.of(states, log.actions, rows, log.offsets, log.sign, log.name, log.notes)
    )


def _restricted(behavior: Floats, kept: Flags) -> Floats:
    """The behavior among the kept actions. If it takes none of them, they are equally likely."""
    restricted = behavior * kept
    takes_none = ~restricted.any(axis=-1)
    restricted[takes_none] = kept[takes_none]
    return normalized(restricted)
