"""Reading Cassandra's format.

The few statements of the header are read one by one. The statements T, O and R, of which there may
be millions, are read all at once, as arrays.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, offsets_of, owners
from sterling.errors import SterlingError
from sterling.formats.cassandra.entries import ANY, Entries
from sterling.formats.cassandra.tokens import Tokens
from sterling.formats.cassandra.writer import START_COMMENT
from sterling.probabilities import is_distribution, sums_to_one

MOST_BYTES = 2**31 - 2
MOST_PAIRS = 10_000_000
MOST_ENTRIES = 100_000_000

_SLACK = 1e-4
"""Published files have rows that miss 1 by nearly this much."""

_NAME = re.compile(r"[^\W\d_][\w.\-]*")
_KINDS = ("states", "actions", "observations")
_HEADER = ("discount", "values", *_KINDS, "start")


class Sparse(NamedTuple):
    """Row state · actions + action has the entries offsets[row]:offsets[row + 1]."""

    offsets: Integers
    columns: Integers
    values: Floats


@dataclass
class Contents:
    names: dict[str, Sequence[object]]
    """The states, the actions and, in a POMDP, the observations."""
    discount: float | None
    minimize: bool
    start: Floats
    transitions: Sparse
    observations: Sparse | None
    rewards: Entries
    """By state, action, next state and, in a POMDP, observation."""


class _Statement(NamedTuple):
    """Of the header: the positions of its keyword and of its values, first:stop."""

    keyword: int
    first: int
    stop: int


def parse(name: str, text: bytes) -> Contents:
    """Read a file, which is in UTF-8. `name` is for error messages."""
    checks.fits_in_memory(name, 15 * len(text), "Use sparse arrays, with MDP.from_pairs.")
    return _Parser(Tokens(name, text)).parse(text)


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.heads = _statement_heads(tokens)
        self.stops = np.append(self.heads[1:], len(tokens))
        self.names: dict[str, Sequence[object]] = {}
        self.start: Floats = np.zeros(0)

    def parse(self, text: bytes) -> Contents:
        if not len(self.heads) or self.heads[0]:
            raise self.tokens.expected(0, "a header, such as 'discount:' or 'states:'")
        header = self._header()
        self.names = {kind: self._names(kind, header[kind]) for kind in _KINDS if kind in header}
        self._check_sizes(header["states"])
        self.start = self._start(header.get("start"), text)
        hidden = "observations" in self.names
        misplaced = self.heads[self.tokens.are("O", self.heads)]
        if not hidden and len(misplaced):
            raise self.tokens.fault(misplaced[0], "O: needs 'observations:' in the header")
        reward_kinds = ["states", "actions", "states"]
        if hidden:
            reward_kinds.append("observations")
        return Contents(
            self.names,
            self._discount(header.get("discount")),
            self._minimize(header.get("values")),
            self.start,
            self._probabilities("T", "states"),
            self._probabilities("O", "observations") if hidden else None,
            self._entries("R", reward_kinds),
        )

    def _header(self) -> dict[str, _Statement]:
        header = {}
        for keyword in _HEADER:
            found = np.flatnonzero(self.tokens.are(keyword, self.heads))
            if len(found) > 1:
                raise self.tokens.fault(self.heads[found[1]], f"{keyword}: comes twice")
            if len(found):
                head = int(self.heads[found[0]])
                stop = int(self.stops[found[0]])
                colon = head + 1 if self.tokens.text(head + 1) == ":" else head + 2
                header[keyword] = _Statement(head, colon + 1, stop)
            elif keyword in ("states", "actions"):
                raise self.tokens.fault(0, f"the header lacks '{keyword}:'")
        return header

    def _lone(self, statement: _Statement) -> str:
        """The one token that a statement of the header has for its value."""
        if statement.stop > statement.first + 1:
            raise self.tokens.expected(statement.first + 1, "a new statement")
        return self.tokens.text(statement.first)

    def _discount(self, statement: _Statement | None) -> float | None:
        if statement is None:
            return None
        [discount] = self.tokens.numbers(np.array([statement.first]))
        if not 0 <= discount <= 1:
            raise self.tokens.expected(statement.first, "a discount from 0 to 1")
        return float(self._lone(statement))

    def _minimize(self, statement: _Statement | None) -> bool:
        if statement is None:
            return False
        word = self._lone(statement).removesuffix("s")
        if word not in ("reward", "cost"):
            raise self.tokens.expected(statement.first, "reward or cost")
        return word == "cost"

    def _names(self, kind: str, statement: _Statement) -> Sequence[object]:
        words = self.tokens.texts(statement.first, statement.stop)
        if not words:
            raise self.tokens.fault(statement.keyword, f"{kind}: needs a count or names")
        if words[0].isascii() and words[0].isdigit():
            # Some programs list the positions themselves as the names.
            if words == list(map(str, range(len(words)))) and len(words) > 1:
                return range(len(words))
            if not 1 <= float(words[0]) <= MOST_PAIRS:
                raise self.tokens.expected(statement.first, f"from 1 to {MOST_PAIRS:,} {kind}")
            return range(int(self._lone(statement)))
        seen = set()
        for position, word in enumerate(words, statement.first):
            if word == ":":
                raise self.tokens.fault(
                    position, f"the format has no statement {self.tokens.text(position - 1)!r:.60}"
                )
            if not _NAME.fullmatch(word) or word in seen:
                raise self.tokens.expected(position, "a new name, which begins with a letter")
            seen.add(word)
        return words

    def _check_sizes(self, statement: _Statement) -> None:
        size = len(self.names["states"])
        pairs = size * len(self.names["actions"])
        if pairs > MOST_PAIRS:
            fault = f"{pairs:,} pairs of state and action are over the limit, {MOST_PAIRS:,}"
            raise self.tokens.fault(statement.keyword, fault)
        if pairs * size * len(self.names.get("observations", "1")) >= 2**63:
            fault = "there are too many observations for so many states"
            raise self.tokens.fault(statement.keyword, fault)

    def _start(self, statement: _Statement | None, text: bytes) -> Floats:
        size = len(self.names["states"])
        if statement is None:
            return self._start_in_comment(text)
        form = self.tokens.text(statement.keyword + 1)
        positions = np.arange(statement.first, statement.stop)
        first_word = self.tokens.text(statement.first)
        is_one_state = len(positions) == 1 and (size > 1 or first_word == "0")
        is_numeric = not np.isnan(self.tokens.numbers(positions[:1])).all()
        if form == ":" and first_word == "uniform":
            self._lone(statement)
            weights = np.full(size, 1 / size)
        elif form == ":" and is_numeric and not is_one_state:
            weights = self._numbers(positions, probabilities=True)
            if len(weights) != size:
                fault = f"start: needs {size:,} probabilities, and has {len(weights):,}"
                raise self.tokens.fault(statement.keyword, fault)
        else:
            items = self._items(positions, "states")
            listed = np.isin(np.arange(size), items) | (ANY in items)
            chosen = ~listed if form == "exclude" else listed
            weights = chosen / max(chosen.sum(), 1)
        if not is_distribution(weights, _SLACK):
            fault = f"the start probabilities sum to {weights.sum():.7g}, not 1"
            raise self.tokens.fault(statement.stop - 1, fault)
        return weights / weights.sum()

    def _start_in_comment(self, text: bytes) -> Floats:
        """With no start at all, every state is as likely, terminal ones included."""
        size = len(self.names["states"])
        found = re.search(rb"\n" + START_COMMENT.encode() + rb"([^\r\n]*)", text)
        if found is None:
            return np.full(size, 1 / size)
        weights = Tokens(self.tokens.name, found[1]).numbers(slice(-1))
        if len(weights) != size or not is_distribution(weights):
            fault = f"the comment {START_COMMENT!r} must give {size:,} probabilities that sum to 1"
            raise self.tokens.fault(0, fault)
        return weights

    def _numbers(self, positions: Integers, *, probabilities: bool) -> Floats:
        values = self.tokens.numbers(positions)
        low, high = (0, 1 + _SLACK) if probabilities else (-1e100, 1e100)
        valid = (low <= values) & (values <= high)
        if not valid.all():
            what = "a probability" if probabilities else "a number"
            raise self.tokens.expected(positions[valid.argmin()], what)
        return values

    def _items(self, positions: Integers, kind: str) -> Integers:
        """The state, action or observation that each token names, or ANY."""
        items = self.tokens.items(positions, self.names[kind])
        is_wildcard = self.tokens.are("*", positions)
        unknown = (items < 0) & ~is_wildcard
        if unknown.any():
            what = f"one of the {len(self.names[kind]):,} {kind}, by its name or from 0"
            raise self.tokens.expected(positions[unknown.argmax()], what)
        return np.where(is_wildcard, ANY, items)

    def _probabilities(self, keyword: str, last_kind: str) -> Sparse:
        entries = self._entries(keyword, ["states", "actions", last_kind])
        blocks = entries.blocks()
        self._check_room(entries.size_of(blocks), keyword)
        cells = entries.cells_of(blocks)
        state, action, column = cells
        values = entries.at(cells)
        kept = values > 0
        size, width, length = entries.shape
        row = (state * width + action)[kept]
        column = column[kept]
        values = values[kept]
        counts = np.bincount(row, minlength=size * width)
        totals = np.bincount(row, values, size * width)
        offsets = offsets_of(counts)
        whole = sums_to_one(values, offsets, totals, zeros=length - counts, tolerance=_SLACK)
        if not whole.all():
            wrong = int(whole.argmin())
            raise self._wrong_sum(keyword, entries, wrong // width, wrong % width, totals[wrong])
        return Sparse(offsets, column, values / totals[row])

    def _check_room(self, count: int, keyword: str) -> None:
        if count > MOST_ENTRIES:
            fault = f"{keyword}: gives over {MOST_ENTRIES:,} probabilities, which is the limit"
            raise self.tokens.fault(len(self.tokens), fault)
        checks.fits_in_memory(self.tokens.name, 100 * count, "Make its rows sparser.")

    def _wrong_sum(
        self, keyword: str, entries: Entries, state: int, action: int, total: float
    ) -> SterlingError:
        own = np.isin(entries.places[0], (state, ANY)) & np.isin(entries.places[1], (action, ANY))
        pair = f"action {self.names['actions'][action]!r} and state {self.names['states'][state]!r}"
        position = entries.tokens[own][-1] if own.any() else len(self.tokens)
        return self.tokens.fault(
            position, f"the {keyword} row of {pair} sums to {total:.7g}, not 1"
        )

    def _entries(self, keyword: str, kinds: list[str]) -> Entries:
        """All the statements of one table, whose axes are `kinds`."""
        chosen = self.tokens.are(keyword, self.heads)
        heads = self.heads[chosen]
        stops = self.stops[chosen]
        shape = tuple(len(self.names[kind]) for kind in kinds)
        places, free, first = self._places(keyword, kinds, heads, stops)

        words = {"T": ("uniform", "identity", "reset"), "O": ("uniform", "identity"), "R": ()}
        has_word = {word: self.tokens.are(word, first) & (free > 0) for word in words[keyword]}
        numeric = np.ones(len(heads), bool)
        for having in has_word.values():
            numeric &= ~having
        counts = np.array([1, shape[-1], shape[0] * shape[-1]])  # A matrix has a row per state.
        wanted = np.where(numeric, counts[free], 1)
        self._check_lengths(keyword, first, stops, wanted, numeric)

        # A row or a matrix first clears all that it covers, so that its zeros need no entries.
        whole = free > 0
        parts = [Entries(shape, places[:, whole], np.zeros(whole.sum()), heads[whole])]
        listed = np.where(numeric, wanted, 0)
        parts.append(self._numeric(keyword, shape, places, free, first, listed))
        for word, having in has_word.items():
            parts.append(self._named(word, shape, places[:, having], free[having], first[having]))
        return Entries.joined(parts)

    def _places(
        self, keyword: str, kinds: list[str], heads: Integers, stops: Integers
    ) -> tuple[Integers, Integers, Integers]:
        """Each statement's items, how many axes its values span, and where those begin."""
        places = np.full((len(kinds), len(heads)), ANY, np.int32)
        free = np.full(len(heads), len(kinds))
        cursor = heads + 1
        goes_on = np.ones(len(heads), bool)
        for axis in (1, 0, *range(2, len(kinds))):  # The file names the action before the state.
            goes_on &= self.tokens.are(":", cursor)
            places[axis, goes_on] = self._items(cursor[goes_on] + 1, kinds[axis])
            cursor += 2 * goes_on
            free -= goes_on
        if (free > 2).any():
            raise self.tokens.expected(cursor[(free > 2).argmax()], "a colon")
        # Some programs write a colon before the number, and in an MDP a * for the observation.
        has_colon = goes_on & self.tokens.are(":", cursor)
        cursor += has_colon
        if keyword == "R" and len(kinds) == 3:
            has_star = has_colon & self.tokens.are("*", cursor)
            cursor += has_star
            cursor += has_star & self.tokens.are(":", cursor)
        return places, free, np.minimum(cursor, stops)

    def _check_lengths(
        self, keyword: str, first: Integers, stops: Integers, wanted: Integers, numeric: Flags
    ) -> None:
        wrong = np.flatnonzero(stops - first != wanted)
        if not len(wrong):
            return
        at = wrong[0]
        if numeric[at]:
            given = np.arange(first[at], min(stops[at], first[at] + wanted[at]))
            self._numbers(given, probabilities=keyword != "R")
        if stops[at] - first[at] > wanted[at]:
            raise self.tokens.expected(first[at] + wanted[at], "a statement, such as T: or R:")
        needed = "a number" if wanted[at] == 1 else f"{wanted[at]:,} numbers"
        fault = f"this statement needs {needed}, and has {stops[at] - first[at]:,}"
        raise self.tokens.fault(stops[at] - 1, fault)

    def _numeric(
        self,
        keyword: str,
        shape: tuple[int, ...],
        places: Integers,
        free: Integers,
        first: Integers,
        counts: Integers,
    ) -> Entries:
        """The entries of the statements that list `counts` numbers."""
        offsets = offsets_of(counts)
        statement = owners(offsets)
        within = np.arange(len(statement)) - offsets[statement]
        values = self._numbers(first[statement] + within, probabilities=keyword != "R")
        kept = (values != 0) | (free[statement] == 0)
        statement = statement[kept]
        within = within[kept]
        values = values[kept]
        own = places[:, statement]
        spans = free[statement]
        row_axis = 0 if len(shape) == 3 else 2
        own[-1, spans > 0] = within[spans > 0] % shape[-1]
        own[row_axis, spans > 1] = within[spans > 1] // shape[-1]
        return Entries(shape, own, values, first[statement] + within)

    def _named(
        self, word: str, shape: tuple[int, ...], places: Integers, free: Integers, first: Integers
    ) -> Entries:
        """The entries of the statements whose value is `uniform`, `identity` or `reset`."""
        size, _, length = shape
        if word == "uniform":
            return Entries(shape, places, np.full(len(first), 1 / length), first)
        if word == "identity":  # It stands for a square matrix, and reset for a row.
            misused = (free != 2) | (length != size)
            columns = np.arange(size)
        else:
            misused = free != 1
            columns = np.flatnonzero(self.start)
        if misused.any():
            raise self.tokens.expected(first[misused.argmax()], "a probability")
        self._check_room(len(first) * len(columns), word)
        own = np.repeat(places, len(columns), axis=1)
        own[2] = np.tile(columns, len(first))
        if word == "identity":
            own[0] = own[2]
        values = np.ones(own.shape[1]) if word == "identity" else self.start[own[2]]
        return Entries(shape, own, values, np.repeat(first, len(columns)))


def _statement_heads(tokens: Tokens) -> Integers:
    """The keywords that a colon follows and none precedes. Elsewhere they are names."""
    is_colon = tokens.are(":")
    before = np.flatnonzero(is_colon[1:])
    before = before[~is_colon[before - 1]]
    is_listing = tokens.are("include", before) | tokens.are("exclude", before)
    before -= is_listing & tokens.are("start", before - 1)
    is_keyword = np.any([tokens.are(word, before) for word in (*_HEADER, "T", "O", "R")], axis=0)
    return before[is_keyword]
