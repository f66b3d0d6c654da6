"""Which logged episodes chose a policy, and how files hold that.

A policy looks better than it is on the episodes that chose it, so `evaluate` leaves them out.
`models.log_identity` makes these records, and finds their episodes in a log.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Integers
from sterling.errors import SterlingError
from sterling.formats.table import DataTable, simplified

HEADING = "chosen_from"
"""The column of a policy's table, and the prefix of an archive's arrays."""

_DIGEST_DIGITS = 12
DIGEST_MASK = 16**_DIGEST_DIGITS - 1

_TOKEN = re.compile(
    rf"log(\d+)-(\d+)-([0-9a-f]{{{4 * _DIGEST_DIGITS}}})(?:-(\d[\d.]*(?:e-\d+)?)-(\d+))?"
)


class Fingerprint(NamedTuple):
    """A log's contents, reduced to what is needed to recognize them."""

    outcomes: Integers
    """For each row, a hash of its action in the high 32 bits, and its reward in the low 32."""
    offsets: Integers
    """Episode i has the rows offsets[i]:offsets[i + 1]."""
    states: Integers
    """For each episode, a hash of its states."""


class LogDigest(NamedTuple):
    """As much of a choice of episodes as fits in a table's cell."""

    rows: int
    episodes: int
    in_order: int
    """A digest of the actions and rewards, which depends on the order of the rows."""
    in_any_order: int
    """The same, whatever the order of the episodes."""
    with_states: int
    """The same again, of the states too."""
    selected_from: int
    """The `in_any_order` of the whole log, if this one was selected from it."""
    share: float = 1.0
    seed: int = 0
    """With `share`, the arguments of `split_episodes` that give the episodes that chose."""

    def token(self) -> str:
        """It begins with a letter, so that a spreadsheet leaves it as it is."""
        digests = self.in_order, self.in_any_order, self.with_states, self.selected_from
        digits = "".join(f"{digest:0{_DIGEST_DIGITS}x}" for digest in digests)
        split = "" if self.share == 1 else f"-{self.share!r}-{self.seed}"
        return f"log{self.rows}-{self.episodes}-{digits}{split}"

    @classmethod
    def of_token(cls, token: str) -> "LogDigest":
        """The inverse of `token`. Any other text raises a ValueError."""
        found = _TOKEN.fullmatch(token)
        if found is None:
            raise ValueError(token)
        rows, episodes, digits, share, seed = found.groups()
        in_order, in_any_order, with_states, selected_from = (
            int(digits[first : first + _DIGEST_DIGITS], 16)
            for first in range(0, len(digits), _DIGEST_DIGITS)
        )
        digests = in_order, in_any_order, with_states, selected_from
        digest = cls(int(rows), int(episodes), *digests, float(share or 1), int(seed or 0))
        if not (0 < digest.episodes <= digest.rows and 0 < digest.share <= 1):
            raise ValueError(token)
        return digest


@dataclass(frozen=True, eq=False)
class ChosenFrom:
    """The episodes of one log that had a part in a choice. A table keeps only the digest."""

    digest: LogDigest
    whole: Fingerprint | None = None
    """Of the log as it was read, before any `select`."""
    chose: Flags | None = None
    """Which episodes of `whole` had a part."""


@dataclass(frozen=True, eq=False, repr=False)
class Provenance:
    """The logged episodes that chose a policy, or that a model was fitted to."""

    logs: tuple[ChosenFrom, ...]

    def token(self) -> str:
        """The short form, for a table."""
        return "_".join(log.digest.token() for log in self.logs)

    def to_arrays(self) -> dict[str, Array]:
        """The full form, for an archive."""
        arrays: dict[str, Array] = {HEADING: np.frombuffer(self.token().encode(), np.uint8)}
        for i, log in enumerate(self.logs):
            if log.whole is not None and log.chose is not None:
                parts = log.whole._asdict() | {"chose": log.chose}
                arrays |= {f"{HEADING}.{i}.{name}": part for name, part in parts.items()}
        return arrays

    def __repr__(self) -> str:
        return f"Provenance({self.token()})"


def combined(*provenances: Provenance | None) -> Provenance | None:
    """The provenance of a choice in which all of these had a part."""
    logs: dict[LogDigest, ChosenFrom] = {}
    for provenance in filter(None, provenances):
        for log in provenance.logs:
            if log.whole is not None or log.digest not in logs:
                logs[log.digest] = log
    return Provenance(tuple(logs.values())) if logs else None


def provenance_in(arrays: Mapping[str, Array]) -> Provenance | None:
    """The inverse of `Provenance.to_arrays`. An archive need not hold a provenance."""
    if HEADING not in arrays:
        return None
    logs = []
    for i, token in enumerate(arrays[HEADING].tobytes().decode().split("_")):
        chose = arrays.get(f"{HEADING}.{i}.chose")
        whole = None
        if chose is not None:
            whole = Fingerprint._make(arrays[f"{HEADING}.{i}.{n}"] for n in Fingerprint._fields)
        logs.append(ChosenFrom(LogDigest.of_token(token), whole, chose))
    return Provenance(tuple(logs))


def with_provenance(columns: dict[str, Array], provenance: Provenance | None) -> dict[str, Array]:
    """A policy's table, with its provenance as a last column if it has one."""
    if provenance is None:
        return columns
    rows = len(next(iter(columns.values())))
    # Every row holds it, so that it outlasts sorting and filtering.
    return columns | {HEADING: np.full(rows, provenance.token(), object)}


def read_provenance(table: DataTable) -> Provenance | None:
    """The provenance of a policy's table. Rows that were pasted together may each bring one."""
    from sterling.formats import cells  # It imports Arrow, which is slow.

    headings = list(map(simplified, table.headings))
    if simplified(HEADING) not in headings or not len(table):
        return None
    [cell_of_row], distinct = cells.labels(table, [headings.index(simplified(HEADING))], True)
    found = []
    for position, cell in enumerate(distinct):
        if cell is None:
            continue
        try:
            digests = list(map(LogDigest.of_token, str(cell).split("_")))
        except ValueError:
            place = table.place(int(np.argmax(cell_of_row == position)))
            raise SterlingError(
                f"{place}: {HEADING} is {cell!r:.80}, which is not what Sterling wrote there to "
                "recognize the log that chose the policy. Restore it, or delete the column."
            ) from None
        found.append(Provenance(tuple(map(ChosenFrom, digests))))
    return combined(*found)
