"""A game's symmetries as arrays, checked against its spaces and its rules."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.errors import SterlingError
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.games import Game, Position, Symmetry
from sterling.simulators.source import Source
from sterling.spaces import Labels, Product, Space, Vector
from sterling.text import listing

_REPLAYED_MOVES = 64
"""Ours. Random games are replayed until they have this many moves in all."""

_LONGEST_REPLAY = 500
_TOLERANCE = 1e-6
"""A mirror image may add its terms in another order, and in single precision."""

_MEANING = (
    "In a symmetry (cells, moves), observation.ravel()[cells] is an equally good position, whose "
    "move i stands for the original move moves[i]."
)


def symmetries_of(source: Source) -> tuple[Integers, Integers]:
    """The K symmetries of a problem with finite actions. The first is the identity.

    Returns
    -------
    cells : array, shaped (K, numbers in an observation)
        `observation[cells[k]]` is an equally good position. A `Product` counts as its integers,
        and any other finite state as one number.
    moves : array, shaped (K, actions)
        `probabilities[moves[k]]` is the policy in that position.
    """
    if not isinstance(source.actions, Labels):
        raise SterlingError(f"Symmetries need finite actions, and {source.name} has others.")
    bounds = _bounds_of(source.states)
    identity = tuple(range(len(bounds))), tuple(range(len(source.actions)))
    names = {identity: "the identity"}
    if isinstance(source, DynamicsSource) and isinstance(game := source.problem, Game):
        for index, symmetry in enumerate(game._permutations):
            name = f"symmetries[{index}]"
            _check_fit(f"{name} of {game.name}", symmetry, bounds, len(source.actions))
            names.setdefault(symmetry, name)
        del names[identity]
        if names:
            _check_rules(game, names)
    cells, moves = zip(*dict.fromkeys([identity, *names]), strict=True)
    return frozen(cells, np.int64), frozen(moves, np.int64)


def _bounds_of(states: Space) -> Floats:
    """A row for each number of an observation. Numbers with equal rows can take the same values."""
    if isinstance(states, Vector):
        return np.column_stack(states.bounds())
    if isinstance(states, Product):
        return np.array([[r.start, r.stop, r.step] for r in states.ranges], float)
    return np.zeros((1, 1))


def _check_fit(name: str, symmetry: Symmetry, bounds: Floats, actions: int) -> None:
    cells, moves = symmetry
    if len(cells) != len(bounds):
        raise SterlingError(
            f"{name} has {len(cells):,} cells. It needs {len(bounds):,}, one for each number of an "
            "observation."
        )
    if len(moves) != actions:
        raise SterlingError(
            f"{name} has {len(moves):,} moves. It needs {actions:,}, one for each action. A move "
            "that it does not change, such as a pass, stands for itself."
        )
    for cell in range(len(cells)):
        if (bounds[cells[cell]] != bounds[cell]).any():
            raise SterlingError(
                f"{name} puts number {cells[cell]} of an observation in place {cell}, whose range "
                "in observation_space is different. Exchange only numbers with the same range."
            )


class _View(NamedTuple):
    """What a symmetry must preserve of a position."""

    observation: Floats
    mask: Flags
    player: int
    score: float

    @classmethod
    def of(cls, position: Position) -> "_View":
        numbers = position.source.simulator.scratch_seen.copy()
        return cls(numbers, position.mask, position.player, position.score)


class _Record(NamedTuple):
    """A game up to its first chance event. There is a view before each move, and one after all."""

    actions: list[int]
    views: list[_View]


def _check_rules(game: Game, names: dict[Symmetry, str]) -> None:
    """Replay random games beside their mirror images, under each symmetry that keeps the start.

    The others lead to games that cannot be played, but two of them in a row may keep the start.
    """
    position = game.after(seed=0)
    records = list(_random_games(position))
    if not records:
        return
    start = records[0].views[0].observation

    def keeps_start(symmetry: Symmetry) -> bool:
        return _are_close(start[list(symmetry[0])], start)

    replayed = {symmetry: name for symmetry, name in names.items() if keeps_start(symmetry)}
    others = [symmetry for symmetry in names if symmetry not in replayed]
    identity = tuple(range(len(start))), tuple(range(len(position.mask)))
    for first, second in itertools.product(others, repeat=2):
        both = _followed_by(first, second)
        if both != identity and keeps_start(both):
            replayed.setdefault(both, f"{names[first]} followed by {names[second]}")

    for symmetry, name in replayed.items():
        for record in records:
            if fault := _fault_in_mirror(position, record, symmetry):
                raise SterlingError(f"{name} is not a symmetry of {game.name}: {fault}. {_MEANING}")


def _followed_by(first: Symmetry, second: Symmetry) -> Symmetry:
    cells = tuple(first[0][cell] for cell in second[0])
    moves = tuple(first[1][move] for move in second[1])
    return cells, moves


def _random_games(position: Position) -> Iterator[_Record]:
    """There are none if chance decides the start."""
    rng = np.random.default_rng(0)
    moves_left = _REPLAYED_MOVES
    while moves_left > 0 and (record := _random_game(position, rng)):
        yield record
        moves_left -= max(len(record.actions), 1)


def _random_game(position: Position, rng: Generator) -> _Record | None:
    chance = np.random.default_rng(0)
    unused = chance.bit_generator.state
    position.restart(chance)
    if chance.bit_generator.state != unused:
        return None
    record = _Record([], [_View.of(position)])
    while not position.over and len(record.actions) < _LONGEST_REPLAY:
        action = int(rng.choice(np.flatnonzero(position.mask)))
        position.play(position.source.actions.decode(action))
        if chance.bit_generator.state != unused:
            break
        record.actions.append(action)
        record.views.append(_View.of(position))
    return record


def _fault_in_mirror(position: Position, record: _Record, symmetry: Symmetry) -> str | None:
    """The first way in which a game's mirror image differs from what the symmetry says."""
    cells, moves = np.array(symmetry[0]), np.array(symmetry[1])
    mirror_action = np.argsort(moves)
    label = position.source.actions.decode
    position.restart(np.random.default_rng(0))
    for count, original in enumerate(record.views):
        if count:
            position.play(label(int(mirror_action[record.actions[count - 1]])))
        if difference := _difference(original, _View.of(position), cells, moves):
            if not count:
                return f"at the start, {difference}"
            played = listing([label(action) for action in record.actions[:count]], 50)
            mirrored = listing(position.moves, 50)
            return f"after the moves [{played}] and their mirror image [{mirrored}], {difference}"
    return None


def _difference(original: _View, mirror: _View, cells: Integers, moves: Integers) -> str | None:
    if not _are_close(original.observation[cells], mirror.observation):
        return "the observations do not match"
    if not _are_close(original.score, mirror.score):
        return f"the rewards add up to {original.score:g} and to {mirror.score:g}"
    if (original.mask[moves] != mirror.mask).any():
        return "the legal moves do not match"
    if original.mask.any() and original.player != mirror.player:
        return "different players are to move"
    return None


def _are_close(one: Floats | float, other: Floats | float) -> bool:
    return bool((np.abs(one - other) <= _TOLERANCE * (1 + np.abs(one))).all())
