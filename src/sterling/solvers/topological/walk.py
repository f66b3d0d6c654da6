"""Going through the components in order, in compiled code for as long as they are small."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.ordering import OUTCOMES_PER_CALL
from sterling.solvers.topological.block_graphs import settle_sure_states
from sterling.solvers.topological.blocks import Block, Outline, copy_block, store_block
from sterling.solvers.topological.collapsed import SMALLEST, CollapsedEquations, Enclosure
from sterling.solvers.topological.iteration import Effort, Workspace, solve_block
from sterling.solvers.topological.singletons import solve_singletons

ROUNDING_FLOOR = 2e5 * EPSILON
"""An error of this share of the values is what rounding may add up to over a long episode."""

SMALL = 100_000
"""A component with more outcomes is solved from Python."""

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
    outline = copy_block(system, found, component, block, most_outcomes)
    is_reachability = outline.size > 0 and outline.pays_only_on_leaving
    if is_reachability and settle_sure_states(block, outline.size, space.arrivals) > 0:
        store_block(system, found, block, outline.size)
        outline = copy_block(system, found, component, block, most_outcomes)
    if outline.size > 0:
        solve_block(block, outline, space, settings.effort, settings.evaluate_first)
        if shortfall(block, outline, settings, system.reward_error) <= 1:
            store_block(system, found, block, outline.size)
            return Outline(0, outline.outcomes, 0, False, 0.0, 0.0, 0.0)
    return outline


@kernel
def shortfall(block: Block, outline: Outline, settings: Settings, reward_error: float) -> float:
    """The block's largest error, as a multiple of what is allowed."""
    tolerance = settings.tolerance_per_state * outline.size
    scale = outline.largest_beyond + reward_error / EPSILON
    largest = 0.0
    for state in range(unsigned(outline.size)):
        size = abs(block.values[state])
        if not size + block.errors[state] < np.inf:
            return np.inf
        scale = max(scale, size)
        unit = max(size, SMALLEST) if settings.is_relative else 1.0
        largest = max(largest, block.errors[state] / unit)
    if settings.is_relative:
        return largest / (outline.relative_error_beyond + max(tolerance, ROUNDING_FLOOR))
    return largest / (outline.error_beyond + max(tolerance, ROUNDING_FLOOR * scale))


@kernel
def largest_bellman_error(system: CollapsedEquations, values: Floats) -> float:
    """Among the allowed pairs. An empty array stands for values of 0, which need no outcomes."""
    equations = system.equations
    largest = 0.0
    for state in range(unsigned(len(equations.pairs) - 1)):
        best = -np.inf
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            q = (
                equations.q(pair, values) - values[state]
                if len(values)
                else equations.reward_of(pair)
            )
            best = q if system.allowed[pair] and q > best else best
        largest = max(largest, abs(best) if best > -np.inf else 0.0)
    return largest
