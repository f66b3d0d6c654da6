"""The Markov reward process that a policy induces on a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers, frozen, offsets_of, owners
from sterling.compiled.threads import in_order
from sterling.models.assembling import Assembler, Batch, assemble, tidied, with_special_states
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.finite_model import FiniteModel
from sterling.models.following import Matched, Matcher, match, undefined_error
from sterling.models.reachability import spread, transition_graph
from sterling.models.rows import BATCH_OUTCOMES, batch_edges
from sterling.models.transitions import SMALL, Transitions
from sterling.policies.base import BasePolicy
from sterling.spaces import Labels

_STATES_PER_STATE_REACHED = 4
_STATES_PER_OUTCOME_REACHED = 1 / 4
_STATES_PER_ROUND = 1_000
"""The search for the states that a policy reaches is given up when it passes any of these shares of
the model, since it then costs about as much as it saves. The numbers are ours."""


class InducedProcess(NamedTuple):
    """A model with no choices, and what did not fit between the policy and the original model."""

    model: FiniteModel
    unknown: Flags
    """The states that can lead to one in which the policy has no action."""
    rescaled: int
    """The number of states in which the policy wanted an action that is not available."""


class Reached(NamedTuple):
    """The part of a model that a policy can reach from the start."""

    states: Integers
    matched: Matched
    """The policy in those states."""
    process: FiniteModel
    """The process on those states alone."""


def induced_process(model: FiniteModel, policy: BasePolicy) -> InducedProcess:
    """The process of following a policy. It must have an action wherever the start can lead."""
    matched = match(policy, model.states, model.actions, model.transitions)
    process = FiniteModel._assembled(
        model.states,
        NO_CHOICE,
        transitions_under(model, matched.taken, matched.probability),
        model.discount,
        model.start,
        model.minimize,
        name=model.name,
        time_limit=model.time_limit,
        evidence=model.evidence,
        files=model.files,
        provenance=model.provenance,
        goals=model.goals,
        clock=model.clock,
    )
    unknown = np.zeros(len(model.states), bool)
    unknown[matched.undefined] = True
    if unknown.any():
        graph = transition_graph(process.draft())
        reached = np.flatnonzero(spread(graph, model.start > 0) & unknown)
        if len(reached):
            raise undefined_error(model.states, model.actions, model.transitions, reached[0])
        unknown = spread(graph.T, unknown)
    return InducedProcess(process, unknown, len(matched.rescaled))


def reached_part(model: FiniteModel, policy: BasePolicy) -> Reached | None:
    """What a policy can reach, if that is a small part of the model and it acts in all of it."""
    transitions, size = model.transitions, len(model.states)
    matcher = Matcher(policy, model.states, model.actions, transitions)
    is_reached = model.start > 0
    frontier = np.flatnonzero(is_reached)
    rounds: list[Matched] = []
    count = outcomes = 0
    while len(frontier):
        count += len(frontier)
        if max(count * _STATES_PER_STATE_REACHED, len(rounds) * _STATES_PER_ROUND) > size:
            return None
        found = matcher.among(frontier)
        rounds.append(found)
        outcomes += int(transitions.given.lengths(found.taken).sum(dtype=np.int64))
        if len(found.undefined) or outcomes * _STATES_PER_OUTCOME_REACHED > size:
            return None
        next_state = transitions.given.listed(found.taken).successor
        frontier = np.unique(next_state[~is_reached[next_state]]).astype(np.int64)
        is_reached[frontier] = True

    states = np.flatnonzero(is_reached)
    matched = Matched.joined(rounds)
    draft = _draft_under(model, matched.taken, matched.probability)
    position = offsets_of(is_reached)
    draft = replace(
        draft,
        states=Labels(model.states.some(states)),
        state=position[draft.state],
        next_state=position[draft.next_state],
        dead_end=transitions.dead_end[states],
        paid_once=transitions.paid_once[states],
    )
    start = model.start[states]
    process = FiniteModel.from_draft(
        draft, model.discount, start, model.minimize, name=model.name, clock=model.clock
    )
    return Reached(states, matched, process)


def transitions_under(model: FiniteModel, taken: Integers, probability: Floats) -> Transitions:
    """Those of a model with no choices, in which each pair `taken` has a given probability."""
    transitions = model.transitions
    by_state = transitions.pair_offsets(taken)
    is_worth_sharing = transitions.given.is_shared or transitions.num_outcomes > SMALL
    if is_worth_sharing and np.diff(by_state).max() <= 1:
        chosen = transitions.of_pairs(taken, by_state, transitions.dead_end)
        return replace(chosen, narrow_action=frozen(np.zeros(len(taken), np.uint8)), rescaled=0.0)

    outcomes_before = np.append(0, np.cumsum(transitions.given.lengths(taken), dtype=np.int64))
    if outcomes_before[-1] <= BATCH_OUTCOMES:
        return assemble(_draft_under(model, taken, probability), model.sign)

    def batch_of(pairs: slice) -> Batch:
        draft = _draft_under(model, taken[pairs], probability[pairs])
        return Batch.of(tidied(draft, model.sign))

    edges = np.unique(by_state[batch_edges(np.diff(outcomes_before[by_state]))]).tolist()
    assembler = Assembler(model.sign)
    for batch in in_order(batch_of, map(slice, edges[:-1], edges[1:])):
        assembler.add(batch)
    mixed = assembler.finish(np.diff(by_state) > 0)
    return with_special_states(mixed, transitions.dead_end, transitions.paid_once)


def _draft_under(model: FiniteModel, taken: Integers, probability: Floats) -> Draft:
    """Merge the pairs of each state into one, given the probability that each pair is taken."""
    draft = model.transitions.draft(model.states, model.actions, model.sign, taken)
    pair = owners(draft.outcomes)
    first_pair = np.flatnonzero(np.diff(draft.state, prepend=-1))
    return replace(
        draft,
        actions=NO_CHOICE,
        state=draft.state[first_pair],
        action=np.zeros(len(first_pair), int),
        outcomes=np.append(draft.outcomes[first_pair], len(pair)),
        probability=draft.probability * probability[pair],
        reward=draft.reward if draft.reward_per_outcome else draft.reward[pair],
        reward_per_outcome=True,
    )
