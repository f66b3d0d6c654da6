"""`read_model`: a model from a file, in any of its layouts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sterling import checks
from sterling.errors import SterlingError
from sterling.files import PathLike, files_among, suffix
from sterling.formats.table import DataTable, Renames, by_position, check_renames, table_of_frame
from sterling.models.mdp import MDP
from sterling.models.measures import with_first_rewards
from sterling.models.storage import CASSANDRA, read_archive
from sterling.spaces.alignment import is_frame
from sterling.text import listing

if TYPE_CHECKING:
    from sterling.models.from_table import TableDraft
    from sterling.models.markov import MarkovChain
    from sterling.models.pomdp import POMDP

Model: TypeAlias = "MDP | MarkovChain | POMDP"


def read_model(
    path: PathLike | Mapping[Any, PathLike],
    discount: float | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    rewards: Any = None,
    terminal: Any = None,
    start: Any = None,
    minimize: bool | None = None,
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Model:
    """Read a model from a table, from Cassandra's format, or from a file that `MDP.save` wrote.

    A table has a row for each outcome, or is a matrix with a row for each state and a column for
    each next state. Print the result to see how it was read.

    Parameters
    ----------
    path
        The file, whose ending names its format; or a mapping from each action to the file of its
        matrix.
    discount, start
        As for every `MDP`. They replace those that the file holds.
    columns
        The heading of each role that the table calls by another name, as in {"state": "stock"}.
        For a table with no header, the position of each role, from 0.
    rewards
        For a table that has none: a second file or a frame, with rewards by state, by state and
        action, or by transition; the name of another sheet; or any form that `MDP.replace` takes.
    terminal
        The states in which episodes end. Any other next state must then have rows.
    minimize
        Whether the rewards are costs. By default they are if their column is headed "cost".
    sheet
        The sheet of a workbook, or a list of sheets that each hold the matrix of one action.
    decimal
        The decimal mark, "." or ",". With it, numbers may have separators of thousands.
    encoding
        The encoding of a text file. By default it is detected.

    Returns
    -------
    MDP, MRP, MarkovChain or POMDP
        A table with no actions is an `MRP`, or a `MarkovChain` if it has no rewards either.

    Examples
    --------
    >>> import sterling as sl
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
    if isinstance(path, Mapping) or is_table(path):
        from sterling.models.from_table import ROLES

        reader = TableReader(check_renames(columns, ROLES), rewards, decimal, encoding)
        return reader.model(reader.tables(path, sheet), discount, start, minimize, terminal)
    checks.no_effect(
        f"is for a table, and {path} is none",
        columns=columns or None,
        rewards=rewards,
        terminal=terminal,
        sheet=sheet,
        decimal=decimal,
    )
    model = _read_whole_model(path, encoding)._with(files=files_among(path, start))
    own = model.minimize if isinstance(model, MDP) else model.mdp.minimize
    if minimize not in (None, own):
        raise SterlingError(f"{path} was saved with minimize={own}.")
    changes = {"discount": discount, "start": start}
    return model.replace(**{name: value for name, value in changes.items() if value is not None})


def is_table(path: PathLike) -> bool:
    """False for the formats that hold a whole model, with its discount and its start."""
    return suffix(path) not in (".npz", *CASSANDRA)


def _read_whole_model(path: PathLike, encoding: str | None) -> "MDP | POMDP":
    if suffix(path) in CASSANDRA:
        from sterling.models.from_cassandra import read_cassandra

        return read_cassandra(path, encoding)
    checks.no_effect(f"is for a file of text, and {path} is none", encoding=encoding)
    return read_archive(path)


@dataclass(frozen=True)
class TableReader:
    """The arguments of `read_model` that say how to read its tables."""

    columns: Renames
    rewards: Any
    decimal: str | None
    encoding: str | None

    def tables(
        self, path: PathLike | Mapping[Any, PathLike], sheet: str | Sequence[str] | None
    ) -> dict[Any, DataTable]:
        """The table of each action, or one table under the key None."""
        own = self.columns
        if self.rewards is not None and not by_position(own):
            own = {role: name for role, name in own.items() if role not in ("reward", "cost")}
        is_several = isinstance(sheet, list | tuple)
        if isinstance(path, Mapping):
            if is_several or not path:
                raise SterlingError("Give a file for each action, or a sheet for each action.")
            return {action: self._table(file, own, sheet) for action, file in path.items()}
        if is_several and sheet:
            return {name: self._table(path, own, name) for name in sheet}
        return {None: self._table(path, own, sheet)}

    def _table(self, path: PathLike, columns: Renames, sheet: Any) -> DataTable:
        from sterling.formats.tables import read_table

        return read_table(path, columns, self.encoding, sheet=sheet, decimal=self.decimal)

    def model(
        self,
        tables: dict[Any, DataTable],
        discount: float | None,
        start: Any,
        minimize: bool | None,
        terminal: Any,
    ) -> "MDP | MarkovChain":
        from sterling.models.from_table import minimizes
        from sterling.models.mrp import MRP

        table = next(iter(tables.values()))
        name = " and ".join(dict.fromkeys(one.name for one in tables.values()))
        draft, payoff = self._with_rewards(_draft_of_tables(tables), table)
        if payoff is None and draft.has_choices:
            raise SterlingError(
                f"{table.lacking('reward')} If they are in another file, give rewards= (--rewards)."
            )
        if payoff is None:
            reason = (
                f"needs rewards, and {name} is a Markov chain, with no column 'reward' or 'cost'"
            )
            if discount is not None or minimize:
                raise SterlingError(
                    f"{'minimize' if discount is None else 'discount'}= {reason}. Give rewards= "
                    "(--rewards), or name their column with columns={'reward': HEADING}."
                )
        if payoff == "unnamed" and minimize is None and self._is_named_for_costs():
            raise SterlingError(
                f"{self.rewards} is named for costs, but no heading says that it holds them. Give "
                "minimize=True (--minimize) or, to maximize them, minimize=False."
            )
        costs = minimizes(name, payoff, minimize)
        files = files_among(*(one.name for one in tables.values()), self.rewards, start)
        model = MDP.from_input(draft, discount, start, costs, terminal, name=name, files=files)
        if draft.has_choices:
            return model
        return MRP.of(model).chain if payoff is None else MRP.of(model)

    def _is_named_for_costs(self) -> bool:
        is_name = isinstance(self.rewards, str | os.PathLike)
        return is_name and "cost" in Path(self.rewards).stem.lower()

    def _with_rewards(self, given: "TableDraft", table: DataTable) -> "TableDraft":
        from sterling.models.reward_tables import has_payoffs, with_reward_table

        rewards, draft = self.rewards, given.draft
        if rewards is None:
            return given
        if given.payoff is not None:
            raise SterlingError(
                f"{table.name} has a {given.payoff} column, and rewards= gives others. Keep one."
            )
        named = {} if by_position(self.columns) else self.columns
        if isinstance(rewards, str | os.PathLike):
            second = self._rewards_table(rewards, table, named)
        elif is_frame(rewards) and has_payoffs(table_of_frame(rewards, named)):
            second = table_of_frame(rewards, named, "rewards")
        else:
            return given._replace(draft=with_first_rewards(draft, rewards), payoff="reward")
        for role in {"reward", "cost"}.intersection(named):
            second.require(role)
        return with_reward_table(draft, second, self.columns)

    def _rewards_table(self, rewards: PathLike, table: DataTable, columns: Renames) -> DataTable:
        from sterling.formats.tables import READERS, WORKBOOKS, read_table

        if suffix(rewards) not in READERS and suffix(table.name) in WORKBOOKS:
            return self._table(table.name, columns, rewards)
        is_text = suffix(rewards) not in (*WORKBOOKS, ".parquet")
        encoding = self.encoding if is_text else None
        return read_table(rewards, columns, encoding, decimal=self.decimal)


def _draft_of_tables(tables: dict[Any, DataTable]) -> "TableDraft":
    from sterling.models.from_matrix import draft_of_matrices
    from sterling.models.from_table import draft_of_table
    from sterling.models.matrix_layout import find_matrix

    matrices = {}
    for action, table in tables.items():
        matrix = None if by_position(table.renames) else find_matrix(table)
        is_cornered = not (
            table.headings[0] or table.find("probability") or table.starts_with_data()
        )
        if matrix is None and action is None and not is_cornered:
            return draft_of_table(table)
        if matrix is None:
            raise SterlingError(
                f"{table.name}{'' if action is None else f', for the action {action!r},'} is not a "
                "matrix with the same states down its side and along its top, and has no column "
                f"'probability'. Its headings are {listing(table.headings, 12)}."
            )
        matrices[action] = matrix
    found = draft_of_matrices(matrices)
    if len(tables) > 1 and "sheet" in found.draft.notes:
        found = found._replace(draft=found.draft.with_notes({"sheet": "one for each action"}))
    return found
