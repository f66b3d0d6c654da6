"""A table with a row for each step, as a checked log."""

from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import ALIASES, DataTable, simplified
from sterling.models.log import LogRows
from sterling.models.matrix_layout import find_matrix
from sterling.spaces import Labels, Space, Vector
from sterling.spaces.columns import check_spelled_alike, read_labels

_ALIASES = ALIASES | {
    "state": (*ALIASES["state"], "observation", "obs", "context"),
    "next_state": (*ALIASES["next_state"], "next_observation", "next_obs"),
    "action": (*ALIASES["action"], "arm"),
    "probability": ("p", "prob", "propensity", "propensity_score", "pscore", "action_probability"),
    "episode": ("episode_id", "trajectory", "trajectory_id"),
    "step": ("t", "time", "time_step", "timestamp"),
    "terminated": ("terminal",),
    "truncated": ("timeout",),
    "done": (),
}
ROLES = tuple(_ALIASES)
_LINKS = ("episode", "next_state", "terminated", "truncated", "done")
_MOST_LABELED_FRACTIONS = 100


def log_of_table(table: DataTable, ends: str | None, continuous: bool | None) -> dict[str, Any]:
    if ends is not None:
        checks.choice("ends", ends, ("terminated", "truncated"))
    table = replace(table, aliases=_ALIASES)
    found = _roles(table)
    table.require_rows()
    if ends is not None and not any(found[role] for role in _LINKS):
        raise SterlingError(
            f"{table.name} has no column of episodes for ends= to speak of. Name it with "
            "columns={'episode': ...} (--column episode=...)."
        )
    if continuous is not None:
        continuous = checks.flag("continuous", continuous)
        if continuous and not found["state"]:
            raise table.lacking("state")
    reward, probability = _numbers(table, found)
    states, state, after = _states(table, found, continuous)
    actions, [action] = _values(table, [found["action"]], None)
    flags = {
        role: cells.flags(table, found[role][0])
        for role in ("terminated", "truncated", "done")
        if found[role]
    }
    marked = np.any([np.zeros(len(table), bool), *flags.values()], axis=0)
    order, last = _episodes(table, found, marked, state, after)
    rows = LogRows(
        state, action, reward, state if after is None else after, marked, marked, probability
    )
    rows = rows.at(order)
    terminated = _terminated(table, found, {n: f[order] for n, f in flags.items()}, last, ends)
    rows = _linked(table, np.arange(len(table))[order], rows, last, terminated, after is not None)

    # A frame's columns are views of the caller's memory, and compiled code trusts these indices.
    rows = LogRows._make(None if column is None else np.array(column) for column in rows)

    used = {column for columns in found.values() for column in columns}
    others = [column for column in range(len(table.headings)) if column not in used]
    unused = [column for column in others if not cells.is_empty(table, column)]
    return {
        "states": states,
        "actions": actions,
        "rows": rows,
        "offsets": offsets_of(np.diff(np.flatnonzero(last), prepend=-1)),
        "sign": -1.0 if found["cost"] else 1.0,
        "name": table.name,
        "notes": table.describe({}, unused),
    }


def looks_like_log(table: DataTable) -> bool:
    """A model's table is a matrix, or has next states and their probabilities and no episodes."""
    if find_matrix(table) is not None:
        return False
    own = replace(table, aliases=_ALIASES)
    onward = table.find("next_state") or any(
        simplified(h).startswith("next") for h in table.headings
    )
    return bool(
        own.find("episode") or own.find("truncated") or not (onward and table.find("probability"))
    )


def _roles(table: DataTable) -> dict[str, list[int]]:
    """A state of several columns is found by `state_` before each, or by its `next_` columns."""
    found = {role: table.find(role) for role in ROLES}
    names = list(map(simplified, table.headings))
    for role in ("state", "action"):
        prefixed = [i for i, h in enumerate(table.headings) if h.lower().startswith(f"{role}_")]
        found[role] = found[role] or [i for i in prefixed if i not in found["probability"]]
    found["state"] = found["state"] or [i for i, name in enumerate(names) if f"next{name}" in names]
    following = [f"next{names[column]}" for column in found["state"]]
    if not found["next_state"] and set(following) <= set(names):
        found["next_state"] = list(map(names.index, following))
    found["action"] = found["action"] or table.require("action")
    if found["next_state"] and not found["state"]:
        table.require("state")
    if found["reward"] and found["cost"]:
        if ("reward" in table.renames) == ("cost" in table.renames):
            raise SterlingError(
                f"{table.name} has both a reward and a cost. Choose with columns={{'reward': ...}} "
                "or {'cost': ...}."
            )
        found["cost" if "reward" in table.renames else "reward"] = []
    if not found["cost"]:
        table.require("reward")
    if not any(found[role] for role in _LINKS):
        found["step"] = []  # Each row is an episode, so their order does not matter.
    return found


def _refuse(table: DataTable, wrong: Flags, column: int, fault: str) -> None:
    if wrong.any():
        raise cells.bad_cell(table, column, int(wrong.argmax()), fault)


def _numbers(table: DataTable, found: dict[str, list[int]]) -> tuple[Floats, Floats | None]:
    paid = (found["reward"] or found["cost"])[0]
    reward, *chances = read_numbers(table, [paid], found["probability"])
    _refuse(table, ~(np.abs(reward) <= 1e100), paid, "but must be a finite number")
    for chance in chances:
        fault = "but the probability of an action that was taken is above 0 and at most 1"
        _refuse(table, ~((chance > 0) & (chance <= 1 + 1e-6)), found["probability"][0], fault)
    return -reward if found["cost"] else reward, np.minimum(chances[0], 1) if chances else None


def _states(
    table: DataTable, found: dict[str, list[int]], continuous: bool | None
) -> tuple[Space, Array, Array | None]:
    if not found["state"]:
        return Labels(range(1)), np.zeros(len(table), np.int64), None
    groups = list(filter(None, [found["state"], found["next_state"]]))
    states, columns = _values(table, groups, continuous)
    return states, columns[0], columns[1] if len(columns) > 1 else None


def _values(
    table: DataTable, groups: list[list[int]], continuous: bool | None
) -> tuple[Space, Any]:
    """Labels, or vectors. A blank in any group but the first is -1, or NaN."""
    if len({len(group) for group in groups}) > 1:
        raise SterlingError(f"{table.name}: state and next_state must have as many columns.")
    if (
        any(_is_continuous(table, column) for column in groups[0])
        if continuous is None
        else continuous
    ):
        from gymnasium.spaces import Box

        try:
            points = [np.column_stack(read_numbers(table, groups[0]))]
        except SterlingError as error:
            raise SterlingError(
                f"{error} These columns are features, so give each category a column of 0 and 1, "
                "or round the numbers and read with continuous=False."
            ) from None
        points += [np.column_stack(read_numbers(table, g, blank=np.nan)) for g in groups[1:]]
        for column, values in zip(groups[0], points[0].T, strict=True):
            _refuse(table, ~(np.abs(values) < 1e30), column, "but must be a finite number")
        low, high = (
            f(
                [
                    f(p, 0)
                    for p in (points[0], np.where(np.isfinite(points[-1]), points[-1], points[0]))
                ],
                0,
            )
            for f in (np.min, np.max)
        )
        return Vector(Box(low, high, dtype=np.float64)), points
    labels, positions = read_labels(table, *groups, optional=len(groups) > 1)
    positions = [np.asarray(column, np.int64) for column in positions]
    check_spelled_alike(table, groups[0][0], labels, positions)
    if isinstance(labels.items, range):
        return labels, positions
    blank = np.array([label is None or (len(groups[0]) > 1 and None in label) for label in labels])
    if not blank.any():
        return labels, positions
    _refuse(table, blank[positions[0]], groups[0][0], "but the state needs a value in each column")
    kept, ranks = (
        Labels([x for x, b in zip(labels, blank, strict=True) if not b]),
        np.cumsum(~blank) - 1,
    )
    return kept, [np.where(blank[column], -1, ranks[column]) for column in positions]


def _is_continuous(table: DataTable, column: int) -> bool:
    """Numbers with fractions are features, unless they take a few values again and again."""
    sample = table.head(10_000)
    try:
        values = read_numbers(sample, [column])[0]
    except SterlingError:
        return False
    many = len(np.unique(values)) > min(_MOST_LABELED_FRACTIONS, len(values) / 2)
    return bool(many and (values[np.isfinite(values)] % 1).any())


def _times(table: DataTable, column: int) -> Array:
    """Numbers, or dates and times in ISO's order."""
    import pandas as pd

    given = table.columns[column]
    if isinstance(given, np.ndarray) and given.dtype.kind in "Mm":
        times = pd.Series(given)
    elif (whole := cells.integers(table, column)) is not None:
        return whole
    else:
        try:
            times = pd.Series(read_numbers(table, [column])[0])
        except SterlingError:
            times = pd.to_datetime(pd.Series(given), format="ISO8601", errors="coerce", utc=True)
    fault = "which is neither a number nor a time written like 2024-03-31 14:05"
    _refuse(table, times.isna().to_numpy(), column, fault)
    return times.rank(method="dense").to_numpy()


def _differ(one: Array, other: Array) -> Flags:
    if one.ndim == 1:
        return one != other
    return np.asarray(~np.isclose(one, other, rtol=1e-5, atol=1e-9).all(axis=1))


def _episodes(
    table: DataTable, found: dict[str, list[int]], marked: Flags, state: Array, after: Array | None
) -> tuple[Any, Flags]:
    """The order of the rows, and whether each in that order is its episode's last."""
    order: Any = slice(None)
    times = _times(table, found["step"][0]) if found["step"] else None
    if not found["episode"]:
        if after is None and not (found["terminated"] or found["truncated"] or found["done"]):
            return order, np.ones(len(table), bool)
        restarts = times is not None and len(np.unique(times)) < len(times)
        if times is not None and not restarts:
            order = np.argsort(times)
        last = marked[order].copy()
        if after is not None:
            last[:-1] |= _differ(after[order][:-1], state[order][1:])
        if times is not None and restarts:
            again = np.append(False, ~last[:-1] & (times[1:] == times[:-1])) & (times > times.min())
            _refuse(table, again, found["step"][0], "as in the row before. Remove one of them")
            last[:-1] |= times[1:] <= times[:-1]
        last[-1] = True
        return order, last

    episode = np.asarray(read_labels(table, found["episode"])[1][0])
    last = np.append(episode[1:] != episode[:-1], True)
    together = last.sum() == episode.max() + 1
    if together and (times is None or (last[:-1] | (times[1:] > times[:-1])).all()):
        return order, last
    order = np.lexsort([episode] if times is None else [times, episode])
    last = np.append(np.diff(episode[order]) != 0, True)
    for i in (
        np.flatnonzero(~last[:-1] & (np.diff(times[order]) == 0))[:1] if times is not None else []
    ):
        fault = f"as it is at {table.locate(int(order[i]))} of the same episode. Remove one of them"
        raise cells.bad_cell(table, found["step"][0], int(order[i + 1]), fault)
    return order, last


def _terminated(
    table: DataTable, found: dict[str, list[int]], flags: dict[str, Flags], last: Flags, ends: Any
) -> Flags:
    if "terminated" in flags:
        unmarked = last & ~flags.get("truncated", last & False)
        return flags["terminated"] | (unmarked & (ends == "terminated"))
    if "truncated" in flags:
        return flags.get("done", last) & ~flags["truncated"] & (ends != "truncated")
    if ends is None and not found["next_state"] and last.all():
        return last
    if ends is None and (found["episode"] or flags):
        raise SterlingError(
            f"{table.name} does not say whether its episodes ended for good, or were only cut off. "
            "Give ends='terminated' or ends='truncated' (--ends), or add a terminated column."
        )
    return flags.get("done", last) & (ends == "terminated")


def _linked(
    table: DataTable, places: Integers, rows: LogRows, last: Flags, terminated: Flags, given: bool
) -> LogRows:
    """Fill in and check what followed each row. `rows.terminated` holds any flag of an end."""
    for row in places[rows.terminated & ~last][:1]:
        raise SterlingError(
            f"{table.place(row)}: the episode ends here, but it has later rows. Give them an "
            "episode of their own."
        )
    following, after = np.roll(rows.state, -1, axis=0), rows.next_state
    known: Any = (after >= 0 if after.ndim == 1 else np.isfinite(after).all(axis=1)) & given
    for i in np.flatnonzero(known & ~last & _differ(after, following))[:1] if given else []:
        raise SterlingError(
            f"{table.place(places[i])}: the next state is not the state of the episode's following "
            f"row, at {table.locate(int(places[i + 1]))}. Correct it, or add the missing rows."
        )
    following[last] = np.where(
        (known[last] if after.ndim == 1 else known[last, None]), after[last], rows.state[last]
    )
    return rows._replace(
        next_state=following, terminated=terminated, followed=known | ~last | terminated
    )
