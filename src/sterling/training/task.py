"""What an agent's `build` is given."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling.arrays import Floats, Integers
from sterling.compiled import Callbacks
from sterling.errors import SterlingError
from sterling.functions.kinds import Basis
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.snapshots import Snapshot
from sterling.loop.diagnostics import Diagnostic, IterationReports
from sterling.loop.episode import Episode
from sterling.policies.given import GivenChoice
from sterling.policies.schedules import Rate, Schedule
from sterling.simulators.source import Source
from sterling.training.function_factory import FunctionFactory, FunctionKind, Outputs
from sterling.training.given_policies import GivenPolicies
from sterling.training.monitoring import Watched
from sterling.training.problem_info import ProblemInfo
from sterling.training.snapshots import LearnedFunction, take_snapshot


class Task(ProblemInfo):
    """What an agent's `build` is given: facts about the problem, and makers of the rule's parts.

    The parts that a task makes work in compiled code, are saved with the learner, and suit the
    problem's spaces. They take actions and finite states as positions, from 0, and other states as
    vectors. Their values are rewards, even where the problem has costs. Sterling makes the task,
    so you never call this class.

    Attributes
    ----------
    discount : float
        The discount γ of this run.
    states : Space
        The observation space. `states.buffer(n)` is an array with room for n states.
    actions : Labels
        The labels of the actions, which must be finite. `len(actions)` counts them.
    shape : tuple of int
        The numbers of states and of actions, which must both be finite.
    is_finite : bool
        Whether the states are finite.
    is_logged : bool
        Whether the steps come from a log, whatever the rule chooses.
    model : MDP or None
        The problem's model, if it is one.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Curious(sl.QLearning):
    ...     def build(self, task):
    ...         print(task.shape, task.discount)
    ...         return super().build(task)
    >>> learner = sl.Learner(Curious(), 5, ["stay", "go"], discount=0.9)
    (5, 2) 0.9
    """

    def __init__(
        self,
        source: Source,
        discount: float,
        clock: Integers,
        rng: Generator,
        leader: "Task | None" = None,
    ) -> None:
        super().__init__(source, discount)
        self._rng = rng
        self._first_state = rng.bit_generator.state
        self._has_lent_rng = False
        self.callbacks = Callbacks()
        leading = None if leader is None else leader.functions
        self.functions: FunctionFactory = FunctionFactory(
            source, clock, rng, self.callbacks, leading
        )
        self.policies = GivenPolicies(source, self.callbacks)
        self.diagnostics: dict[str, Diagnostic] = {}
        self.iterations = IterationReports()
        self.watched = Watched()
        self._clock = clock
        self.time_limit: int | None = None
        """The step at which the run cuts episodes off."""
        self.episode_steps: Integers = np.zeros(1, np.int64)
        """For each env, the steps of its episode so far. The run keeps it."""
        self.ratios: Floats | None = None
        """On a log, the importance ratio of each row, once an agent has worked them out."""

    @property
    def rng(self) -> Generator:
        """The seeded generator for anything that `build` draws, such as first weights."""
        self._has_lent_rng = True
        return self._rng

    def depends_on_seed(self) -> bool:
        """Tell whether another seed could have given other parts.

        Returns
        -------
        bool
            True if `rng` has been asked for, or if a part has drawn its first weights.
        """
        return self._has_lent_rng or repr(self._rng.bit_generator.state) != repr(self._first_state)

    def rate(self, schedule: Schedule, columns: int | None = None) -> Rate:
        """Make a rate, such as a step size or ε, that follows a schedule.

        Parameters
        ----------
        schedule : float, Decay or Visits
            The rate, or how it changes.
        columns : int, optional
            How many counts of visits each state has. By default, it has one for each action.

        Returns
        -------
        Rate
            `at(cell, action)` is the rate now, and `visit(cell, action)` also counts the visit.
            `cell` is what a value function's `cell(state)` returns.
        """
        return self.functions.rate(schedule, columns)

    def action_values(
        self,
        step_size: Schedule,
        initial_value: ArrayLike = 0.0,
        function: FunctionKind | None = None,
    ) -> Any:
        """Make action values Q(s, a), which learn from one step at a time.

        Parameters
        ----------
        step_size : float, Decay or Visits
            The step size α of `move_toward`.
        initial_value : float or array_like, default 0
            The first value of every state, or the first weights. On a problem with costs, it is a
            cost.
        function : Table, Linear or Network, optional
            By default, a table on finite states and tile coding on any others.

        Returns
        -------
        Values or NetworkValues
            Both have `value(state, action)`, `move_toward(state, action, target)`,
            `add(state, action, amount)`, `at(state, actions)` and `cell(state)`.
        """
        q = self.functions.values(function, len(self.actions), step_size, initial_value)
        self.watched.note_values(q, by_action=True)
        return q

    def state_values(
        self,
        step_size: Schedule,
        initial_value: ArrayLike = 0.0,
        function: FunctionKind | None = None,
    ) -> Any:
        """Make state values V(s), which learn from one step at a time.

        Parameters
        ----------
        step_size, initial_value, function
            As for `action_values`.

        Returns
        -------
        Values or NetworkValues
            They have the methods of action values, and ignore the action. Give 0 for it.
        """
        v = self.functions.values(function, 1, step_size, initial_value)
        self.watched.note_values(v, by_action=False)
        return v

    def preferences(
        self, columns: int, step_size: Schedule, initial: ArrayLike, function: FunctionKind
    ) -> Any:
        """Make the function from whose outputs a distribution makes a policy.

        Parameters
        ----------
        columns : int
            The number of outputs, such as one for each action of a softmax.
        step_size : float, Decay or Visits
            The step size α.
        initial : float or array_like
            The first output in every state, or the first weights. It is never taken as a cost.
        function : Table, Linear or Network
            The kind of function. A network starts with outputs that are nearly equal.

        Returns
        -------
        Values or NetworkValues
            They have the methods of action values, with an output in place of each action.
        """
        return self.functions.values(function, columns, step_size, initial, Outputs.PREFERENCES)

    def batch(
        self,
        function: FunctionKind,
        columns: int,
        rows: int,
        step_size: Schedule,
        initial: ArrayLike,
        *,
        preferences: bool = False,
        values: bool = False,
        dueling: bool = False,
        linear_optimizer: str = "sgd",
    ) -> BatchedNetwork:
        """Make a function that learns from a minibatch of states at once, through an optimizer.

        Parameters
        ----------
        function : Table, Linear or Network
            The kind of function. `task.function` gives the default.
        columns : int
            The number of outputs for each state.
        rows : int
            The most states in a minibatch.
        step_size : float, Decay or Visits
            The optimizer's learning rate. A schedule must count steps or episodes.
        initial : float or array_like
            The first output in every state, or the first weights of a table or linear function.
        preferences : bool, default False
            Whether the outputs are those of a policy, as for `task.preferences`, and not values.
        values : bool, default False
            Whether the outputs are values, and their gradients are errors in those. A network then
            learns them as multiples of the typical reward, so that its unit does not matter.
        dueling : bool, default False
            Whether the outputs are V + A − mean A, as in a dueling network.
        linear_optimizer : str, default "sgd"
            The optimizer of a table or a linear function. A network names its own.

        Returns
        -------
        Batch
            The batched function.
        """
        if preferences and values:
            raise SterlingError("Outputs are preferences or values. Leave out one of the two.")
        outputs = Outputs.VALUES if values else Outputs.OTHER
        return self.functions.batch(
            function,
            columns,
            rows,
            step_size,
            initial,
            Outputs.PREFERENCES if preferences else outputs,
            dueling=dueling,
            linear_optimizer=linear_optimizer,
        )

    def function(self, chosen: FunctionKind | None, activation: str | None = None) -> FunctionKind:
        """Fill in the default of an agent's `function` setting.

        Parameters
        ----------
        chosen : Table, Linear, Network or None
            The user's choice, which is returned unless it is None.
        activation : str, optional
            With it, the default on continuous states is a network with this activation, or a
            convolutional one on images. Without it, that default is tile coding.

        Returns
        -------
        Table, Linear, Network or Convolutional
            On finite states, the default is a table, or the model's own features if it has any.
        """
        return self.functions.kind(chosen, activation)

    def basis(self, function: FunctionKind | None) -> Basis:
        """Find the features of a table or a linear function on this problem.

        Parameters
        ----------
        function : Table, Linear or None
            None stands for the default.

        Returns
        -------
        Basis
            Its `encoding` is the part that computes the features, and `size` is their number.
        """
        return self.functions.basis(function)

    def episode(self, latest: int | None = None) -> Episode:
        """Make a memory of the episode under way, for Monte Carlo or n-step returns.

        Parameters
        ----------
        latest : int, optional
            How many of the latest steps must be kept. By default, the whole episode is.

        Returns
        -------
        Episode
            `add(step, next_action, ratio)` keeps a step, `length()` counts them, and `visit(t)`
            has the `state`, `action`, `reward`, `discount` and `ratio` of step t.
        """
        return Episode.of(self.states, latest)

    def diagnostic(self, name: str) -> Diagnostic:
        """Make a column of `learner.diagnostics`, such as a loss.

        Parameters
        ----------
        name : str
            The column's name.

        Returns
        -------
        Diagnostic
            `add(number)` reports a number at the present step. Each row of the column is the mean
            of those that were reported in a stretch of steps.
        """
        if not isinstance(name, str):
            raise SterlingError(f"A diagnostic's name must be text, not {name!r}.")
        if name not in self.diagnostics:
            self.diagnostics[name] = Diagnostic.on(self._clock)
        return self.diagnostics[name]

    def policy_part(self, given: object, step: Integers | None = None) -> GivenChoice:
        """Make a part of a policy that the user gave, so that the rule can follow it.

        Parameters
        ----------
        given : policy
            A policy in any form that `evaluate` takes, such as "random", a table or a function.
        step : ndarray, optional
            For a policy that depends on the step: a one-item array in which the rule counts the
            steps of the episode.

        Returns
        -------
        GivenChoice
            `draw(state, actions, rng)` draws an action, and `probability(state, actions, action)`
            is its probability. The policy is rescaled over the actions that are available.
        """
        return self.policies.part(given, step)

    def policy_table(self, policy: object) -> Floats:
        """Tabulate a policy that the user gave, on finite states.

        Parameters
        ----------
        policy : policy
            A policy in any form that `evaluate` takes.

        Returns
        -------
        ndarray, shape (S, A)
            The probability of each action in each state.
        """
        return self.policies.table(policy)

    def is_called(self, given: object) -> bool:
        """Tell whether a policy is a function that must be called at each step.

        Parameters
        ----------
        given : policy
            A policy in any form.

        Returns
        -------
        bool
            True for a function of continuous states, and for one that takes masks which no model
            lists. `chances` cannot tabulate those.
        """
        return self.policies.is_called(given)

    @property
    def tables(self) -> dict[int, Floats]:
        """What `chances` has returned, by the id of each policy. A checkpoint holds these."""
        return self.policies.tables

    def snapshot(self, function: LearnedFunction) -> Snapshot:
        """Copy a function as it is now, for use in Python while learning goes on.

        Parameters
        ----------
        function : a function that this task made, or ndarray
            An array holds action values, shaped (S, A), or state values, shaped (S,).

        Returns
        -------
        Snapshot
            `table(states)` has a row of outputs for each of an array of states.
        """
        return take_snapshot(function, self.functions.batches, self.callbacks)
