"""`read_model`: a model from a file, in any of its layouts.

The readers of tables and of Cassandra's format are imported only when they are used, because they
import Arrow and SciPy, which is slow.
"""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sterling import checks
from sterling.errors import SterlingError
from sterling.files import PathLike, files_among, suffix
from sterling.formats import storm
from sterling.formats.table import DataTable, Renames, by_position, check_renames, table_of_frame
from sterling.models.arguments import ColumnsLike, RewardsLike, StartLike, TerminalLike
from sterling.models.mdp import MDP, MRP, StagedMDP, model_of_table
from sterling.models.measures import with_first_rewards
from sterling.models.npz import read_npz
from sterling.models.writing import CASSANDRA_SUFFIXES
from sterling.spaces.alignment import is_frame
from sterling.text import listing

if TYPE_CHECKING:
    from sterling.models.from_table import TableDraft
    from sterling.models.markov import MarkovChain
    from sterling.models.matrix_layout import MatrixLayout
    from sterling.models.pomdp import POMDP

Model: TypeAlias = "MDP | MRP | MarkovChain | POMDP"
"""Whatever a model's file can hold."""

_NOT_A_MATRIX = "not a matrix with the same states down its side and along its top"


def read_model(
    path: PathLike | Mapping[Any, PathLike],
    discount: float | None = None,
    *,
    columns: ColumnsLike | None = None,
    rewards: RewardsLike | PathLike | None = None,
    terminal: TerminalLike | None = None,
    start: StartLike | None = None,
    minimize: bool | None = None,
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    constants: Mapping[str, bool | int | float] | None = None,
    property: str | None = None,
) -> MDP | MRP | MarkovChain | POMDP:
    """Read a model from a table, a PRISM, JANI, DRN or Cassandra file, or one that was saved.

    A table has a row for each outcome, or is a matrix with a row for each state and a column for
    each next state. Print the result to see how it was read.

    Parameters
    ----------
    path : str, path or dict
        The file, whose ending names its format; or a dict from each action to the file of its
        matrix.
    discount : float, optional
        From 0 to 1. It replaces the one that the file holds.
    columns : dict, optional
        The heading of each role that the table calls by another name, as in {"state": "stock"}.
        For a table with no header, it gives the position of each role, from 0. A state that spans
        several columns takes a list. {"step": "step"} makes the model depend on the step even if
        no state and action has rows for more than one step. Otherwise such a column is a measure.
    rewards : path, frame, str, array, dict or function, optional
        The rewards of a table that has none. They are a second file or a frame, with rewards by
        state, by state and action, or by transition; the name of another sheet; or any form that
        `MDP.replace` takes. For a PRISM, JANI or DRN file, it is the name of a reward structure.

        In a table of rewards by state, a state with no rows, or one that `terminal` names, pays
        its reward once, and a state that loops pays it at every step. In a table with a column for
        each action or next state, an available action may not be blank, and "cost" in the corner
        makes the numbers costs. In a table with no header, the columns before the last are a
        state, an action and a next state, unless `columns` gives positions in another order. A
        single column has the reward of each state in turn, if the states are consecutive integers
        or the rows of a matrix.
    terminal : list or function, optional
        The states in which episodes end. Every other next state must then have rows.
    start : state, dict, array, Series or path, optional
        The first state, or the probability of each. It replaces the start that the file holds. For
        a table it is by default uniform over the non-terminal states. A label of a PRISM, JANI or
        DRN file stands for an equal chance of each of its states. Such a file needs `start` if it
        has several initial states, and "init" is the label of those.
    minimize : bool, optional
        Whether the rewards are costs. By default they are if their column is headed "cost", or if
        `columns` gives it that role. A reward structure of a PRISM, JANI or DRN file is by default
        minimized if the property says so, or else if its name has "cost" in it.
    sheet : str or list of str, optional
        The sheet of a workbook, or a list of sheets that each hold the matrix of one action. By
        default it is the visible sheet whose header has the most known headings, and a tie is an
        error. A hidden sheet can be named too.
    decimal : {".", ","}, optional
        The decimal mark. With it, the other mark, a space or an apostrophe may stand between
        thousands, in labels too. Without it, the cell 2.400 is read as 2.4 if another number in
        the table shows that the period is a decimal point, or if commas separate the cells and
        nothing suggests otherwise. In any other case that cell is refused.
    encoding : str, optional
        The encoding of a text file, which may be any that Python knows. By default it is detected,
        and bytes that it cannot decode are an error. UTF-8, UTF-16 and UTF-32 are recognized for
        certain. These are recognized from the words in the file, and the summary names the one
        that was found: the Windows code pages for European languages, Greek, Turkish, Hebrew,
        Arabic and Thai; Shift JIS, EUC-JP, EUC-KR, GB18030 and Big5; KOI8-R and Mac Roman.
    constants : dict, optional
        The value of each constant that a PRISM or JANI file leaves undefined, and of no other.
    property : str, optional
        For a PRISM, JANI or DRN file, what `solve` and `evaluate` are to answer: the name of one of
        the file's properties, or a formula such as 'Pmax=? [ !"lost" U "delivered" ]'. An
        argument of `solve` or `evaluate` replaces its part of the property. A total is always
        minimized or maximized as the model's rewards are, even if the property is `Pmin`. `Rmin`
        is inf where no policy surely reaches the goal. `Rmax` is an error if any policy may miss
        the goal, because it is then infinite.

    Returns
    -------
    MDP, MRP, MarkovChain or POMDP
        A table with no actions is an `MRP`, or a `MarkovChain` if it has no rewards either. A file
        in Cassandra's format is a `POMDP` if it has observations. A DTMC is an `MRP`.

    Notes
    -----
    Text files and workbooks may have:

    - commas, semicolons, tabs, bars or spaces between cells, and any line ending;
    - a title in the first 99 lines, empty rows, and spaces around cells;
    - notes in a column beside the table, or in rows below it that have as many cells as the table,
      of which only one is filled;
    - decimal commas, the typographic minus sign, and probabilities such as 25% and 1/4;
    - merged cells, in Excel's formats. In an OpenDocument file, only the first of them is filled.

    These are refused with their line, because they are ambiguous or look like mistakes:

    - a number with a unit, and a mix of decimal marks;
    - a spreadsheet's error, such as #N/A, in any column that the model would use;
    - a formula that a script wrote and no spreadsheet has calculated, since it has no value yet;
    - several models stacked in one table;
    - a quote that is not closed, and would take in the rows after it.

    A text file may have up to 4 GiB, and up to 100,000 blank rows that are shorter than its header.
    A sheet may have up to 16,777,216 cells, counting the empty ones within its range. A Parquet
    column of lists or structs is read as tuples.

    The labels of a matrix may stand on both sides, in any order, or on one side only. Without
    labels, the states count from 0. A blank cell is 0, a column "Total" is left out, and a state
    with a column but no row is terminal. If another state has a row but no column, the two may be
    one state under two names, so `terminal` must then name the terminal one.

    In a PRISM or JANI file, the variables become the fields of the states, in the file's order.
    Choices with no name are "choice 1", "choice 2" and so on, and a second "send" in one state is
    "send (2)". The states of a DRN file are numbers.

    The whole grammar of Cassandra's format is read: names or positions, `*`, rows, matrices,
    `uniform`, `identity`, `reset`, costs, `start`, `start include` and `start exclude`. A later
    statement replaces an earlier one. Rows that nearly sum to 1 are rescaled. Any other row, or a
    syntax error, is refused with its line. A reward that depends on the observation becomes its
    mean over the observations. A file may have up to 2 GiB of text, 10,000,000 pairs of state and
    action, and 100,000,000 probabilities. A model that would not fit in memory is refused before
    it is built.

    Examples
    --------
    >>> sl.read_model("examples/machine.csv", discount=0.95).actions
    ['run', 'repair', 'replace']
    """
    if not isinstance(path, str | os.PathLike | Mapping):
        raise SterlingError(
            f"read_model takes the path of a file, not a {type(path).__name__}. For a frame, use "
            "MDP.from_table or MarkovChain."
        )
    if minimize is not None:
        minimize = checks.flag("minimize", minimize)
    is_for_storm = not isinstance(path, Mapping) and suffix(path) in storm.SUFFIXES
    if not is_for_storm:
        reason = "is for a PRISM, JANI or DRN file"
        checks.no_effect(reason, constants=constants or None, property=property)
    if isinstance(path, Mapping) or is_table(path):
        from sterling.models.from_table import ROLES

        reader = TableReader(check_renames(columns, ROLES), rewards, decimal, encoding)
        return reader.model(reader.tables(path, sheet), discount, start, minimize, terminal)

    checks.no_effect(
        f"is for a table, and {path} is none",
        columns=columns or None,
        rewards=None if is_for_storm else rewards,
        terminal=terminal,
        sheet=sheet,
        decimal=decimal,
    )
    if is_for_storm:
        from sterling.models.from_storm import read_storm

        return read_storm(
            path,
            discount,
            constants=constants,
            asked=property,
            rewards=rewards,
            start=start,
            minimize=minimize,
            encoding=encoding,
        )
    model = _read_whole_model(path, encoding)._with(files=files_among(path, start))
    saved_minimize = model.minimize if isinstance(model, MDP) else model.mdp.minimize
    if minimize is not None and minimize != saved_minimize:
        raise SterlingError(f"{path} was saved with minimize={saved_minimize}.")
    if discount is not None:
        model = model.replace(discount=discount)
    if start is not None:
        model = model.replace(start=start)
    return model


def is_table(path: PathLike) -> bool:
    """False for the formats that hold a whole model, with its discount and its start."""
    return suffix(path) not in (".npz", *CASSANDRA_SUFFIXES, *storm.SUFFIXES)


def _read_whole_model(path: PathLike, encoding: str | None) -> MDP | POMDP:
    if suffix(path) in CASSANDRA_SUFFIXES:
        from sterling.models.from_cassandra import read_cassandra

        return read_cassandra(path, encoding)
    checks.no_effect(f"is for a file of text, and {path} is none", encoding=encoding)
    return read_npz(path, MDP, StagedMDP)


@dataclass(frozen=True)
class TableReader:
    """The arguments of `read_model` that say how to read its tables."""

    columns: Renames
    rewards: RewardsLike | PathLike | None
    decimal: str | None
    encoding: str | None

    def tables(
        self, path: PathLike | Mapping[Any, PathLike], sheet: str | Sequence[str] | None
    ) -> dict[Hashable, DataTable]:
        """The table of each action, or one table under the key None."""
        columns = self.columns
        if self.rewards is not None and not by_position(columns):
            # The heading of the rewards belongs to the second table.
            columns = {role: columns[role] for role in columns if role not in ("reward", "cost")}
        has_several_sheets = isinstance(sheet, list | tuple)
        if isinstance(path, Mapping):
            if has_several_sheets or not path:
                raise SterlingError("Give a file for each action, or a sheet for each action.")
            return {action: self._read(file, columns, sheet) for action, file in path.items()}
        if has_several_sheets and sheet:
            return {name: self._read(path, columns, name) for name in sheet}
        return {None: self._read(path, columns, sheet)}

    def _read(self, path: PathLike, columns: Renames, sheet: Any) -> DataTable:
        """Read one table. `read_table` checks `sheet`."""
        from sterling.formats.tables import read_table

        return read_table(path, columns, self.encoding, sheet=sheet, decimal=self.decimal)

    def model(
        self,
        tables: dict[Hashable, DataTable],
        discount: float | None,
        start: StartLike | None,
        minimize: bool | None,
        terminal: TerminalLike | None,
    ) -> MDP | MRP | MarkovChain:
        """The model that the tables hold. The other arguments are those of `read_model`."""
        from sterling.models.from_table import minimizes

        first = next(iter(tables.values()))
        names = [table.name for table in tables.values()]
        name = " and ".join(dict.fromkeys(names))
        draft, payoff = self._with_rewards(_draft_of_tables(tables), first)
        if payoff is None and (draft.has_rates or draft.by_step):
            raise first.lacking("reward")
        if payoff is None and draft.has_choices:
            raise SterlingError(
                f"{first.lacking('reward')} If they are in another file, give rewards= (--rewards)."
            )
        if payoff is None and (discount is not None or minimize):
            argument = "minimize" if discount is None else "discount"
            raise SterlingError(
                f"{argument}= needs rewards, and {name} is a Markov chain, with no column 'reward' "
                "or 'cost'. Give rewards= (--rewards), or name their column with "
                "columns={'reward': HEADING}."
            )
        if payoff == "unnamed" and minimize is None and self._rewards_are_named_for_costs():
            raise SterlingError(
                f"{self.rewards} is named for costs, but no heading says that it holds them. Give "
                "minimize=True (--minimize) or, to maximize them, minimize=False."
            )
        minimize = minimizes(replace(first, name=name, renames=self.columns), payoff, minimize)
        files = files_among(*names, self.rewards, start)
        model = model_of_table(draft, discount, start, minimize, terminal, name=name, files=files)
        if draft.has_choices or model.horizon:
            return model
        process = MRP._of(model)
        return process.chain if payoff is None else process

    def _rewards_are_named_for_costs(self) -> bool:
        if not isinstance(self.rewards, str | os.PathLike):
            return False
        return "cost" in Path(self.rewards).stem.lower()

    def _with_rewards(self, given: TableDraft, table: DataTable) -> TableDraft:
        """The draft of the model's `table`, with the rewards of `rewards=` if there are any."""
        from sterling.models.reward_layouts import has_payoff_column
        from sterling.models.reward_tables import with_reward_table

        rewards = self.rewards
        if rewards is None:
            return given
        if given.draft.has_rates or given.draft.by_step:
            raise SterlingError(
                f"{table.name} has rates or steps, so its rewards must be a column of its own. Add "
                "that, and leave out rewards=."
            )
        if given.payoff is not None:
            raise SterlingError(
                f"{table.name} has a {given.payoff} column, and rewards= gives others. Keep one."
            )
        headings = {} if by_position(self.columns) else self.columns
        if isinstance(rewards, str | os.PathLike):
            reward_table = self._read_reward_table(rewards, table, headings)
        elif is_frame(rewards) and has_payoff_column(table_of_frame(rewards, headings)):
            reward_table = table_of_frame(rewards, headings, "rewards")
        else:
            return given._replace(draft=with_first_rewards(given.draft, rewards), payoff="reward")
        for role in ("reward", "cost"):
            if role in headings:
                reward_table.require(role)
        return with_reward_table(given.draft, reward_table, self.columns)

    def _read_reward_table(self, name: PathLike, table: DataTable, columns: Renames) -> DataTable:
        """Read the file of this name, or else that sheet of the workbook that `table` is from."""
        from sterling.formats.tables import READERS, WORKBOOKS, read_table

        if suffix(name) not in READERS and suffix(table.name) in WORKBOOKS:
            return self._read(table.name, columns, sheet=name)
        is_text = suffix(name) not in WORKBOOKS and suffix(name) != ".parquet"
        encoding = self.encoding if is_text else None
        return read_table(name, columns, encoding, decimal=self.decimal)


def _draft_of_tables(tables: dict[Hashable, DataTable]) -> TableDraft:
    """The draft of one table in any layout, or of a matrix for each action."""
    from sterling.models.from_matrix import draft_of_matrices
    from sterling.models.from_table import draft_of_table
    from sterling.models.matrix_layout import find_matrix

    layouts: dict[object, MatrixLayout] = {}
    for action, table in tables.items():
        layout = None if by_position(table.renames) else find_matrix(table)
        if layout is not None:
            layouts[action] = layout
        elif action is not None:
            raise SterlingError(
                f"{table.name}, for the action {action!r}, is {_NOT_A_MATRIX}. Its headings are "
                f"{listing(table.headings, 12)}."
            )
        elif _has_blank_corner(table):
            raise SterlingError(f"{table.lacking('probability')} It is also {_NOT_A_MATRIX}.")
        else:
            return draft_of_table(table)
    found = draft_of_matrices(layouts)
    if len(tables) > 1 and "sheet" in found.draft.notes:
        return found._replace(draft=found.draft.with_notes({"sheet": "one for each action"}))
    return found


def _has_blank_corner(table: DataTable) -> bool:
    """Whether a table seems to be meant as a matrix, by the blank before its headings."""
    return not (table.headings[0] or table.find("probability") or table.starts_with_data())
