"""A box of states: every combination of the integers in some ranges."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.spaces.labels import Labels
from sterling.spaces.structured import Product, Vector
from sterling.spaces.tuples import StateForm

_LARGEST = 2**53
"""A simulator's state is in floats, which hold every integer up to this."""


@dataclass(frozen=True)
class Box:
    """The range of each integer of a state."""

    ranges: tuple[range, ...]
    form: StateForm

    @classmethod
    def of(cls, given: object, example: object) -> "Box":
        """From a user's `states=`. An `example` of a state, if there is one, may give the form."""
        ranges = (given,) if isinstance(given, range) else given
        if not isinstance(ranges, tuple | list) or {type(one) for one in ranges} != {range}:
            raise SterlingError(
                "states must be a range, or a tuple or NamedTuple with a range for each integer of "
                f"a state, such as (range(11), range(5)), not {given!r:.80}. To have a list of "
                "states in the model, give it as start=."
            )
        for one in ranges:
            if not one or one.step < 0 or max(abs(one.start), abs(one.stop)) > _LARGEST:
                raise SterlingError(
                    f"states has {one}. A range must count upward, must not be empty, and must "
                    "stay within 2**53."
                )
        if isinstance(given, range):
            return cls(tuple(ranges), StateForm(1, int))
        form = StateForm(len(ranges), tuple if isinstance(given, list) else type(given))
        of_example = StateForm.of(example)
        if of_example is not None and of_example.kind not in (int, tuple):
            if form.fields and of_example.fields not in ((), form.fields):
                raise SterlingError(
                    f"states has the fields {form.fields}, and start has {of_example.fields}. "
                    "Give both the same class."
                )
            form = StateForm(len(ranges), of_example.kind)
        return cls(tuple(ranges), form)

    @property
    def size(self) -> int:
        """The number of states, which may be more than `len` can give."""
        return math.prod(map(len, self.ranges))

    def labels(self) -> Labels:
        """The states in order, with the last integer changing fastest."""
        if self.form.kind is int:
            return Labels(self.ranges[0])
        if self.form.kind is np.ndarray:
            return Product(list(self.ranges), {"array": [self.form.size], "dtype": "int64"})
        return Product(list(self.ranges), {"tuple": [{}] * self.form.size}, self.form.kind)

    def has(self, state: object) -> bool:
        """Whether a state is in the box."""
        form = StateForm.of(state)
        if (
            form is None
            or form.size != self.form.size
            or (form.kind is int) != (self.form.kind is int)
        ):
            return False
        return bool(self._covers(state).all())

    def _covers(self, state: object) -> Flags:
        """Whether each integer of a state is in its range."""
        integers = np.ravel(np.array(state, object))
        return np.array([int(i) in one for i, one in zip(integers, self.ranges, strict=True)])

    def why_not(self, state: object) -> str:
        """The reason that a state is not in the box, as the end of a sentence about it."""
        form = StateForm.of(state)
        if form is None or form.size != self.form.size or self._covers(state).all():
            count = "an integer" if self.form.kind is int else f"{self.form.size} integers"
            return f"is not made of {count}, as states= says that every state is"
        field = int(self._covers(state).argmin())
        name = self.form.fields[field] if self.form.fields else f"item {field}"
        subject = "it" if self.form.kind is int else name
        return f"is outside states=, where {subject} must be in {self.ranges[field]}"


class IntegerVector(Vector):
    """States of integers that are too many to number. They travel as vectors."""

    def __init__(self, form: StateForm, box: Box | None) -> None:
        from gymnasium import spaces

        low = np.full(form.size, -np.inf) if box is None else [one[0] for one in box.ranges]
        high = np.full(form.size, np.inf) if box is None else [one[-1] for one in box.ranges]
        super().__init__(spaces.Box(np.array(low, float), np.array(high, float), dtype=np.float64))
        self._form = form
        self._box = box

    def __reduce__(self) -> tuple[object, ...]:
        return IntegerVector, (self._form, self._box)

    def decode(self, flat: Any) -> Any:
        return self._form.value(self._form.label(map(int, flat)))
