"""A learned model that has been fitted to a log, and is a problem like any other."""

import dataclasses
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import INDEX, Array, Floats, Integers, frozen
from sterling.compiled import Callbacks, arrays_of, bind, kernel, part
from sterling.errors import SterlingError
from sterling.learned_models import counts
from sterling.learned_models.kind import Built, ModelKind
from sterling.learned_models.regression import Regressed, weigh
from sterling.loop.growing import capacity, is_cramped
from sterling.models import MDP
from sterling.models.from_log import draft_of_counts, start_of
from sterling.models.log import Log, LogRows, check_log
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.dynamics import Simulator
from sterling.simulators.live import LiveSource
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.text import plural, summary
from sterling.training.task import Task


class Prediction(NamedTuple):
    """`next_state` is the mean or, among finite states, a dict of the chances of going on to each.

    `terminated` is a chance. The deviations count noise and doubt, where the model has them.
    """

    reward: float
    next_state: Any
    terminated: float
    reward_std: float | None = None
    next_state_std: Any = None


@kernel
def _absorb(model: Any, rows: Any, actions: Integers) -> None:
    state, action, reward, after, ended = rows
    for i in range(len(reward)):
        discount = 1.0 - ended[i]
        model.add(
            Transition(state[i], action[i], reward[i], discount, after[i], actions, False, False)
        )


@kernel
def _expect(model: Regressed, states: Array, actions: Array, out: Floats) -> None:
    for row in range(len(states)):
        model.expect(states[row], actions[row])
        for j in range(out.shape[1]):
            out[row, j] = model.scratch_y[j]


class FittedModel:
    def __init__(self, kind: ModelKind, log: Log, discount: Any, seed: int) -> None:
        check_log(log, "fit")
        self.kind, self.states, self.actions, self._log = kind, log.states, log.actions, log
        self.discount = SIMULATOR_DISCOUNT if discount is None else checks.discount(discount)
        self.name, self.steps = f"a {type(kind).__name__} model of {log.name}", 0
        self.rng, self._seed = np.random.default_rng(checks.seed(seed)), seed
        self._task, self._built = self._build()
        self._lock = threading.RLock()
        self._pairs: set[int] = set()
        self._add(self._completed(log.followed().rows))

    def _completed(self, rows: LogRows) -> LogRows:
        """A last row with no next state would teach that nothing changes, so it gets a guess."""
        blind = rows.terminated & (rows.state == rows.next_state).reshape(len(rows.state), -1).all(
            axis=1
        )
        if isinstance(self.states, Labels) or blind.all() or not blind.any():
            return rows
        self._add(rows.at(~blind))
        after = rows.next_state.copy()
        after[blind] += self._outputs(rows.state[blind], rows.action[blind])[:, :-2]
        return rows._replace(next_state=after).at(blind)

    def _build(self) -> tuple[Task, Built]:
        source, rng = LiveSource(self.states, self.actions), np.random.default_rng(self._seed)
        task = Task(source, self.discount, np.zeros(2, np.int64), rng)
        return task, self.kind.build(task)

    def _add(self, rows: LogRows) -> None:
        if isinstance(self.states, Labels) and isinstance(self.actions, Labels):
            self._pairs.update(np.unique(rows.state * len(self.actions) + rows.action).tolist())
        everything = np.arange(len(getattr(self.actions, "items", ())), dtype=INDEX)
        with self._lock, self._task.callbacks:
            while len(rows.reward):
                model = self._built.part
                if isinstance(model, counts.Counts) and is_cramped(model):
                    self._built = Built(model := model.enlarged(2 * capacity(model)))
                count = model.room() if isinstance(model, counts.Counts) else len(rows.reward)
                some, rows = rows.at(slice(count)), rows.at(slice(count, None))
                bind(_absorb, model, tuple(some[:5]), everything)()
                self.steps += len(some.reward)

    def update(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False
    ) -> None:
        """Add one step. The model is fitted again when it is next used."""
        here, there = (self.states.encode_all([one], "state") for one in (state, next_state))
        paid = np.array([self._log.sign * checks.number("reward", reward)])
        flags = np.array([checks.flag("terminated", terminated)]), np.ones(1, bool)
        self._add(
            LogRows(here, self.actions.encode_all([action], "action"), paid, there, *flags, None)
        )

    def _outputs(self, states: Array, actions: Array) -> Floats:
        """As `Regressed` lays them out."""
        model = self._built.part
        if isinstance(model, counts.Counts):
            out, at = (
                np.zeros((1, len(model.by_next) + 2)),
                model.by_pair[pair := model.pair(states[0], actions[0])],
            )
            if at == counts.NONE:
                raise SterlingError("The model has never seen that action in that state.")
            while at != counts.NONE:
                link, chance = model.links[at], model.weights[at] / model.totals[pair]
                out[0, [-2 if link[counts.ENDED] else link[counts.NEXT], -1]] += (
                    chance,
                    chance * model.rewards[at],
                )
                at = link[counts.SIBLING]
            return out
        self._built.refit()
        out = np.zeros((len(states), len(model.scratch_y)))
        bind(_expect, model, states, actions, out)()
        for row in out if isinstance(self.states, Labels) else []:
            row[:-1] /= weigh(row, model.ripple) or 1
        return out

    def predict(self, state: Any, action: Any) -> Prediction:
        here = self.states.encode_all([state], "state")
        with self._lock, self._task.callbacks:
            y, spread = (
                self._outputs(here, self.actions.encode_all([action], "action"))[0],
                self._built.spread,
            )
            std = None if spread is None else spread(self._built.part.scratch_x)
        reward, ended = float(self._log.sign * y[-1]), float(np.clip(y[-2], 0, 1))
        spreads: Any
        if isinstance(self.states, Labels):
            after = {self.states[s]: float(y[s]) for s in np.flatnonzero(y[:-2])}
            spreads = (
                None
                if std is None
                else {self.states[s]: float(std[s]) for s in np.flatnonzero(y[:-2])}
            )
        else:
            after = self.states.decode(np.clip(here[0] + y[:-2], *self.states.bounds()))
            spreads = None if std is None else std[:-2]
        return Prediction(reward, after, ended, None if std is None else float(std[-1]), spreads)

    def sample(self, state: Any, action: Any) -> tuple[float, Any, bool]:
        """A reward, a next state, and whether the episode terminated."""
        here, taken = self.states.encode(state, "state"), self.actions.encode(action, "action")
        with self._lock, self._task.callbacks:
            self._built.refit()
            if not self._built.part.knows(here, taken):
                raise SterlingError("The model has never seen that action in that state.")
            reward, after, ended, _ = self._built.part.sample(here, taken, self.rng)
            return float(self._log.sign * reward), self.states.decode(after), bool(ended)

    def problem(self) -> MDP | Simulator:
        """The model as it is now: an `MDP` where it is finite, and otherwise a `Simulator`."""
        log = self._log
        with self._lock, self._task.callbacks:
            if isinstance(self.states, Labels) and isinstance(self.actions, Labels):
                pair, after, ended, count, reward = self._outcomes(
                    len(self.states), len(self.actions)
                )
                draft = draft_of_counts(
                    self.states, self.actions, pair, after, ended, count, log.sign * reward
                )
                details = {"name": self.name, "evidence": plural(self.steps, "step")}
                return MDP.from_draft(draft, self.discount, start_of(log), log.sign < 0, **details)
            if isinstance(self.states, Labels):
                raise SterlingError(
                    "To be a problem, a model with finite states needs finite actions too."
                )
            self._built.refit()
            arrays = {n: a.copy() for n, a in arrays_of(self._built.part, "model").items()}
        starts, callbacks = frozen(log.rows.state[log.offsets[:-1]]), Callbacks()

        def dynamics() -> _Sampling:
            task, built = self._build()
            for name, array in arrays_of(built.part, "model").items():
                array[...] = arrays[name]
            first = getattr(getattr(self.actions, "items", None), "start", 0)
            callbacks.calls += task.callbacks.calls
            return _Sampling(built.part, starts, first, log.sign)

        limit = int(log.lengths.max())
        return LearnedSimulator(
            dynamics(),
            self.states,
            self.actions,
            None,
            limit,
            self.discount,
            self.name,
            minimize=log.sign < 0,
            make=dynamics,
        )

    def _outcomes(self, size: int, width: int) -> tuple[Array, ...]:
        model = self._built.part
        if isinstance(model, counts.Counts):
            kept = np.flatnonzero(model.weights[: model.used[0]])
            pair, after, ended = model.links[kept, :3].T
            return pair, after, ended > 0, model.weights[kept], model.rewards[kept]
        pairs = np.array(sorted(self._pairs))
        y = self._outputs(*np.divmod(pairs, width))
        row, column = np.nonzero(y[:, :-1])
        ended = column == size
        return (
            pairs[row],
            np.where(ended, pairs[row] // width, column),
            ended,
            y[row, column],
            y[row, -1],
        )

    def __repr__(self) -> str:
        facts = {"fitted to": plural(self.steps, "step"), "discount": self.discount}
        return summary(f"Learned model: {self.name}", facts)


@part
def _position(like: Array, action: Any, first: int) -> Any:
    if like.ndim == 1:
        return (action - first,)
    return (action,)


@part
class _Sampling(NamedTuple):
    model: Regressed
    starts: Floats
    first_action: int
    sign: float

    def start(self, out: Floats, rng: Generator) -> None:
        chosen = self.starts[int(rng.random() * len(self.starts))]
        for i in range(len(out)):
            out[i] = chosen[i]

    def sample(self, state: Floats, action: Any, out: Floats, rng: Generator) -> tuple[float, bool]:
        taken = _position(self.model.scratch_action, action, self.first_action)[0]
        outcome = self.model.sample(state, taken, rng)
        for i in range(len(out)):
            out[i] = outcome.next_state[i]
        return self.sign * outcome.reward, outcome.terminated


@dataclass(frozen=True)
class LearnedSimulator(Simulator):
    make: Callable[[], Any] = lambda: None

    def fresh(self) -> Simulator:
        return dataclasses.replace(self, dynamics=self.make())
