"""Which columns of a log's table play which role."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import ALIASES, DataTable, simplified

LOG_ALIASES = ALIASES | {
    "state": (*ALIASES["state"], "states", "observation", "observations", "obs", "context"),
    "next_state": (
        *ALIASES["next_state"], "next_states", "next_observation", "next_observations", "next_obs",
    ),
    "action": (*ALIASES["action"], "actions", "arm"),
    "probability": (
        "p", "prob", "probabilities", "propensity", "propensities", "propensity_score", "pscore",
        "action_probability",
    ),
    "episode": ("episode_id", "episode_ids", "trajectory", "trajectory_id"),
    "step": ("t", "time", "time_step", "timestamp"),
    "terminated": ("terminal", "terminals", "termination", "terminations", "terminateds"),
    "truncated": ("timeout", "timeouts", "truncation", "truncations", "truncateds"),
    "done": ("dones",),
}  # fmt: skip
"""The other headings by which each role is known."""

_ROLE_HEADINGS = {simplified(name) for role in LOG_ALIASES for name in (role, *LOG_ALIASES[role])}
_RESERVED_STARTS = ("state_", "action_", "next")
_COMPONENT = re.compile(r"state_\d+")


class LogColumns(NamedTuple):
    """The positions of each role's columns. A role that the table lacks has none."""

    state: list[int]
    action: list[int]
    next_state: list[int]
    probability: list[int]
    reward: list[int]
    cost: list[int]
    episode: list[int]
    step: list[int]
    terminated: list[int]
    truncated: list[int]
    done: list[int]

    @property
    def flag_ends(self) -> bool:
        """Whether any column flags the ends of episodes."""
        return bool(self.terminated or self.truncated or self.done)

    @property
    def mark_episodes(self) -> bool:
        """Whether a column other than the steps says which rows form an episode."""
        return bool(self.episode or self.next_state) or self.flag_ends

    @property
    def link_rows(self) -> bool:
        """Whether any column says which rows form an episode. If none does, each row is one."""
        return self.mark_episodes or bool(self.step)


def find_columns(table: DataTable) -> LogColumns:
    """The columns of a table whose aliases are `LOG_ALIASES`.

    A state of several columns is found by `state_` before each, or by their `next_` twins.
    """
    found = LogColumns(**{role: table.find(role) for role in LOG_ALIASES})
    names = list(map(simplified, table.headings))

    def prefixed(prefix: str) -> list[int]:
        headings = enumerate(table.headings)
        matching = [column for column, heading in headings if heading.lower().startswith(prefix)]
        return [column for column in matching if column not in found.probability]

    with_twins = [column for column, name in enumerate(names) if f"next{name}" in names]
    state = found.state or prefixed("state_") or with_twins
    next_state = found.next_state
    twins = [f"next{names[column]}" for column in state]
    if not next_state and set(twins) <= set(names):
        next_state = list(map(names.index, twins))
    action = found.action or prefixed("action_") or table.require("action")
    if next_state and not state:
        raise table.lacking("state")

    columns = found._replace(state=state, action=action, next_state=next_state)
    return _with_one_payoff(table, columns)


def state_names(headings: Sequence[str]) -> tuple[str, ...]:
    """The names of a state's columns: without `state_` if all have it, unless a digit follows."""
    if not all(heading.startswith("state_") for heading in headings):
        return tuple(headings)
    bare = [heading.removeprefix("state_") for heading in headings]
    return tuple(name if name[:1].isidentifier() else f"state_{name}" for name in bare)


def state_headings(names: Sequence[str]) -> list[str]:
    """The headings under which a state's columns are read back with the same names."""
    if list(names) == ["state"] or all(_COMPONENT.fullmatch(name) for name in names):
        return list(names)
    are_plain = all(
        simplified(name) not in _ROLE_HEADINGS and not name.lower().startswith(_RESERVED_STARTS)
        for name in names
    )
    return [name if are_plain else f"state_{name}" for name in names]


def _with_one_payoff(table: DataTable, columns: LogColumns) -> LogColumns:
    """If the table has both a reward and a cost, keep the one that `columns=` names."""
    if not (columns.reward or columns.cost):
        raise table.lacking("reward")
    if not (columns.reward and columns.cost):
        return columns
    if ("reward" in table.renames) == ("cost" in table.renames):
        raise SterlingError(
            f"{table.name} has both a reward and a cost. Choose with columns={{'reward': ...}} "
            "or {'cost': ...}."
        )
    if "reward" in table.renames:
        return columns._replace(cost=[])
    return columns._replace(reward=[])


def refuse_cells(table: DataTable, wrong: Flags, column: int, fault: str) -> None:
    """Raise an error about the first of a column's cells that is wrong, if any is."""
    if wrong.any():
        raise cells.bad_cell(table, column, int(wrong.argmax()), fault)
