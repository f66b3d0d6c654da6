"""The return of a learner's greedy policy, simulated apart from its training."""

import random
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from sterling.errors import SterlingError
from sterling.evaluation.binding import policy_on_source
from sterling.evaluation.keep_best import GAMES_PER_SEAT, SEED_OFFSET, score_against_random
from sterling.evaluation.simulation import simulate
from sterling.functions.learned_policy import LearnedPolicy
from sterling.models import MDP
from sterling.policies.fixed import Policy
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.text import plural
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.tree_search.searcher import Searcher

# These are ours.
_EPISODES = 10
_EPISODES_ON_A_TABLE = 100
"""On a model or a bandit, where a step costs almost nothing."""
_LONGEST_EPISODE = 1_000
"""Where there is no time limit. An early greedy policy often walks in a circle for ever."""
_STEP_BITS = 48


def check_has_greedy_return(run: Run) -> None:
    """Refuse a run whose greedy policy cannot be simulated. Its source is left closed."""
    if run.agent.target() is not None:
        name = type(run.agent).__name__
        raise SterlingError(
            f"metric='greedy' is for agents that find a policy, and this {name} learns about one "
            "that is given. Use metric='value_error'."
        )
    if run.source.log is not None:
        raise SterlingError(
            "metric='greedy' needs a problem to act in, and a log is none. Give a function as the "
            "metric, which calls evaluate on the learner's policy."
        )
    with closing(run.source):
        has_spare = not isinstance(run.source, VectorSource) and run.source.another() is not None
    if not has_spare and run.source.bandit is not None:
        raise SterlingError("This bandit's means are drawn or drift. Use metric='regret'.")
    if not has_spare:
        raise SterlingError(
            "metric='greedy' needs a single env of its own. Give an id, or a function that makes a "
            "new env each time."
        )


def how_measured(run: Run) -> str:
    """What stands behind each point, in words."""
    if run.source.is_game:
        return f"{GAMES_PER_SEAT:,} games in each seat against random moves"
    episodes = plural(_episodes(run.source), "episode")
    if run.source.is_one_step():
        return episodes
    return f"{episodes} of at most {plural(_time_limit(run), 'step')}, undiscounted"


def greedy_return(make_source: Callable[[], Source], learner: Learner) -> float:
    """The mean over some episodes, whose luck depends only on the run's seed and its steps."""
    run = learner._run
    seed = ((run.seed + SEED_OFFSET) << _STEP_BITS) + run.steps
    # The run's own source may have a changed model, as with exploring starts.
    with _keeping_global_generators(), closing(make_source()) as source:
        if source.is_game:
            return source.sign * score_against_random(run, source, run.learned(), seed, greedy=True)
        policy = learner.latest_policy
        if isinstance(policy, Searcher):
            policy = policy_on_source(policy, source, None, seed)
        else:
            assert isinstance(policy, Policy | LearnedPolicy)
            policy = policy.greedy()
        count = _episodes(source)
        distinct = 1 if isinstance(policy, Policy) and is_deterministic(source.model) else count
        episodes = simulate(policy, source, distinct, 1.0, _time_limit(run), seed)
    return float(np.repeat(episodes.returns, count // distinct).mean())


def is_deterministic(model: MDP | None) -> bool:
    """Whether there is a model, with one start and one outcome for each action."""
    if model is None or np.count_nonzero(model.start) > 1:
        return False
    return model.transitions.num_outcomes == model.transitions.num_pairs


def _episodes(source: Source) -> int:
    return _EPISODES if source.model is None and source.bandit is None else _EPISODES_ON_A_TABLE


def _time_limit(run: Run) -> int:
    """An agent's own time limit is left out, so that all agents are measured alike."""
    limit = run.max_episode_steps or run.source.time_limit or _LONGEST_EPISODE
    return min(limit, run.time_limit or limit) if run.source.keeps_time_limit else limit


@contextmanager
def _keeping_global_generators() -> Iterator[None]:
    """Some envs draw from these, and the run's env would then go on otherwise."""
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
