"""The verb `evaluate`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.api.improve import evaluate_on_log
from sterling.api.load import load
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Estimate, Interval
from sterling.evaluation.exact import evaluate_exactly
from sterling.evaluation.simulation import cutoff, returns_of
from sterling.files import files_among, suffix
from sterling.inputs.problems import source_of
from sterling.learned_models.fitted import FittedModel
from sterling.models import MDP
from sterling.models.dead_ends import doomed_states
from sterling.models.log import Log
from sterling.models.pomdp import POMDP, View
from sterling.policies.fixed import Policy
from sterling.policies.forms import BasePolicy, as_policy
from sterling.problems import in_catalog
from sterling.simulators.env import EnvSource
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.solvers.objective import Objective
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.text import plural
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher

EPISODES = 1_000
EPISODES_ON_A_MODEL = 10_000


def evaluate(
    policy: Any,
    problem: Any,
    episodes: int | None = None,
    discount: float | None = None,
    seed: int | None = None,
    baseline: Any = None,
    *,
    horizon: int | None = None,
    criterion: str | None = None,
    terminal_values: Any = None,
    reward: Any = None,
    method: str = "auto",
    max_episode_steps: int | None = None,
    return_range: Any = None,
) -> Any:
    """The value of a policy from the start: exact on a model, and otherwise with a 95% interval.

    A model is judged by its own discount, or by `criterion` or `horizon` as in `solve`, and
    `reward` swaps in another measure. A simulator is undiscounted unless `discount` is given.
    `baseline` is a second policy, and the result then has their paired `difference`.

    On a log, `method` names the estimator, `baseline` may be "logged", and `return_range` is the
    least and the most that an episode can return.
    """
    if isinstance(problem, str):
        problem = in_catalog(problem) or problem
    if isinstance(problem, FittedModel):
        problem = problem.problem()
    if episodes is not None:
        episodes = checks.count("episodes", episodes)
        checks.fits_in_memory(f"{episodes:,} episodes", 32 * episodes, "Ask for fewer.")
    if horizon is not None and max_episode_steps is not None:
        raise SterlingError("Give either horizon or max_episode_steps: they mean the same here.")
    horizon = max_episode_steps if horizon is None else horizon
    policies = list(map(loaded, [policy] + [baseline] * (baseline is not None)))
    if isinstance(problem, POMDP | View | LinearQuadratic) and discount is None:
        discount = (problem.model if isinstance(problem, View) else problem).discount

    if isinstance(problem, Log):
        if any(x is not None for x in (episodes, horizon, criterion, terminal_values, reward)):
            raise SterlingError(
                "On a log, evaluate takes only discount, baseline, method, return_range and seed."
            )
        seed = 0 if seed is None else checks.seed(seed)
        found = evaluate_on_log(policies, problem, discount, method, return_range, seed)
        return found.computed_from(*files_among(policy, baseline, problem.name))
    seed = checks.seed(seed)
    if return_range is not None or any(isinstance(p, str) and p == "logged" for p in policies):
        raise SterlingError("return_range and the policy 'logged' need a log.")

    estimates: list[Estimate]
    if isinstance(problem, MDP):
        model = problem if reward is None else problem.ending_at_dead_ends().replace(reward=reward)
        objective = Objective.of(model, discount, criterion, horizon, terminal_values)
        if objective.criterion == "average":
            checks.no_effect("is for sampling returns, and the average has none", episodes=episodes)
        tables = [_searched(policy, model, objective.discount, seed) for policy in policies]
        given = [as_policy(policy, model.states, model.actions) for policy in tables]
        count = episodes or EPISODES_ON_A_MODEL
        estimates = [evaluate_exactly(one, model, objective, method, count, seed) for one in given]
        if reward is not None:
            for estimate in estimates:
                estimate.measure = reward if isinstance(reward, str) else "Measure"
                named = getattr(reward, "__name__", "the one given")
                estimate.facts["measure"] = repr(reward) if isinstance(reward, str) else named
    else:
        if method != "auto" or any(x is not None for x in (criterion, terminal_values, reward)):
            raise SterlingError(
                "criterion, terminal_values, reward and method need a model: an MDP or an MRP. "
                "MDP.from_gymnasium makes one of an env that has a table, and MRP one of a chain."
            )
        discount = None if discount is None else checks.discount(discount)
        count, paired, estimates = episodes or EPISODES, baseline is not None, []
        seen = [_as_seen(one, problem) for one in policies]
        own = [one.horizon for one, _ in seen if isinstance(one, BeliefPolicy) and one.horizon]
        horizon = horizon or min(own, default=None)
        for one, shown in seen:
            if isinstance(source := source_of(shown, horizon), VectorSource):
                raise SterlingError("evaluate takes a single env, not a vector env.")
            estimates.append(_simulated(one, source, count, discount, horizon, seed, paired))
    if baseline is not None:
        _compare(*estimates, exact=isinstance(problem, MDP))
    files = problem.files if isinstance(problem, MDP) else ()
    return estimates[0].computed_from(*files, *files_among(policy, baseline))


def loaded(policy: Any) -> Any:
    """A file that is not a table is a saved learner."""
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy):
        from sterling.formats.tables import READERS

        if suffix(policy) not in READERS:
            return load(policy).policy
    return policy


def _as_seen(policy: Any, problem: Any) -> tuple[Any, Any]:
    """In a POMDP, its own policies and planners are shown the belief."""
    if not isinstance(model := getattr(problem, "model", problem), POMDP):
        return policy, problem
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy):
        policy = BeliefPolicy.read(policy, model) or policy
    own = getattr(policy, "policy", policy)
    if not isinstance(own, BeliefPolicy | Planner | Searcher):
        return policy, problem
    if isinstance(own, BeliefPolicy) and not own.model.has_beliefs_of(model):
        raise SterlingError(
            f"The policy is for {own.model.name}, whose labels, chances or start differ. To try it "
            "in another world, act there by its tracker()."
        )
    return own, model.showing("belief")


def _searched(policy: Any, model: MDP, discount: float, seed: int) -> Any:
    """For a planner, the policy of one search from each state."""
    if isinstance(policy, Planner):
        policy = Searcher(policy, model, seed, discount=discount)
    if not isinstance(policy, Searcher):
        return policy
    doomed = doomed_states(model.transitions)
    return {
        model.states[s]: policy(model.states[s]) for s in np.flatnonzero(~model.terminal & ~doomed)
    }


def _simulated(
    policy: Any,
    source: Source,
    episodes: int,
    given_discount: float | None,
    limit: int | None,
    seed: int,
    paired: bool,
) -> Estimate:
    """Without a discount, returns are plain sums, and a planner searches at the problem's own."""
    discount = 1.0 if given_discount is None else given_discount
    limit = min(filter(None, [limit, source.time_limit]), default=None)
    if isinstance(policy, BeliefPolicy) and (limit or 0) > (policy.horizon or np.inf):
        raise SterlingError(
            f"The policy is for {plural(policy.horizon or 0, 'step')}, not {limit}."
        )
    if isinstance(policy, Planner | Searcher):
        if isinstance(source, EnvSource):
            source.env.reset(seed=seed)
        own = (
            Searcher(policy, source, seed, discount=given_discount)
            if isinstance(policy, Planner)
            else policy.on(source, seed)
        )
        policy = own.follow
    given = as_policy(policy, source.states, source.actions)
    lengths: set[int] = set()
    returns = returns_of(
        _numbered(given, source),
        source,
        episodes,
        discount,
        limit and int(limit),
        seed,
        paired=paired,
        lengths=lengths,
    )
    cut = cutoff(discount)
    constant = (
        "" if np.ptp(returns) else ", all with the same return; a rare one may have been missed"
    )
    return Estimate(
        interval=Interval.of_mean(returns, max(abs(returns[0]), 1.0) * (len(lengths) > 1)),
        problem=source.name,
        discount=discount,
        seed=seed,
        episodes=episodes,
        facts={
            "from": plural(episodes, "episode") + constant,
            "discount": f"{discount:.15g}",
            "time limit": limit and plural(int(limit), "step"),
            "cut off": f"after {cut:,} steps, where the tail is negligible"
            if cut and cut < (limit or np.inf)
            else None,
            "seed": seed,
        },
        sample=lambda: returns,
    )


def _numbered(policy: BasePolicy, source: Source) -> BasePolicy:
    """A model's own policy, in the numbers that its `to_gymnasium()` has for its labels."""
    env = getattr(getattr(source, "env", None), "unwrapped", None)
    if isinstance(policy, Policy) and type(env).__name__ == "ModelEnv":
        labels: Any = env
        if policy.states == labels.states and policy.actions == labels.actions:
            return replace(policy, states=source.states, actions=source.actions)  # type: ignore[arg-type]
    return policy


def _compare(estimate: Estimate, baseline: Estimate, *, exact: bool) -> None:
    estimate.baseline = baseline
    if exact:
        margin = estimate.interval.margin + baseline.interval.margin
        estimate.difference = Interval.around(estimate.value - baseline.value, margin)
    else:
        estimate.difference = Interval.of_mean(estimate.returns - baseline.returns)
