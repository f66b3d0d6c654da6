"""A small model's outcomes as plain lists, for its picture."""

from typing import NamedTuple

import numpy as np

from sterling.models.finite_model import FiniteModel


class Outcome(NamedTuple):
    action: int
    target: int
    """The next state."""
    leaves: bool
    """Whether the episode ends, although the next state is not terminal."""
    probability: float
    reward: float
    """With the user's own sign."""


def outcomes_by_state(model: FiniteModel) -> list[list[Outcome]]:
    """The outcomes that can happen in each state."""
    draft = model.draft()
    leaves = np.zeros(len(draft.next_state), bool)
    if draft.terminated is not None:
        leaves = draft.terminated & ~model.terminal[draft.next_state]
    outcomes: list[list[Outcome]] = [[] for _ in model.states]
    columns = (
        draft.outcome_states(),
        draft.outcome_actions(),
        draft.next_state,
        leaves,
        draft.probability,
        draft.outcome_rewards(),
    )
    for state, *fields in zip(*(column.tolist() for column in columns), strict=True):
        outcome = Outcome(*fields)
        if outcome.probability > 0 and not model.terminal[state]:
            outcomes[state].append(outcome)
    return outcomes
