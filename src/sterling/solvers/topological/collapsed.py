"""What the kernels of this package read and write."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers
from sterling.compiled import part
from sterling.solvers.problem import NO_PAIR, Equations

NO_STATE = NO_PAIR

UNDERFLOW = 1e-300
"""More than underflow can lose in one step. It is added to errors, which are otherwise relative."""

SMALLEST = 1e-280
"""A relative error is a share of the value, or of this if the value is smaller still."""


@part
class Groups(NamedTuple):
    """The states of each end component, as a linked list. The arrays are empty if there is none."""

    heads: Integers
    """The first state of each state's end component, or `NO_STATE` if it is in none."""
    next_members: Integers
    """For a member, the next state of its end component, or `NO_STATE`."""
    staying: Floats
    """For a member, what staying for ever is worth, or -inf."""

    def is_member(self, state: int) -> bool:
        return len(self.heads) > 0 and self.heads[state] != NO_STATE

    def is_head(self, state: int) -> bool:
        """Whether a state stands for its end component, or else for itself."""
        return not self.is_member(state) or self.heads[state] == state

    def next_member(self, state: int) -> int:
        return self.next_members[state] if self.is_member(state) else INDEX(NO_STATE)

    def value_of_staying(self, state: int) -> float:
        return self.staying[state] if self.is_member(state) else -np.inf


@part
class CollapsedEquations(NamedTuple):
    """Equations in which each end component counts as one state, without a row being rewritten.

    That state has the allowed pairs of all the members, and may have the choice of staying for
    ever.
    """

    equations: Equations
    allowed: Flags
    """The pairs that may be chosen. The moves within an end component are not among them."""
    reward_error: float
    """How far any reward may be off, because larger ones cancelled in its expectation."""
    order: Integers
    offsets: Integers
    """Strong component c has the states `order[offsets[c]:offsets[c + 1]]`."""
    groups: Groups


@part
class Enclosure(NamedTuple):
    """The optimum and the value of the policy are both within `errors` of `values`.

    In an end component, only the member by which it is left has a pair. A state that is not solved
    yet holds its warm start.
    """

    values: Floats
    errors: Floats
    policy: Integers
    residual: Floats
    """Its one entry is the largest Bellman error that is left in a component of several states."""
    is_warm: bool
    """Whether there is a warm start."""
