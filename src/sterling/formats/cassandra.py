"""Cassandra's text format for POMDPs and MDPs."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers, offsets_of
from sterling.errors import SterlingError

MOST_PAIRS, MOST_ENTRIES = 10_000_000, 100_000_000
_SLACK = 1e-4
_NAME = re.compile(r"[^\W\d_][\w.\-]*").fullmatch
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?").fullmatch
_WHOLE = re.compile(r"[0-9]{1,18}").fullmatch
_HEADER = ("discount", "values", "states", "actions", "observations")
_KEYWORDS = {*_HEADER, "start", "T", "O", "R"}
RESERVED = _KEYWORDS | {"include", "exclude", "uniform", "identity", "reset", "reward", "cost"}


class Sparse(NamedTuple):
    """Row state · actions + action has the entries offsets[row]:offsets[row + 1]."""

    offsets: Integers
    columns: Integers
    values: Floats


class Reward(NamedTuple):
    """For (action, state, next state, observation), where None is any.

    `values` is a number, a row for the last place, or a matrix for the last two.
    """

    places: tuple[int | None, ...]
    values: Any


@dataclass
class Contents:
    names: dict[str, Sequence[Any]] = field(default_factory=dict)
    discount: float | None = None
    minimize: bool = False
    start: Floats | None = None
    tables: dict[str, Sparse] = field(default_factory=dict)
    rewards: list[Reward] = field(default_factory=list)


class _Rows:
    """Rows that later statements overwrite. One that a wildcard gave is shared until it changes."""

    def __init__(self, count: int) -> None:
        self.rows: list[dict[int, float]] = [{}] * count
        self.own, self.lines, self.entries = bytearray(count), [0] * count, 0

    def replace(self, at: int, row: dict[int, float], line: int) -> None:
        self.entries += len(row) - len(self.rows[at])
        self.rows[at], self.own[at], self.lines[at] = row, False, line

    def set(self, at: int, column: int, value: float, line: int) -> None:
        if not self.own[at]:
            self.rows[at], self.own[at] = dict(self.rows[at]), True
        self.entries += column not in self.rows[at]
        self.rows[at][column], self.lines[at] = value, line


class _Parser:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.at, self.contents = name, 0, Contents()
        self.tokens: list[str] = []
        self.lines: list[int] = []
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
            words = line.partition("#")[0].replace(":", " : ").split()
            self.tokens += words
            self.lines += [number] * len(words)
        self.positions: dict[str, dict[str, int]] = {}
        self.rows: dict[str, _Rows] = {}

    def fault(self, text: str, line: int | None = None) -> SterlingError:
        line = line or (self.lines[min(self.at, len(self.lines)) - 1] if self.lines else 1)
        return SterlingError(f"{self.name}, line {line}: {text}.")

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead] if self.at + ahead < len(self.tokens) else ""

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def expected(self, what: str) -> SterlingError:
        found = f"{self.peek(-1)!r:.60}" if self.peek(-1) else "the end of the file"
        return self.fault(f"expected {what}, and found {found}")

    def colon(self) -> None:
        if self.take() != ":":
            raise self.expected("a colon")

    def at_statement(self) -> bool:
        listing = self.peek() == "start" and self.peek(1) in ("include", "exclude")
        return not self.peek() or self.peek(1) == ":" or listing

    def words(self) -> Iterator[str]:
        while not self.at_statement():
            yield self.take()

    def number(self, what: str = "a number", low: float = -1e100, high: float = 1e100) -> float:
        if not (_NUMBER(token := self.take()) and low <= float(token) <= high):
            raise self.expected(what)
        return float(token)

    def chance(self) -> float:
        return self.number("a probability", 0, 1 + _SLACK)

    def size(self, kind: str) -> int:
        return len(self.contents.names[kind])

    def item(self, kind: str, token: str) -> int | None:
        """None stands for all."""
        if token == "*":
            return None
        position = int(token) if _WHOLE(token) else self.positions[kind].get(token, -1)
        if not 0 <= position < self.size(kind):
            raise self.expected(f"one of the {self.size(kind):,} {kind}, by its name or from 0")
        return position

    def each(self, kind: str, item: int | None) -> range:
        return range(self.size(kind)) if item is None else range(item, item + 1)

    def parse(self) -> Contents:
        seen = set()
        while self.peek() in _HEADER:
            if (keyword := self.take()) in seen:
                raise self.fault(f"{keyword}: comes twice")
            seen.add(keyword)
            self.colon()
            self.header(keyword)
        for kind in {"states", "actions"} - seen:
            self.at += 1
            raise self.expected(f"'{kind}:' in the header")
        if (pairs := self.size("states") * self.size("actions")) > MOST_PAIRS:
            raise self.fault(
                f"{pairs:,} pairs of state and action are over the limit, {MOST_PAIRS:,}"
            )
        self.rows = {table: _Rows(pairs) for table in "TO"[: 1 + ("observations" in seen)]}
        while keyword := self.take():
            if keyword == "start" and self.contents.start is None and not self.rows["T"].entries:
                self.start()
            elif keyword in self.rows or keyword == "R":
                self.statement(keyword)
            else:
                raise self.expected(f"a statement that begins with {':, '.join(self.rows)}: or R:")
        self.contents.tables = {table: self.checked(table) for table in self.rows}
        return self.contents

    def header(self, keyword: str) -> None:
        if keyword == "discount":
            self.contents.discount = self.number("a discount from 0 to 1", 0, 1)
        elif keyword == "values":
            if (word := self.take().removesuffix("s")) not in ("reward", "cost"):
                raise self.expected("reward or cost")
            self.contents.minimize = word == "cost"
        elif self.peek().isascii() and self.peek().isdigit():
            count = self.number(f"from 1 to {MOST_PAIRS:,} {keyword}", 1, MOST_PAIRS)
            self.contents.names[keyword], self.positions[keyword] = range(int(count)), {}
        else:
            names = self.positions[keyword] = {}
            for word in self.words():
                if not _NAME(word) or word in names:
                    raise self.expected("a new name, which begins with a letter")
                names[word] = len(names)
            if not names:
                raise self.fault(f"{keyword}: needs a count or names")
            self.contents.names[keyword] = list(names)

    def start(self) -> None:
        size, form = (
            self.size("states"),
            self.take() if self.peek() in ("include", "exclude") else "",
        )
        self.colon()
        lone = (
            _WHOLE(self.peek()) and not _NUMBER(self.peek(1)) and (size > 1 or self.peek() == "0")
        )
        if not form and self.peek() == "uniform":
            self.take()
            weights = np.ones(size) / size
        elif not form and _NUMBER(self.peek()) and not lone:
            weights = np.array([self.chance() for _ in range(size)])
        else:
            weights = np.zeros(size)
            for word in self.words():
                weights[self.each("states", self.item("states", word))] = 1
            weights = 1 - weights if form == "exclude" else weights
            weights /= weights.sum() or 1
        if abs(weights.sum() - 1) > _SLACK:
            raise self.fault(f"the start probabilities sum to {weights.sum():.7g}, not 1")
        self.contents.start = weights / weights.sum()

    def statement(self, table: str) -> None:
        kinds = ["actions", "states", "observations" if table == "O" else "states"]
        kinds += ["observations"] * (table == "R" and "O" in self.rows)
        places: list[int | None] = []
        while not places or (self.peek() == ":" and len(places) < len(kinds)):
            self.colon()
            places.append(self.item(kinds[len(places)], self.take()))
        if table != "R":
            self.probabilities(table, kinds[2], places)
            return
        # An MDP's file often keeps the observation's place, as a wildcard.
        if len(places) == 3 == len(kinds) and (self.peek(), self.peek(1)) == (":", "*"):
            self.at += 2
        shape = [self.size(kind) for kind in kinds[len(places) :]]
        if len(shape) > 2:
            self.colon()
        values = np.array([self.number() for _ in range(math.prod(shape))]).reshape(shape)
        self.contents.rewards.append(Reward((*places, *[None] * len(shape)), values))

    def probabilities(self, table: str, last: str, places: list[int | None]) -> None:
        rows, width, size = self.rows[table], self.size("actions"), self.size(last)
        actions = self.each("actions", places[0])
        given: Iterator[tuple[range, dict[int, float]]]
        if len(places) == 3:
            chance, column = self.chance(), places[2]
            if column is not None:
                for state in self.each("states", places[1]):
                    for action in actions:
                        rows.set(state * width + action, column, chance, self.lines[self.at - 1])
                self.check_size(rows)
                return
            given = iter(
                [
                    (
                        self.each("states", places[1]),
                        dict.fromkeys(range(size if chance else 0), chance),
                    )
                ]
            )
        elif len(places) == 2 or self.peek() == "uniform":
            given = iter([(self.each("states", [*places, None][1]), self.row(table, size))])
        elif self.peek() == "identity" and size == self.size("states"):
            self.take()
            given = ((range(state, state + 1), {state: 1.0}) for state in range(size))
        else:
            given = ((range(s, s + 1), self.row("", size)) for s in range(self.size("states")))
        for states, row in given:
            for state in states:
                for action in actions:
                    rows.replace(state * width + action, row, self.lines[self.at - 1])
            self.check_size(rows)

    def row(self, table: str, size: int) -> dict[int, float]:
        if table and self.peek() == "uniform":
            self.take()
            return dict.fromkeys(range(size), 1 / size)
        if table == "T" and self.peek() == "reset":
            self.take()
            start = np.ones(size) / size if self.contents.start is None else self.contents.start
            return {state: start[state] for state in np.flatnonzero(start).tolist()}
        return {column: chance for column in range(size) if (chance := self.chance())}

    def check_size(self, rows: _Rows) -> None:
        if rows.entries > MOST_ENTRIES:
            raise self.fault(
                f"there are now over {MOST_ENTRIES:,} probabilities, which is the limit"
            )
        checks.fits_in_memory(self.name, 100 * rows.entries, "Make its rows sparser.")

    def checked(self, table: str) -> Sparse:
        rows, names = self.rows[table], self.contents.names
        for at, row in enumerate(rows.rows):
            if abs((total := sum(row.values())) - 1) > _SLACK:
                state, action = divmod(at, self.size("actions"))
                own = f"action {names['actions'][action]!r} and state {names['states'][state]!r}"
                raise self.fault(
                    f"the {table} row of {own} sums to {total:.7g}, not 1", rows.lines[at]
                )
        lengths = np.fromiter(map(len, rows.rows), int)
        columns = np.fromiter((column for row in rows.rows for column in row), np.int64)
        values = np.fromiter((value for row in rows.rows for value in row.values()), float)
        owner, kept = np.repeat(np.arange(len(lengths)), lengths), values > 0
        values = values / np.bincount(owner, values)[owner]
        return Sparse(offsets_of(np.bincount(owner[kept])), columns[kept], values[kept])


def parse(name: str, text: str) -> Contents:
    return _Parser(name, text).parse()


def rewards_at(rewards: list[Reward], places: list[Integers]) -> Floats:
    """The reward at each of many places. Later statements replace earlier ones."""
    found, everything = np.zeros(len(places[0])), np.arange(len(places[0]))
    orders = {axis: np.argsort(places[axis], kind="stable") for axis in (1, 2)}
    ranked = {axis: places[axis][order] for axis, order in orders.items()}
    for wanted, values in rewards:
        chosen = everything
        for axis in [axis for axis in (1, 2) if wanted[axis] is not None][:1]:
            first, stop = ranked[axis].searchsorted(np.arange(2) + (wanted[axis] or 0))
            chosen = orders[axis][first:stop]
        for own, item in zip(places, wanted, strict=True):
            chosen = chosen if item is None else chosen[own[chosen] == item]
        found[chosen] = values[tuple(own[chosen] for own in places[len(places) - values.ndim :])]
    return found


def names_line(kind: str, labels: Sequence[Any]) -> str:
    if list(map(str, labels)) == list(map(str, range(len(labels)))) and 0 in labels:
        return f"{kind}: {len(labels)}"
    for label in labels:
        if not (isinstance(label, str) and _NAME(label)) or label in RESERVED:
            raise SterlingError(
                f"Cassandra's format cannot hold {label!r} among the {kind}. They must count from "
                "0, or be words of letters, digits, - and _ that are not its keywords."
            )
    return f"{kind}: {' '.join(labels)}"
