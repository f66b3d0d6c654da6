"""The uncertain parameters, from distributions, ranges or the user's own draws."""

import os
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from numbers import Real
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.table import DataTable, table_of_frame
from sterling.spaces.alignment import is_frame, is_series
from sterling.text import plural

if TYPE_CHECKING:
    import pandas as pd

ParametersLike: TypeAlias = "Mapping[str, object] | pd.DataFrame | PathLike"

Scenario: TypeAlias = dict[str, object]
"""A value for each parameter."""

DRAWS = 1_000

_ENDS = 0.025, 0.975
"""A distribution's one-way range is its central 95%, as is usual (Briggs et al. 2012)."""

_REFERENCE_DRAWS = 20_000
"""A distribution that has no quantiles or mean of its own gets those of so many draws."""
_MOST_REFERENCE_NUMBERS = 10**7

_BYTES_PER_NUMBER = 200
"""Ours: a drawn number as a Python object, and its share of the results."""

_ENTRY = re.compile(r"(.+)\[(\d+(?:, ?\d+)*)\]")
"""The heading of one entry of a vector, such as row[2]."""


@runtime_checkable
class _Frozen(Protocol):
    """One of SciPy's classic distributions."""

    def rvs(self, *, size: int, random_state: Generator) -> ArrayLike: ...


@runtime_checkable
class _FrozenWithQuantiles(_Frozen, Protocol):
    def ppf(self, q: float, /) -> ArrayLike: ...

    def mean(self) -> ArrayLike: ...


@runtime_checkable
class _HasMean(Protocol):
    """SciPy's Dirichlet has a method, and its multivariate normal an array."""

    mean: Callable[[], Array] | Array


@runtime_checkable
class _RandomVariable(Protocol):
    """One of SciPy's newer distributions, such as `Normal`."""

    def sample(self, shape: int, /, *, rng: Generator) -> ArrayLike: ...

    def icdf(self, q: float, /) -> ArrayLike: ...

    def mean(self) -> ArrayLike: ...


@dataclass(frozen=True)
class Parameter:
    """A number or an array that is uncertain. Whole numbers have an integer type throughout."""

    name: str
    draws: Array
    """Its first axis is the draw."""
    base: Array
    low: Array
    high: Array
    """The ends of each entry's one-way range."""
    reading: str
    """How it was read, for the summary."""

    @property
    def is_whole(self) -> bool:
        return self.draws.dtype.kind == "i"

    def entries(self) -> dict[str, tuple[int, ...]]:
        """The heading and the index of each of its numbers."""
        if not self.base.ndim:
            return {self.name: ()}
        indices = np.ndindex(self.base.shape)
        return {f"{self.name}[{','.join(map(str, index))}]": index for index in indices}


@dataclass(frozen=True)
class Parameters:
    """All that `build` is given."""

    uncertain: list[Parameter]
    fixed: Scenario

    @classmethod
    def of(cls, given: ParametersLike, draws: int | None, seed: int) -> "Parameters":
        forms = _forms_by_name(given)
        own = {name: _own_draws(name, form) for name, form in forms.items() if _is_listed(form)}
        count = _count_of_draws(own, draws)
        checks.fits_in_memory(
            plural(count, "draw"), _BYTES_PER_NUMBER * count * len(forms), "Ask for fewer."
        )
        uncertain = []
        fixed: Scenario = {}
        for name, form in forms.items():
            # Each has a stream of its own, so that adding a parameter changes no other's draws.
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            if name in own:
                uncertain.append(_of_sample(name, own[name][:count], own[name], "the given draws"))
            elif isinstance(form, tuple):
                uncertain.append(_of_range(name, form, count, rng))
            elif isinstance(form, range):
                uncertain.append(_of_whole_range(name, form, count, rng))
            elif isinstance(form, _Frozen | _RandomVariable):
                uncertain.append(_of_distribution(name, form, count, rng))
            elif isinstance(form, Real | str | np.bool_):
                fixed[name] = form
            else:
                raise SterlingError(
                    f"The parameter {name!r} must be a SciPy distribution, a range (low, high), an "
                    f"array of draws or a fixed number, not {form!r:.80}."
                )
        if not uncertain:
            raise SterlingError(
                "No parameter is uncertain. Give one a SciPy distribution or a range (low, high)."
            )
        return cls(uncertain, fixed)

    def base_case(self) -> Scenario:
        return {one.name: as_argument(one.base) for one in self.uncertain} | self.fixed

    def drawn(self) -> list[Scenario]:
        names = [one.name for one in self.uncertain]
        columns = [map(as_argument, one.draws) for one in self.uncertain]
        rows = zip(*columns, strict=True)
        return [dict(zip(names, row, strict=True)) | self.fixed for row in rows]

    def columns(self) -> dict[str, Array]:
        """The draws, with a column for each number."""
        return {
            heading: np.moveaxis(one.draws, 0, -1)[index]
            for one in self.uncertain
            for heading, index in one.entries().items()
        }


def as_argument(value: Array) -> object:
    """One of Python's own numbers, or else the array."""
    return value if value.ndim else value.item()


def in_words(value: object) -> str:
    """A parameter's value, in short."""
    if isinstance(value, np.ndarray):
        entries = [in_words(entry) for entry in value[:6]]
        return f"[{', '.join(entries)}{', ...' if len(value) > 6 else ''}]"
    return f"{value:,.6g}" if isinstance(value, float) else str(value)


def _forms_by_name(given: ParametersLike) -> Mapping[str, object]:
    if isinstance(given, str | os.PathLike) or is_frame(given):
        return read_draws(given)
    if not isinstance(given, Mapping):
        raise SterlingError(
            "parameters must be a dict such as {'price': (8, 12)}, or a table of draws, not "
            f"{given!r:.80}."
        )
    for name in given:
        if not isinstance(name, str):
            raise SterlingError(f"A parameter's name must be text, and {name!r:.80} is not.")
    return given


def read_draws(given: "pd.DataFrame | PathLike") -> dict[str, Array]:
    """The draws of each parameter in a table. The columns row[0], row[1]... make one vector."""
    from sterling.formats.cells import is_empty
    from sterling.formats.numbers import read_numbers
    from sterling.formats.tables import read_table

    if isinstance(given, str | os.PathLike):
        table = read_table(given, {})
    else:
        table = table_of_frame(given.rename_axis([None] * given.index.nlevels), {})
    table.require_rows()
    if table.starts_with_data():
        raise _lacking_header(table)
    # R and pandas write the names of the rows as a first column with no heading.
    unnamed = [i for i, heading in enumerate(table.headings) if not heading.strip()]
    for position in unnamed:
        if position > 0 and not is_empty(table, position):
            raise _lacking_heading(table, position)
    positions = [i for i in range(len(table.headings)) if i not in unnamed]
    if positions and table.headings[positions[0]].strip().lower() in ("parameter", "name"):
        raise SterlingError(
            f"{table.name} has a row for each parameter, and a table of draws has a column for "
            "each. Give ranges and distributions in a dict, such as {'price': (8, 12)} (--vary)."
        )
    results = [i for i in positions if ": " in table.headings[i]]
    if results and table.headings[positions[0]] == "draw":  # It is the table of a `Sensitivity`.
        positions = [i for i in positions[1:] if i < results[0]]
    columns = read_numbers(table, positions)
    entries: dict[str, dict[tuple[int, ...], Array]] = {}
    for position, column in zip(positions, columns, strict=True):
        name, index = _name_and_index(table.headings[position].strip())
        if index in entries.setdefault(name, {}):
            raise SterlingError(f"{table.name} has two columns {table.headings[position]!r}.")
        is_float = is_frame(given) and table.columns[position].dtype.kind == "f"
        entries[name][index] = column if is_float else _whole_if_possible(column)
    return {name: _joined(table, name, by_index) for name, by_index in entries.items()}


def _lacking_header(table: DataTable) -> SterlingError:
    """The error for a table that begins with numbers, perhaps under too few headings."""
    names = [cell.strip() for cell in table.title]
    if any(names):
        for position, (number, name) in enumerate(zip_longest(table.headings, names)):
            if number and not name:
                return _lacking_heading(table, position)
    return SterlingError(f"{table.name} needs a header, with the name of each parameter.")


def _lacking_heading(table: DataTable, position: int) -> SterlingError:
    return SterlingError(
        f"{table.name}: column {position + 1} has no heading. Give it its parameter's name."
    )


def _name_and_index(heading: str) -> tuple[str, tuple[int, ...]]:
    entry = _ENTRY.fullmatch(heading)
    if entry is None:
        return heading, ()
    return entry[1], tuple(map(int, entry[2].split(",")))


def _joined(table: DataTable, name: str, columns: Mapping[tuple[int, ...], Array]) -> Array:
    """An array of draws from the columns of its entries, which may count from 0 or from 1."""
    indices = sorted(columns)
    if len(set(map(len, indices))) == 1:
        shape = [len(set(axis)) for axis in zip(*indices, strict=True)]
        spans = [max(axis) - min(axis) + 1 for axis in zip(*indices, strict=True)]
        if shape == spans and np.prod(shape) == len(indices) and set(indices[0]) <= {0, 1}:
            return np.column_stack([columns[index] for index in indices]).reshape(-1, *shape)
    raise SterlingError(f"{table.name} must have exactly one column for each entry of {name!r}.")


def _whole_if_possible(numbers: Array) -> Array:
    is_whole = (numbers == np.round(numbers)).all() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_whole else numbers


def _is_listed(form: object) -> bool:
    is_array = isinstance(form, np.ndarray) and form.ndim > 0
    return is_array or isinstance(form, list) or is_series(form) or is_frame(form)


def _own_draws(name: str, form: object) -> Array:
    if isinstance(form, list) and len(form) == 2:
        raise SterlingError(
            f"The parameter {name!r} is a list of two, which could be a range or two draws. Give "
            "a range as a tuple, and draws as an array."
        )
    return _as_numbers(name, form)


def _as_numbers(name: str, draws: object) -> Array:
    """Floats, or integers for one whole number in each draw."""
    numbers = checks.floats(f"The draws of {name!r}", draws)
    missing = np.argwhere(~np.isfinite(numbers))
    if len(missing):
        raise SterlingError(
            f"Draw {missing[0, 0]} of {name!r} is {numbers[*missing[0]]}, counting from 0. Every "
            "draw must be a finite number."
        )
    is_whole = np.asarray(draws).dtype.kind in "biu" and numbers.ndim == 1
    return numbers.astype(np.int64 if is_whole else float)


def _count_of_draws(own: Mapping[str, Array], draws: int | None) -> int:
    lengths = {name: len(sample) for name, sample in own.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise SterlingError(f"Each array must have one entry for each draw, but {counts}.")
    given = max(lengths.values(), default=None)
    if draws is None:
        return DRAWS if given is None else checks.count("The number of draws", given, 2)
    draws = checks.count("draws", draws, 2)
    if given is not None and draws > given:
        raise SterlingError(f"draws={draws:,}, but only {given:,} were given. Leave out draws=.")
    return draws


def _of_range(name: str, ends: Sequence[object], count: int, rng: Generator) -> Parameter:
    if len(ends) != 2:
        raise SterlingError(
            f"The range of {name!r} must be (low, high), not {ends!r:.80}. Give draws as an array."
        )
    low = checks.number(f"The low end of {name!r}", ends[0])
    high = checks.number(f"The high end of {name!r}", ends[1], low)
    base, least, most = map(np.array, [(low + high) / 2, low, high])
    return Parameter(name, rng.uniform(low, high, count), base, least, most, "uniform")


def _of_whole_range(name: str, values: range, count: int, rng: Generator) -> Parameter:
    if not values or values.step != 1:
        raise SterlingError(
            f"The parameter {name!r} must be a range of consecutive integers, not {values}. For "
            "other values, give an array of draws."
        )
    draws = rng.integers(values.start, values.stop, count)
    base, low, high = map(np.array, [values[(len(values) - 1) // 2], values[0], values[-1]])
    return Parameter(name, draws, base, low, high, "uniform over whole numbers")


def _of_distribution(
    name: str, distribution: _Frozen | _RandomVariable, count: int, rng: Generator
) -> Parameter:
    reference_rng = rng.spawn(1)[0]
    try:
        # Two draws at once show the shape of one, which SciPy squeezes otherwise.
        size = _sample(name, distribution, 2, reference_rng)[0].size
        checks.fits_in_memory(plural(count, "draw"), 32 * size * count, "Ask for fewer.")
        draws = _sample(name, distribution, count, rng)
    except SterlingError:
        raise
    except (TypeError, ValueError) as error:
        raise SterlingError(
            f"The distribution of {name!r} cannot be drawn from ({str(error).splitlines()[0]}). "
            "Give it valid arguments, as in scipy.stats.beta(2, 8)."
        ) from error
    reading = "a distribution"
    if isinstance(distribution, _FrozenWithQuantiles):
        low, high, median = map(distribution.ppf, (*_ENDS, 0.5))
    elif isinstance(distribution, _RandomVariable):
        low, high, median = map(distribution.icdf, (*_ENDS, 0.5))
    else:
        reference_count = max(2, min(_REFERENCE_DRAWS, _MOST_REFERENCE_NUMBERS // size))
        reference = _sample(name, distribution, reference_count, reference_rng)
        return _with_own_mean(_of_sample(name, draws, reference, reading), distribution)
    mean = distribution.mean()
    if not np.isfinite(mean).all():
        mean, reading = median, "a distribution with no mean, so the base is its median"
    return _typed(name, draws, mean, low, high, reading)


def _with_own_mean(parameter: Parameter, distribution: _Frozen) -> Parameter:
    """The exact mean in place of the sampled one, where the distribution states it."""
    if parameter.is_whole or not isinstance(distribution, _HasMean):
        return parameter
    mean = distribution.mean() if callable(distribution.mean) else distribution.mean
    if np.size(mean) != parameter.base.size:
        return parameter
    return replace(parameter, base=np.array(mean, float).reshape(parameter.base.shape))


def _sample(
    name: str, distribution: _Frozen | _RandomVariable, count: int, rng: Generator
) -> Array:
    if isinstance(distribution, _RandomVariable):
        return _as_numbers(name, distribution.sample(count, rng=rng))
    return _as_numbers(name, distribution.rvs(size=count, random_state=rng))


def _of_sample(name: str, draws: Array, reference: Array, reading: str) -> Parameter:
    low, high = np.quantile(reference, _ENDS, axis=0, method="inverted_cdf")
    # Rounding must not take the mean of equal numbers away from them.
    mean = np.clip(reference.mean(axis=0), reference.min(axis=0), reference.max(axis=0))
    return _typed(name, draws, mean, low, high, reading)


def _typed(
    name: str, draws: Array, mean: ArrayLike, low: ArrayLike, high: ArrayLike, reading: str
) -> Parameter:
    points = np.array([mean, low, high], float)
    if draws.dtype.kind == "i":
        points = np.round(points).astype(np.int64)
        reading += " of whole numbers"
    base, least, most = map(np.asarray, points)
    return Parameter(name, draws, base, least, most, reading)
