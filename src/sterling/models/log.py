"""A log of past decisions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Array, Flags, Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.formats.table import DataTable, check_renames
from sterling.models.arguments import ColumnsLike, TableLike
from sterling.models.log_data import LogData, LogOrigin, LogRows as LogRows, explored_steps
from sterling.models.log_minari import MinariDataset, log_of_minari
from sterling.spaces import Covariates, Labels, Space, Vector
from sterling.text import listing, plural

_BYTES_PER_PAIR = 40
"""Our estimate of the memory that a table of counts and the tables made from it need, per cell."""

UNUSED_ROWS = "unused rows"
"""The line of a summary that counts the rows that are left out, and says why."""

_MOST_NAMES = 12
"""A summary names so many of a state's columns."""


class Log(Tabular):
    """A table of past decisions, with one row for each step.

    `evaluate` estimates from it what another policy would have earned, `improve` finds a better
    policy, and `train` learns offline. `read_log` makes one from a file, and `collect` from a
    policy. `len(log)` is its number of steps. Print it to see how its table was read.

    Parameters
    ----------
    frame : frame, dict of columns or Minari dataset
        It needs the columns `action`, and `reward` or `cost`. It may have `state`, `next_state`,
        `episode`, `step`, `terminated`, `truncated`, `done` and `probability`, which is the
        probability that the logged action had. If it has no episodes, next states or flags, each
        row is an episode: a bandit's log. Headings may be plural, as in `observations`, and a
        state may be a vector or an image in each row. The numbers of a vector are named `state_0`,
        `state_1` and so on. A Minari dataset keeps its env's spaces, and takes neither `columns`
        nor `continuous`.
    columns : dict, optional
        The heading of each role that the table calls by another name, or a list of headings for a
        state of several columns, as in {"state": ["age", "dose"], "reward": "click"}. An empty list
        says that no column has the role.
    ends : {"terminated", "truncated"}, optional
        Whether episodes ended for good or were only cut off, if the table does not say. In a bare
        list of transitions, it says the same of the states that have no rows.
    continuous : bool, optional
        Whether the state's columns are covariates rather than labels. By default they are if one
        has many values with fractions, or if as labels they would be too fine to learn from.

    Notes
    -----
    **Columns.** A column with no role is listed as unused, unless its heading begins with `state_`
    or another column has the same heading after `next_`. It is then part of the state. With no
    `action` column, the columns that begin with `action_` together form the action. A log with no
    state has the single state 0. The next state may be blank in an episode's last row.

    **Covariates.** By default, the state's columns are covariates in any of these cases:

    - One column has fractions and many different values.
    - There are several columns, and over a tenth of the rows are the only row of their state and
      action. A log with episodes of several steps and up to 200 states still has labels.
    - Each row is an episode, there are several columns, and one is a number with over 20 values.
    - Each row is an episode, and the state is one number with hundreds of rare values, under a
      heading of your own.

    A blank covariate, or a word among numbers, is an error that names its line. A text column with
    over 50 levels, such as a hospital, enters the models through the means of each level that has
    five rows. Rules name only its 50 commonest levels. A method that needs a table takes covariates
    with no fractions as labels.

    **Episodes.** A bare list of state, action, reward and next state is cut into episodes wherever
    a row's state is not the previous row's next state. If it often leads to a state with no rows,
    `ends` must say whether that state is terminal.

    The last row of a truncated episode is not used if it has no next state. That alone would make
    termination look too common, so the same share of the rows that terminated at that step is left
    out too. If the row is its episode's only one, `evaluate` and `improve` draw its next state from
    a similar episode. The line `unused rows` of a summary counts the rows that are left out.

    **Gaps.** Each row counts as one step, and the line `order` counts the gaps in the `step`
    column, in the first 200,000 rows. Whole numbers have a gap wherever they rise by more than
    their least rise. Dates and other numbers have gaps only if they keep to a schedule: at least
    half of the rows are one period apart, and nine in ten are a whole number of periods apart. A
    weekday or an hour of the day that never has a row is no gap, but a holiday is one. Numbers such
    as 202512 and 20251231 are taken for dates.

    **Typos.** A word in a state or an action gets a warning if it is one slip of typing from a word
    that is five times as common. Columns with over 200 words are not searched, and neither are
    logs with over 20,000 labels.

    **Ambiguous logs are refused**, with an error that names the fix:

    - Each row is an episode, but the discount is between 0 and 1, which only `Gittins` can use.
      Name the `episode` column, or leave out the discount.
    - The `step` starts again, and there are no episodes. Name the `episode` column, or give `ends`.
    - An unused column of dates goes backward within an episode, in the first 200,000 rows. Name it
      as the `step`, or give columns={"step": []}.
    - In a text file or a workbook, two labels differ only in letter case or a final period. Spell
      them alike. Labels of a single letter may differ in case.
    - A probability is 0 or above 1, a reward is missing, a step comes twice, or a next state
      contradicts the following row. Correct the line that the error names.

    Examples
    --------
    >>> visits = {
    ...     "episode": [1, 1, 2],
    ...     "state": ["new", "worn", "new"],
    ...     "action": ["run", "repair", "run"],
    ...     "cost": [0, 5, 0],
    ... }
    >>> log = sl.Log(visits, ends="truncated")
    >>> len(log), log.episodes
    (3, 2)
    """

    states: Space
    """The labels of the states, or the space of their features."""
    actions: Space
    """The labels of the actions, or the space of their numbers."""
    rows: LogRows
    """The steps, as arrays."""
    offsets: Integers
    """Episode i has the rows offsets[i]:offsets[i + 1]."""
    sign: float
    """-1 if the log has costs, and otherwise 1."""
    name: str
    """What summaries call the log."""
    notes: Mapping[str, object]
    """How the table was read."""
    _origin = LogOrigin()
    selected_from: tuple[Log, Integers] | None = None
    """For the result of `select`: the log that was first read, and the positions kept of it."""

    def __init__(
        self,
        frame: TableLike | DataTable | MinariDataset,
        columns: ColumnsLike | None = None,
        ends: str | None = None,
        *,
        continuous: bool | None = None,
    ) -> None:
        if ends is not None:
            checks.choice("ends", ends, ("terminated", "truncated"))
        if continuous is not None:
            continuous = checks.flag("continuous", continuous)
        if isinstance(frame, MinariDataset):
            reason = "is for a table, and a Minari dataset names its own parts"
            checks.no_effect(reason, columns=columns, continuous=continuous)
            self._initialize(log_of_minari(frame, ends))
            return

        # These import Arrow, which is slow.
        from sterling.formats.vectors import table_of_arrays
        from sterling.models.log_table import ROLES, log_of_table

        if not isinstance(frame, DataTable):
            frame = table_of_arrays(frame, check_renames(columns, ROLES), "the log")
        self._initialize(log_of_table(frame, ends, continuous))

    def _initialize(self, data: LogData) -> None:
        self.states = data.states
        self.actions = data.actions
        self.rows = data.rows
        self.offsets = data.offsets
        self.sign = data.sign
        self.name = data.name
        self.notes = data.notes
        self._origin = data.origin

    @classmethod
    def of(
        cls,
        states: Space,
        actions: Space,
        rows: LogRows,
        offsets: Integers,
        sign: float,
        name: str,
        notes: Mapping[str, object],
        origin: LogOrigin | None = None,
    ) -> Self:
        """A log of arrays that are known to be right, such as those that `collect` records.

        Parameters
        ----------
        states, actions, rows, offsets, sign, name, notes
            The log's attributes. They are neither checked nor copied.
        origin : LogOrigin, optional
            What `reading` says of how the log was made.

        Returns
        -------
        Log
        """
        log = cls.__new__(cls)
        origin = origin or LogOrigin()
        log._initialize(LogData(states, actions, rows, offsets, sign, name, notes, origin))
        return log

    def _with_rows(self, rows: LogRows, offsets: Integers, **notes: str) -> Self:
        noted = {**self.notes, **notes}
        states, actions = self.states, self.actions
        return self.of(states, actions, rows, offsets, self.sign, self.name, noted, self._origin)

    def _with_spaces(self, states: Space, actions: Space, rows: LogRows) -> Self:
        origin = self._origin
        if isinstance(states, Labels) != isinstance(self.states, Labels):
            were = "labels" if isinstance(self.states, Labels) else "covariates"
            origin = origin._replace(states=f"made from {were}")
        offsets = self.offsets
        return self.of(states, actions, rows, offsets, self.sign, self.name, self.notes, origin)

    def _with_states(self, states: Space, state: Array, next_state: Array) -> Self:
        """The same episodes, whose states are held in another way."""
        rows = self.rows._replace(state=state, next_state=next_state)
        log = self._with_spaces(states, self.actions, rows)
        log.selected_from = self.selected_from
        return log

    def as_covariates(self) -> Self:
        """The same episodes, with a covariate for each column of the state.

        Returns
        -------
        Log
            The log itself, unless its states are labels.
        """
        if isinstance(self.states, Vector):
            return self
        if self.states == range(1) and not self.states.headings:
            raise SterlingError(
                f"{self.name} has no state to take covariates from. Name its columns with "
                "columns={'state': [...]} (--column state=...)."
            )
        states, flat = Covariates.of_labels(self.states)
        return self._with_states(states, flat[self.rows.state], flat[self.rows.next_state])

    def as_labels(self) -> Self:
        """The same episodes, with a label for each distinct state.

        Returns
        -------
        Log
            The log itself, if its states are labels. Covariates must have no fractions.
        """
        if isinstance(self.states, Labels):
            return self
        if not isinstance(self.states, Covariates) or self.states.has_fractions:
            raise SterlingError(
                f"This needs states that are labels, not features, and those of {self.name} are "
                "continuous. Round them, or read it with continuous=False (--no-continuous)."
            )
        states, positions = self.states.labels(np.vstack([self.rows.state, self.rows.next_state]))
        return self._with_states(states, *np.split(positions, 2))

    def __len__(self) -> int:
        return len(self.rows.reward)

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Integers:
        """The number of steps in each episode."""
        return np.diff(self.offsets).astype(np.int64)

    @cached_property
    def episode(self) -> Integers:
        """The position of each row's episode."""
        return owners(self.offsets)

    def _steps(self) -> Integers:
        """The position of each row within its episode."""
        return np.arange(len(self)) - self.offsets[self.episode]

    @property
    def is_bandit(self) -> bool:
        """Whether every episode terminates after one step."""
        return bool(self.rows.terminated.all())

    def discount(self, given: float | None) -> float:
        """The discount with which a verb values the log.

        Parameters
        ----------
        given : float or None
            The verb's argument. Only a bandit's log can do without one, and then it is 1.

        Returns
        -------
        float
        """
        if given is not None:
            return checks.discount(given)
        if not self.is_bandit:
            raise SterlingError(
                f"{self.name} has episodes of several steps. Give discount= (--discount)."
            )
        return 1.0

    def select(self, episodes: int | slice | Sequence[int] | Integers | Flags) -> Self:
        """The log of some episodes, for instance to hold some out for testing.

        Parameters
        ----------
        episodes : int, slice or array
            Their positions, from 0, or a flag for each episode.

        Returns
        -------
        Log

        Examples
        --------
        >>> pulls = sl.Log({"action": ["a", "b", "a"], "reward": [1, 0, 3]})
        >>> pulls.select([0, 2]).to_frame()["reward"].tolist()
        [1.0, 3.0]
        """
        try:
            chosen = np.atleast_1d(np.arange(self.episodes)[episodes])
        except (IndexError, TypeError):
            chosen = np.zeros(0, np.int64)
        if chosen.ndim != 1 or not len(chosen):
            raise SterlingError(
                f"select needs positions of episodes, from 0 to {self.episodes - 1}, not "
                f"{episodes!r:.80}."
            )
        kept, offsets = members(self.offsets, chosen)
        source = str(self.notes.get("selected", f"from {plural(self.episodes, 'episode')}"))
        selection = self._with_rows(self.rows.at(kept), offsets, selected=source)
        if self.selected_from is None:
            selection.selected_from = self, chosen
        else:
            whole, positions = self.selected_from
            selection.selected_from = whole, positions[chosen]
        return selection

    def followed(self) -> Self:
        """The log without the rows whose next state is unknown, because a cut came first.

        Those rows all went on, so the rest would end too often. Rows that did terminate are
        therefore left out at the same rate as the others of their step, state and action.
        """
        if self.rows.followed.all():
            return self
        return self._only(self._is_usable, self._unused_rows())

    @cached_property
    def _is_usable(self) -> Flags:
        """The rows that `followed` keeps."""
        rows = self.rows
        if not rows.terminated.any():
            return rows.followed
        spared = np.random.default_rng(0).random(len(self)) >= self._censoring_rates()
        return rows.followed & (~rows.terminated | spared)

    def _unused_rows(self) -> str:
        """How many rows `followed` leaves out, or has left out, and why. Empty if it keeps all."""
        cut = len(self) - int(np.count_nonzero(self.rows.followed))
        if not cut:
            return str(self.notes.get(UNUSED_ROWS, ""))
        ended = len(self) - int(np.count_nonzero(self._is_usable)) - cut
        reasons = f"{cut:,} with no next state, where an episode was cut off"
        if ended:
            reasons += f", and {ended:,} that ended at such steps, so as not to overcount endings"
        return reasons

    def _censoring_rates(self) -> Floats:
        """For each row, the share of similar rows that went on but whose next state is unknown."""
        rows = self.rows
        step = self._steps()
        censored = ~rows.followed
        went_on = ~rows.terminated
        rate_by_step = np.bincount(step, censored) / np.maximum(np.bincount(step, went_on), 1)
        rate = rate_by_step[step]
        if not (isinstance(self.states, Labels) and isinstance(self.actions, Labels)):
            return rate
        # The rate of each step, state and action is shrunk toward the step's, by one pseudo-count.
        pair = rows.state * len(self.actions) + rows.action
        _, cell = np.unique(pair * len(self) + step, return_inverse=True)
        return (np.bincount(cell, censored)[cell] + rate) / (np.bincount(cell, went_on)[cell] + 1)

    def explored(self) -> Self:
        """As `followed`, and without the steps into a labeled state that has no logged action."""
        log = self.followed()
        if not isinstance(log.states, Labels):
            return log
        rows = log.rows
        kept = explored_steps(rows.state, rows.next_state, rows.terminated, len(log.states))
        if kept.all():
            return log
        unused = f"{np.count_nonzero(~kept):,} that led to a state with no logged action"
        earlier = log._unused_rows()
        return log._only(kept, f"{earlier}; {unused}" if earlier else unused)

    def _only(self, kept: Flags, unused: str) -> Self:
        """The log of some rows. `unused` counts the others, and says why they are left out."""
        if not kept.any():
            raise SterlingError(f"Too few rows of {self.name} say what followed them.")
        lengths = np.bincount(self.episode[kept])
        offsets = offsets_of(lengths[lengths > 0])
        return self._with_rows(self.rows.at(kept), offsets, **{UNUSED_ROWS: unused})

    def with_actions(self, actions: Labels, taken: Integers) -> Self:
        """The log with other actions in the place of its own, and with no probabilities.

        Parameters
        ----------
        actions : Labels
            The new actions.
        taken : array of int
            The position of each row's action among them.

        Returns
        -------
        Log
        """
        rows = self.rows._replace(action=taken, probability=None)
        return self._with_spaces(self.states, actions, rows)

    def in_pieces(self, count: int) -> Self:
        """The log with its episodes cut into more, so that a few long ones can be resampled.

        Parameters
        ----------
        count : int
            The rows are cut into this many equal runs, besides where episodes end.

        Returns
        -------
        Log
        """
        cuts = np.linspace(0, len(self), count + 1).astype(INDEX)
        pieces = f"cut from {plural(self.episodes, 'episode')}"
        return self._with_rows(self.rows, np.union1d(self.offsets, cuts), pieces=pieces)

    def counts(self) -> Integers:
        """The number of rows of each state and action, in the order of `as_labels().states`.

        Returns
        -------
        array of shape (S, A)

        Examples
        --------
        >>> sl.Log({"action": ["a", "b", "a"], "reward": [1, 0, 3]}).counts()
        array([[2, 1]])
        """
        if not isinstance(self.actions, Labels):
            raise SterlingError("counts needs actions that are labels, not features.")
        if not isinstance(self.states, Labels):
            return self.as_labels().counts()
        shape = len(self.states), len(self.actions)
        size = len(self.states) * len(self.actions)
        checks.fits_in_memory(f"A table of shape {shape}", _BYTES_PER_PAIR * size, "Merge some.")
        pair = self.rows.state * len(self.actions) + self.rows.action
        return np.bincount(pair, minlength=size).reshape(shape)

    def in_terms_of(self, states: Space, actions: Space) -> Self:
        """The same steps, numbered as another problem numbers them.

        Parameters
        ----------
        states, actions : Space
            The other problem's. They must hold all of this log's labels.

        Returns
        -------
        Log
        """
        rows = self.rows
        rows = rows._replace(
            state=renumbered("state", self.states, states, rows.state, True),
            next_state=renumbered("state", self.states, states, rows.next_state, ~rows.terminated),
            action=renumbered("action", self.actions, actions, rows.action, True),
        )
        return self._with_spaces(states, actions, rows)

    def _columns(self) -> dict[str, Array]:
        return self._leading_columns(len(self))

    def _leading_columns(self, count: int) -> dict[str, Array]:
        rows = self.rows.at(slice(count))
        is_last = np.zeros(len(self), bool)
        is_last[self.offsets[1:] - 1] = True
        columns: dict[str, Array] = {
            "episode": self.episode[:count].astype(np.int64),
            "step": self._steps()[:count],
        }
        columns |= _columns_of(self.states, "state", rows.state)
        columns |= _columns_of(self.actions, "action", rows.action)
        # Adding 0.0 turns -0.0 into 0.0.
        columns["reward" if self.sign > 0 else "cost"] = self.sign * rows.reward + 0.0
        for heading, column in _columns_of(self.states, "state", rows.next_state, "next_").items():
            columns[heading] = _blanked(column, ~rows.followed)
        columns["terminated"] = rows.terminated
        columns["truncated"] = is_last[:count] & ~rows.terminated
        if rows.probability is not None:
            columns["probability"] = rows.probability
        return columns

    def reading(self) -> dict[str, object]:
        """How the log was read, in the lines that every result from it prints.

        Returns
        -------
        dict
            A phrase each for the episodes, their order, their endings, the states, the columns
            that were used and those that were not, then any notes on the file, and any rows that
            cannot be used.

        Examples
        --------
        >>> pulls = sl.Log({"arm": ["a", "b"], "reward": [1, 0], "weekday": ["Mon", "Tue"]})
        >>> pulls.reading()["unused columns"]
        "'weekday'"
        """
        origin = self._origin
        ended = int(np.count_nonzero(self.rows.terminated))
        states = _describe_states(self.states)
        lines = {
            "episodes": f"{self.episodes:,}, {origin.episodes}",
            "order": origin.order,
            "endings": f"{ended:,} ended and {self.episodes - ended:,} cut off, {origin.endings}",
            "states": f"{states}, {origin.states}" if origin.states else states,
            "columns": origin.columns or "none, since it was not read from a table",
            "unused columns": "none",
            **self.notes,
        }
        if unused := self._unused_rows():
            lines[UNUSED_ROWS] = unused
        return lines

    def _preview(self) -> TableSection:
        return TableSection.first_rows_from(self._leading_columns, len(self))

    def _summary(self) -> Summary:
        facts = {
            **self.reading(),
            "actions": _describe(self.actions),
            "probabilities": "not logged" if self.rows.probability is None else "logged",
        }
        return Summary(f"Log: {plural(len(self), 'step')} of {self.name}", facts)


def read_log(
    path: PathLike,
    columns: ColumnsLike | None = None,
    ends: str | None = None,
    *,
    continuous: bool | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a log of past decisions from a table with one row for each step.

    `Log` lists the columns. Print the result to see how the table was read.

    Parameters
    ----------
    path : str or path
        The file, whose ending names its format, such as ".csv", ".xlsx" or ".parquet".
    columns : dict, optional
        The heading of each role that the table calls by another name, or a list of headings for a
        state of several columns. For a table with no header, it gives positions, from 0.
    ends : {"terminated", "truncated"}, optional
        Whether episodes ended for good or were only cut off, if the table does not say. In a bare
        list of transitions, it says the same of the states that have no rows.
    continuous : bool, optional
        Whether the state's columns are covariates rather than labels. By default they are if one
        has many values with fractions, or if as labels they would be too fine to learn from.
    sheet : str, optional
        The sheet of a workbook.
    decimal : {".", ","}, optional
        The decimal mark. With it, numbers may have separators of thousands.
    encoding : str, optional
        The encoding of a text file. By default it is detected.

    Returns
    -------
    Log

    Examples
    --------
    >>> columns = {"episode": "pump", "step": "month", "state": "condition", "cost": "spent"}
    >>> log = sl.read_log("examples/pumps.csv", columns, ends="truncated")
    >>> log.actions
    ['wait', 'service']
    """
    from sterling.formats.tables import read_table, release_text
    from sterling.models.log_table import ROLES

    table = read_table(path, check_renames(columns, ROLES), encoding, sheet=sheet, decimal=decimal)
    log = Log(table, ends=ends, continuous=continuous)
    del table
    release_text()
    return log


def check_log(log: object, what: str) -> None:
    """Refuse anything but a log. `what` names the function that needs one."""
    if not isinstance(log, Log):
        raise SterlingError(f"{what} takes a Log, from read_log, Log or collect, not {log!r:.80}.")


def renumbered(kind: str, own: Space, other: Space, column: Array, needed: Flags | bool) -> Array:
    """A column of states or actions, converted from the log's `own` space to another.

    A label that the other space lacks is an error in the rows that are `needed`.
    """
    if isinstance(other, Labels) and isinstance(own, Covariates):
        own, column = own.labels(column)
    if isinstance(own, Labels) and isinstance(other, Labels):
        positions = other.match(own)[column]
        lacking = column[(positions < 0) & needed]
        if len(lacking):
            raise SterlingError(
                f"The log has the {kind} {own[lacking[0]]!r}, which is not in {other}."
            )
        return np.maximum(positions, 0)
    if isinstance(other, Covariates):
        if isinstance(own, Labels):
            covariates, flat = Covariates.of_labels(own)
            return other.converted(covariates, flat)[column]
        return other.converted(Covariates.of(own), column)
    if isinstance(own, Labels):
        vectors = checks.floats(f"The log's {kind}s", list(own)).reshape(len(own), -1)
        column = vectors[column]
    has_text = isinstance(own, Covariates) and own.has_text
    if isinstance(other, Labels) or has_text or column.shape[1] != other.size:
        raise SterlingError(f"The log's {kind}s do not fit {other}.")
    return column


def _columns_of(space: Space, role: str, values: Array, prefix: str = "") -> dict[str, Array]:
    """States or actions as the columns of a table."""
    if isinstance(space, Covariates):
        from sterling.models.log_roles import state_headings  # It imports Arrow, which is slow.

        headings = [prefix + heading for heading in state_headings(space.names)]
        return dict(zip(headings, space.table(values).values(), strict=True))
    if not isinstance(space, Labels):
        return {f"{prefix}{role}_{i}": values[:, i] for i in range(space.size)}
    if role == "state":
        return space.columns(values, prefix)
    return {role: space.take(values)}


def _blanked(column: Array, blank: Flags) -> Array:
    """A column with None in some rows."""
    if not blank.any():
        return column
    column = column.astype(object)
    column[blank] = None
    return column


def _describe(space: Space) -> str:
    return listing(space) if isinstance(space, Labels) else plural(space.size, "number")


def _describe_states(space: Space) -> str:
    if isinstance(space, Covariates):
        shown = [f"{name} (text)" if levels else name for name, _, levels in space.columns]
        more = f" and {len(shown) - _MOST_NAMES:,} more" if len(shown) > _MOST_NAMES else ""
        return f"covariates {', '.join(shown[:_MOST_NAMES])}{more}"
    if isinstance(space, Vector):
        return f"covariates, {_describe(space)}"
    if space == range(1) and not space.headings:
        return "none, so every row has the label 0"
    names = space.headings or space.fields
    of_names = f" of {', '.join(names[:_MOST_NAMES])}" if names not in ((), ("state",)) else ""
    are_short = not isinstance(space[0], tuple)
    return plural(len(space), "label") + of_names + (f": {listing(space)}" if are_short else "")
