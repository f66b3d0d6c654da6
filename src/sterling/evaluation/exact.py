"""The exact value of a policy on a model."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers, members
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.evaluation.estimate import ExactEstimate, PolicyValues
from sterling.evaluation.simulation import simulate
from sterling.models import MDP
from sterling.models.draft import NO_CHOICE
from sterling.models.finite_model import fields_of
from sterling.models.following import Matcher, match, undefined_error
from sterling.models.goals import Target
from sterling.models.induced import Reached, reached_part, transitions_under
from sterling.models.staged import at_step, unrolled_draft
from sterling.policies.advice import AdviceByStage
from sterling.policies.base import BasePolicy, VectorizedPolicy
from sterling.policies.fixed import Policy
from sterling.policies.function import FunctionPolicy
from sterling.policies.lottery import Lottery
from sterling.policies.state_rules import StateRules
from sterling.policies.uniform import UniformPolicy
from sterling.simulators.model import ModelSource
from sterling.solvers.criteria.horizon import evaluate_over_horizon
from sterling.solvers.followed import FollowedPolicy
from sterling.solvers.formulation import Formulation
from sterling.solvers.goal_solving import paid_on_arrival, problem_until, relative_rounding
from sterling.solvers.interval import Interval
from sterling.solvers.method_runner import WarmStart
from sterling.solvers.methods import EVALUATION_METHODS
from sterling.solvers.objective import TERM_ROUNDING, Objective
from sterling.solvers.problem import BellmanSystem
from sterling.solvers.solution import Solution, at_start
from sterling.solvers.solving import Unbounded, default_tolerance, solve_to_tolerance
from sterling.text import listing, plural

TOLERANCE = 1e-9
_MANY_STATES = 50_000
"""With fewer, it takes little time to evaluate a policy in all of them. The number is ours."""

_BY_STEPS = "backward induction, which every method comes to over a horizon"


def evaluate_exactly(
    policy: BasePolicy,
    model: MDP,
    objective: Objective,
    method: str,
    episodes: int,
    seed: int,
    own_objectives: Mapping[str, Objective] | None = None,
) -> ExactEstimate:
    """Solve the policy's Bellman equation. `episodes` and `seed` serve only to sample returns.

    `own_objectives` are those of the measures that have a discount of their own.
    """
    if isinstance(policy, Lottery):
        return _of_lottery(policy, model, objective, method, episodes, seed, own_objectives)
    own_objectives = own_objectives or {}
    checks.choice("method", method, EVALUATION_METHODS)
    whole = model
    if objective.target is not None:
        model = _stopped(model, objective.target, objective.criterion)
    later = policy.as_it_is_now() if isinstance(policy, FunctionPolicy) else policy
    reached = (
        reached_part(model, policy) if _may_be_evaluated_in_part(policy, model, objective) else None
    )
    if reached is None:
        found = _values(policy, model, objective, method)
        solved = model
    else:
        solved = MDP(**fields_of(reached.process))
        found = _values(
            UniformPolicy(solved.actions), solved, objective.among(reached.states), method
        )
        found = found._replace(rescaled=len(reached.matched.rescaled))
    starting = np.atleast_2d(found.values if found.gain is None else found.gain)[0]
    value = at_start(solved, starting)

    def everywhere() -> PolicyValues:
        if reached is None:
            return found
        _check_unchanged(later, model, reached)
        return _values(later, model, objective, method)

    is_probability = objective.criterion == "probability"
    if is_probability:
        value = min(value, 1.0)  # Rounding may take the mean past 1.
    margin = found.bound
    if found.relative_bound is not None and found.relative_bound < 1:
        margin = min(margin, _relative_margin(model, value, found.relative_bound))

    def sample() -> Floats:
        if is_probability:
            # An episode that never ends cannot be simulated, but the distribution is known.
            return (np.random.default_rng(seed).random(episodes) < value).astype(float)
        if np.isinf(value) and objective.target is not None:
            raise SterlingError(
                f"The policy may miss the goal, so some of its returns are {value}. "
                "criterion='probability' gives its chance of reaching it."
            )
        if np.isinf(value):
            raise SterlingError(f"The policy risks a dead end, so some of its returns are {value}.")
        if objective.terms:
            raise SterlingError(
                "Returns are drawn with one discount, and the parts of this sum have several. For "
                "those of one measure, give its name as reward=."
            )
        if objective.criterion == "average":
            raise SterlingError("The average reward has no returns. Give a horizon or a discount.")
        if objective.ambiguity is not None and found.worst_case is None:
            raise SterlingError(
                "The worst case differs from step to step here, so no returns can be drawn from "
                "it. Read values or visits, or leave out ambiguity=."
            )
        sampled = model if found.worst_case is None else found.worst_case()
        return _sample(later, sampled.ending_at_dead_ends(), objective, episodes, seed)

    def follow() -> FollowedPolicy:
        if objective.ambiguity is not None and found.worst_case is None:
            raise SterlingError(
                "The worst case differs from step to step here, so it has no other measures and "
                "no trace. Leave out ambiguity=."
            )
        world = model if found.worst_case is None else found.worst_case()
        followed = replace(
            _followed(later, world, objective.nominal, reached), own_objectives=own_objectives
        )
        if isinstance(later, FunctionPolicy) and reached is None and not is_probability:
            _check_same_value(followed.value(model.measures[0]), Interval.around(value, margin))
        return followed

    misses_goal = objective.target is not None and np.isinf(value)
    measure = model._axis_label("Return")
    if objective.ambiguity is not None:
        measure += " in the worst case"
    unavailable = f"dropped in {plural(found.rescaled, 'state')}, in favor of the policy's others"
    return ExactEstimate(
        interval=Interval.around(value, margin),
        problem=model.name,
        discount=objective.discount,
        seed=seed,
        episodes=episodes,
        facts={
            "infinite": "the policy may miss the goal" if misses_goal else None,
            **objective.describe(model, optimal=False),
            **whole.assumptions(objective.horizon),
            "unavailable actions": unavailable if found.rescaled else None,
            "method": None if method == "auto" or not objective.horizon else _BY_STEPS,
            "not in the model": _unknown_states(policy, model),
        },
        criterion=objective.essentials(model, optimal=False),
        sample=sample,
        measure="Goal reached" if is_probability else measure,
        model=whole,
        is_probability=is_probability,
        everywhere=everywhere,
        follow=follow,
        solved=objective,
        objective=model.measures[0],
        discounts={name: own.discount for name, own in own_objectives.items() if not own.terms},
    )


def _of_lottery(
    lottery: Lottery,
    model: MDP,
    objective: Objective,
    method: str,
    episodes: int,
    seed: int,
    own_objectives: Mapping[str, Objective] | None,
) -> ExactEstimate:
    from sterling.evaluation.lottery import LotteryEstimate

    checks.no_effect("is not for a lottery of policies", ambiguity=objective.ambiguity)
    parts = [
        evaluate_exactly(policy, model, objective, method, episodes, seed, own_objectives)
        for policy in lottery.policies
    ]
    return LotteryEstimate.of(parts, lottery.chances)


def policy_values(
    policy: BasePolicy, model: MDP, objective: Objective, method: str
) -> PolicyValues:
    """A policy's values in every state, without the rest of an estimate."""
    if objective.target is not None:
        model = _stopped(model, objective.target, objective.criterion)
    return _values(policy, model, objective, method)


def _values(policy: BasePolicy, model: MDP, objective: Objective, method: str) -> PolicyValues:
    if objective.terms:
        return _by_terms(policy, model, objective, method)
    if objective.horizon:
        return _over_horizon(policy, model, objective)
    if isinstance(policy, AdviceByStage):
        return _by_stages_for_ever(policy, model, objective, method)
    return _for_ever(policy, model, objective, method)


def _by_terms(policy: BasePolicy, model: MDP, objective: Objective, method: str) -> PolicyValues:
    """A weighted sum whose parts each have their own discount. The visits have the least one."""
    terms = sorted(objective.terms, key=lambda term: term.discount)
    parts = [
        _values(policy, model._adding_up(term.measure), objective.of_term(term), method)
        for term in terms
    ]
    total = np.zeros(parts[0].values.shape)
    bound = 0.0
    for term, part in zip(terms, parts, strict=True):
        # The risk of a dead end is as bad whatever the weight's sign.
        total += np.where(np.isinf(part.values), 1.0, term.weight) * part.values
        largest = float(np.abs(part.values[np.isfinite(part.values)]).max(initial=0))
        bound += abs(term.weight) * (part.bound + TERM_ROUNDING * largest)
    return PolicyValues(total, None, bound, parts[0].rescaled, parts[0].visits)


def _may_be_evaluated_in_part(policy: BasePolicy, model: MDP, objective: Objective) -> bool:
    """Whether to look for the states that the policy reaches, and to leave the others for later."""
    is_fixed = (
        isinstance(policy, Policy | FunctionPolicy | VectorizedPolicy | StateRules)
        and not policy.depends_on_step
    )
    # A state that the policy never leaves would count as terminal, and lose its terminal value.
    pays_at_horizon = objective.final is not None and bool(objective.final.any())
    if objective.ambiguity is not None:  # Nature needs each action's own outcomes.
        return False
    if model.horizon:
        return False
    return is_fixed and not pays_at_horizon and len(model.states) >= _MANY_STATES


def _check_unchanged(policy: BasePolicy, model: MDP, reached: Reached) -> None:
    now = Matcher(policy, model.states, model.actions, model.transitions).among(reached.states)
    if not all(map(np.array_equal, now, reached.matched)):
        raise SterlingError(
            "The policy function has changed since it was evaluated, so its values in the states "
            "that it did not reach cannot be found any more. Read them right after evaluate."
        )


def _followed(
    policy: BasePolicy, model: MDP, objective: Objective, reached: Reached | None
) -> FollowedPolicy:
    fixed_from = 0
    if isinstance(policy, AdviceByStage) and not objective.horizon:
        fixed_from = policy.stage_starts[-1]

    @functools.lru_cache(1)
    def weights(step: int) -> Floats:
        transitions = model._at(step).transitions
        if reached is not None:
            return reached.matched.weights(transitions.num_pairs)
        found = match(policy, model.states, model.actions, transitions, step)
        return found.weights(transitions.num_pairs)

    varies = policy.depends_on_step or model.horizon
    return FollowedPolicy(model, objective, lambda step: weights(step if varies else 0), fixed_from)


def _check_same_value(now: Interval, before: Interval) -> None:
    if math.isfinite(before) and not abs(now - before) <= 2 * (now.margin + before.margin):
        raise SterlingError(
            "The policy function has changed since it was evaluated, so its measures and its trace "
            "cannot be found any more. Read them right after evaluate."
        )


def _stopped(model: MDP, target: Target, criterion: str) -> MDP:
    """The model in which episodes end once the goal is reached or missed, as at a dead end."""
    if model.horizon:
        return model._each_step(lambda stage, _: _stopped(stage, target, criterion))
    transitions = model.transitions
    stops = target.decided
    if criterion == "total":  # A goal that has a reward of its own takes one step to pay it.
        stops &= ~(target.goal.flags & transitions.paid_once)
    kept = np.flatnonzero(np.repeat(~stops, np.diff(transitions.pairs)))
    return model._with_pairs(kept, np.zeros(len(stops), bool))


def _relative_margin(model: MDP, value: float, relative_bound: float) -> float:
    """The bound on a mean over the start, which rounds once more for each start state."""
    rounding = EPSILON * int(np.count_nonzero(model.start))
    return value * (relative_bound / (1 - relative_bound) + 2 * rounding)


def _unknown_states(policy: BasePolicy, model: MDP) -> str | None:
    """The states for which a policy has entries in vain, as it has where one is misspelled."""
    if not isinstance(policy, Policy):
        return None
    unknown = np.flatnonzero(model.states.match(policy.states) < 0).tolist()
    return f"the policy's {listing([policy.states[s] for s in unknown])}" if unknown else None


def _worst_case(model: MDP, objective: Objective, values: Floats) -> Callable[[], MDP]:
    """The model is made when it is first asked for."""
    from sterling.solvers.backups.worst_model import worst_case_model

    return functools.cache(functools.partial(worst_case_model, model, objective, values))


def _in_the_worst_case(
    policy: BasePolicy, model: MDP, objective: Objective, method: str
) -> PolicyValues:
    from sterling.evaluation.worst_case import worst_values

    checks.no_effect("is not for a worst case", method=None if method == "auto" else method)
    nominal = _for_ever(policy, model, objective.nominal, method)
    tolerance = default_tolerance(TOLERANCE, model, objective)
    found = worst_values(policy, model, objective, nominal.values, tolerance)
    if found is None:
        return nominal._replace(worst_case=lambda: model)
    values, bound = found

    worst_case = _worst_case(model, objective, np.append(model.sign * values, 0.0))

    def visits() -> Floats:
        return _for_ever(policy, worst_case(), objective.nominal, method).visits()

    return PolicyValues(values, None, bound, nominal.rescaled, visits, worst_case=worst_case)


def _for_ever(policy: BasePolicy, model: MDP, objective: Objective, method: str) -> PolicyValues:
    if objective.ambiguity is not None:
        return _in_the_worst_case(policy, model, objective, method)

    def solved(model: MDP) -> Solution:
        tolerance = default_tolerance(TOLERANCE, model, objective)
        return solve_to_tolerance(model, objective, method, tolerance, WarmStart())

    process = model.under(policy)
    by_steps = process.replace(duration=None)
    unknown = process.unknown
    try:
        solution = solved(process)
    except Unbounded:
        # Only what the start can lead to has to be bounded.
        unknown = ~by_steps.chain.reached()
        draft = process.draft()
        kept = draft.with_pairs(np.flatnonzero(~unknown[draft.state]))
        solution = solved(MDP.from_draft(kept, None, process.start, process.minimize))

    def visits() -> Floats:
        if model.clock is not None and objective.criterion in ("average", "discounted"):
            return solution.visits
        if objective.criterion == "average":
            return process.chain.long_run()
        ended = model.terminal | model.dead_ends | model.transitions.paid_once
        return np.where(ended, 0.0, by_steps.chain.visits(objective.discount))

    return PolicyValues(
        np.where(unknown, np.nan, solution.values),
        None if solution.gain is None else np.where(unknown, np.nan, solution.gain),
        solution.error_bound,
        int(process.rescaled),
        visits,
        solution.relative_bound,
    )


def _by_stages_for_ever(
    policy: AdviceByStage, model: MDP, objective: Objective, method: str
) -> PolicyValues:
    """The last stage goes on for ever, and its values are the earlier stages' terminal values."""
    if objective.target is not None:
        raise SterlingError(
            "This policy changes with the step, so with a goal it needs criterion='probability' "
            "and a horizon."
        )
    model._check_counts_steps("A policy that changes with the step, if it is given no horizon,")
    last = policy.tables[-1]
    tail = _for_ever(last, model, objective, method)
    if objective.criterion == "average":
        return tail

    def head(steps: int) -> PolicyValues:
        final = np.append(model.sign * tail.values, 0.0)
        finite = replace(objective, criterion="horizon", horizon=steps, final=final)
        return _over_horizon(policy, model, finite)

    steps = policy.stage_starts[-1]
    first = head(steps)

    def visits() -> Floats:
        early = first.visits()
        arriving = np.maximum(head(steps + 1).visits() - early, 0)
        if not arriving.any():
            return early
        later = _for_ever(last, model.replace(start=arriving / arriving.sum()), objective, method)
        return early + arriving.sum() * later.visits()

    rescaled = max(first.rescaled, tail.rescaled)
    return PolicyValues(first.values[0], None, first.bound + tail.bound, rescaled, visits)


def _over_horizon(policy: BasePolicy, model: MDP, objective: Objective) -> PolicyValues:
    rescaled: set[int] = set()
    target = objective.target
    formulation = Formulation(model, objective)

    @functools.cache
    def until_goal(now: MDP) -> BellmanSystem:
        assert target is not None
        return paid_on_arrival(problem_until(now, target), target, 1.0)

    def system_at(step: int) -> BellmanSystem:
        return formulation.system(step) if target is None else until_goal(model._at(step))

    @functools.lru_cache(1)
    def matched_for(step: int) -> tuple[Floats, Integers]:
        """The probability of each pair, and the states in which the policy is undefined."""
        transitions = model._at(step).transitions
        found = match(policy, model.states, model.actions, transitions, step)
        rescaled.update(found.rescaled.tolist())
        return found.weights(transitions.num_pairs), found.undefined

    def matched(step: int) -> tuple[Floats, Integers]:
        return matched_for(step if policy.depends_on_step or model.horizon else 0)

    def weights(step: int) -> Floats:
        probability, undefined = matched(step)
        if len(undefined):
            probability = probability.copy()
            probability[members(model._at(step).transitions.pairs, undefined)[0]] = np.nan
        return probability

    def occupancy() -> Iterator[Floats]:
        """The discounted chance of being in each state, step by step."""
        present = np.where(model.terminal, 0.0, model.start)
        for step in range(objective.horizon):
            yield present
            system = system_at(step)
            flow = present[system.state] * matched(step)[0]
            present = system.discount * system.at(values[step + 1]).arrivals(flow)[:-1]
            present[model.terminal] = 0

    size = len(model.states)
    final = np.zeros(size + 1) if objective.final is None else objective.final
    values, bound = evaluate_over_horizon(
        system_at, objective.horizon, final, weights, lambda step: model._at(step).dead_ends
    )
    if np.isnan(at_start(model, values[0])):
        for step, present in enumerate(occupancy()):
            _, undefined = matched(step)
            stuck = undefined[present[undefined] > 0]
            if len(stuck):
                transitions = model._at(step).transitions
                error = undefined_error(model.states, model.actions, transitions, int(stuck[0]))
                raise at_step(step, error) if model.horizon else error

    def visits() -> Floats:
        return sum(occupancy(), np.zeros(size))

    if target is None:
        listed = model._where_listed(model.sign * values[:, :-1] + 0.0)
        worst = None if objective.ambiguity is None else _worst_case(model, objective, values)
        return PolicyValues(listed, None, bound, len(rescaled), visits, worst_case=worst)
    relative_bound = max(
        relative_rounding(until_goal(now), objective.horizon, _most_actions(now))
        for now in model._steps
    )
    listed = model._where_listed(np.minimum(values[:, :-1], 1.0), target.decided)
    probabilities = np.where(target.goal.flags, 1.0, listed)
    return PolicyValues(probabilities, None, bound, len(rescaled), visits, relative_bound)


def _most_actions(model: MDP) -> int:
    return int(np.diff(model.transitions.pairs).max())


def _unrolled_under(policy: BasePolicy, model: MDP, objective: Objective) -> MDP:
    """The process of following a policy to the horizon. Its last step pays the terminal values."""
    assert objective.final is not None
    draft, start = unrolled_draft(
        model, objective.horizon, model.sign * objective.discount * objective.final[:-1]
    )
    whole = MDP.from_draft(draft, None, start, model.minimize)
    steps = [model._at(step).transitions for step in range(objective.horizon)]
    weights = np.concatenate(
        [
            match(policy, model.states, model.actions, now, step).weights(now.num_pairs)
            for step, now in enumerate(steps)
        ]
    )
    taken = np.flatnonzero(weights)
    return whole._with(
        actions=NO_CHOICE, transitions=transitions_under(whole, taken, weights[taken])
    )


def _sample(
    policy: BasePolicy, model: MDP, objective: Objective, episodes: int, seed: int
) -> Floats:
    """An episode that starts in a state with no action returns 0, and is not simulated."""
    if model.clock is not None and (model.clock.has_rates or objective.discount < 1):
        raise SterlingError(
            "Returns are drawn step by step, which would ignore this model's times. Read value, "
            "values or visits, which are exact."
        )
    model = model.replace(duration=None)
    if model.horizon:
        model = _unrolled_under(policy, model, objective)
        policy = UniformPolicy(model.actions)
        objective = Objective("discounted", objective.discount)
    elif objective.criterion == "total" and not policy.depends_on_step:
        model = model.under(policy)
        policy = UniformPolicy(model.actions)
    acting = min(1.0, model.start[np.diff(model.transitions.pairs) > 0].sum())
    count = np.random.default_rng(seed).binomial(episodes, acting)
    final = np.zeros(len(model.states)) if objective.final is None else objective.final
    limit = objective.horizon or None
    returns = np.zeros(episodes)
    if count:
        source = ModelSource(model)
        returns[:count], _ = simulate(
            policy, source, count, objective.discount, limit, seed, terminal_values=final
        )
    return returns
