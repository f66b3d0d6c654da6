"""What an agent is told about the problem, and the makers of its parts."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.compiled import Callbacks
from sterling.errors import SterlingError
from sterling.functions import Convolutional, Linear, Network, Table, Tiles
from sterling.functions.encoding import OneHot
from sterling.functions.kinds import Basis
from sterling.functions.networks.batch import Batch, Shallow, plain_weights
from sterling.functions.networks.kinds import Architecture, Neural, is_image
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.values import NetworkValues
from sterling.functions.snapshots import LinearSnapshot, NetworkSnapshot, Snapshot
from sterling.functions.values import Offline, Values
from sterling.loop.episode import Episode
from sterling.models import MDP
from sterling.models.draft import Draft
from sterling.models.following import match
from sterling.policies.forms import as_policy, is_named
from sterling.policies.given import Called, GivenChoice, Tabulated, even
from sterling.policies.schedules import Rate, Schedule, check_rate, counts_visits, rate_of
from sterling.policies.uniform import UniformPolicy
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source
from sterling.spaces import Labels, Space
from sterling.spaces.alignment import aligned, is_pandas

Kind: TypeAlias = Table | Linear | Neural


def check_function(name: str, function: Any) -> None:
    if not isinstance(function, Kind | None):
        raise SterlingError(
            f"{name} must be Table(), Linear(...) or Network(...), not {function!r:.80}."
        )


@dataclass
class Task:
    source: Source
    discount: float
    clock: Integers
    rng: np.random.Generator
    """For first weights."""
    leader: "Task | None" = None
    """The task whose batches this one's share their weights with, in the order of their making."""
    shared: list[tuple[Optimizer, Floats, Any]] = field(default_factory=list)
    """For each batch: its optimizer, its unit and its architecture."""
    callbacks: Callbacks = field(default_factory=Callbacks)
    tables: dict[int, Floats] = field(default_factory=dict)
    """By its id, each policy among the settings as an array, which a file can hold."""
    ratios: Floats | None = None
    """On a log, the importance ratio of each row."""
    _bases: dict[int, tuple[Linear, Basis]] = field(default_factory=dict)

    @property
    def states(self) -> Space:
        return self.source.states

    @cached_property
    def actions(self) -> Labels:
        if not isinstance(self.source.actions, Labels):
            raise SterlingError(
                f"This agent needs a finite action space, and {self.source.actions} is continuous "
                "or too large. Use PPO, or make it discrete, as Gymnasium's DiscretizeAction does."
            )
        return self.source.actions

    @property
    def model(self) -> MDP | None:
        return self.source.model

    @property
    def is_logged(self) -> bool:
        """Whether the steps come from a log, whatever the agent chooses."""
        return isinstance(self.source, LogSource)

    @property
    def is_finite(self) -> bool:
        return isinstance(self.states, Labels)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions, where both are finite."""
        return self._checked(self.basis(Table()).size, len(self.actions))

    @staticmethod
    def _checked(rows: int, columns: int) -> tuple[int, int]:
        what = f"A table of {rows:,} by {columns:,} weights"
        checks.fits_in_memory(what, 40 * rows * columns, "Use coarser spaces, or features.")
        return rows, columns

    def function(self, chosen: Kind | None, activation: str | None = None) -> Kind:
        """Unless the user has chosen: a table on a finite space, and otherwise tiles or, for an
        agent that names an `activation`, a network.
        """
        if chosen is None and activation is not None and not self.is_finite:
            return Convolutional() if is_image(self.states) else Network(activation=activation)
        return chosen or self._default_function

    @cached_property
    def _default_function(self) -> Table | Linear:
        if isinstance(self.states, Labels):
            features = getattr(self.model, "features", None)
            return Table() if features is None else Linear(features)
        # About as many tiles in all, however many dimensions there are.
        return Linear(Tiles(16, min(10, max(2, round(200 ** (1 / self.states.size))))))

    def basis(self, function: Kind | None) -> Basis:
        function = self.function(function)
        if isinstance(function, Neural):
            raise SterlingError("This method is for a table or linear features, not a network.")
        if isinstance(function, Table):
            return function.basis(self.states, self.callbacks)
        if id(function) not in self._bases:
            self._bases[id(function)] = function, function.basis(self.states, self.callbacks)
        return self._bases[id(function)][1]

    def rate(self, schedule: Schedule, columns: int | None = None) -> Rate:
        check_rate("A rate", schedule, math.inf)
        if not counts_visits(schedule):
            return rate_of(schedule, 0, 0, self.clock)
        if not isinstance(self.states, Labels):
            raise SterlingError(
                f"{schedule} counts visits to states, which needs a finite observation space. "
                "Count per='step' or per='episode'."
            )
        return rate_of(
            schedule, *self._checked(len(self.states), columns or len(self.actions)), self.clock
        )

    def action_values(
        self, step_size: Schedule, initial_value: Any = 0.0, function: Any = None
    ) -> Any:
        return self._values(len(self.actions), step_size, initial_value, function, False)

    def state_values(
        self, step_size: Schedule, initial_value: Any = 0.0, function: Any = None
    ) -> Any:
        return self._values(1, step_size, initial_value, function, False)

    def preferences(self, columns: int, step_size: Schedule, initial: Any, function: Kind) -> Any:
        """The outputs from which a distribution makes a policy."""
        return self._values(columns, step_size, initial, function, True)

    def _values(
        self, columns: int, step_size: Schedule, initial: Any, function: Any, preferences: bool
    ) -> Values | NetworkValues:
        if isinstance(function, Neural):
            network = self.batch(function, columns, 1, step_size, initial, preferences=preferences)
            return NetworkValues(network, np.zeros(columns))
        basis = self.basis(function)
        weights = self._start(basis, columns, initial, preferences)
        return Values.of(basis.encoding, weights, self.rate(step_size, columns))

    def _start(self, basis: Basis, columns: int, initial: Any, preferences: bool) -> Floats:
        """`initial` is every state's value, or an array of weights. Rules always maximize."""
        name = "initial_preference" if preferences else "initial_value"
        shape, start = (
            self._checked(basis.size, columns),
            self._in_order(name, initial, basis, columns),
        )
        if start.shape not in [(), shape[:1], shape]:
            raise SterlingError(
                f"{name} has shape {start.shape}. It must be a number, or weights of shape "
                f"{shape[:1]} or {shape}."
            )
        if start.ndim == 0 and start != 0:
            if basis.constant is None:
                raise SterlingError(
                    f"These features cannot give all states the same value. Give {name} as an "
                    f"array of {basis.size:,} weights."
                )
            start = start * basis.constant
        weights, sign = np.zeros(shape), 1 if preferences else self.source.sign
        if start.any():
            weights += sign * (start[:, None] if start.ndim == 1 else start)
        return weights

    def _in_order(self, name: str, initial: Any, basis: Basis, columns: int) -> Floats:
        """Weights as an array. Only those of a table have labels for a pandas object to match."""
        if not is_pandas(initial):
            return checks.floats(name, initial)
        actions = self.actions if columns > 1 and isinstance(self.actions, Labels) else None
        if isinstance(basis.encoding, OneHot) and isinstance(self.states, Labels):
            return aligned(name, initial, self.states, actions)
        return aligned(name, initial, Labels(range(basis.size)), actions)

    def batch(
        self,
        function: Kind,
        columns: int,
        rows: int,
        step_size: Schedule,
        initial: Any,
        *,
        preferences: bool = False,
        dueling: bool = False,
        linear_optimizer: str = "sgd",
    ) -> Batch:
        """A function for up to so many `rows` at once. A policy's network starts nearly even."""
        check_rate("step_size", step_size, math.inf, timed=True)
        each = self.states.buffer(1).nbytes + 8 * columns + 50
        checks.fits_in_memory(f"A batch of {rows:,} states", rows * each, "Make it smaller.")
        architecture: Architecture | Shallow
        if isinstance(function, Neural):
            if np.ndim(initial):
                raise SterlingError("With a network, the initial value must be one number.")
            architecture, settings = (
                function.architecture(self.states),
                (function.optimizer, function.clip),
            )
            size = 8 * architecture.size(rows, columns + dueling)
            checks.fits_in_memory("This network", size, "Make it or its batches smaller.")
            body, head = architecture.initial(
                columns + dueling, 0.01 if preferences else 0.1, self.rng
            )
            head[-1] = initial * (1 if preferences else self.source.sign)
        else:
            basis, settings = self.basis(function), (linear_optimizer, None)
            architecture, body = Shallow(self.states, basis.encoding), np.zeros(0)
            head = self._start(basis, columns, initial, preferences)
            head = np.column_stack([head, head.mean(axis=1)]) if dueling else head
        own = Optimizer.of(*settings, np.concatenate([body, head.ravel()]))
        self.shared.append((own, np.ones(1), architecture))
        if self.leader is not None:
            led, _, _ = self.shared[-1] = self.leader.shared[len(self.shared) - 1]
            own = led._replace(scratch_gradient=own.scratch_gradient)
        batch = Batch.of(architecture, own, head.shape, rows, self.rate(step_size), self.callbacks)
        return batch._replace(dueling=dueling, unit=self.shared[-1][1], place=len(self.shared) - 1)

    def snapshot(self, function: Any) -> Snapshot:
        """Of any function that was made here, or of an (S, A) array."""
        function = function.values if isinstance(function, Offline) else function
        function = function.network if isinstance(function, NetworkValues) else function
        if isinstance(function, Values):
            return LinearSnapshot(function.features, function.weights, self.callbacks)
        if not isinstance(function, Batch):
            return LinearSnapshot(OneHot(len(function)), np.array(function), self.callbacks)
        architecture, weights = self.shared[function.place][2], plain_weights(function)
        head = len(function.scratch_head), function.columns()
        if isinstance(architecture, Shallow):
            return LinearSnapshot(architecture.features, weights.reshape(head), self.callbacks)
        return NetworkSnapshot(architecture, weights, head)

    def refuse_games(self, method: str) -> None:
        if self.source.is_game:
            raise SterlingError(f"{method} is for one player, and {self.source.name} has two.")

    def episode(self, latest: int | None = None) -> Episode:
        """A memory of the whole episode under way, or of its `latest` steps."""
        return Episode.of(self.states, latest)

    def available(self) -> Flags:
        """The actions that are a real choice, (S, A), as far as is known before learning."""
        if self.model is None:
            return np.ones(self.shape, bool)
        available = self.model.available
        return available & ((available.sum(axis=1) > 1) & ~self.model.terminal)[:, None]

    def chances(self, policy: Any) -> Floats:
        """A policy on a finite space as an (S, A) array."""
        if id(policy) not in self.tables:
            model = self.model or _free_choice(self.states, self.actions)
            given = as_policy(policy, model.states, model.actions)
            self.source.check_policy(given)
            matched = match(given, model.states, model.actions, model.transitions)
            # Without a model, it is known only that a policy must be defined somewhere.
            if matched.undefined.any() if self.model else matched.undefined.all():
                model.under(given)
            self.tables[id(policy)] = model.by_state_and_action(matched.weights, 0.0)
        return self.tables[id(policy)]

    def choice(self, given: object, step: Integers | None = None) -> GivenChoice:
        """Any form of policy, as a part. `step` is a one-item array of the episode's steps."""
        if is_named(given, "random") or isinstance(given, UniformPolicy):
            return even(len(self.actions))
        policy = as_policy(given, self.states, self.actions)
        timed = step is not None and policy.depends_on_step
        if self.is_finite and not self.is_asked(given) and not timed:
            return GivenChoice(Tabulated(frozen(self.chances(given))))
        state = self.states.buffer(1)
        mask = np.zeros(len(self.actions), bool)
        chances = np.zeros(len(self.actions))

        def ask(_: int) -> None:
            observation = self.states.decode(state[0])
            shown = mask.copy() if policy.depends_on_mask else None
            now = None if step is None else int(step[0])
            chances[:] = policy.probabilities_over(self.actions, observation, shown, now)

        return GivenChoice(Called(self.callbacks.add(ask), state, mask, chances))

    def is_asked(self, given: object) -> bool:
        """Whether a function must be called at each step, because its answers cannot be listed."""
        if not callable(given):
            return False
        if not self.is_finite:
            return True
        return self.model is None and as_policy(given, self.states, self.actions).depends_on_mask


def _free_choice(states: Any, actions: Labels) -> MDP:
    """A stand-in for matching policies by label, in which every action is there and matters."""
    what = f"A policy over {len(states):,} states and {len(actions):,} actions"
    checks.fits_in_memory(what, 100 * len(states) * len(actions), "Use coarser spaces.")
    state, action = np.divmod(np.arange(len(states) * len(actions)), len(actions))
    outcomes, sure = np.arange(len(state) + 1), np.ones(len(state))
    draft = Draft(states, actions, state, action, outcomes, state, sure, 1.0 + action, False)
    return MDP.from_draft(draft, None, None, False)
