"""The Markov reward process that a policy induces on a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, owners
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.finite_model import FiniteModel
from sterling.models.following import match, undefined_error
from sterling.models.reachability import spread, transition_graph
from sterling.policies.base import BasePolicy


class InducedProcess(NamedTuple):
    """A model with no choices, and what did not fit between the policy and the original model."""

    model: FiniteModel
    unknown: Flags
    """The states that can lead to one in which the policy has no action."""
    rescaled: int
    """The number of states in which the policy wanted an action that is not available."""


def induced_process(model: FiniteModel, policy: BasePolicy) -> InducedProcess:
    """The process of following a policy. It must have an action wherever the start can lead."""
    matched = match(policy, model.states, model.actions, model.transitions)
    process = FiniteModel.from_draft(
        _mixed(model.draft(), matched.weights),
        model.discount,
        model.start,
        model.minimize,
        name=model.name,
        time_limit=model.time_limit,
        evidence=model.evidence,
        files=model.files,
        provenance=model.provenance,
        goals=model.goals,
    )
    unknown = matched.undefined
    if matched.undefined.any():
        graph = transition_graph(process.draft())
        reached = np.flatnonzero(spread(graph, model.start > 0) & matched.undefined)
        if len(reached):
            raise undefined_error(model.states, model.actions, model.transitions, reached[0])
        unknown = spread(graph.T, matched.undefined)
    return InducedProcess(process, unknown, int(matched.rescaled.sum()))


def _mixed(draft: Draft, weights: Floats) -> Draft:
    """Merge the pairs of each state into one, given the probability that each pair is taken."""
    taken = np.flatnonzero(weights)
    draft = draft.with_pairs(taken)
    pair = owners(draft.outcomes)
    state, first_pair = np.unique(draft.state, return_index=True)
    return replace(
        draft,
        actions=NO_CHOICE,
        state=state,
        action=np.zeros(len(state), int),
        outcomes=np.append(draft.outcomes[first_pair], len(pair)),
        probability=draft.probability * weights[taken][pair],
        reward=draft.reward if draft.reward_per_outcome else draft.reward[pair],
        reward_per_outcome=True,
    )
