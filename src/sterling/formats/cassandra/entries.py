"""Tables that are given by entries with wildcards, of which later ones replace earlier ones."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers

ANY = -1
"""The wildcard, *."""


class Entries(NamedTuple):
    """Entry i gives `values[i]` to every cell that matches `places[:, i]`. Other cells are 0."""

    shape: tuple[int, ...]
    places: Integers
    values: Floats
    tokens: Integers
    """Where each entry stands in the file. They are in that order."""

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        tokens = np.concatenate([part.tokens for part in parts])
        order = np.argsort(tokens, kind="stable")
        places = np.concatenate([part.places for part in parts], axis=1)
        values = np.concatenate([part.values for part in parts])
        return cls(parts[0].shape, places[:, order], values[order], tokens[order])

    def at(self, cells: Sequence[Integers]) -> Floats:
        """The table's value in each of many cells, which are given axis by axis."""
        latest = np.full(len(cells[0]), -1)
        for axes, members in self._by_wildcards(np.arange(len(self.values))):
            keys = self._keys([self.places[axis, members] for axis in axes], axes, len(members))
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
            members = members[order]
            wanted = self._keys([cells[axis] for axis in axes], axes, len(latest))
            last = np.searchsorted(keys, wanted, "right") - 1
            np.maximum(latest, members[last], out=latest, where=keys[last] == wanted)
        return np.append(self.values, 0.0)[latest]

    def blocks(self) -> list[tuple[Integers, list[int]]]:
        """The cells that any entry makes nonzero: distinct first cells, and the axes they span."""
        found = []
        for axes, members in self._by_wildcards(np.flatnonzero(self.values)):
            firsts = self._keys([self.places[axis, members] for axis in axes], axes, len(members))
            spanned = [axis for axis in range(len(self.shape)) if axis not in axes]
            found.append((_distinct(firsts), spanned))
        return found

    def size_of(self, blocks: list[tuple[Integers, list[int]]]) -> int:
        return sum(len(firsts) * math.prod(self.shape[a] for a in axes) for firsts, axes in blocks)

    def cells_of(self, blocks: list[tuple[Integers, list[int]]]) -> Sequence[Integers]:
        """Each cell of the blocks once, in order, axis by axis."""
        keys: list[Integers] = [np.zeros(0, np.int64)]
        for block, axes in blocks:
            for axis in axes:
                block = (block[:, None] + self._stride(axis) * np.arange(self.shape[axis])).ravel()
            keys.append(block)
        return np.unravel_index(_distinct(np.concatenate(keys)), self.shape)

    def _by_wildcards(self, chosen: Integers) -> Iterator[tuple[list[int], Integers]]:
        """The chosen entries in groups, each with the axes on which it has no wildcard."""
        kinds = np.zeros(len(chosen), np.uint8)
        for axis, places in enumerate(self.places):
            kinds |= (places[chosen] != ANY).view(np.uint8) << axis
        for kind in np.flatnonzero(np.bincount(kinds)).tolist():
            axes = [axis for axis in range(len(self.shape)) if kind >> axis & 1]
            yield axes, chosen[kinds == kind]

    def _stride(self, axis: int) -> int:
        return math.prod(self.shape[axis + 1 :])

    def _keys(self, places: list[Integers], axes: list[int], count: int) -> Integers:
        """Positions in the flattened table, with 0 on the other axes."""
        keys = np.zeros(count, np.int64)
        for own, axis in zip(places, axes, strict=True):
            keys += np.multiply(own, self._stride(axis), dtype=np.int64)
        return keys


def _distinct(keys: Integers) -> Integers:
    keys = np.sort(keys, kind="stable")  # Files are mostly in order, which this kind exploits.
    return keys[np.diff(keys, prepend=-1) != 0]
