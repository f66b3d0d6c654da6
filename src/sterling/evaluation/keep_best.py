"""How `keep_best` evaluates a policy: exactly, by simulation, or against a fixed opponent."""

import functools
import math
from collections.abc import Callable

from sterling import checks
from sterling.errors import SterlingError
from sterling.evaluation.binding import policy_on_model, policy_on_source
from sterling.evaluation.exact import evaluate_exactly
from sterling.evaluation.opponents import against
from sterling.evaluation.simulation import simulate
from sterling.functions.learned_policy import LearnedPolicy
from sterling.models import MDP
from sterling.policies.distributions import Argmax
from sterling.policies.fixed import Policy
from sterling.simulators.opponent import OpponentSource
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.solvers.objective import Objective
from sterling.solvers.solving import Unbounded
from sterling.training.best import BestPolicy
from sterling.training.learned import Learned
from sterling.training.run import Run
from sterling.tree_search.searcher import Searcher

EVERY = 5_000
"""The steps between evaluations, unless the user gives a number."""
EPISODES = 30
GAMES_PER_SEAT = 500
SLOW_GAMES_PER_SEAT = 50
"""Where Python works out either side's moves, as for a search."""
LONGEST_EPISODE = 10_000
SEED_OFFSET = 2**62
"""Keeps the seeds of evaluations apart from those that users train and test with."""


def best_for(run: Run, keep_best: bool | int) -> BestPolicy | None:
    """What keeps the best policy of a run, if that was asked for."""
    if keep_best is False:
        return None
    every = EVERY if keep_best is True else checks.count("keep_best", keep_best)
    if run.agent.target() is not None:
        raise SterlingError("keep_best chooses among learned policies, and this agent's is given.")
    return BestPolicy(every, _judge_for(run))


def _judge_for(run: Run) -> Callable[[Learned], float]:
    if run.source.model is not None and not run.learned().policy_function.memory_size:
        return functools.partial(_exact_value, run, run.source.model)
    # A learner that was loaded with no simulator cannot train, and only holds its best policy.
    spare = run.source if run.source.simulator is None else run.source.another()
    if spare is None or isinstance(spare, VectorSource):
        raise SterlingError(
            "keep_best evaluates on a single env of its own. Give an id, or a function that makes "
            "a new env each time."
        )
    if spare.is_game and spare.simulator is not None:
        spare = against("random", spare, _time_limit(run))
    if isinstance(spare, OpponentSource):
        return functools.partial(_mean_score, run, spare)
    return functools.partial(_mean_return, run, spare)


def _time_limit(run: Run) -> int:
    return run.max_episode_steps or run.source.time_limit or LONGEST_EPISODE


def _exact_value(run: Run, model: MDP, learned: Learned) -> float:
    if run.agent.averages:
        objective = Objective.of(model, None, "average", None, None)
    else:
        objective = Objective.of(model, run.episode_stats.discount, None, None, None)
    policy = policy_on_model(learned.policy, model, None, run.seed)
    try:
        estimate = evaluate_exactly(policy, model, objective, "auto", 1, run.seed)
    except Unbounded:
        return -math.inf
    return model.sign * estimate.value


def _mean_return(run: Run, source: Source, learned: Learned) -> float:
    seed = run.seed + SEED_OFFSET
    discount = 1.0 if source.model is None else run.episode_stats.discount
    limit = _time_limit(run)
    policy = learned.policy
    if isinstance(policy, Searcher):
        policy = policy_on_source(policy, source, None, seed)
    episodes = simulate(policy, source, EPISODES, discount, limit, seed, paired=True)
    return source.sign * episodes.returns.mean()


def _mean_score(run: Run, match: OpponentSource, learned: Learned) -> float:
    assert match.player is not None
    is_slow = match.player.is_slow or isinstance(learned.policy, Searcher)
    games_per_seat = SLOW_GAMES_PER_SEAT if is_slow else GAMES_PER_SEAT
    return _score(match, learned, games_per_seat, run.seed + SEED_OFFSET, greedy=False)


def score_against_random(
    run: Run, game: Source, learned: Learned, seed: int, *, greedy: bool = False
) -> float:
    """The mean score over both seats. Self-play says nothing, since one side's gain is the
    other's loss.
    """
    match = against("random", game, _time_limit(run))
    return _score(match, learned, GAMES_PER_SEAT, seed, greedy=greedy)


def _score(
    match: OpponentSource, learned: Learned, games_per_seat: int, seed: int, *, greedy: bool
) -> float:
    """The mean reward of a game against an opponent, over both seats."""
    policy = learned.policy
    if isinstance(policy, Policy):  # The function behind a table is followed in compiled code.
        distribution = learned.distribution or Argmax(0)
        policy = LearnedPolicy(learned.policy_function, distribution, match.states, match.actions)
    if greedy and isinstance(policy, LearnedPolicy):
        policy = policy.greedy()
    policy = policy_on_source(policy, match.game, None, seed)
    games = 2 * games_per_seat
    limit = match.time_limit or LONGEST_EPISODE
    return match.sign * simulate(policy, match, games, 1.0, limit, seed).returns.mean()
