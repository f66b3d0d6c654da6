"""The long-run reward per step, or gain, in periodic and multichain problems too."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.solvers.criteria.gains import Gains, component_gains
from sterling.solvers.criteria.reduction import Reduction, Staying, without_rewards
from sterling.solvers.criteria.total import solve_reduced
from sterling.solvers.end_components import end_components
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.ordering import strong_components
from sterling.solvers.problem import NO_PAIR, BellmanSystem

_COMPONENT_TOLERANCE = 1e-3
"""As a share of the tolerance. It is so small because errors in the gain add up in the bias."""


class OptimalGains(NamedTuple):
    result: BoundedValues
    """Its values are the gain of each state."""
    component: Integers
    """Each state's end component, or -1."""
    within: Gains
    """What each component gains if it is never left."""


def solve_average(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float
) -> tuple[BoundedValues, Floats]:
    """The optimal gains with a policy that attains them, and that policy's bias.

    An episode that ends gains 0 from then on.
    """
    optimal = optimal_gains(problem, runner, tolerance)
    result, relative_values = improve_transients(problem, optimal, runner.auxiliary(), tolerance)
    # The bias is the solution of h + g = r + P h whose own long-run average is 0.
    chain = problem.under(result.policy)
    paying_h = chain.with_reward(relative_values[chain.state])
    average_of_h = optimal_gains(paying_h, runner.auxiliary(), tolerance).result.values
    return result, relative_values - average_of_h


def optimal_gains(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, initial: Floats | None = None
) -> OptimalGains:
    """Every policy ends up staying in an end component, so what matters is in which.

    Choosing one is a shortest path problem whose only rewards are the components' gains (Ashok et
    al. 2017). Its error and the largest error in those gains add up to the bound. `initial` holds
    relative values to start from.
    """

    def is_settled(low: Floats, high: Floats) -> Flags:
        return high - low < _COMPONENT_TOLERANCE * tolerance

    strong = strong_components(problem)
    components = end_components(problem, problem.every_pair(), strong)
    within = component_gains(problem, components, runner, is_settled, initial)
    gains = (within.low + within.high) / 2
    choice_of_component = Reduction(
        without_rewards(problem),
        strong,
        allowed=~components.inside,
        final=np.zeros(problem.size + 1),
        staying=Staying(components, gains, within.policy) if len(gains) else None,
    )
    found = solve_reduced(choice_of_component, runner.auxiliary(), tolerance / 4, WarmStart())
    result = found._replace(bound=found.bound + float((within.high - within.low).max(initial=0)))
    return OptimalGains(result, components.component, within)


def keeps_gain(problem: BellmanSystem, gain: Floats, bound: float) -> Flags:
    """Which pairs lose no gain, as far as the bound can tell."""
    rounding = problem.rounding(np.abs(gain).max())
    return problem.expected(gain) >= gain[problem.state] - 2 * bound - rounding


def improve_transients(
    problem: BellmanSystem, optimal: OptimalGains, runner: MethodRunner, tolerance: float
) -> tuple[BoundedValues, Floats]:
    """The gain ignores what is earned on the way to a component. Make the most of that too.

    Returns the improved result, and values that solve h + g = r + P h under its policy.
    """
    result, component, within = optimal
    gain, policy, bound, _ = result
    leaves = (within.policy != policy) & (component >= 0)
    in_left_component = np.isin(component, component[leaves])
    transient = ((component < 0) | in_left_component) & (policy != NO_PAIR)
    settled_values = np.append(~transient, True) * within.relative_values
    if not transient.any():
        return result, settled_values

    # A component that is left for one with the same gain could be circled at no loss, so its states
    # keep their actions.
    gain_of_staying = np.append(within.high, 0)[component]
    must_move_on = (component < 0) | (gain_of_staying < gain[:-1] - 2 * bound - tolerance)
    taken = problem.pairs_taken(policy)
    alternatives = keeps_gain(problem, gain, bound) & must_move_on[problem.state]
    # On the way, each step pays r − g, and reaching any other state ends with that state's value.
    on_the_way = problem.with_reward(problem.action_values(settled_values) - gain[problem.state])

    def best_among(allowed: Flags) -> tuple[Integers, Floats]:
        restricted = Reduction.of_shortest_path(on_the_way, allowed & transient[problem.state])
        found = solve_reduced(restricted, runner, tolerance, WarmStart())
        return np.where(transient, found.policy, policy), settled_values + found.values

    improved, relative_values = best_among(taken | alternatives)
    if (improved == policy).all():
        return result, relative_values
    # Many losses that are each too small to see could add up, so the new policy is evaluated. The
    # triangle inequality then bounds its distance from the optimum.
    attained = optimal_gains(problem.under(improved), runner, tolerance).result
    new_bound = bound + attained.bound + float(np.abs(gain - attained.values).max())
    if new_bound <= max(tolerance, 4 * bound):
        return BoundedValues(gain, improved, new_bound), relative_values
    _, relative_values = best_among(taken)
    return result, relative_values
