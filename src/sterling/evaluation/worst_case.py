"""The values of a policy whose every action has the worst probabilities within a distance."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Floats
from sterling.models import MDP
from sterling.models.following import match
from sterling.policies.base import BasePolicy
from sterling.solvers.backups.system import NonlinearSystem, finite
from sterling.solvers.criteria.discounted import solve_discounted
from sterling.solvers.formulation import Formulation
from sterling.solvers.method_runner import MethodRunner, WarmStart
from sterling.solvers.objective import Objective


def worst_values(
    policy: BasePolicy, model: MDP, objective: Objective, nominal: Floats, tolerance: float
) -> tuple[Floats, float] | None:
    """The discounted values and their bound, or None if nature has nothing to move.

    Where the policy's `nominal` values are infinite or unknown, so are these.
    """
    system = Formulation(model, objective).system()
    if not isinstance(system, NonlinearSystem):
        return None
    # Nature refuses values that are unknown or infinite in a state to which it may lead.
    system.nature(finite(np.append(model.sign * nominal, 0.0)))
    matched = match(policy, model.states, model.actions, model.transitions)
    weights = matched.weights(system.num_pairs)
    is_finite = np.isfinite(nominal)
    followed = replace(system, weights=weights).only((weights > 0) & is_finite[system.state])
    start = np.append(np.where(is_finite, model.sign * nominal, 0.0), 0.0)
    found = solve_discounted(followed, MethodRunner(), tolerance, WarmStart(start))
    return np.where(is_finite, model.sign * found.values[:-1] + 0.0, nominal), found.bound
