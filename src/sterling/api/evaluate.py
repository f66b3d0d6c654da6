"""The verb `evaluate`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import overload

from sterling import checks
from sterling.api.policy_files import loaded
from sterling.errors import SterlingError
from sterling.evaluation.binding import as_seen_by, policy_on_model, policy_on_source
from sterling.evaluation.estimate import Estimate, ExactEstimate
from sterling.evaluation.exact import evaluate_exactly
from sterling.evaluation.off_policy import LogEstimate, evaluate_on_log, study_of
from sterling.evaluation.simulation import evaluate_by_simulation
from sterling.files import files_among
from sterling.inputs.problems import Problem, ProblemLike, as_problem, source_of
from sterling.models import MDP
from sterling.models.arguments import AmbiguityLike, StatesLike
from sterling.models.log import Log
from sterling.models.pomdp import POMDP, POMDPView
from sterling.offline.nuisance import Classifier, NuisanceModels, Regressor
from sterling.policies.advice import AdviceTable
from sterling.policies.forms import PolicyLike, has_memory, is_named
from sterling.policies.uniform import UniformPolicy, describe_choices
from sterling.simulators.dynamics import FunctionSimulator
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.simulators.vector_env import VectorSource
from sterling.solvers.interval import Interval
from sterling.solvers.objective import Objective, Request
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.text import listing
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher

EPISODES = 1_000
EPISODES_ON_A_MODEL = 10_000

_RANDOM_CHOICES = "random among"


@overload
def evaluate(
    policy: "PolicyLike | Planner",
    problem: MDP,
    episodes: int | None = None,
    discount: float | Mapping[str, float] | None = None,
    seed: int | None = None,
    baseline: "PolicyLike | Planner | None" = None,
    *,
    horizon: int | None = None,
    criterion: str | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    reward: object = None,
    ambiguity: "AmbiguityLike | None" = None,
    method: str = "auto",
    max_episode_steps: int | None = None,
) -> ExactEstimate: ...


@overload
def evaluate(
    policy: PolicyLike,
    problem: Log,
    *,
    discount: float | None = None,
    seed: int | None = None,
    baseline: "PolicyLike | None" = None,
    method: str = "auto",
    return_range: Sequence[float] | None = None,
    outcome_model: Regressor | str | None = None,
    behavior_model: Classifier | str | None = None,
) -> LogEstimate: ...


@overload
def evaluate(
    policy: "PolicyLike | Planner",
    problem: ProblemLike,
    episodes: int | None = None,
    discount: float | Mapping[str, float] | None = None,
    seed: int | None = None,
    baseline: "PolicyLike | Planner | None" = None,
    *,
    horizon: int | None = None,
    criterion: str | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    reward: object = None,
    ambiguity: "AmbiguityLike | None" = None,
    method: str = "auto",
    max_episode_steps: int | None = None,
    return_range: Sequence[float] | None = None,
    outcome_model: Regressor | str | None = None,
    behavior_model: Classifier | str | None = None,
) -> Estimate: ...


def evaluate(
    policy: "PolicyLike | Planner",
    problem: ProblemLike,
    episodes: int | None = None,
    discount: float | Mapping[str, float] | None = None,
    seed: int | None = None,
    baseline: "PolicyLike | Planner | None" = None,
    *,
    horizon: int | None = None,
    criterion: str | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    reward: object = None,
    ambiguity: "AmbiguityLike | None" = None,
    method: str = "auto",
    max_episode_steps: int | None = None,
    return_range: Sequence[float] | None = None,
    outcome_model: Regressor | str | None = None,
    behavior_model: Classifier | str | None = None,
) -> Estimate:
    """The value of a policy from the start.

    It is exact on a model. On a simulator it is a Monte Carlo mean, and on a log an off-policy
    estimate, each with a 95% interval. A log's episodes that chose the policy are left out. A
    policy with memory is no table, so it is simulated on a model too.

    Parameters
    ----------
    policy : policy or planner
        A `Policy`, a solution or a learner; a sequence, a dict or a Series of actions; an array or
        a frame of probabilities; a function of the state, which may also take `mask` and `step`;
        the path of a table or of a saved learner; a planner such as `MCTS()`; or "random".
        The notes below say how it is matched to the problem.
    problem : model, simulator, env, log or str
        A string is a name from the catalog or a Gymnasium id. The id "Taxi-v4" has no action mask,
        and its env object has one, so "random" has a different value on each. The summary says
        among which actions it drew.
    episodes : int, optional
        How many episodes to simulate: 1,000 by default. On a model they serve only the
        distribution of returns, and there are 10,000.
    discount : float or dict, optional
        By default it is a model's own, or the one given to `Simulator.from_function`, and 1 on any
        other simulator. A log with episodes needs one. On a model, a dict gives some measures their
        own discounts, and the others keep the model's. Each part of a weighted sum has its own.
    seed : int, optional
        Repeats the simulation, or on a log the folds of cross-fitting.
    baseline : policy or planner, optional
        A second policy. The result then has their paired `difference`. On a log it may be "logged".
        On a simulator, episode i has the same seed under both policies.
    horizon : int, optional
        Count only this many steps. A discounted simulation also cuts an episode off once the
        discount has shrunk its rewards by a factor of 1e9. An undiscounted episode with no time
        limit is an error after 1,000,000 steps.
    criterion : str, optional
        On a model, "discounted", "total", "average" or "probability", as in `solve`.
    terminal_values : array, dict or Series, optional
        On a model, what each state pays at the horizon.
    goal, avoid : state, list, array of bool or function, optional
        On a model, the states to reach and those not to enter before, as in `solve`. The total is
        infinite if the policy may miss the goal. The policy needs no action in these states, and
        `visits` counts only the steps before them. The `returns` of a probability are 1 or 0.
    minimize : bool, optional
        On a model, whether lower values are better, as in `solve`. It changes no finite value.
    reward : str, array, dict or function, optional
        On a model, another measure to add up in place of the reward. Give the name of one of the
        model's measures; one number, which is paid at each step; an array of shape (S,), (S, A) or
        (S, A, S); a dict by state or by action, a Series or a frame, whose missing entries are 0;
        or a function of (state), (state, action) or (state, action, next_state).

        A terminal state's reward is paid once. If a state is terminal only because it loops to
        itself, you might mean its reward for every step, so the reward is refused until the
        model's `terminal=` names the state. Dead ends count as terminal here, so {"ruined": 1} at
        discount 1 gives the probability of reaching the dead end "ruined".
    ambiguity : float, array, dict, Series, frame, function, str or path, optional
        On a model, give the policy's worst case within this L1 distance, as in `solve`.
    method : str
        On a model with no horizon: "auto", "direct" (LU factorization), "iterative" or "in_place".
        On a log: "auto", "ordinary", "weighted", "per_decision", "direct", "doubly_robust" or
        "weighted_doubly_robust".
    max_episode_steps : int, optional
        The same as `horizon`, under Gymnasium's name.
    return_range : pair of float, optional
        On a log, the least and the most that an episode can return.
    outcome_model, behavior_model : estimator or str, optional
        On a log's covariates, a scikit-learn regressor for the outcomes and a classifier for the
        logged actions, or "constant", "linear" or "boosted". By default, the best of those three.
        An estimator of your own sees the covariates as an array, in which text is one-hot encoded.

    Returns
    -------
    Estimate
        With `value`, `low` and `high`. It is an `ExactEstimate` on a model, and a `LogEstimate` on
        a log.

    Notes
    -----
    A policy is matched to a model by the labels of its states and actions. It needs no entry for a
    state with one action, or with actions that all do the same. It is an error if the policy can
    reach any other state and has no available action there. If it cannot reach that state, the
    values that depend on the state are NaN. Probability on an unavailable action is shared among
    the policy's other actions. The summary reports that, and names any state of the policy that
    the model lacks.

    On an env, the action mask is only advice. If it bars all of the policy's actions, the env still
    gets one of them. Continuous actions are neither rescaled nor clipped. There is a warning if a
    learned policy has other bounds than the problem, or if a function's action is outside them.

    A log does not record masks, so "random" takes each of the log's actions equally often. A
    function's `mask` allows every action there, and the summary says so. A barred action then
    counts as unsupported, which widens the interval. Have the function work out from the state
    which actions are allowed.

    On a simulator, Student's t interval is too narrow if nearly all returns are equal. If fewer
    than 30 returns differ from the usual one, the interval is widened as if the most extreme return
    had come twice more. If all returns are equal but the episodes differ in length, the imagined
    return differs from them by their own size, or by 1 if that is more. No interval allows for an
    outcome that is rarer and larger than any that was seen.

    On a log, the policies from `improve`, `train` and `MDP.from_log` remember the contents of the
    episodes that chose them. Those episodes are recognized in the same log in any order, in a
    selection, in a log that has grown, and in a slice of the same frame. They are not recognized
    where they could match by chance: in a very small log that is read again, in an overlap of
    under about 20 episodes, or in a random split of a frame whose rows repeat. A policy's table
    keeps only a short digest, in its column `chosen_from`. The digest recognizes the same log, or
    an unchanged run of its rows in a longer one. If it cannot tell which of those episodes chose
    the policy, all of them are left out.

    Examples
    --------
    >>> solution = sl.solve("cliff-walking")
    >>> round(sl.evaluate(solution.policy, "cliff-walking").value, 6)
    -13.0
    """
    known = as_problem(problem)
    if episodes is not None:
        episodes = checks.count("episodes", episodes)
        checks.fits_in_memory(f"{episodes:,} episodes", 32 * episodes, "Ask for fewer.")
    if max_episode_steps is not None:
        if horizon is not None:
            raise SterlingError(
                "Give either horizon or max_episode_steps: they mean the same here."
            )
        horizon = max_episode_steps
    policies = [loaded(policy)]
    if baseline is not None:
        policies.append(loaded(baseline))
    files = files_among(policy, baseline)
    models = NuisanceModels.checked(outcome_model, behavior_model)

    for_a_model = criterion, terminal_values, goal, avoid, minimize, reward, ambiguity

    needs_exact = method != "auto" or any(x is not None for x in for_a_model)
    is_simulated = any(map(has_memory, policies))
    if isinstance(known, MDP) and is_simulated and (needs_exact or isinstance(discount, Mapping)):
        raise SterlingError(
            "A policy with memory is simulated, even on a model, so evaluate takes only episodes, "
            "one discount, seed, baseline and horizon. Leave out the other arguments."
        )

    own_discounts: Mapping[str, float] = {}
    if isinstance(discount, Mapping):
        if not isinstance(known, MDP) or ambiguity is not None:
            raise SterlingError(
                "A discount for each measure needs a model, and no ambiguity=. Give one number."
            )
        own_discounts, discount = discount, None

    match known:
        case Log():
            if any(x is not None for x in (episodes, horizon, *for_a_model)):
                raise SterlingError(
                    "On a log, evaluate takes only discount, baseline, method, return_range, seed, "
                    "outcome_model and behavior_model."
                )
            seed = 0 if seed is None else seed
            study = study_of("evaluate", known, discount, return_range, seed, models)
            found = evaluate_on_log(policies, study, method)
            return found.computed_from(*files, *files_among(known.name))
        case _ if return_range is not None or any(is_named(one, "logged") for one in policies):
            raise SterlingError("return_range and the policy 'logged' need a log.")
        case _ if models.are_given:
            raise SterlingError("outcome_model and behavior_model need a log.")
        case MDP() if not is_simulated:
            model = known if reward is None else known.ending_at_dead_ends()._adding_up(reward)
            request = Request(discount, criterion, horizon, terminal_values, goal, avoid, minimize)
            model, objective, own = request.by_measure(model, own_discounts)
            if objective.criterion == "probability" and reward is not None:
                raise SterlingError(
                    "reward= has no part in a probability. To add it up until the goal, give "
                    "criterion='total'."
                )
            if ambiguity is not None and reward is not None and minimize is None:
                raise SterlingError(
                    "With reward= and ambiguity=, give minimize=True if the worst case has more of "
                    "that measure, or minimize=False if it has less."
                )
            if ambiguity is not None:
                model = model._doubting_loops()
            objective = objective.with_backup(model, ambiguity, temperature=None)
            exact = _on_model(policies, model, objective, own, method, episodes, checks.seed(seed))
            if reward is not None:
                _name_measure(exact, reward)
            return exact.computed_from(*known.files, *objective.files, *files)
        case _:
            if needs_exact:
                raise SterlingError(
                    "ambiguity, goal, avoid, minimize, criterion, terminal_values, reward and "
                    "method need a model: an MDP or an MRP. MDP.from_gymnasium makes one of an env "
                    "that has a table, and MRP one of a chain."
                )
            episodes = episodes or EPISODES
            estimate = _on_simulator(
                policies, known, episodes, discount, horizon, checks.seed(seed)
            )
            return estimate.computed_from(*files, *(known.files if isinstance(known, MDP) else ()))


def _on_model(
    policies: Sequence[object],
    model: MDP,
    objective: Objective,
    own_objectives: Mapping[str, Objective],
    method: str,
    episodes: int | None,
    seed: int,
) -> ExactEstimate:
    """The first policy's exact value, with the second as its baseline if there is one."""
    if objective.criterion == "average":
        checks.no_effect("is for sampling returns, and the average has none", episodes=episodes)
    episodes = episodes or EPISODES_ON_A_MODEL
    estimates = []
    choices = None
    for given in policies:
        policy = policy_on_model(given, model, objective.discount, seed)
        estimates.append(
            evaluate_exactly(policy, model, objective, method, episodes, seed, own_objectives)
        )
        if isinstance(policy, AdviceTable) and not policy.is_visited.all():
            estimates[-1].facts["as before"] = "a guess, in any state that the log did not show"
        if isinstance(policy, UniformPolicy):
            barred = any(step.transitions.bars_actions(len(model.actions)) for step in model._steps)
            choices = describe_choices(model.actions, some_are_barred=barred)
    estimate = estimates[0]
    estimate.facts[_RANDOM_CHOICES] = choices
    if len(estimates) > 1:
        estimate.baseline = baseline = estimates[1]
        margin = estimate.interval.margin + baseline.interval.margin
        estimate.difference = Interval.around(estimate.value - baseline.value, margin)
        if baseline.facts["infinite"]:
            which = "both policies" if estimate.facts["infinite"] else "the baseline"
            estimate.facts["infinite"] = f"{which} may miss the goal"
    return estimate


def _name_measure(estimate: ExactEstimate, reward: object) -> None:
    """Say in the summary and the plot that another measure took the reward's place."""
    estimate.is_of_one_measure = True
    estimate.facts["objective"] = estimate.criterion["objective"] = None
    if isinstance(reward, str):
        estimate.measure = reward
        estimate.facts["measure"] = repr(reward)
    else:
        estimate.measure = "Measure"
        estimate.facts["measure"] = getattr(reward, "__name__", "the one given")
    if isinstance(estimate.baseline, ExactEstimate):
        _name_measure(estimate.baseline, reward)


def _on_simulator(
    policies: Sequence[object],
    problem: Problem,
    episodes: int,
    discount: float | None,
    horizon: int | None,
    seed: int,
) -> Estimate:
    """The first policy's mean return, with the second as its baseline if there is one."""
    model = problem.model if isinstance(problem, POMDPView) else problem
    if discount is None and isinstance(model, MDP | POMDP | LinearQuadratic):
        discount = model.discount
    if discount is None and isinstance(model, FunctionSimulator):
        discount = model.stated_discount
    if discount is not None:
        discount = checks.discount(discount)
    views = [as_seen_by(given, problem) for given in policies]
    if horizon is None:
        own = [given.horizon for given, _ in views if isinstance(given, BeliefPolicy)]
        horizon = min(filter(None, own), default=None)
    else:
        horizon = checks.count("max_episode_steps", horizon)

    estimate = _simulated(views, episodes, discount, horizon, seed)
    if isinstance(problem, FunctionSimulator) and problem.measures:
        others = problem.measures[1:]
        estimate.facts["objective"] = problem._objective_in_words()
        if any(isinstance(given, Planner | Searcher) for given, _ in views):
            reason = "not simulated, since a planner searches the simulator for its objective"
            estimate.facts["other measures"] = f"{listing(others)}, {reason}" if others else None
            others = ()
        # With the same seed, the episodes are the same.
        estimate.objective = problem.measures[0]
        estimate.others = {
            name: _simulated(
                [(given, problem._paying(name)) for given, _ in views],
                episodes,
                discount,
                horizon,
                seed,
            )
            for name in others
        }
        if estimate.baseline is not None:
            estimate.baseline.objective = estimate.objective
            estimate.baseline.others = {
                name: other.baseline for name, other in estimate.others.items() if other.baseline
            }
    return estimate


def _simulated(
    views: Sequence[tuple[object, Problem]],
    episodes: int,
    discount: float | None,
    horizon: int | None,
    seed: int,
) -> Estimate:
    """Simulate one policy, or two with the same luck, each on the problem as it sees it."""
    paired = len(views) > 1
    estimates = []
    choices = None
    for given, seen in views:
        with closing(source_of(seen, horizon)) as source:
            if isinstance(source, VectorSource):
                raise SterlingError("evaluate takes a single env, not a vector env.")
            policy = policy_on_source(given, source, discount, seed)
            rate = 1.0 if discount is None else discount
            estimates.append(
                evaluate_by_simulation(policy, source, episodes, rate, horizon, seed, paired=paired)
            )
            if isinstance(policy, UniformPolicy):
                choices = describe_choices(source.actions, some_are_barred=source.bars_actions())
    estimate = estimates[0]
    estimate.facts[_RANDOM_CHOICES] = choices
    if paired:
        estimate.baseline = baseline = estimates[1]
        estimate.difference = Interval.of_mean(estimate.returns - baseline.returns)
    return estimate
