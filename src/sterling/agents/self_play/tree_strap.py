"""TreeStrap, TD-leaf and TD-root: learning state values from alpha-beta search."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from numpy.random import Generator

from sterling import checks
from sterling.agents.settings import Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.loop.diagnostics import Diagnostic
from sterling.policies.exploration import Behavior, State
from sterling.policies.schedules import Schedule, Visits
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.learned import Learned
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, if_changed
from sterling.tree_search.forward import AlphaBeta
from sterling.tree_search.observers import InteriorNodes, Leaves, NoObserver, PrincipalLeaves
from sterling.tree_search.searcher import Searcher
from sterling.tree_search.value_search import (
    ValueSearch,
    has_chance,
    searched_source,
    value_search,
)

VARIANTS = ("treestrap", "td_root", "td_leaf")

_MAX_DEPTH = 1_000
_MOST_NODES = 2**16
_MOST_NODE_BYTES = 2**25
"""Ours: of a search with more interior nodes, TreeStrap learns from those that came last."""
_LEAVES_PER_CHUNK = 2**22
"""Ours: the loop pauses for Ctrl-C before its searches can have had more leaves."""


@dataclass(frozen=True, kw_only=True)
class TreeStrap(Control):
    """TreeStrap, TD-leaf and TD-root: state values that learn from the search that they guide.

    Before each move, alpha-beta looks `depth` moves ahead, with V at its leaves. That gives v₊(s),
    the minimax value, or a bound on it, for each interior node s. Each variant then moves the value
    of some states y toward a target, by w ← w + α [target − V(y)] ∇V(y):

        treestrap   y is every interior node            the target is v₊(y)
        td_root     y is S                              the target is R + γ v₊(S′)
        td_leaf     y ends S's principal variation      the target is R + γ v₊(S′), as seen from y

    It needs a game, a model or a simulator to search in. The learner's policy searches too.

    Notes
    -----
    TD-root and TD-leaf make at most one update for each move, and none after an exploratory move.
    TD-leaf learns only the values of leaves, so it learns nothing from a variation that ends the
    game. After a chance event, its variation follows one outcome, which is drawn at random.

    TreeStrap learns from the last 65,536 interior nodes of a larger search, or from fewer if they
    would fill 32 MB.

    A model's outcomes are all followed. A game counts as having chance if 1,000 random moves draw a
    random number. If its chance events are rarer, training draws one outcome of each move.

    References
    ----------
    Veness, Silver, Uther and Blair (2009). Baxter, Tridgell and Weaver (1998). Samuel (1959).
    Silver, lecture 10.
    """

    variant: str = setting("treestrap", "Which states learn: 'treestrap', 'td_root' or 'td_leaf'.")
    depth: int = setting(2, "How many moves each search looks ahead, counting both players'.")
    samples: int = setting(
        8, "How many outcomes of each move are drawn, in a game or a simulator that has chance."
    )

    default_activation: ClassVar[str | None] = "relu"
    # Ours, from connect four. A move makes many updates, and random moves vary the positions.
    network_step: ClassVar[Schedule] = Visits(scale=50_000, per="step", start=2e-4)
    fitted_epsilon: ClassVar[Schedule] = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("variant", self.variant, VARIANTS)
        checks.number("depth", checks.count("depth", self.depth), 1, _MAX_DEPTH)
        checks.count("samples", self.samples)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        source = searched_source(task.source)
        if source is None or "samples" not in changed_settings(self):
            return
        fix = "Leave it out."
        if not isinstance(source, DynamicsSource):
            because = "it follows every outcome of a model"
            yield from if_changed(self, "samples", because=because, fix=fix)
        elif not has_chance(source):
            because = f"random play met no chance in {source.name}"
            yield from if_changed(self, "samples", because=because, fix=fix, refused=False)

    def build(self, task: Task) -> "Rule":
        source = searched_source(task.source)
        if source is None and task.source.simulator is not None:
            raise SterlingError(
                f"TreeStrap searches from the true state, and {task.source.name} does not allow "
                "that. Give a game, a model or a Simulator, or use an agent such as DQN."
            )
        v = task.state_values(self.alpha(task), self.initial_value, self.chosen(task))
        behavior = self.new_behavior(task)
        loss = task.diagnostic("search_loss")
        updates = task.diagnostic("updates")
        if source is None:
            return WithoutModel(v, behavior)

        depth = int(self.depth)
        is_sampled = isinstance(source, DynamicsSource) and has_chance(source)
        samples = int(self.samples) if is_sampled else 1
        if self.variant == "td_root":
            search = value_search(task, source, v, depth, samples, NoObserver(0))
            return TDRootRule(v, behavior, search, loss, updates)
        if self.variant == "td_leaf":
            leaves = PrincipalLeaves.of(task.states, len(task.actions), depth)
            search = value_search(task, source, v, depth, samples, leaves)
            leaf = Leaves.of(task.states, 1)
            return TDLeafRule(v, behavior, search, leaves.by_action, leaf, loss, updates)
        capacity = min(_MOST_NODES, _MOST_NODE_BYTES // task.states.buffer(1).nbytes + 1)
        nodes = InteriorNodes.of(task.states, capacity)
        search = value_search(task, source, v, depth, samples, nodes)
        return TreeStrapRule(v, behavior, search, nodes, loss, updates)

    def learned(self, rule: "Rule") -> Values | NetworkValues:
        return rule.v

    def learns_q(self, rule: "Rule") -> bool:
        return False

    def steps_to_pause(self, rule: "Rule") -> int:
        if isinstance(rule, WithoutModel):
            return super().steps_to_pause(rule)
        return max(1, _LEAVES_PER_CHUNK // rule.scratch_search.most_leaves())

    def searching_policy(self, learned: Learned) -> Searcher:
        source = searched_source(learned.task.source)
        if source is None:
            raise SterlingError(
                f"TreeStrap acts by searching, and this learner has no model of "
                f"{learned.task.source.name}. Give it one with load(path, problem=...)."
            )
        samples = self.samples if source.model is None else AlphaBeta.samples
        planner = AlphaBeta(depth=self.depth, value=learned, samples=samples)
        return Searcher(planner, source.another(), seed=0, discount=learned.task.discount)


@part
class TreeStrapRule(NamedTuple):
    v: Values | NetworkValues
    behavior: Behavior
    scratch_search: ValueSearch
    scratch_nodes: InteriorNodes
    loss: Diagnostic
    updates: Diagnostic

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.scratch_search.at(state, actions, rng), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """V(y) → v₊(y) for each interior node y. A bound is a target only if V(y) breaks it."""
        nodes = self.scratch_nodes
        updates = 0
        for y in range(nodes.size()):
            value = self.v.value(nodes.states[y], 0)
            target = min(max(value, nodes.low[y]), nodes.high[y])
            self.loss.add((target - value) ** 2 / 2)
            if target != value:
                self.v.move_toward(nodes.states[y], 0, target)
                updates += 1
        self.updates.add(updates)


@part
def _searched_target(search: ValueSearch, step: Transition, rng: Generator) -> float:
    """R + γ v₊(S′)"""
    if step.discount == 0:
        return step.reward
    return step.reward + step.discount * search.value(step.next_state, step.next_actions, rng)


@part
class TDRootRule(NamedTuple):
    v: Values | NetworkValues
    behavior: Behavior
    scratch_search: ValueSearch
    loss: Diagnostic
    updates: Diagnostic

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.scratch_search.at(state, actions, rng), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """V(S) → R + γ v₊(S′), unless the move was exploratory."""
        learns = self.scratch_search.was_best(step.action)
        self.updates.add(1.0 if learns else 0.0)
        if learns:
            target = _searched_target(self.scratch_search, step, rng)
            self.loss.add((target - self.v.value(step.state, 0)) ** 2 / 2)
            self.v.move_toward(step.state, 0, target)


@part
class TDLeafRule(NamedTuple):
    v: Values | NetworkValues
    behavior: Behavior
    scratch_search: ValueSearch
    scratch_leaves: Leaves
    """The leaf of each action's principal variation, in the latest search."""
    scratch_leaf: Leaves
    """One row, which keeps that of the move through the search from S′."""
    loss: Diagnostic
    updates: Diagnostic

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.scratch_search.at(state, actions, rng), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """w ← w + α [R + γ v₊(S′) − v₊(S)] ∇v₊(S), where ∇v₊(S) = ±γ^depth ∇V(leaf)

        Nothing is learned from an exploratory move, or from a variation that ends the episode.
        """
        search = self.scratch_search
        self.scratch_leaf.take(0, self.scratch_leaves, step.action)
        leaf = self.scratch_leaf.states[0]
        weight = self.scratch_leaf.weights[0]
        learns = search.was_best(step.action) and weight != 0
        self.updates.add(1.0 if learns else 0.0)
        if learns:
            now = search.latest_q(step.action)
            error = _searched_target(search, step, rng) - now
            self.loss.add(error**2 / 2)
            self.v.move_toward(leaf, 0, self.v.value(leaf, 0) + weight * error)


@part
class WithoutModel(NamedTuple):
    """The rule of a learner that was loaded without its problem. It only holds what was learned."""

    v: Values | NetworkValues
    behavior: Behavior

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        if len(actions) > 0:  # The compiler needs a path that returns an action.
            raise SterlingError(
                "TreeStrap acts by searching, so it cannot learn live. Train it on a game, a model "
                "or a Simulator."
            )
        return 0

    def learn(self, step: Transition, rng: Generator) -> None:
        pass


Rule: TypeAlias = TreeStrapRule | TDRootRule | TDLeafRule | WithoutModel
