"""The settings of Monte Carlo tree search, and of simple Monte Carlo search."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.policies.forms import PolicyLike
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.generative import GenerativeModel
from sterling.tree_search.heuristics import ValueLike, rollout_heuristic, value_and_priors
from sterling.tree_search.mcts_state import MCTSState
from sterling.tree_search.planner import Planner, SearchState
from sterling.tree_search.pomcp import GenerativePOMDP
from sterling.tree_search.simulation import LeafEvaluation
from sterling.tree_search.uct import UCT, ForcedTries

_DEFAULT_EXPLORATION = math.sqrt(2)

_FORCED_WITH_ONE_PLAYER = ForcedTries(root_share=0.4, root_rate=4.0, rate=4.0)
"""Only the final choice counts, so a share of the root's tries explore (Tolpin and Shimony 2012).

The numbers are ours, and were chosen on lotteries, random models, grids and CartPole. With a share
of a half, forced tries alone would make an action tried often enough to be chosen.
"""

_FORCED_IN_A_GAME = ForcedTries(root_rate=4.0)
"""Ours. A game backs up means, which forced tries below the root would bias."""


@dataclass(frozen=True, kw_only=True)
class MonteCarloSearch(Planner):
    """Simple Monte Carlo search: it tries each action equally often, and takes the best mean.

    Parameters
    ----------
    simulations : int, optional
        The most simulations in one search. Without `seconds`, it is 1,000 by default.
    seconds : float, optional
        The most time that one search takes.
    depth : int, optional
        The most steps of a simulation. By default, that is until the discount has shrunk rewards
        to 1%, or the time limit if that is less, or else 1,000.
    rollout : policy, optional
        The policy that a simulation follows after its first action. By default it is random.
    value : function, learner, solution, dict or array, optional
        What a state is worth to the player to move, where a simulation stops. By default it is 0.
    rollout_steps : int, optional
        The steps of a rollout before `value` is taken. By default there are none if `value` is
        given without `rollout`, and otherwise a rollout goes on to `depth`.
    """

    rollout: "PolicyLike | None" = None
    value: ValueLike | None = None
    rollout_steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rollout_steps is not None:
            checks.count("rollout_steps", self.rollout_steps, 0)

    @property
    def is_guided(self) -> bool:
        """Whether the user has said anything about how a simulation goes or where it ends."""
        settings = self.value, self.rollout, self.rollout_steps, self.depth
        return any(setting is not None for setting in settings)

    def unused_settings(self, task: Task, model: GenerativeModel) -> Iterator[Unused]:
        if self.rollout_steps == 0 or self.search_depth(task) == 1:
            because = "no step is left for a rollout"
            fix = "Raise rollout_steps or depth, or leave it out."
            yield from if_changed(self, "rollout", because=because, fix=fix, refused=False)

    def start(self, task: Task, model: GenerativeModel, rng: Generator) -> SearchState:
        uct = UCT.of(0.0, task.discount, self.search_depth(task))._replace(flat=True)
        return MCTSState(self, uct, self._leaves(task, None), model, len(task.actions), 1, rng)

    def _leaves(self, task: Task, priors: object) -> LeafEvaluation:
        if self.rollout_steps is not None:
            rollout_steps = int(self.rollout_steps)
        elif self.value is not None and self.rollout is None:
            rollout_steps = 0
        else:
            rollout_steps = self.search_depth(task)
        value, prior = value_and_priors(task, self.value, priors)
        return LeafEvaluation(
            discount=task.discount,
            rollout_steps=rollout_steps,
            rollout=rollout_heuristic(task, self.rollout),
            value=value,
            priors=prior,
            cut_off=np.zeros(1, bool),
        )


@dataclass(frozen=True, kw_only=True)
class MCTS(MonteCarloSearch):
    """Monte Carlo tree search, by UCT (Kocsis and Szepesvári 2006) or, with `priors`, by PUCT.

    It takes the best of the actions that were tried at least a third as often as any. From a
    POMDP's belief it is POMCP (Silver and Veness 2010).

    Parameters
    ----------
    simulations : int, optional
        The most simulations in one search. Without `seconds`, it is 1,000 by default.
    seconds : float, optional
        The most time that one search takes.
    depth : int, optional
        The most steps of a simulation. By default, that is until the discount has shrunk rewards
        to 1%, or the time limit if that is less, or else 1,000.
    rollout : policy, optional
        The policy that a simulation follows once it has left the tree. By default it is random.
    value : function, learner, solution, dict or array, optional
        What a state is worth to the player to move, where a simulation stops. By default it is 0.
    rollout_steps : int, optional
        The steps of a rollout before `value` is taken. By default there are none if `value` is
        given without `rollout`, and otherwise a rollout goes on to `depth`.
    exploration : float, optional
        The constant c of UCT. It is in units of the returns' spread, so the scale of the rewards
        does not matter. By default it is √2, and actions that look bad are also tried now and
        then, in case they have a rare prize. They are not if c or `priors` is given, or in a POMDP.
    priors : policy, learner or function, optional
        A policy, or a function of the observation that returns each action's probability. An
        `AlphaZero` learner gives the probabilities of its network, and not its greedy policy. Where
        the priors allow only one action, as those of a greedy learner do, half of the probability
        is spread evenly over all the actions. Other priors are used as given, and an action whose
        prior is 0 may then never be tried.
    max_nodes : int
        A tree that needs more nodes than this is an error.

    Notes
    -----
    Of a node's N visits, each of its K actions is forced to get at least 2 √(N / K), and at the
    root also at least 0.4 N / K. A game has only the first of these rules, and only at the root.

    A transposition table lets paths that reach the same state at the same depth share a node. In a
    game, an action's value is the mean of its returns. With one player, it is backed up from the
    next states' values by the Bellman equation, which is more exact. With a `value` and no
    rollouts, a state is worth its best action at once.
    """

    exploration: float | None = None
    priors: "PolicyLike | None" = None
    max_nodes: int = 10_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration is not None:
            checks.number("exploration", self.exploration, 0)
        checks.number("max_nodes", checks.count("max_nodes", self.max_nodes), 1, 2**31)

    @property
    def is_guided(self) -> bool:
        return super().is_guided or self.priors is not None

    def unused_settings(self, task: Task, model: GenerativeModel) -> Iterator[Unused]:
        yield from super().unused_settings(task, model)
        if self.exploration == 0:
            because = "exploration is 0"
            fix = "Raise that, or leave it out."
            yield from if_changed(self, "priors", because=because, fix=fix, refused=False)

    def start(self, task: Task, model: GenerativeModel, rng: Generator) -> SearchState:
        c = _DEFAULT_EXPLORATION if self.exploration is None else self.exploration
        leaves = self._leaves(task, self.priors)
        uct = UCT.of(c, task.discount, self.search_depth(task))._replace(
            bellman_backups=not task.source.is_game,
            has_priors=leaves.priors.given,
            trusts_leaves=leaves.value.given and not leaves.rollout_steps,
        )
        # A history's value rises with the depth searched under it, which forced tries take away.
        if self.exploration is None and not isinstance(model, GenerativePOMDP):
            forced = _FORCED_IN_A_GAME if task.source.is_game else _FORCED_WITH_ONE_PLAYER
            uct = uct._replace(forced=forced)
        return MCTSState(self, uct, leaves, model, len(task.actions), int(self.max_nodes), rng)
