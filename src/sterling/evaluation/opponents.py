"""Any player that `play` takes, as the fixed opponent of a learner."""

import copy
import functools
import inspect
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers, frozen
from sterling.compiled import Callback, Callbacks, PythonCall, part
from sterling.errors import SterlingError
from sterling.evaluation.actors import PythonChooser, has_spaces_of
from sterling.files import files_among
from sterling.functions.learned_policy import LearnedPolicy, PolicyRule
from sterling.policies.base import BasePolicy
from sterling.policies.exploration import State, random_action
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy, is_named, unwrapped
from sterling.policies.given import GivenChoice, Tabulated
from sterling.policies.uniform import UniformPolicy
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.opponent import FAILED, Opponent, OpponentSource, SeatedPlayer
from sterling.simulators.source import Source
from sterling.spaces import Labels
from sterling.training.given_policies import GivenPolicies
from sterling.training.learner import Learner
from sterling.training.unused import changed_settings
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher


def against(
    given: object, source: Source, time_limit: int | None, saved: object = None
) -> OpponentSource:
    """The game with this opponent in it. If a file was `given`, `saved` is what it holds."""
    if not (isinstance(source, DynamicsSource) and source.is_game):
        raise SterlingError(
            f"opponent= (--opponent) is for a game of two players, and {source.name} is not one. "
            "Leave it out."
        )
    if not isinstance(source.actions, Labels):
        raise SterlingError(
            f"An opponent needs finite moves, and {source.name} has {source.actions}."
        )
    player = _player(given if saved is None else saved, source)
    is_recipe = is_named(given, "random") or isinstance(given, Planner)
    opponent = Opponent(
        name=_name_of(given),
        seat=functools.partial(_seated, player),
        recipe=given if is_recipe else None,
        files=tuple(files_among(given)),
    )
    return OpponentSource(source, opponent, time_limit)


def _player(given: object, game: DynamicsSource) -> Planner | BasePolicy:
    if isinstance(given, type):
        raise SterlingError(f"The opponent must be an instance: {given.__name__}().")
    player = unwrapped(given)
    if isinstance(player, Searcher) and player.source.name != game.name:
        raise SterlingError(f"The opponent searches in {player.source.name}, not in {game.name}.")
    if isinstance(player, Planner | Searcher):
        return player
    try:
        return as_policy(player, game.states, game.actions)
    except SterlingError as error:
        raise SterlingError(
            f"The opponent is neither a planner nor a policy for {game.name}. {error}"
        ) from error


def _name_of(given: object) -> str:
    """What a summary calls the opponent."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if isinstance(given, Learner):
        return f"{type(given.agent).__name__} after {given.steps:,} steps"
    if isinstance(given, Searcher):
        return _name_of(given.planner)
    if isinstance(given, Planner):
        settings = [
            f"{name}={value!r}" if isinstance(value, str | int | float) else f"{name}=..."
            for name, value in changed_settings(given).items()
        ]
        return f"{type(given).__name__}({', '.join(settings)})"
    return f"the function {given.__name__}" if inspect.isfunction(given) else "a policy"


def _seated(player: Planner | BasePolicy, game: DynamicsSource, moves: Integers) -> SeatedPlayer:
    """The fastest part that makes the player's moves. Only the last resort calls Python for all."""
    if isinstance(player, UniformPolicy):
        return SeatedPlayer(_RandomPlayer(0))
    if isinstance(player, LearnedPolicy) and (rule := _own_rule(player, game)) is not None:
        return SeatedPlayer(_LearnedPlayer(rule))
    mover = _PythonMover(player, game, moves)
    call = PythonCall(mover.move)
    in_python = _CallbackPlayer(call.callback, mover.view.steps.action)
    if isinstance(player, Policy):
        table = frozen(GivenPolicies(game, Callbacks()).table(player))
        return SeatedPlayer(_TablePlayer(table, in_python), call.reraise)
    return SeatedPlayer(in_python, call.reraise, is_slow=True)


def _own_rule(policy: LearnedPolicy, game: DynamicsSource) -> PolicyRule | None:
    """A rule that shares no scratch space, unless the policy needs Python or other spaces."""
    if not has_spaces_of(policy, game):
        return None
    _ = policy.rule  # Making it makes any callbacks.
    if policy.snapshot.callbacks.calls:
        return None
    snapshot = copy.copy(policy.snapshot)
    return LearnedPolicy(snapshot, policy.distribution, game.states, game.actions).rule


@part
class _RandomPlayer(NamedTuple):
    unused: int

    def move(self, row: int, state: State, actions: Integers, rng: Generator) -> int:
        return int(random_action(actions, rng))


@part
class _LearnedPlayer(NamedTuple):
    rule: PolicyRule

    def move(self, row: int, state: State, actions: Integers, rng: Generator) -> int:
        return int(self.rule.act(state, actions, rng))


@part
class _CallbackPlayer(NamedTuple):
    """Python works out the move, and writes it to `action`."""

    callback: Callback
    action: Integers

    def move(self, row: int, state: State, actions: Integers, rng: Generator) -> int:
        return int(self.action[0]) if self.callback.call(row) else FAILED


@part
class _TablePlayer(NamedTuple):
    """Where the table has no legal move, the policy itself may know a next best one."""

    probabilities: Floats
    policy: _CallbackPlayer

    def move(self, row: int, state: State, actions: Integers, rng: Generator) -> int:
        for action in actions:
            if self.probabilities[state, action] > 0:
                return int(GivenChoice(Tabulated(self.probabilities)).draw(state, actions, rng))
        return self.policy.move(row, state, actions, rng)


class _PythonMover:
    """Asks for each move in a `view`, which is a game of one row.

    A planner is shown the whole state, and a policy only its observation. Their random numbers are
    the game's, so that a checkpoint holds them.
    """

    def __init__(self, player: Planner | BasePolicy, game: DynamicsSource, moves: Integers) -> None:
        self.view = game.another()
        self._game = game
        self._moves = moves
        self._elapsed = np.zeros(1, np.int64)
        self._searcher: Searcher | None = None
        self._choose: Callable[[int], None] = self._search
        if isinstance(player, Planner):
            self._searcher = Searcher(player, self.view, seed=0)
        elif isinstance(player, Searcher):
            self._searcher = player.on(self.view, seed=0)
        else:
            self._choose = PythonChooser(player, self.view, self._elapsed, game.rng).choose
        if self._searcher is not None:
            self._searcher.draw_from(game.rng)

    def move(self, row: int) -> None:
        """Put the move for a row of the game in the view's steps."""
        stepper = self.view.simulator
        steps = self.view.steps
        stepper.state[0] = self._game.simulator.state[row]
        self._elapsed[0] = self._moves[row]
        stepper.arrive(steps, 0)
        steps.advance(0)
        self._choose(0)
        if not stepper.rules.allows(steps, 0):
            move = self.view.actions.decode(steps.action[0])
            observation = self.view.states.decode(steps.state[0])
            raise SterlingError(
                f"The opponent chose the move {move!r}, which is not legal at {observation!r}. A "
                "function can take mask as its second argument, which marks the legal moves."
            )

    def _search(self, _: int) -> None:
        assert self._searcher is not None
        move = self._searcher.search_in_place(int(self._elapsed[0])).action
        self.view.steps.action[0] = self.view.actions.encode(move, "move")
