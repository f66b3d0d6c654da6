"""Observations, rewards and masks that arrive from Python."""

from typing import Any

import numpy as np

from sterling.arrays import INDEX, Array, Flags
from sterling.errors import SterlingError
from sterling.policies.fixed import allowed_by
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.spaces import Labels, Space
from sterling.spaces.storage import describe

_MASKS_KEPT = 4096


class LiveSource(Source):
    """A source that Python feeds, by `arrive` and `record`."""

    def __init__(self, states: Space, actions: Space, name: str = "a live system") -> None:
        super().__init__()
        self.name, self.states, self.actions = name, states, actions
        width = len(actions) if isinstance(actions, Labels) else 0
        # `choices` lists all the actions, and then has room for those of two masked states.
        self.steps = Steps.of(states, actions, np.tile(np.arange(width, dtype=INDEX), 3))
        self._width = width
        self._offered: dict[int, int] = {}
        """For each masked state, the actions that it has ever offered, one bit each."""
        self._masks: dict[bytes, tuple[memoryview, int]] = {}
        # Single items go through memoryviews several times faster than through arrays.
        steps: Any = self.steps
        self._choices, self._span, self._next_span = (
            array.ravel().data for array in (steps.choices, steps.span, steps.next_span)
        )

    def arrive(self, observation: Any, mask: Any, ended: bool = False) -> None:
        """Write the next state and its available actions."""
        self.steps.next_state[0] = state = self.states.encode(observation, "observation")
        first, stop = 0, self._width
        if mask is not None and stop:
            actions, bits = self._unpack(mask)
            if not (bits or ended):
                raise SterlingError(f"The mask of observation {observation!r} allows no action.")
            first = self._width * (2 if self._span[0] == self._width else 1)
            stop = first + len(actions)
            self._choices[first:stop] = actions
            if bits and isinstance(state, int):
                self._offered[state] = self._offered.get(state, 0) | bits
        self._next_span[0], self._next_span[1] = first, stop

    def _unpack(self, mask: Any) -> tuple[memoryview, int]:
        """A mask's actions, as a list and as bits. Envs repeat few masks, so they are kept."""
        mask = np.asarray(mask)
        key = mask.tobytes() if mask.itemsize == 1 and mask.ndim == 1 else None
        if key not in self._masks:
            assert isinstance(self.actions, Labels)
            allowed = allowed_by(mask, self.actions)
            key = key or allowed.tobytes()
            if len(self._masks) * self._width > _MASKS_KEPT * 64:
                self._masks.clear()
            self._masks[key] = np.flatnonzero(allowed).astype(INDEX).data, _bits(allowed)
        return self._masks[key or b""]

    def record(
        self, reward: Any, observation: Any, terminated: Any, truncated: Any, mask: Any
    ) -> None:
        """Write the outcome of the current action."""
        try:
            usable = -1e100 <= (value := float(reward)) <= 1e100 and not isinstance(reward, str)
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise SterlingError(f"The reward is {reward!r}. It must be a finite number.")
        steps, ended = self.steps, bool(terminated or truncated)
        self.arrive(observation, mask, ended)
        steps.reward[0], steps.terminated[0], steps.last[0] = value, terminated, ended

    def available(self) -> Flags:
        assert isinstance(self.states, Labels)
        table = np.ones((len(self.states), self._width), bool)
        table[list(self._offered)] = self._offered_table()
        return table

    def _offered_table(self) -> Flags:
        size = (self._width + 7) // 8
        packed = b"".join(bits.to_bytes(size, "little") for bits in self._offered.values())
        rows = np.frombuffer(packed, np.uint8).reshape(-1, size)
        return np.unpackbits(rows, axis=1, count=self._width, bitorder="little").astype(bool)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        assert isinstance(self.states, Labels)
        assert isinstance(self.actions, Labels)
        spaces = {"states": describe(self.states), "actions": describe(self.actions)}
        return {"kind": "live", "name": self.name, **spaces}, {
            "masked_states": np.array(list(self._offered), np.int64),
            "offered": self._offered_table(),
            "allowed": self.allowed(),
        }

    def allowed(self) -> Flags:
        """The mask of the current state."""
        mask = np.zeros(self._width, bool)
        mask[self.steps.choices[self._span[0] : self._span[1]]] = True
        return mask

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if "offered" not in arrays:
            return False
        if not self.steps.last[0]:
            self.arrive(self.states.decode(self.steps.state[0]), arrays["allowed"], ended=True)
            self.steps.advance(0)
        offered = map(_bits, arrays["offered"])
        self._offered = dict(zip(arrays["masked_states"].tolist(), offered, strict=True))
        return header["kind"] == "live"


def _bits(allowed: Flags) -> int:
    return int.from_bytes(np.packbits(allowed, bitorder="little").tobytes(), "little")
