"""Observations, rewards and masks that arrive from Python."""

from typing import Any

import numpy as np

from sterling.arrays import INDEX, Array, Flags
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.policies.fixed import allowed_in, mask_size
from sterling.simulators.masks import Masks
from sterling.simulators.source import Source, check_spaces_fit
from sterling.simulators.steps import LARGEST_REWARD, Steps
from sterling.spaces import Labels, Parts, Space
from sterling.spaces.masks import mask_in
from sterling.spaces.parts import parts_of

_FLAGS: dict[object, bool] = {False: False, True: True}
"""Looking a value up here accepts 0, 1 and NumPy's booleans, and refuses all else."""


class LiveSource(Source):
    """A source that Python feeds, by `arrive` and `record`."""

    def __init__(self, states: Space, actions: Space, name: str = "a live system") -> None:
        super().__init__()
        check_spaces_fit(states, actions)
        self.name = name
        self.states = states
        self._restricted = False
        """Whether a state that comes without a mask offers only what it is known to."""
        self._has_barred = False
        self._set_actions(actions)

    def _set_actions(self, actions: Space) -> None:
        self.actions = actions
        self._masks = Masks(actions if isinstance(actions, Labels | Parts) else Labels([None]))
        self._width = mask_size(actions)
        self._use(self.new_steps(1), 0)

    def split_actions(self) -> None:
        parts = parts_of(self.actions)
        if parts is not None and not self._restricted:
            self._set_actions(parts)

    def new_steps(self, rows: int) -> Steps:
        """`choices` lists all the actions, and then has room for two masked states a row."""
        choices = np.tile(np.arange(self._width, dtype=INDEX), 1 + 2 * rows)
        return Steps.of(self.states, self.actions, choices, rows)

    def join(self, steps: Steps, row: int, leader: "LiveSource") -> None:
        """Feed one row of the leader's `new_steps`, and share its memory of masks."""
        self._masks = leader._masks
        self._use(steps, row)

    def _use(self, steps: Steps, row: int) -> None:
        self.steps = steps.only(row)
        self._room = (1 + 2 * row) * self._width
        """Where this row's two places in `choices` begin."""
        # Single items go through memoryviews several times faster than through arrays.
        self._choices = self.steps.choices.ravel().data
        self._span = self.steps.span.ravel().data
        self._next_span = self.steps.next_span.ravel().data

    @classmethod
    def like(cls, model: MDP) -> "LiveSource":
        """A live system with a model's labels, costs and available actions."""
        source = cls(model.states, model.actions, model.name)
        source.sign = model.sign
        source._restricted = True
        source._masks.remember(np.arange(len(model.states)), model.available)
        return source

    def arrive(self, observation: object, mask: object, acting: bool) -> None:
        """Write the next state and the actions that `mask` and the observation's own mask allow.

        A state that the agent is not known to be `acting` in may come without its mask, or with an
        empty one. It then has the actions that it has offered before.
        """
        self.steps.next_state[0] = state = self.states.encode(observation, "observation")
        masks = self._masks
        known = masks.offered.get(state, 0) if type(state) is int else 0
        if (own_mask := mask_in(observation)) is not None and self._width:
            mask = own_mask if mask is None else allowed_in(observation, mask, masks.actions)
        if mask is not None and self._width:
            bits = masks.bits(mask)
        elif acting and not self._restricted:
            bits = masks.everything
        else:
            bits = known
        if acting and not bits:
            raise SterlingError(f"The mask of observation {observation!r} allows no action.")
        if bits & ~known and type(state) is int:
            masks.offered[state] = known | bits
        self._offer(bits or known or masks.everything)

    def _offer(self, bits: int) -> None:
        """Make these the next state's available actions."""
        first, stop = 0, self._width
        if bits != self._masks.everything:
            self._has_barred = True
            actions = self._masks.listed(bits)
            first = self._room
            if self._span[0] == first:  # The current state's actions are in that place.
                first += self._width
            stop = first + len(actions)
            self._choices[first:stop] = actions
        self._next_span[0], self._next_span[1] = first, stop

    def record(self, reward: Any, terminated: object, truncated: object) -> bool:
        """Write the reward of the current action, and return whether it ended the episode."""
        try:
            value = float(reward)
            usable = abs(value) <= LARGEST_REWARD and not isinstance(reward, str)
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise SterlingError(f"The reward is {reward!r}. It must be a finite number.")
        try:
            ended = _FLAGS[terminated] | _FLAGS[truncated]
        except (KeyError, TypeError):
            raise SterlingError(
                f"terminated and truncated must be true or false, not {terminated!r} and "
                f"{truncated!r}."
            ) from None
        self.steps.reward[0] = self.sign * value
        self.steps.terminated[0] = terminated
        return ended

    def check_action(self) -> None:
        """Refuse the current action if it is not available."""
        if not self._width:
            return
        action = self.steps.action[0]
        first, stop = self._span
        # A span that begins at 0 is the list of all the actions.
        if isinstance(self.actions, Parts):
            offered = self._choices[first:stop]
            available = not first or set(self.actions.options_of(action)).issubset(offered)
        else:
            available = action in self._choices[first:stop] if first else 0 <= action < stop
        if not available:
            Source.raise_failure(self)

    def bars_actions(self) -> bool:
        return self._has_barred

    def available(self) -> Flags:
        assert isinstance(self.states, Labels)
        table = np.ones((len(self.states), self._width), bool)
        table[list(self._masks.offered)] = self._masks.table(self._masks.offered.values())
        return table

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self.header("live", restricted=self._restricted), {
            "met": np.array(list(self._masks.offered), np.int64),
            "offered": self._masks.table(self._masks.offered.values()),
            "allowed": self.steps.choices[self._span[0] : self._span[1]],
        }

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if "offered" not in arrays:
            return False
        self._restricted = header["restricted"]
        self._masks.remember(arrays["met"], arrays["offered"])
        self.steps.next_state[:] = self.steps.state
        self._offer(sum(1 << action for action in arrays["allowed"].tolist()))
        self.steps.advance(0)
        return header["kind"] == "live"
