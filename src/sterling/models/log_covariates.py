"""The columns of a log's state as covariates: numbers, booleans or text."""

import datetime
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, Label, looks_numeric
from sterling.models.log_roles import refuse_cells
from sterling.spaces import Covariates, Labels
from sterling.spaces.columns import check_spelled_alike
from sterling.spaces.covariates import MOST_INDICATORS, CodedColumn, Covariate

MAX_FEATURE = 1e30
"""The largest size of a number in a vector. The limit is ours, and is within single precision."""

MOST_CODES = 20
"""Whole numbers with more values than this measure something, and are no codes. It is ours."""

_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?([/.-])\d\d?\2\d{2,4}( .*)?")
_MOST_DIGITS = 15
"""A whole number with more digits is an identifier, which a float would round."""

_CODE = re.compile(rf"0\d+|\d{{{_MOST_DIGITS + 1},}}")
"""Digits that are a name, such as 007."""

_UNIT = re.compile(r"^[$€£¥]\s*|(?<=\d)(\s*[$€£¥]|\s+[^\W\d]{1,5})$")
_BOOLEANS = {"true": True, "false": False}
_OR_LABELS = "or read the states as labels with continuous=False (--no-continuous)"


def read_covariates(
    table: DataTable, groups: list[list[int]], names: Sequence[str], is_scalar: bool = False
) -> tuple[Covariates, list[Floats]]:
    """One space for some groups of columns, and each group's flat rows.

    Only the groups after the first may have blanks. A row with one holds NaN.
    """
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise SterlingError(f"{table.name} has {twice!r} twice in its state. Keep one.")
    fields = [list(columns) for columns in zip(*groups, strict=True)]
    numeric = [field for field in fields if is_numeric(table, field[0])]
    numbers = _numbers_by_column(table, numeric)
    coded = []
    blank = np.zeros(len(groups) * len(table), bool)
    for name, field in zip(names, fields, strict=True):
        if field[0] in numbers:
            values = _joined([numbers[column] for column in field])
            coded.append(CodedColumn.of_numbers(name, values))
        else:
            coded.append(_read_levels(table, field, name))
            blank |= coded[-1].codes < 0
    space, flat = Covariates.holding(coded, is_scalar)
    flat[blank] = np.nan
    return space, np.split(flat, len(groups))


def _joined(columns: list[Floats]) -> Floats:
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def sampled_texts(table: DataTable, column: int) -> set[str]:
    """The distinct cells in a sample of a column, as text and without the blanks."""
    [sample] = table.only(column).sample().columns
    values = sample.unique().to_pylist() if table.is_text(column) else sample.tolist()
    return {str(cell).strip() for cell in values} - {"", "None", "nan", "<NA>"}


def is_numeric(table: DataTable, column: int) -> bool:
    """Whether a column is meant as numbers, even if some stray cells are not."""
    given = table.columns[column]
    is_typed = not table.is_text(column)
    if is_typed and given.dtype.kind in "iu":
        return len(str(max(int(given.max()), -int(given.min())))) <= _MOST_DIGITS
    if is_typed and given.dtype != object:
        return given.dtype.kind == "f"
    texts = sampled_texts(table, column)
    are_digits = all(map(str.isdigit, texts))
    if are_digits and any(map(_CODE.fullmatch, texts)):
        return False
    if 2 * sum(_DATE.fullmatch(text) is not None for text in texts) > len(texts):
        return False
    if len(texts) <= MOST_CODES:
        if is_typed and are_digits and isinstance(given[0], str):
            return False  # A frame's "1" is text because its maker wanted that.
    else:
        texts = {_UNIT.sub("", text) for text in texts}  # So many are amounts, and not levels.
    plain = [unicodedata.normalize("NFKC", text) for text in texts]
    return 2 * sum(map(looks_numeric, plain)) >= len(texts)


def _numbers_by_column(table: DataTable, fields: list[list[int]]) -> dict[int, Floats]:
    """The columns are read together because they share one decimal mark."""
    columns = [column for field in fields for column in field]
    try:
        numbers = dict(zip(columns, read_numbers(table, columns, blank=np.nan), strict=True))
    except SterlingError as error:
        raise SterlingError(
            f"{error} The column is a covariate of numbers, so correct the cell, {_OR_LABELS}."
        ) from None
    for first, *others in fields:
        _refuse_blanks(table, np.isnan(numbers[first]), first)
        for column in (first, *others):
            is_huge = np.abs(numbers[column]) >= MAX_FEATURE
            refuse_cells(table, is_huge, column, "but must be a finite number")
    return numbers


def _refuse_blanks(table: DataTable, is_blank: Flags, column: int) -> None:
    fault = "but a covariate needs a value in every row, unless you leave out its column"
    refuse_cells(table, is_blank, column, f"{fault}. {table.advice_on_blanks}")


def _read_levels(table: DataTable, field: list[int], name: str) -> CodedColumn:
    """A column of text or booleans, with its twins. A blank has the code -1."""
    first = field[0]
    codes, found = cells.labels(table, field, optional=True)
    is_blank: Flags = np.array([level is None or level == "" for level in found])
    _refuse_blanks(table, is_blank[codes[0]], first)
    levels = [level for level, blank in zip(found, is_blank, strict=True) if not blank]
    positions: Integers = np.where(is_blank, -1, np.cumsum(~is_blank) - 1)[codes.ravel()]
    meanings = [_BOOLEANS.get(str(level).lower()) for level in levels]
    if 2 * meanings.count(None) < len(meanings):
        # As text, "FALSE" would be true in a user's `if`.
        is_stray = np.array([meaning is None for meaning in meanings] + [False])[positions]
        for column, strays in zip(field, np.split(is_stray, len(field)), strict=True):
            refuse_cells(table, strays, column, "which is neither true nor false")
        numbers = np.array([*meanings, np.nan], np.float64)[positions]
        return CodedColumn(Covariate(name, "boolean"), numbers)
    if _are_dates(levels):
        fault = f"a date or a time. Make it a number, such as days since the start, {_OR_LABELS}"
        raise cells.bad_cell(table, first, 0, fault)
    check_spelled_alike(table, first, Labels(found), codes)
    return CodedColumn.of_levels(name, levels, positions)


def _are_dates(levels: Sequence[Label]) -> bool:
    """A few dates that are written as text serve as levels, like the waves of a survey."""
    first = levels[0]
    if isinstance(first, str):
        return len(levels) > MOST_INDICATORS and _DATE.fullmatch(first) is not None
    typed = np.datetime64 | np.timedelta64 | datetime.date | datetime.time | datetime.timedelta
    return isinstance(first, typed)
