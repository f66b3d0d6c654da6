"""Going through the components in order, in compiled code for as long as they are small."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.ordering import OUTCOMES_PER_CALL
from sterling.solvers.problem import Equations
from sterling.solvers.topological.block_graphs import settle_sure_states, steer_out
from sterling.solvers.topological.blocks import Block, Outline, copy_block, store_block
from sterling.solvers.topological.collapsed import SMALLEST, CollapsedEquations, Enclosure
from sterling.solvers.topological.iteration import Effort, Workspace, solve_block
from sterling.solvers.topological.singletons import solve_singletons

ROUNDING_FLOOR = 2e5 * EPSILON
"""An error of this share of the values is what rounding may add up to over a long episode."""

SMALL = 100_000
"""A component with more outcomes is solved from Python."""

_MANY_STATES = 10_000
_USUAL_STEPS = 1e4
_ROUGHEST = 1e-10
"""The probabilities of a block with so many states are first found only as exactly as the tolerance
asks if it is left within so many steps, but to at least that share of their size."""

_PASSES = 50
"""About so many times are the outcomes of a block read while it is solved."""


class Settings(NamedTuple):
    tolerance_per_state: float
    """A block may add this much to the errors for each of its states."""
    is_relative: bool
    """Whether that is a share of each value."""
    evaluate_first: bool
    """Whether the warm start is a policy without values."""
    effort: Effort


@kernel
def solve_small_components(
    system: CollapsedEquations,
    found: Enclosure,
    component: int,
    block: Block,
    space: Workspace,
    settings: Settings,
    most_outcomes: int,
) -> tuple[int, bool]:
    """Go on for a while. Returns the next component, and whether it is too large or too hard."""
    spent = 0
    while spent < OUTCOMES_PER_CALL and component < len(system.offsets) - 1:
        size = signed(system.offsets[component + 1]) - signed(system.offsets[component])
        if size == 1:
            component, outcomes = solve_singletons(system, found, component)
            spent += outcomes
            continue
        if size > most_outcomes:
            return component, True
        outline = try_component(system, found, component, block, space, settings, most_outcomes)
        if outline.size != 0:
            return component, True
        spent += _PASSES * outline.outcomes
        component += 1
    return component, False


@part
def try_component(
    system: CollapsedEquations,
    found: Enclosure,
    component: int,
    block: Block,
    space: Workspace,
    settings: Settings,
    most_outcomes: int,
) -> Outline:
    """Solve a component, or leave in the block the states whose errors are still too large.

    The size in the outline is 0 if none is left.
    """
    pairs, groups = system.equations.pairs, system.groups
    outline = copy_block(system, found, component, block, most_outcomes)
    size = outline.size
    if size > 0 and outline.pays_only_on_leaving:
        settled = settle_sure_states(block, size, space.arrivals)
        # Any of their policies surely leaves, but one that is paid for it should not take long.
        if settled > 0 and block.values[0] != 0 and block.pairs[size] > size:
            steer_out(block, size, block.policy, space.arrivals)
        if settled > 0:
            store_block(pairs, groups, found, block, size)
        if settled == size:
            return outline.solved()
        if settled > 0:
            outline = copy_block(system, found, component, block, most_outcomes)
    if size <= 0:
        return outline

    roughness = first_roughness(outline, settings)
    while True:
        effort, evaluate_first = settings.effort, settings.evaluate_first
        residual = solve_block(block, outline, space, effort, evaluate_first, roughness)
        if shortfall(block.values, block.errors, outline, settings, system.reward_error) <= 1:
            store_block(pairs, groups, found, block, outline.size)
            found.residual[0] = max(found.residual[0], residual)
            return outline.solved()
        if roughness == 0 or block.errors[0] == np.inf:
            return outline
        roughness = 0.0


@part
def first_roughness(outline: Outline, settings: Settings) -> float:
    """The share of a value that does not matter in a first attempt at a block."""
    if outline.pays_only_on_leaving and outline.size >= _MANY_STATES:
        return min(settings.tolerance_per_state * outline.size / _USUAL_STEPS, _ROUGHEST)
    return 0.0


@kernel
def shortfall(
    values: Floats, errors: Floats, outline: Outline, settings: Settings, reward_error: float
) -> float:
    """The largest error in a block, as a multiple of what is allowed."""
    tolerance = settings.tolerance_per_state * outline.size
    scale = outline.largest_beyond + reward_error / EPSILON
    largest = 0.0
    for state in range(unsigned(outline.size)):
        size = abs(values[state])
        if not size + errors[state] < np.inf:
            return np.inf
        scale = max(scale, size)
        unit = max(size, SMALLEST) if settings.is_relative else 1.0
        largest = max(largest, errors[state] / unit)
    if settings.is_relative:
        return largest / (outline.relative_error_beyond + max(tolerance, ROUNDING_FLOOR))
    return largest / (outline.error_beyond + max(tolerance, ROUNDING_FLOOR * scale))


@kernel
def largest_best_reward(equations: Equations, allowed: Flags) -> float:
    """The largest Bellman error of values that are all 0."""
    largest = 0.0
    for state in range(unsigned(len(equations.pairs) - 1)):
        best = -np.inf
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            reward = equations.reward_of(pair)
            best = reward if allowed[pair] and reward > best else best
        largest = max(largest, abs(best) if best > -np.inf else 0.0)
    return largest
