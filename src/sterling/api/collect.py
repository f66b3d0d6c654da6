"""The verb `collect`."""

from contextlib import closing

from sterling import checks
from sterling.api.policy_files import loaded
from sterling.errors import SterlingError
from sterling.evaluation.binding import as_seen_by, policy_on_model, policy_on_source, searcher_on
from sterling.evaluation.recording import WatchedSearch, record
from sterling.files import files_among
from sterling.inputs.problems import ProblemLike, as_problem, source_of
from sterling.models.log import Log
from sterling.policies.base import BasePolicy
from sterling.policies.forms import PolicyLike
from sterling.policies.function import FunctionPolicy, WatchedFunction
from sterling.spaces import Labels
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher


def collect(
    policy: "PolicyLike | Planner",
    problem: ProblemLike,
    episodes: int | None = None,
    seed: int | None = None,
    *,
    steps: int | None = None,
    max_episode_steps: int | None = None,
) -> Log:
    """Follow a policy, and log each step.

    Parameters
    ----------
    policy : policy or planner
        Any form that `evaluate` takes. A stochastic function should return a dict from actions to
        probabilities. Sterling repeats some calls to detect one that draws its own actions. On
        finite states, such a function is usually refused. Otherwise its log has no probabilities,
        and `evaluate` estimates them. Nor has the log of a planner that samples, or that has a
        limit in seconds. On a model, though, a planner searches once in each state and keeps to
        that action, whose probability is then 1.
    problem : model, simulator, env or str
        Any problem but a log or a game.
    episodes : int, optional
        Stop after this many episodes. Give this, `steps`, or both.
    seed : int, optional
        Repeats the log. By default a new one is drawn, and shown in the log's summary.
    steps : int, optional
        Stop after this many steps, even within an episode.
    max_episode_steps : int, optional
        Cut each episode off after this many steps. By default it is the horizon of a policy that
        has one, or else the problem's own time limit.

    Returns
    -------
    Log
        The steps. With finite actions, it has the probability with which each was taken, if that
        is known.

    Examples
    --------
    >>> len(sl.collect("random", "cliff-walking", steps=500, seed=0))
    500
    """
    known = as_problem(problem)
    if isinstance(known, Log):
        raise SterlingError("collect needs a model or a simulator, and this is a log already.")
    if steps is not None:
        steps = checks.count("steps", steps)
    if episodes is not None:
        episodes = checks.count("episodes", episodes)
    seed = checks.seed(seed)

    given, known = as_seen_by(loaded(policy), known)
    with closing(source_of(known, max_episode_steps)) as source:
        followed: BasePolicy
        if source.model is None and isinstance(given, Planner | Searcher):
            followed = WatchedSearch(searcher_on(given, source, None, seed))
        elif source.model is None:
            followed = policy_on_source(given, source, None, seed)
        else:
            followed = policy_on_model(given, source.model, source.discount, seed, in_order=True)
        is_function = isinstance(followed, FunctionPolicy) and followed.function is given
        if is_function and callable(given) and isinstance(source.actions, Labels):
            followed = WatchedFunction(given, source.actions)
        covered = followed.steps_covered
        if max_episode_steps is None and covered and covered < (source.time_limit or covered + 1):
            max_episode_steps = covered
        log = record(followed, source, steps, episodes, max_episode_steps, seed)
    return log.computed_from(*source.files, *files_among(policy))
