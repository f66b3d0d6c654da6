"""A planner at work on one problem, which makes it a policy, and the result of one search."""

import threading
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.inputs.problems import ProblemLike, source_of
from sterling.loop.seeding import generators
from sterling.models.from_gymnasium import is_env
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import allowed_by
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.env import EnvSource
from sterling.simulators.games import Position
from sterling.simulators.live import LiveSource
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source, closed_on_error
from sterling.spaces import Labels, Parts, Space
from sterling.text import figure, plural
from sterling.training.task import Task
from sterling.training.unused import report
from sterling.tree_search.forward import ForwardSearch
from sterling.tree_search.generative import ROOT, MaskedRoot
from sterling.tree_search.mcts import MonteCarloSearch
from sterling.tree_search.mcts_state import MCTSState
from sterling.tree_search.planner import Planner, SearchState, check_planner
from sterling.tree_search.pomcp import open_loop_values
from sterling.tree_search.roots import BeliefRoot, EnvRoot, MDPRoot, Root, SimulatorRoot

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_PRINTED_ACTIONS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Tabular):
    """What one search found. Its table has a row for each available action.

    Attributes
    ----------
    action
        The best action.
    value : float
        That action's value. In a game, it is for the player to move.
    actions : sequence
        All the problem's actions, in the order of `q` and `visits`.
    q : array
        The value of each action. An unavailable action has -inf, or +inf among costs, and one that
        was never tried has NaN.
    visits : array
        How often each action was tried, including earlier searches whose tree was kept.
    simulations : int
        How many simulations this search ran. In forward search, each is one step.
    depth : int
        How many steps it looked ahead.
    exact : bool
        Whether forward search followed every line to its end, with no sampling.
    discount : float
        The discount of the values.
    seed : int
        The seed that repeats the search.
    title : str
        The first line of the summary.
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

    def _summary(self) -> Summary:
        facts = {
            "action": repr(self.action),
            "value": figure(self.value) + (", exact" if self.exact else ", as estimated"),
            "searched": f"{plural(self.simulations, 'simulation')}, to depth {self.depth:,}",
            "discount": self.discount,
            "seed": self.seed,
        }
        columns = self._columns()
        shown = {name: column[:_PRINTED_ACTIONS] for name, column in columns.items()}
        omitted = len(columns["action"]) - len(shown["action"])
        table = TableSection(shown, omitted=omitted, prints_omitted=False)
        return Summary(self.title, facts, [table])


class Searcher(BasePolicy):
    """A planner at work on one problem. It is a policy, and keeps what it learns between moves.

    `searcher(state)` returns the best action, and `searcher.search(state)` the whole `Choice`.

    Parameters
    ----------
    planner : planner
        Such as `MCTS()` or `AlphaBeta()`.
    problem : model, simulator, game, POMDP, env or str
        What to search in. A string is a name in the catalog or a Gymnasium id.
    seed : int, optional
        Repeats the searches. By default a new one is drawn.
    discount : float, optional
        By default it is the problem's own.
    actions : list, optional
        The actions to try, where they are continuous.

    Examples
    --------
    >>> searcher = sl.Searcher(sl.MCTS(), "student", seed=0)
    >>> searcher("C3")
    'study'
    """

    def __init__(
        self,
        planner: Planner,
        problem: "ProblemLike | Source",
        seed: int | None = None,
        *,
        discount: float | None = None,
        actions: Collection[object] | None = None,
    ) -> None:
        check_planner(planner)
        source = problem if isinstance(problem, Source) else source_of(problem)
        if source is not problem:
            source.close_with(self)
        is_users = source is problem or is_env(problem)
        with closed_on_error(source):
            self._start(planner, source, seed, discount, actions, made_here=not is_users)

    def _start(
        self,
        planner: Planner,
        source: Source,
        seed: int | None,
        discount: float | None,
        actions: Collection[object] | None,
        made_here: bool,
    ) -> None:
        pomdp = source.pomdp
        if pomdp is not None:
            if not isinstance(planner, MonteCarloSearch):
                raise SterlingError("Only MCTS and MonteCarloSearch can search from a belief.")
            source = source_of(pomdp)
        discount = source.discount if discount is None else checks.discount(discount)
        if discount is None:
            raise SterlingError("The model has no discount. Give one with discount= (--discount).")
        self.planner = planner
        self.source = source
        self.provenance = source.provenance
        self.seed = checks.seed(seed)
        self._candidates, self.actions = candidate_actions_of(source, actions)
        self._lock = threading.Lock()
        self._rng, start_rng, weights_rng = generators(self.seed)

        self._root: Root
        is_guided = isinstance(planner, MonteCarloSearch) and planner.is_guided
        if pomdp is None:
            self._task = self._task_on(source.states, discount, weights_rng)
            self._root = self._observed_root(start_rng, made_here)
        elif is_guided or discount == 1:
            self._task = self._task_on(source.states, discount, weights_rng)
            self._root = BeliefRoot(pomdp, shows_state=False)
        else:
            # By default, the value of the hidden state takes the place of a rollout.
            assert isinstance(planner, MonteCarloSearch)
            planner = replace(planner, value=open_loop_values(pomdp, discount))
            self._task = self._task_on(pomdp.states, discount, weights_rng)
            self._root = BeliefRoot(pomdp, shows_state=True)

        report(planner.unused_settings(self._task, self._root.model))
        self._planner_with_defaults = planner
        self._unmasked = planner.start(self._task, self._root.model, self._rng)
        self._latest = self._unmasked
        """The state of the latest search, whose tree `tree` shows."""

    def _task_on(self, states: Space, discount: float, rng: Generator) -> Task:
        """The problem as a planner sees it, with the candidate actions for its own."""
        view = LiveSource(states, self.actions, self.source.name)
        view.sign = self.source.sign
        view.time_limit = self.source.time_limit
        view.is_game = self.source.is_game
        return Task(view, discount, np.zeros(2, np.int64), rng)

    def _observed_root(self, start_rng: Generator, made_here: bool) -> Root:
        """The root of any problem but a POMDP."""
        slots = ROOT + 1
        if isinstance(self.planner, ForwardSearch):  # It saves a state at each level.
            slots += self.planner.search_depth(self._task)
        match source := self.source:
            case ModelSource():
                return MDPRoot(source.model, slots, start_rng)
            case DynamicsSource():
                return SimulatorRoot(source, slots, self._candidates, start_rng)
            case EnvSource():
                if made_here:
                    source.seed(start_rng)
                    source.reset(0)
                return EnvRoot(source, self._candidates, made_here)
        raise SterlingError(
            f"Search needs a model, a simulator, a game or one env, not {source.name}."
        )

    def search(self, state: object = None, mask: ArrayLike | None = None) -> Choice:
        """Search from one state.

        Parameters
        ----------
        state : optional
            A model's label, a simulator's state, a game's position, a POMDP's belief, or the
            latest observation of an env object. By default it is a start.
        mask : array, optional
            Holds 1 for each action that may be taken from `state`.

        Returns
        -------
        Choice
            The best `action`, and each action's `q` and `visits`.
        """
        with self._lock, self._task.callbacks:
            self._root.move_to(state, mask)
            moves_made = len(state.moves) if isinstance(state, Position) else 0
            choice = self._choose(self._search_state_for(mask), moves_made)
            return choice.computed_from(*self.source.files)

    def tree(self, depth: int = 3) -> "pd.DataFrame":
        """The tree of the latest Monte Carlo search.

        Parameters
        ----------
        depth : int
            The most actions in a line.

        Returns
        -------
        DataFrame
            A row for each `line` of actions from the root, with the `visits` and `q` of its last
            action. After chance, a line follows the latest outcome.
        """
        import pandas as pd

        return pd.DataFrame(self._lines(depth, spanning=False), columns=["line", "visits", "q"])

    def _lines(
        self, depth: int, *, spanning: bool
    ) -> list[tuple[tuple[Hashable, ...], int, float]]:
        """Each line's labels, visits and value."""
        latest = self._latest
        if not isinstance(latest, MCTSState):
            raise SterlingError(f"{type(self.planner).__name__} keeps no tree. Use MCTS.")
        with self._lock:
            lines = latest.lines(checks.count("depth", depth), spanning=spanning)
        rows = []
        for line in lines:
            labels = tuple(self.actions[action] for action in line.actions)
            rows.append((labels, line.visits, self.source.sign * line.q + 0.0))
        return rows

    def plot_tree(
        self,
        path: PathLike | None = None,
        *,
        depth: int = 8,
        limits: tuple[float, float] | None = None,
    ) -> "Figure":
        """Draw the tree of the latest Monte Carlo search, with a line for each action tried.

        Where several lines meet in one node, only one of them is continued.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        depth : int
            The most steps ahead to draw.
        limits : pair of float, optional
            The lowest and the highest value of the color scale, so that figures can be compared.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import checked_limits, saved
        from sterling.plots.search import tree

        rows = self._lines(depth, spanning=True)
        if not rows:
            raise SterlingError("There is no tree yet. Call search first.")
        visits = {line: count for line, count, _ in rows}
        values = {line: q for line, _, q in rows}
        simulations = sum(count for line, count in visits.items() if len(line) == 1)
        title = f"The search tree after {plural(simulations, 'simulation')}"
        measure = "Value" if self.source.sign > 0 else "Cost"
        return saved(tree(title, measure, visits, values, checked_limits(limits)), path)

    def save(self, path: PathLike) -> None:
        """Refuse to be saved, since a search has no table of actions.

        Parameters
        ----------
        path : str or path
            Nothing is written there.
        """
        raise SterlingError(
            f"{path}: this policy searches at each move, so it has no table to save. If it is a "
            "learner's policy, save the learner."
        )

    def __call__(self, observation: object, mask: ArrayLike | None = None) -> Any:
        return self.search(observation, mask).action

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Any:
        return self(observation, mask)

    def follow(self, observation: object, mask: ArrayLike | None = None) -> object:
        """The action for the state that the source itself is in, whatever its observation hides."""
        if not isinstance(self._root, SimulatorRoot):
            return self(observation, mask)
        return self.search_in_place(0).action

    def search_in_place(self, moves_made: int) -> Choice:
        """Search from the state that a simulator's source is in, after `moves_made` steps."""
        assert isinstance(self._root, SimulatorRoot)
        with self._task.callbacks:
            self._root.model.use_real_state()
            return self._choose(self._unmasked, moves_made)

    def draw_from(self, rng: Generator) -> None:
        """Before any search, make `rng` the source of the searches' random numbers."""
        self._rng = rng
        self._unmasked = self._planner_with_defaults.start(self._task, self._root.model, rng)
        self._latest = self._unmasked

    def on(self, source: Source, seed: int) -> "Searcher":
        """The same search, in another source of its problem."""
        actions = None if self._candidates is None else list(self.actions)
        return Searcher(self.planner, source, seed, discount=self._task.discount, actions=actions)

    @cached_property
    def _masked(self) -> tuple[MaskedRoot, SearchState]:
        """It is made, and compiled, only once a mask bars an action that the problem offers."""
        model = MaskedRoot.of(self._root.model, len(self.actions))
        return model, self._planner_with_defaults.start(self._task, model, self._rng)

    def _search_state_for(self, mask: ArrayLike | None) -> SearchState:
        """An env's root has taken the mask already. Any other model is wrapped, if need be."""
        if mask is None or isinstance(self._root, EnvRoot):
            return self._unmasked
        self._root.model.restore(ROOT, np.random.default_rng(0))
        allowed = allowed_by(mask, self.actions)
        offered = self._root.model.choices().actions
        if allowed[offered].all():
            return self._unmasked
        if not allowed[offered].any():
            raise SterlingError("The mask allows no action that is available in this state.")
        model, search_state = self._masked
        model.allowed[:] = allowed
        return search_state

    def _choose(self, search_state: SearchState, moves_made: int) -> Choice:
        source = self.source
        depth = self.planner.search_depth(self._task)
        if source.time_limit:
            depth = min(depth, source.time_limit - moves_made)
        self._latest = search_state
        result = search_state.search(depth)
        q = source.sign * result.q + 0.0
        action = result.action if self._candidates is None else self._candidates[result.action]
        return Choice(
            action=source.actions.decode(action),
            value=float(q[result.action]),
            actions=self.actions,
            q=q,
            visits=result.visits,
            simulations=result.simulations,
            depth=result.depth,
            exact=result.exact,
            discount=self._task.discount,
            seed=self.seed,
            title=f"Search: {type(self.planner).__name__} on {source.name}",
        )


def candidate_actions_of(
    source: Source, given: Collection[object] | None
) -> tuple[Array | None, Labels]:
    """The candidate actions as vectors and as labels. Finite actions have no vectors."""
    if isinstance(source.actions, Labels):
        if given is not None:
            raise SterlingError("actions= is for continuous actions. Use model.restrict instead.")
        return None, source.actions
    if given is None and isinstance(source.actions, Parts):
        raise SterlingError(
            f"{source.name} has {source.actions}, which is too many to search. List some, with "
            "actions=."
        )
    if given is None or not len(checks.sequence("actions", given)):
        raise SterlingError(f"{source.name} has continuous actions. List some, with actions=.")
    vectors = source.actions.encode_all(
        [np.atleast_1d(np.asarray(action)) for action in given], "action"
    )
    low, high = source.actions.bounds()
    if (vectors != np.clip(vectors, low, high)).any():
        raise SterlingError(f"Each of actions must be in {source.actions}.")
    return vectors, Labels.of(map(tuple, vectors.tolist()), "actions")
