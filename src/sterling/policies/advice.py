"""The policies that `improve` finds among labeled states: the behavior, with some changes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Array, Flags, Floats, offsets_of, owners
from sterling.errors import SterlingError
from sterling.formats.summaries import Summary, TableSection
from sterling.policies.base import Mixture
from sterling.policies.fixed import Policy, StagedPolicy, by_step
from sterling.spaces import Labels
from sterling.spaces.alignment import is_frame, is_series
from sterling.spaces.labels import plain
from sterling.spaces.spelling import check_no_slip
from sterling.text import listing, plural

AS_BEFORE = "as before"
"""The advice to leave a decision to whoever made it in the log."""


def position_of(observation: object, states: Labels) -> int:
    """That of a state, which may be given by the names of its columns. It is -1 for a new one."""
    width = len(states[0]) if isinstance(states[0], tuple) else 1
    if isinstance(observation, Mapping) or is_series(observation):
        named = {str(name).removeprefix("state_"): value for name, value in observation.items()}
        names = [
            name.removeprefix("state_") for name in states.headings or states.fields or ["state"]
        ]
        if lacking := [name for name in names if name not in named]:
            raise SterlingError(f"The state has no {lacking[0]!r}. It needs {listing(names)}.")
        observation = tuple(named[name] for name in names) if width > 1 else named[names[0]]
    position = states.find(observation)
    if position < 0:
        label = plain(observation)
        if (len(label) if isinstance(label, tuple) else 1) != width:
            raise SterlingError(f"The state {observation!r:.80} is not like {states[0]!r}.")
        check_no_slip("The state", [label], states)
    return position


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdviceTable(Policy):
    """Where a state has not changed, its probabilities are a copy of the behavior's."""

    changed: Flags
    """For each state."""
    is_known: Flags
    """The states in which the log says enough of the behavior for it to be written down."""
    is_visited: Flags

    @classmethod
    def of(cls, table: Policy, changed: Flags, is_known: Flags, is_visited: Flags) -> "AdviceTable":
        own = {field.name: getattr(table, field.name) for field in fields(Policy)}
        return cls(**own, changed=changed, is_known=is_known, is_visited=is_visited)

    def covering(self, states: Labels) -> "AdviceTable":
        """With a row for each state that the log lacked. All actions are equally likely there."""
        lacking = states.take(np.flatnonzero(self.states.match(states) < 0)).tolist()
        if not lacking or len(lacking) == len(states):
            return self
        real = np.array([i for i, action in enumerate(self.actions) if action != AS_BEFORE], int)
        sizes = np.append(np.diff(self.offsets), np.full(len(lacking), len(real))).astype(np.int64)
        even = np.full(len(lacking) * len(real), 1 / max(len(real), 1))
        added = np.zeros(len(lacking), bool)
        return replace(
            self,
            states=Labels([*self.states, *lacking]),
            offsets=offsets_of(sizes),
            action=np.append(self.action, np.tile(real, len(lacking))),
            probability=np.append(self.probability, even),
            preferences=None,
            changed=np.append(self.changed, added),
            is_known=np.append(self.is_known, added),
            is_visited=np.append(self.is_visited, added),
        )

    def advice(self, observation: object) -> Any:
        """The action to take, a dict of the probabilities of several, or None to act as before.

        For a frame of states, it is an array with the advice for each row.
        """
        if is_frame(observation):
            return np.fromiter(map(self.advice, observation.to_dict("records")), object)
        state = position_of(observation, self.states)
        if state < 0 or not self.changed[state]:
            return None
        mixture = Mixture.of(self.actions, self.row(state))
        return next(iter(mixture)) if len(mixture) == 1 else dict(mixture)

    def _columns(self) -> dict[str, Array]:
        state = owners(self.offsets)
        is_first = np.diff(state.astype(np.int64), prepend=-1) > 0
        entries = np.flatnonzero(self.is_known[state] | is_first)
        state = state[entries]
        is_known = self.is_known[state]
        columns = self.states.columns(state)
        columns["action"] = self.actions.take(self.action[entries])
        if not is_known.all():
            columns["action"] = np.where(is_known, columns["action"].astype(object), AS_BEFORE)
        probability = np.where(is_known, self.probability[entries], 1.0)
        if (probability != 1).any():
            columns["probability"] = probability
        columns["advice"] = np.where(self.changed[state], "changed", AS_BEFORE).astype(object)
        return columns

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def _summary(self) -> Summary:
        changed = self.states.take(np.flatnonzero(self.changed)).tolist()
        facts = {
            "changed in": listing(changed) or "no state",
            "elsewhere": AS_BEFORE,
            "actions": listing(self.actions),
        }
        return Summary(f"Policy: advice, over {plural(len(self.states), 'state')}", facts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdviceByStage(StagedPolicy):
    """A table for each stage. The last holds for all later steps."""

    stage_starts: tuple[int, ...]
    tables: tuple[AdviceTable, ...]

    @classmethod
    def of(
        cls, horizon: int, stage_starts: tuple[int, ...], tables: tuple[AdviceTable, ...]
    ) -> "AdviceByStage":
        """`horizon` is the number of steps that a file lists."""
        provenance = tables[0].provenance
        return cls(
            horizon, tables.__getitem__, provenance, stage_starts=stage_starts, tables=tables
        )

    def covering(self, states: Labels) -> "AdviceByStage":
        """With a row for each state that the log lacked."""
        tables = tuple(table.covering(states) for table in self.tables)
        return self.of(self.horizon, self.stage_starts, tables)

    @property
    def steps_covered(self) -> None:
        return None

    def at(self, step: int | None) -> AdviceTable:
        if not isinstance(step, int | np.integer) or step < 0:
            raise SterlingError(
                f"The log's stages differ, so this policy needs step=, from 0, not {step!r}."
            )
        return self.tables[int(np.searchsorted(self.stage_starts, step, side="right")) - 1]

    def _table_for(self, observation: object, step: int | None) -> AdviceTable:
        """The step is not needed in a state that has the same advice wherever it occurs."""
        if step is None:
            state = self.tables[0].states.encode(observation, "state")
            first, *others = [one for one in self.tables if one.is_visited[state]] or self.tables
            if all(other.advice(observation) == first.advice(observation) for other in others):
                return first
        return self.at(step)

    def advice(self, observation: object, step: int | None = None) -> Any:
        """The action to take, a dict of the probabilities of several, or None to act as before."""
        if is_frame(observation):
            rows = observation.to_dict("records")
            return np.fromiter((self.advice(row, step) for row in rows), object)
        states = self.tables[0].states
        if (state := position_of(observation, states)) < 0:
            return None
        observation = states[state]
        return self._table_for(observation, step).advice(observation)

    def __call__(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Any:
        return self._table_for(observation, step)(observation, mask)

    def probabilities(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Floats:
        return self._table_for(observation, step).probabilities(observation, mask)

    def _columns(self) -> dict[str, Array]:
        columns = {id(table): table._columns() for table in self.tables}
        return by_step([columns[id(self.at(step))] for step in range(self.horizon)])
