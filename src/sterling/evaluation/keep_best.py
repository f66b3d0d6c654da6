"""How `keep_best` evaluates a policy: exactly, by simulation, or against a fixed opponent."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.evaluation.actors import PolicyActor
from sterling.evaluation.exact import evaluate_exactly
from sterling.evaluation.simulation import run_episodes, simulate
from sterling.functions.learned_policy import LearnedPolicy, PolicyRule
from sterling.loop.adapters import EachStep
from sterling.loop.runner import generators, new_episode_stats
from sterling.models import MDP
from sterling.policies.distributions import Argmax
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.simulators.vector_env import VectorSource
from sterling.solvers.objective import Objective
from sterling.solvers.solving import Unbounded
from sterling.training.best import BestPolicy
from sterling.training.learned import Learned
from sterling.training.run import Run

EVERY = 5_000
"""The steps between evaluations, unless the user gives a number."""
EPISODES = 30
GAMES_PER_SEAT = 500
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
    judge = _mean_score if run.source.is_game else _mean_return
    return functools.partial(judge, run, spare)


def _time_limit(run: Run) -> int:
    return run.max_episode_steps or run.source.time_limit or LONGEST_EPISODE


def _exact_value(run: Run, model: MDP, learned: Learned) -> float:
    if run.agent.averages:
        objective = Objective.of(model, None, "average", None, None)
    else:
        objective = Objective.of(model, run.episode_stats.discount, None, None, None)
    try:
        estimate = evaluate_exactly(learned.policy, model, objective, "auto", 1, run.seed)
    except Unbounded:
        return -math.inf
    return model.sign * estimate.value


def _mean_return(run: Run, source: Source, learned: Learned) -> float:
    seed = run.seed + SEED_OFFSET
    discount = 1.0 if source.model is None else run.episode_stats.discount
    limit = _time_limit(run)
    episodes = simulate(learned.policy, source, EPISODES, discount, limit, seed, paired=True)
    return source.sign * episodes.returns.mean()


@part
class _AgainstRandom(NamedTuple):
    """A rule that follows a policy in one seat, and plays at random in the other."""

    policy: PolicyRule
    seat: float
    """1 to move first, and -1 to move second."""
    mover: Floats
    """One item: 1 while it is the first player's turn, and -1 otherwise."""

    def act(self, state: object, actions: Integers, rng: Generator) -> int:
        if self.mover[0] == self.seat:
            return self.policy.act(state, actions, rng)
        return actions[int(rng.random() * len(actions))]

    def learn(self, step: Transition, rng: Generator) -> None:
        pass


def _mean_score(run: Run, game: Source, learned: Learned) -> float:
    return score_against_random(run, game, learned, run.seed + SEED_OFFSET)


def score_against_random(
    run: Run, game: Source, learned: Learned, seed: int, *, greedy: bool = False
) -> float:
    """The mean score over both seats. Self-play says nothing, since one side's gain is the
    other's loss.
    """
    distribution = learned.distribution or Argmax(0)
    if greedy:
        distribution = distribution.greedy()
    policy = LearnedPolicy(learned.policy_function, distribution, game.states, game.actions)
    rng, _, _ = generators(seed)
    total = 0.0
    for seat in (1.0, -1.0):
        # Undiscounted, the weight of a reward in the first player's return is the mover's sign.
        stats = new_episode_stats(1.0, _time_limit(run))
        rule = _AgainstRandom(policy.rule, seat, stats.running_weight)
        actor = PolicyActor(EachStep(rule), lock=policy.snapshot)
        games = run_episodes(actor, game, stats, GAMES_PER_SEAT, rng, seed)
        total += seat * game.sign * games.returns.mean()
    return total / 2
