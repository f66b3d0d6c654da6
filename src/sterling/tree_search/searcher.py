"""A planner at work on one problem, which makes it a policy."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.inputs.problems import source_of
from sterling.loop.runner import generators
from sterling.models.from_gymnasium import is_env
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import allowed_by
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.env import EnvSource
from sterling.simulators.games import Position
from sterling.simulators.live import LiveSource
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.spaces import Labels
from sterling.text import figure, plural, summary, tabulated
from sterling.training.task import Task
from sterling.training.unused import report
from sterling.tree_search.env_copies import EnvWorld
from sterling.tree_search.forward import ForwardSearch
from sterling.tree_search.mcts import MonteCarloSearch
from sterling.tree_search.planner import Planner, SearchState, check_planner
from sterling.tree_search.pomcp import BeliefWorld, open_loop_values
from sterling.tree_search.worlds import ROOT, Masked, compiled_world

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Tabular):
    """`q` and `visits` follow `actions`. In a game, `q` is for the player to move.

    An unavailable action has -inf, or +inf among costs, and one that was never tried has NaN.
    """

    action: Any
    value: float
    actions: Labels
    q: Floats
    visits: Integers
    simulations: int
    depth: int
    exact: bool
    discount: float
    seed: int
    title: str

    def _columns(self) -> dict[str, Array]:
        kept = np.flatnonzero(~np.isinf(self.q))
        return {"action": self.actions.take(kept), "q": self.q[kept], "visits": self.visits[kept]}

    def __repr__(self) -> str:
        facts = {
            "action": repr(self.action),
            "value": figure(self.value) + (", exact" if self.exact else ", as estimated"),
            "searched": f"{plural(self.simulations, 'simulation')}, to depth {self.depth:,}",
            "discount": self.discount,
            "seed": self.seed,
        }
        shown = {name: column[:30] for name, column in self._columns().items()}
        return f"{summary(self.title, facts)}\n\n{tabulated(shown)}"


class Searcher(BasePolicy):
    """A planner at work on one problem. It is a policy, and keeps what it learns between moves."""

    def __init__(
        self,
        planner: Planner,
        problem: Any,
        seed: int | None = None,
        *,
        discount: float | None = None,
        actions: Any = None,
    ) -> None:
        check_planner(planner)
        self._own = not (isinstance(problem, Source) or is_env(problem))
        self.source = source = problem if isinstance(problem, Source) else source_of(problem)
        self._hidden = source.pomdp
        if self._hidden is not None:
            if not isinstance(planner, MonteCarloSearch):
                raise SterlingError("Only MCTS and MonteCarloSearch can search from a belief.")
            self.source = source = source_of(self._hidden)
        discount = source.discount if discount is None else checks.discount(discount)
        if discount is None:
            raise SterlingError("The model has no discount. Give one with discount= (--discount).")
        self.planner, self.seed, self._lock = planner, checks.seed(seed), threading.Lock()
        rng, self._chance, first = generators(self.seed)
        self._menu, self.actions = menu_of(source, actions)
        advice = ("value", "rollout", "rollout_steps", "priors", "depth")
        unadvised = all(getattr(planner, name, None) is None for name in advice)
        if shows_state := self._hidden is not None and unadvised and discount < 1:
            values: Any = {"value": open_loop_values(self._hidden, discount)}
            planner = replace(planner, **values)
        states = self._hidden.states if self._hidden and shows_state else source.states
        view = LiveSource(states, self.actions, source.name)
        view.sign, view.time_limit, view.is_game = source.sign, source.time_limit, source.is_game
        self._task = Task(view, discount, np.zeros(2, np.int64), first)
        slots = 2 + (planner.reach(self._task) if isinstance(planner, ForwardSearch) else 0)
        self._world = compiled_world(source, slots, self._menu)
        if self._hidden is not None:
            self._world = BeliefWorld.of(self._hidden, shows_state)
        if isinstance(source, EnvSource):
            if self._own:
                source.seed(self._chance)
                source.reset(0)
            self._world = EnvWorld(source, self._menu)
        if self._world is None:
            raise SterlingError(
                f"Search needs a model, a simulator, a game or one env, not {source.name}."
            )
        report(planner.unused_settings(self._task, self._world))
        self._advised, self._rng = planner, rng
        self._unmasked = planner.start(self._task, self._world, rng)
        self._thinker = self._unmasked
        """The one that made the latest search."""

    @cached_property
    def _masked(self) -> tuple[Masked, SearchState]:
        """It is made, and compiled, only once a mask bars an action that the problem offers."""
        world = Masked.of(self._world, len(self.actions))
        return world, self._advised.start(self._task, world, self._rng)

    def on(self, source: Source, seed: int) -> "Searcher":
        """The same search, in another source of its problem."""
        menu = None if self._menu is None else list(self.actions)
        return Searcher(self.planner, source, seed, discount=self._task.discount, actions=menu)

    def decide(self, observation: Any, mask: Flags | None, step: int | None = None) -> Any:
        return self(observation, mask)

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        return self.search(observation, mask).action

    def search(self, state: Any = None, mask: Any = None) -> Choice:
        with self._lock, self._task.callbacks:
            self._place(state, mask)
            self._thinker = self._thinker_for(mask)
            choice = self._choice(len(state.moves) if isinstance(state, Position) else 0)
            return choice.computed_from(*self.source.files)

    def tree(self, depth: int = 3) -> "pd.DataFrame":
        """The latest search's tree: a row for each `line` of actions, with `visits` and `q`.

        Those are of the line's last action. After chance, a line follows the latest outcome.
        """
        import pandas as pd

        if not hasattr(self._thinker, "lines"):
            raise SterlingError(f"{type(self.planner).__name__} keeps no tree. Use MCTS.")
        with self._lock:
            lines = self._thinker.lines(checks.count("depth", depth))
        rows = [
            (tuple(self.actions[action] for action in line), visits, self.source.sign * q + 0.0)
            for line, visits, q in lines
        ]
        return pd.DataFrame(rows, columns=["line", "visits", "q"])

    def follow(self, observation: Any, mask: Any = None) -> Any:
        """The action for the state that the source itself is in, whatever its observation hides."""
        if not isinstance(self.source, DynamicsSource) or self._hidden is not None:
            return self(observation, mask)
        with self._task.callbacks:
            self._world.place(None, None)
            self._thinker = self._unmasked
            return self._choice(0).action

    def _thinker_for(self, mask: Any) -> SearchState:
        """An env's world is given its mask when it is placed. Other worlds are wrapped."""
        if mask is None or isinstance(self._world, EnvWorld):
            return self._unmasked
        self._world.back(ROOT, np.random.default_rng(0))
        allowed, offered = allowed_by(mask, self.actions), self._world.choices().actions
        if allowed[offered].all():
            return self._unmasked
        if not allowed[offered].any():
            raise SterlingError("The mask allows no action that is available in this state.")
        world, thinker = self._masked
        world.allowed[:] = allowed
        return thinker

    def _choice(self, moves: int) -> Choice:
        source, depth = self.source, self.planner.reach(self._task)
        found = self._thinker.think(
            min(depth, source.time_limit - moves) if source.time_limit else depth
        )
        q, chosen = source.sign * found.q + 0.0, found.action
        return Choice(
            action=source.actions.decode(chosen if self._menu is None else self._menu[chosen]),
            value=float(q[chosen]),
            actions=self.actions,
            q=q,
            visits=found.visits,
            simulations=found.simulations,
            depth=found.depth,
            exact=found.exact,
            discount=self._task.discount,
            seed=self.seed,
            title=f"Search: {type(self.planner).__name__} on {source.name}",
        )

    def _place(self, state: Any, mask: Any) -> None:
        source, world = self.source, self._world
        if self._hidden is not None:
            world.believe(self._hidden.belief(state))
        elif isinstance(source, ModelSource):
            model = source.model
            at = (
                model.sampler.start(self._chance)
                if state is None
                else model.states.encode(state, "state")
            )
            if model.terminal[at]:
                raise SterlingError(
                    f"The episode is over in state {model.states[at]!r}, so there is no move."
                )
            if model.dead_ends[at]:
                raise SterlingError(
                    f"State {model.states[at]!r} cannot avoid a dead end, so no move is better "
                    "than another."
                )
            world.place(at, None)
        elif isinstance(source, DynamicsSource):
            world.scratch_stepper.state[ROOT] = self._vector(source, state)
        elif isinstance(source, EnvSource):
            self._place_in_env(source, state, mask)

    def _vector(self, source: DynamicsSource, state: Any) -> Floats:
        stepper = source.simulator
        if isinstance(state, Position):
            if (
                state.game.name != source.name
                or state.source.simulator.state.shape != stepper.state.shape
            ):
                raise SterlingError(f"That is a position of another game than {source.name}.")
            if state.over:
                raise SterlingError(f"The game is over after {state.moves}, so there is no move.")
            return state.source.simulator.state[0]
        if state is None:
            stepper.dynamics.start(first := np.zeros(stepper.state.shape[1]), self._chance)
            return first
        if source.is_game:
            raise SterlingError("The state of a game is a position, from game.after(moves).")
        vector = checks.finite("state", state).ravel()
        if vector.shape != stepper.state.shape[1:]:
            raise SterlingError(
                f"A state of {source.name} has {stepper.state.shape[1]} numbers, which need not be "
                f"those of its observation, and {state!r} has {len(vector)}."
            )
        if not source.problem.state_size and isinstance(source.states, Labels):
            source.states.encode(state, "state")
        elif not (source.problem.state_size or isinstance(source.states, Labels)):
            low, high = source.states.bounds()
            if (np.abs(vector - np.clip(vector, low, high)) > 1e-6 * (1 + np.abs(vector))).any():
                raise SterlingError(f"Unknown state {state!r}. It must be in {source.states}.")
        return vector

    def _place_in_env(self, source: EnvSource, state: Any, mask: Any) -> None:
        env, steps = source.env, source.steps
        seen = None if state is None else source.states.encode(state, "observation")
        actions: Any = np.arange(len(self.actions))
        if self._own:
            if state is not None:
                raise SterlingError(
                    "An env cannot be put in a state. Give the env object that is in it."
                )
            seen, actions = (
                steps.next_state[0],
                steps.choices[slice(*steps.next_span[0])] if self._menu is None else actions,
            )
        elapsed = (
            env.get_wrapper_attr("_elapsed_steps") if env.has_wrapper_attr("_elapsed_steps") else 0
        )
        if source.time_limit and (elapsed or 0) >= source.time_limit:
            raise SterlingError(f"The episode of {source.name} is over, so there is no move.")
        if mask is not None:
            actions = np.flatnonzero(allowed_by(mask, self.actions))
        if not len(actions):
            raise SterlingError("The mask allows no action.")
        self._world.place(seen, actions)


def menu_of(source: Source, given: Any) -> tuple[Array | None, Labels]:
    if isinstance(source.actions, Labels):
        if given is not None:
            raise SterlingError("actions= is for continuous actions. Use model.restrict instead.")
        return None, source.actions
    if given is None or not len(checks.sequence("actions", given)):
        raise SterlingError(f"{source.name} has continuous actions. List some, with actions=.")
    menu = source.actions.encode_all([np.atleast_1d(action) for action in given], "action")
    if (menu != np.clip(menu, *source.actions.bounds())).any():
        raise SterlingError(f"Each of actions must be in {source.actions}.")
    return menu, Labels.of(map(tuple, menu.tolist()), "actions")
