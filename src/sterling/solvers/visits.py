"""The visits of a policy that may randomize, by any criterion. `occupancy.py` does the solving."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers
from sterling.solvers.formulation import Formulation
from sterling.solvers.occupancy import long_run, occupancy
from sterling.solvers.problem import NO_PAIR, BellmanSystem


class Following(NamedTuple):
    """A policy in the equations of one step."""

    system: BellmanSystem
    weights: Floats
    """The probability of each pair in its state."""


def visits_by_state(formulation: Formulation, following: Callable[[int], Following]) -> Floats:
    """How often a policy acts in each state, from the start. A horizon has a row for each step.

    Visits are discounted as rewards are. For the average reward they are shares of the time.
    """
    model = formulation.model
    rows = np.empty((formulation.objective.horizon or 1, len(model.states)))
    for step, (system, flow) in enumerate(_flows(formulation, following)):
        taken = np.flatnonzero(flow)
        rows[step] = np.bincount(system.state[taken], flow[taken], system.size)
    rows[:, model.terminal | model._at(0).transitions.paid_once] = 0
    return rows if formulation.objective.horizon else rows[0]


def shares_of_steps(
    formulation: Formulation, system: BellmanSystem, weights: Floats
) -> tuple[Integers, Floats]:
    """The pairs that a policy takes, and each one's share of the equations' steps in its state.

    One step of the equations need not be one decision of the model.
    """
    taken = np.flatnonzero(weights)
    state = system.state[taken]
    share = weights[taken] / formulation.decisions(np.ones(len(weights)))[taken]
    return taken, share / np.bincount(state, share)[state]


def _flows(
    formulation: Formulation, following: Callable[[int], Following]
) -> Iterator[tuple[BellmanSystem, Floats]]:
    """The equations of each step, and how often each of their pairs is taken."""
    objective = formulation.objective
    present = formulation.model.start
    if objective.horizon:
        for step in range(objective.horizon):
            system, weights = following(step)
            flow = present[system.state] * weights
            yield system, flow
            present = system.discount * system.arrivals(flow)[:-1]
        return
    system, weights = following(0)
    taken, share = shares_of_steps(formulation, system, weights)
    state = system.state[taken]
    count = long_run if objective.criterion == "average" else occupancy
    flow = np.zeros(len(weights))
    flow[taken] = share * count(*as_deterministic(system, taken, share), present)[state]
    yield system, flow


def as_deterministic(
    system: BellmanSystem, taken: Integers, share: Floats
) -> tuple[BellmanSystem, Integers]:
    """Equations and a deterministic policy that move as a mixture of the pairs `taken` does."""
    counts = np.bincount(system.state[taken], minlength=system.size)
    if counts.max() > 1:
        from sterling.solvers.backups.mixing import mixed_chain

        system = mixed_chain(system.rebuilt(taken, counts), share, np.zeros(system.size + 1))
        taken = np.arange(system.num_pairs)
    policy = np.full(system.size, NO_PAIR, INDEX)
    policy[counts > 0] = taken
    return system, policy
