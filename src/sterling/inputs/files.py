"""A file that may hold a model or a log."""

from collections.abc import Hashable, Mapping, Sequence

from sterling.errors import SterlingError
from sterling.formats.table import check_renames
from sterling.models.log import Log
from sterling.models.reading import Model, TableReader, is_table, read_model


def read_problem(
    path: str,
    *,
    is_log: bool,
    may_be_log: bool,
    columns: Mapping[str, Sequence[str | int]],
    rewards: float | str | None,
    terminal: Sequence[object] | None,
    start: Hashable | None,
    minimize: bool | None,
    ends: str | None,
    continuous: bool | None,
    sheet: str | Sequence[str] | None,
    decimal: str | None,
    encoding: str | None,
    constants: Mapping[str, bool | int | float] | None,
    property: str | None,
) -> "Model | Log":
    """Read the file once. With `may_be_log`, a table is a log unless it has a model's columns.

    The other arguments are those of `read_model` and `read_log`.
    """
    only_for_models = any(one is not None for one in (rewards, terminal, constants, property))
    only_for_models |= not {"rate", "reward_rate"}.isdisjoint(columns)
    if not is_log and (only_for_models or not (may_be_log and is_table(path))):
        return read_model(
            path,
            columns=columns,
            rewards=rewards,
            terminal=terminal,
            start=start,
            minimize=minimize,
            sheet=sheet,
            decimal=decimal,
            encoding=encoding,
            constants=constants,
            property=property,
        )
    from sterling.models import from_table, log_table  # They import Arrow: slow.

    reader = TableReader(check_renames(columns, log_table.ROLES), None, decimal, encoding)
    tables = reader.tables(path, sheet)
    only_table = tables.get(None)
    if only_table is not None and (is_log or log_table.looks_like_log(only_table)):
        return Log(only_table, ends=ends, continuous=continuous)
    if is_log:
        raise SterlingError(f"{path} is a log, which is one table. Several sheets need a model.")
    check_renames(columns, from_table.ROLES)
    return reader.model(tables, None, start, minimize, None)
