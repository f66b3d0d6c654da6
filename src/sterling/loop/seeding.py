"""The generators of a run, and the states in which those of many runs begin."""

import ctypes
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Words = NDArray[np.uint32]
States = NDArray[np.uint64]

LARGEST_BATCHED_SEED = 2**64 - 1

STATE_WORDS = 5
"""Those of SFC64, and one in which NumPy keeps the unused half of a draw of 32 bits."""

# The constants of NumPy's SeedSequence, whose results NumPy promises never to change.
_POOL_WORDS = 4
_MIXING_HASH = 0x43B0D7E5, 0x931E8875
_OUTPUT_HASH = 0x8B51F9DD, 0x58F38DED
_LEFT_FACTOR, _RIGHT_FACTOR = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)
_WARM_UP_DRAWS = 12


def generators(seed: int | list[int]) -> list[Generator]:
    """Independent generators for the agent, for the simulator, and for the first weights."""
    children = np.random.SeedSequence(seed).spawn(3)
    return [Generator(np.random.SFC64(child)) for child in children]


def state_of(rng: Generator) -> States:
    """A view of the state of one of `generators`, which must outlive it."""
    address = rng.bit_generator.ctypes.state_address
    return np.ctypeslib.as_array((ctypes.c_uint64 * STATE_WORDS).from_address(address))


def first_states(seeds: Sequence[int]) -> States:
    """`state_of` the agent's and the simulator's generator, shaped (seeds, 2, words).

    NumPy seeds one generator at a time, which takes longer than a short run does.
    """
    wide = np.array(seeds, np.uint64)[:, None].repeat(2, axis=1)
    zeros = np.zeros(wide.shape, np.uint32)
    child = np.broadcast_to(np.arange(2, dtype=np.uint32), wide.shape)
    pool = _pool([wide.astype(np.uint32), (wide >> 32).astype(np.uint32), zeros, zeros], child)

    keys = _hash_keys(*_OUTPUT_HASH)
    halves = [_hashed(pool[i % _POOL_WORDS], keys).astype(np.uint64) for i in range(6)]
    a, b, c = (halves[i] | halves[i + 1] << 32 for i in (0, 2, 4))
    counter = np.ones_like(a)
    for _ in range(_WARM_UP_DRAWS):
        output = a + b + counter
        a, b, c = b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + output
        counter += 1
    return np.stack([a, b, c, counter, np.zeros_like(a)], axis=-1)


def _pool(entropy: list[Words], spawn_key: Words) -> list[Words]:
    keys = _hash_keys(*_MIXING_HASH)
    pool = [_hashed(words, keys) for words in entropy]
    for source in range(_POOL_WORDS):
        for target in range(_POOL_WORDS):
            if source != target:
                pool[target] = _mixed(pool[target], _hashed(pool[source], keys))
    return [_mixed(words, _hashed(spawn_key, keys)) for words in pool]


def _hash_keys(key: int, factor: int) -> Iterator[tuple[np.uint32, np.uint32]]:
    while True:
        before, key = key, key * factor % 2**32
        yield np.uint32(before), np.uint32(key)


def _hashed(words: Words, keys: Iterator[tuple[np.uint32, np.uint32]]) -> Words:
    mask, factor = next(keys)
    return _folded((words ^ mask) * factor)


def _mixed(left: Words, right: Words) -> Words:
    return _folded(_LEFT_FACTOR * left - _RIGHT_FACTOR * right)


def _folded(words: Words) -> Words:
    return words ^ words >> np.uint32(16)
