"""A policy's description as an ONNX model, from raw observations to greedy actions."""

import itertools
import math

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.policies.portable.description import Description
from sterling.policies.portable.graph import Graph, Tensor
from sterling.policies.portable.onnx_functions import outputs_of, rows_at
from sterling.policies.portable.onnx_spaces import (
    add_continuous_actions,
    add_finite_actions,
    add_integer_actions,
    observations,
    observed_mask,
)
from sterling.spaces import Labels, Parts, Vector

_LOWEST = float(np.finfo(np.float64).min)


def as_onnx(policy: Description, masks: bool) -> bytes:
    """The contents of the file. With `masks`, the model has a further input."""
    graph = Graph()
    states = observations(graph, policy.states)
    actions = policy.actions
    if isinstance(actions, Parts):
        mask = _mask(graph, actions, masks)
        _add_parts(graph, policy, actions, outputs_of(graph, policy, states), mask)
    elif isinstance(actions, Vector):
        if masks:
            raise SterlingError(f"masks is for finite actions, not for {actions}. Leave it out.")
        _add_gaussian(graph, policy, actions, outputs_of(graph, policy, states))
    else:
        mask = _mask(graph, actions, masks)
        if policy.distribution == "table":
            _add_table(graph, policy.arrays, actions, states, mask)
        else:
            _add_choice(graph, policy, actions, outputs_of(graph, policy, states), mask)
    return graph.serialized()


def _mask(graph: Graph, actions: Labels | Parts, is_input: bool) -> Tensor | None:
    """What the observation's own mask allows, and the further input too if there is one."""
    own = observed_mask(graph, actions)
    if not is_input:
        return own
    width = actions.options if isinstance(actions, Parts) else len(actions)
    given = graph.input("mask", bool, (width,))
    return given if own is None else graph.op("And", own, given)


def _masked(graph: Graph, scores: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return scores
    allows_some = graph.op("Greater", graph.op("ReduceSum", graph.cast(mask, np.int64), [1]), 0)
    scores = graph.op("Where", mask, scores, -math.inf)
    return graph.require(allows_some, "A mask allows no action", scores)


def _add_scores(graph: Graph, policy: Description, parts: list[Tensor]) -> None:
    """The probabilities of a softmax or else the values, with the parts end to end."""
    name = "values"
    if policy.distribution in ("softmax", "softmax-by-part"):
        name = "probabilities"
        parts = [graph.op("Softmax", part) for part in parts]
    width = int(policy.arrays["outputs"])
    graph.output(name, graph.op("Concat", *parts, axis=1), np.float64, (width,))


def _add_choice(
    graph: Graph, policy: Description, actions: Labels, outputs: Tensor, mask: Tensor | None
) -> None:
    scores = _masked(graph, outputs, mask)
    add_finite_actions(graph, actions, graph.op("ArgMax", scores, axis=1))
    _add_scores(graph, policy, [scores])


def _add_parts(
    graph: Graph, policy: Description, actions: Parts, outputs: Tensor, mask: Tensor | None
) -> None:
    parts = []
    for start, stop in itertools.pairwise(policy.arrays["part_offsets"].tolist()):
        own_mask = None if mask is None else graph.columns(mask, start, stop)
        parts.append(_masked(graph, graph.columns(outputs, start, stop), own_mask))
    choices = graph.op("Concat", *[graph.op("ArgMax", part, axis=1) for part in parts], axis=1)
    add_integer_actions(graph, actions.layout, graph.op("Add", choices, policy.arrays["part_low"]))
    _add_scores(graph, policy, parts)


def _add_table(
    graph: Graph, arrays: dict[str, Array], actions: Labels, states: Tensor, mask: Tensor | None
) -> None:
    """Where the mask bars the likeliest action, the preferences choose, as in `Policy.row`."""
    probabilities = rows_at(graph, arrays["probabilities"], states)
    choice = graph.op("ArgMax", probabilities, axis=1)
    if mask is not None:
        preferences = np.maximum(arrays.get("preferences", arrays["probabilities"]), _LOWEST)
        scores = _masked(graph, rows_at(graph, preferences, states), mask)
        preferred = graph.op("ArgMax", scores, axis=1)
        allowed = graph.op("Where", mask, probabilities, 0.0)
        is_kept = graph.op("Greater", graph.op("GatherElements", allowed, choice, axis=1), 0.0)
        choice = graph.op("Where", is_kept, choice, preferred)
        total = graph.op("ReduceSum", allowed, [1])
        probabilities = graph.op(
            "Where",
            graph.op("Greater", total, 0.0),
            graph.op("Div", allowed, total),
            graph.one_hot(preferred, len(actions), np.float64),
        )
    add_finite_actions(graph, actions, choice)
    graph.output("probabilities", probabilities, np.float64, (len(actions),))


def _add_gaussian(graph: Graph, policy: Description, actions: Vector, outputs: Tensor) -> None:
    arrays = policy.arrays
    size = actions.size
    is_squashed = policy.distribution == "squashed-gaussian"
    mean = graph.columns(outputs, 0, size)
    relative = graph.op("Tanh", mean) if is_squashed else mean
    action = graph.op("Mul", relative, arrays["action_radius"])
    action = graph.op("Add", action, arrays["action_center"])
    action = graph.op("Min", graph.op("Max", action, arrays["action_low"]), arrays["action_high"])
    add_continuous_actions(graph, actions, action)

    std = graph.op("Expand", arrays["std"], graph.op("Shape", mean))
    if arrays["outputs"] > size:
        u = graph.columns(outputs, size, 2 * size)
        limit = arrays["log_std_range"]
        if is_squashed:
            share = graph.op("Div", u, graph.op("Add", graph.op("Abs", u), limit))
        else:
            share = graph.op("Tanh", graph.op("Div", u, limit))
        std = graph.op("Mul", std, graph.op("Exp", graph.op("Mul", share, limit)))
    graph.output("mean", mean, np.float64, actions.space.shape)
    graph.output("std", std, np.float64, actions.space.shape)
