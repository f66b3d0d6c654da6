"""A learned model that has been fitted to a log, and is a problem like any other."""

import threading
from typing import Any, NamedTuple, Protocol

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen
from sterling.compiled import Callbacks, arrays_of, bind, kernel
from sterling.errors import SterlingError
from sterling.formats.summaries import Summarized, Summary
from sterling.learned_models.building import BuiltModel
from sterling.learned_models.counts import ENDED, NEXT, NONE, PAIR, SAME_PAIR, Counts
from sterling.learned_models.logged_steps import LoggedSteps
from sterling.learned_models.regression import ENDS, REWARD, RegressionModel, drop_unlikely
from sterling.learned_models.simulator import LearnedDynamics, LearnedSimulator
from sterling.loop.growing import capacity, is_cramped
from sterling.models import MDP
from sterling.models.from_log import draft_of_counts, draft_of_rows, start_of
from sterling.models.log import Log, check_log
from sterling.models.log_data import LogRows
from sterling.models.log_identity import provenance_of
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.models.using_logs import labeled_if_possible, reading_lines
from sterling.simulators.available_actions import integers_of
from sterling.simulators.dynamics import Simulator
from sterling.simulators.live import LiveSource
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.text import plural
from sterling.training.task import Task

_NEVER_SEEN = "The model has never seen that action in that state."


class ModelBuilder(Protocol):
    def build(self, task: Task) -> BuiltModel: ...

    def needs_finite_states(self) -> bool: ...


class ModelPrediction(NamedTuple):
    """What a fitted model expects of one step.

    Attributes
    ----------
    reward : float
        The mean reward.
    next_state : array or dict
        The mean next state or, among finite states, the probability of going on to each.
    terminated : float
        The probability that the episode ends.
    reward_std : float or None
        The standard deviation of the reward, from both noise and the uncertainty of the fit. It is
        None if the model has no such estimate.
    next_state_std : array, dict or None
        The same for each entry of `next_state`.
    """

    reward: float
    next_state: Any
    terminated: float
    reward_std: float | None = None
    next_state_std: Any = None


class _FiniteOutcomes(NamedTuple):
    """A row for each outcome of each pair. A weight is in proportion to its probability."""

    pair: Integers
    next_state: Integers
    ended: Flags
    weight: Floats
    reward: Floats


class FittedModel(Summarized):
    """A model that was learned from a log, as the `fit` of each kind of model returns it.

    Every verb takes it as a problem. What is computed on it is true of the model, and is true of
    the real problem only as far as the model is right.

    For continuous states, a regression predicts the change in the state, and every action must be
    available in every state. The simulator stays within the states' bounds, and its time limit is
    the log's longest episode.

    For up to 1,000 finite states, a regression predicts the probability of each next state. A
    probability under 1% of the largest is dropped as an error of the fit, except by a linear model
    on one-hot states, whose fit is exact.

    Attributes
    ----------
    kind : TableLookup, LinearExpectation, LinearGaussian, GaussianProcess or NeuralModel
        The settings with which it was fitted.
    states, actions : space
        Those of the log.
    discount : float
        The discount of its problem.
    steps : int
        The number of steps that it has learned from.
    name : str
        What summaries call it.
    rng : numpy.random.Generator
        The generator from which `sample` draws.
    provenance : Provenance
        A record of the log's episodes. A policy that is found for the model keeps it, so that
        `evaluate` leaves those episodes out.

    Examples
    --------
    >>> log = sl.collect("random", "forest", steps=3_000, seed=0)
    >>> model = sl.TableLookup().fit(log, discount=0.9)
    >>> model.sample(2, "cut"), sl.solve(model).policy(0)
    ((2.0, 0, False), 'wait')
    """

    def __init__(self, kind: ModelBuilder, log: Log, discount: float | None, seed: int) -> None:
        check_log(log, "fit")
        self.provenance = provenance_of(log)
        if kind.needs_finite_states():
            log = labeled_if_possible(log)
        self.kind = kind
        self.states = log.states
        self.actions = log.actions
        self.discount = SIMULATOR_DISCOUNT if discount is None else checks.discount(discount)
        self.name = f"a {type(kind).__name__} model of {log.name}"
        self.steps = 0
        self.rng = np.random.default_rng(checks.seed(seed))
        self._log = log
        self._seed = seed
        self._task, self._built = self._build()
        self._lock = threading.RLock()
        self._tried_pairs: set[int] = set()
        rows = log.followed().rows
        self._learn_log(rows)
        self._logged: LoggedSteps | None = None
        """A table has only mean rewards, so one that forgets nothing draws from its steps."""
        model = self._built.part
        if isinstance(model, Counts) and model.retention == 1:
            assert isinstance(self.actions, Labels)
            self._logged = LoggedSteps(rows, len(self.actions))

    def _build(self) -> tuple[Task, BuiltModel]:
        source = LiveSource(self.states, self.actions)
        task = Task(source, self.discount, np.zeros(2, np.int64), np.random.default_rng(self._seed))
        return task, self.kind.build(task)

    def _learn_log(self, rows: LogRows) -> None:
        """A last row with no next state repeats its state, and would teach that nothing changes.

        Among continuous states, such rows get the next state that the other rows predict.
        """
        is_repeated = (rows.state == rows.next_state).reshape(len(rows.state), -1).all(axis=1)
        unknown = rows.terminated & is_repeated
        if isinstance(self.states, Labels) or unknown.all() or not unknown.any():
            self._learn(rows)
            return
        self._learn(rows.at(~unknown))
        rows = rows.at(unknown)
        change = self._mean_outputs(rows.state, rows.action)[:, :ENDS]
        next_state = rows.next_state.copy()
        next_state += change
        self._learn(rows._replace(next_state=next_state))

    def _learn(self, rows: LogRows) -> None:
        num_actions = len(self.actions) if isinstance(self.actions, Labels) else 0
        if isinstance(self.states, Labels) and isinstance(self.actions, Labels):
            self._tried_pairs.update(np.unique(rows.state * num_actions + rows.action).tolist())
        every_action = np.arange(num_actions, dtype=INDEX)
        with self._lock, self._task.callbacks:
            while len(rows.reward):
                count = self._make_room(len(rows.reward))
                some = rows.at(slice(count))
                rows = rows.at(slice(count, None))
                bind(
                    _add_steps,
                    self._built.part,
                    some.state,
                    some.action,
                    some.reward,
                    some.next_state,
                    some.terminated,
                    every_action,
                )()
                self.steps += len(some.reward)

    def _make_room(self, steps: int) -> int:
        """Enlarge a table that is filling up, and say how many of the steps surely fit."""
        model = self._built.part
        if not isinstance(model, Counts):
            return steps
        if is_cramped(model):
            model = model.enlarged(2 * capacity(model))
            self._built = BuiltModel(model)
        return model.room()

    def update(
        self,
        state: object,
        action: object,
        reward: float,
        next_state: object,
        terminated: bool = False,
    ) -> None:
        """Add one step. The model is fitted again when it is next used.

        Parameters
        ----------
        state, action : label or array
            Where the step began, and what was done.
        reward : float
            The reward, or the cost if the log has costs.
        next_state : label or array
            Where the step led.
        terminated : bool
            Whether the episode ended there.
        """
        row = LogRows(
            state=self.states.encode_all([state], "state"),
            next_state=self.states.encode_all([next_state], "state"),
            reward=np.array([self._log.sign * checks.number("reward", reward)]),
            terminated=np.array([checks.flag("terminated", terminated)]),
            action=self.actions.encode_all([action], "action"),
            followed=np.ones(1, bool),
            probability=None,
        )
        with self._lock:
            self._learn(row)
            if self._logged is not None:
                self._logged.add(row)

    def _mean_outputs(self, states: Array, actions: Array) -> Floats:
        """A row for each state and action, laid out as the outputs of a `RegressionModel` are."""
        model = self._built.part
        if isinstance(model, Counts):
            pairs = map(model.pair, states, actions)
            return np.array([_counted_outputs(model, pair) for pair in pairs])
        self._built.refit()
        outputs = np.zeros((len(states), len(model.scratch_y)))
        bind(_predict_all, model, states, actions, outputs)()
        if isinstance(self.states, Labels):
            for row in outputs:
                row[:REWARD] /= drop_unlikely(row, model.cutoff) or 1
        return outputs

    def predict(self, state: object, action: object) -> ModelPrediction:
        """What the model expects of one step.

        Parameters
        ----------
        state, action : label or array
            Where the step begins, and what is done.

        Returns
        -------
        ModelPrediction
            The mean `reward` and `next_state`, and the probability that it is `terminated`. Among
            finite states, `next_state` is a dict of probabilities. A model that estimates its
            uncertainty adds `reward_std` and `next_state_std`.
        """
        states = self.states.encode_all([state], "state")
        actions = self.actions.encode_all([action], "action")
        std = None
        with self._lock, self._task.callbacks:
            mean = self._mean_outputs(states, actions)[0]
            model, _, predictive_std = self._built
            if isinstance(model, RegressionModel) and predictive_std is not None:
                std = predictive_std(model.scratch_x)

        next_state_std: dict[object, float] | Floats | None = None
        if isinstance(self.states, Labels):
            possible = np.flatnonzero(mean[:ENDS])
            next_state = {self.states[s]: float(mean[s]) for s in possible}
            if std is not None:
                next_state_std = {self.states[s]: float(std[s]) for s in possible}
        else:
            low, high = self.states.bounds()
            next_state = self.states.decode(np.clip(states[0] + mean[:ENDS], low, high))
            if std is not None:
                next_state_std = std[:ENDS]
        return ModelPrediction(
            reward=float(self._log.sign * mean[REWARD]),
            next_state=next_state,
            terminated=float(np.clip(mean[ENDS], 0, 1)),
            reward_std=None if std is None else float(std[REWARD]),
            next_state_std=next_state_std,
        )

    def sample(self, state: object, action: object) -> tuple[float, Any, bool]:
        """Draw one step, with the noise that the model has learned.

        Parameters
        ----------
        state, action : label or array
            Where the step begins, and what is done.

        Returns
        -------
        tuple
            A reward, a next state, and whether the episode terminated.
        """
        # Each kind of part takes the positions or the vectors of its own spaces.
        here: Any = self.states.encode(state, "state")
        taken: Any = self.actions.encode(action, "action")
        with self._lock, self._task.callbacks:
            self._built.refit()
            if not self._built.part.knows(here, taken):
                raise SterlingError(_NEVER_SEEN)
            if self._logged is not None:
                row = self._logged.draw(here, taken, self.rng)
                reward = float(self._log.sign * row.reward[0])
                return reward, self.states.decode(row.next_state[0]), bool(row.terminated[0])
            step = self._built.part.sample(here, taken, self.rng)
            reward = float(self._log.sign * step.reward)
            return reward, self.states.decode(step.next_state), bool(step.terminated)

    def problem(self) -> MDP | Simulator:
        """The model as it is now, which later updates do not change.

        Returns
        -------
        MDP or Simulator
            An `MDP` if the states are finite, and otherwise a `Simulator`.
        """
        if not isinstance(self.states, Labels):
            return self._as_simulator()
        if not isinstance(self.actions, Labels):
            raise SterlingError(
                "To be a problem, a model with finite states needs finite actions too."
            )
        return self._as_mdp(self.states, self.actions)

    def _as_mdp(self, states: Labels, actions: Labels) -> MDP:
        log = self._log
        with self._lock, self._task.callbacks:
            evidence = plural(self.steps, "step")
            if self._logged is not None:
                draft, counts = draft_of_rows(states, actions, self._logged.rows(), log.sign)
            else:
                outcomes = self._outcomes(len(states), len(actions))
                outcomes = outcomes._replace(reward=log.sign * outcomes.reward)
                draft, _ = draft_of_counts(states, actions, *outcomes)
                counts = None
        draft = draft.with_notes(reading_lines(log))
        return MDP.from_draft(
            draft,
            self.discount,
            start_of(log),
            log.sign < 0,
            name=self.name,
            evidence=evidence,
            provenance=self.provenance,
            counts=counts,
        )

    def _outcomes(self, num_states: int, num_actions: int) -> _FiniteOutcomes:
        model = self._built.part
        if isinstance(model, Counts):
            kept = np.flatnonzero(model.weights[: model.used[0]])
            links = model.links[kept]
            return _FiniteOutcomes(
                pair=links[:, PAIR],
                next_state=links[:, NEXT],
                ended=links[:, ENDED] > 0,
                weight=model.weights[kept],
                reward=model.rewards[kept],
            )
        pairs = np.array(sorted(self._tried_pairs))
        states, actions = np.divmod(pairs, num_actions)
        outputs = self._mean_outputs(states, actions)
        row, column = np.nonzero(outputs[:, :REWARD])
        ended = column == num_states
        return _FiniteOutcomes(
            pair=pairs[row],
            next_state=np.where(ended, states[row], column),
            ended=ended,
            weight=outputs[row, column],
            reward=outputs[row, REWARD],
        )

    def _as_simulator(self) -> LearnedSimulator:
        log = self._log
        with self._lock, self._task.callbacks:
            self._built.refit()
            learned = {path: a.copy() for path, a in arrays_of(self._built.part, "model").items()}
        starts = frozen(log.rows.state[log.offsets[:-1]])
        first_action = integers_of(self.actions).start if isinstance(self.actions, Labels) else 0
        kept_alive = Callbacks()  # A part holds only the addresses of its callbacks.

        def new_dynamics() -> LearnedDynamics:
            task, built = self._build()
            assert isinstance(built.part, RegressionModel)
            for path, array in arrays_of(built.part, "model").items():
                array[...] = learned[path]
            kept_alive.calls += task.callbacks.calls
            return LearnedDynamics(built.part, starts, first_action, log.sign)

        return LearnedSimulator(
            new_dynamics(),
            self.states,
            self.actions,
            max_episode_steps=int(log.lengths.max()),
            discount=self.discount,
            name=self.name,
            minimize=log.sign < 0,
            new_dynamics=new_dynamics,
            provenance=self.provenance,
        )

    def _summary(self) -> Summary:
        facts = {"fitted to": plural(self.steps, "step"), "discount": self.discount}
        return Summary(f"Learned model: {self.name}", facts | reading_lines(self._log))


def _counted_outputs(model: Counts, pair: int) -> Floats:
    """The probability of going on to each state, that of ending, and the mean reward."""
    at = model.by_pair[pair]
    if at == NONE:
        raise SterlingError(_NEVER_SEEN)
    outputs = np.zeros(len(model.by_next) + 2)
    while at != NONE:
        link = model.links[at]
        probability = model.weights[at] / model.totals[pair]
        outputs[ENDS if link[ENDED] else link[NEXT]] += probability
        outputs[REWARD] += probability * model.rewards[at]
        at = link[SAME_PAIR]
    return outputs


@kernel
def _add_steps(
    model: Counts | RegressionModel,
    state: Array,
    action: Array,
    reward: Floats,
    next_state: Array,
    terminated: Flags,
    every_action: Integers,
) -> None:
    for i in range(len(reward)):
        discount = 0.0 if terminated[i] else 1.0
        step = Transition(
            state[i], action[i], reward[i], discount, next_state[i], every_action, False, False
        )
        model.add(step)


@kernel
def _predict_all(model: RegressionModel, states: Array, actions: Array, out: Floats) -> None:
    for row in range(len(states)):
        model.predict(states[row], actions[row])
        for j in range(out.shape[1]):
            out[row, j] = model.scratch_y[j]
