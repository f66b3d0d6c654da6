"""The worst case as a model, in which measures, traces and returns are found as usual."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.draft import Draft
from sterling.models.mdp import StagedMDP
from sterling.solvers.backups.system import Ambiguity, finite
from sterling.solvers.backups.worst_case import worst_rows
from sterling.solvers.objective import Objective

_MOST_OUTCOMES_OF_ALL_STEPS = 10_000_000
_OUTCOMES_PER_STEP = 2_000
"""Storing a step takes as long as so many outcomes do. The limit keeps a summary to seconds."""


def worst_case_model(model: MDP, objective: Objective, values: Floats) -> MDP:
    """The model with the worst probabilities that the objective allows, given a policy's values.

    Over a horizon, the values have a row for each step, and the model depends on the step.
    """
    if not objective.horizon:
        return _with_worst_probabilities(model, objective, values)
    steps = [model._at(step) for step in range(objective.horizon)]
    work = sum(step.transitions.num_outcomes + _OUTCOMES_PER_STEP for step in steps)
    if work > _MOST_OUTCOMES_OF_ALL_STEPS:
        raise SterlingError(
            f"The worst case differs from step to step, and {objective.horizon:,} steps of this "
            "model are too many to list. Read values or visits, or give a shorter horizon."
        )
    stages = []
    for step, later in zip(steps, values[1:], strict=True):
        worst = _with_worst_probabilities(step, objective, later)
        # A state that nature keeps in a loop is not terminal, and so keeps its terminal value.
        transitions = replace(worst.transitions, known_terminal=step.transitions.final)
        stages.append(worst._with(transitions=transitions))
    return StagedMDP(stages)


def _with_worst_probabilities(model: MDP, objective: Objective, values: Floats) -> MDP:
    assert objective.ambiguity is not None
    transitions = model.transitions
    ambiguity = Ambiguity.of(transitions, objective.ambiguity, as_given=True)
    nature = ambiguity.nature(objective.discount, finite(values))
    rows = worst_rows(nature, np.arange(transitions.num_pairs))
    draft = model.draft()
    if ambiguity.unseen is not None and nature.unseen.worth < np.inf:
        reward = model.sign * ambiguity.unseen.reward
        draft = _with_unseen_outcome(model, draft, nature.unseen.successor, reward)
    worst = model._with_draft(replace(draft, probability=rows.probability))
    # A state that nature keeps in a loop is not terminal, and so its visits still count.
    worst = worst._with(transitions=replace(worst.transitions, known_terminal=transitions.terminal))
    name = f"the worst case of {model.name}"
    return worst._with(name=name, discount=objective.discount, counts=None)


def _with_unseen_outcome(model: MDP, draft: Draft, successor: int, reward: float) -> Draft:
    """Give each pair a last outcome of probability 0. Its other measures are the pair's means."""
    stops = draft.outcomes[1:].astype(np.int64)
    ends = successor == len(draft.states)
    terminated = draft.terminated
    if terminated is None:
        terminated = np.zeros(len(draft.probability), bool)
    return replace(
        draft,
        outcomes=draft.outcomes + np.arange(len(draft.outcomes)),
        next_state=np.insert(draft.next_state, stops, draft.state if ends else successor),
        probability=np.insert(draft.probability, stops, 0.0),
        reward=np.insert(draft.outcome_rewards(), stops, reward),
        reward_per_outcome=True,
        terminated=np.insert(terminated, stops, ends),
        measures={
            name: np.insert(column, stops, model._amounts(name))
            for name, column in draft.measures.items()
        },
    )
