"""The Markov decision process and the Markov reward process, as users build and save them.

They share a file because each needs the other: an MRP is an MDP, and an MDP under a policy is an
MRP. The work is done elsewhere, in a `from_` file for each form of input.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.table import check_renames, table_of_frame
from sterling.models import from_gymnasium
from sterling.models.arguments import (
    ActionsLike,
    ArrayRewardsLike,
    ColumnsLike,
    FirstStatesLike,
    FlagsLike,
    LabelsLike,
    MatricesLike,
    MatrixLike,
    OutcomesFunction,
    RewardRate,
    StartLike,
    StatesBoxLike,
    TableLike,
    TerminalLike,
)
from sterling.models.draft import Draft
from sterling.models.finite_model import FiniteModel, fields_of
from sterling.models.from_arrays import draft_of_arrays, draft_of_chain
from sterling.models.from_function import Assembled, Description, check_endings, listed_by_function
from sterling.models.from_log import draft_of_log, start_of
from sterling.models.from_pairs import draft_of_pairs
from sterling.models.from_rates import draft_of_rates
from sterling.models.from_steps import check_takes_no_step, drafts_by_step
from sterling.models.induced import induced_process
from sterling.models.log import Log, check_log
from sterling.models.log_identity import provenance_of
from sterling.models.named_amounts import minimizes_first
from sterling.models.staged import Staged, transitions_by_step, unrolled_draft
from sterling.models.using_logs import labeled_if_possible
from sterling.models.writing import write_model
from sterling.policies.forms import PolicyLike, as_policy

if TYPE_CHECKING:
    import gymnasium
    from matplotlib.figure import Figure
    from scipy.sparse import csr_array

    from sterling.models.markov import MarkovChain

SIMULATOR_DISCOUNT = 0.99
"""The discount of a problem that comes from a simulator and is given none. It is the usual one."""


class MDP(FiniteModel):
    """A finite Markov decision process, stored sparse.

    Make one with `read_model`, `from_arrays`, `from_pairs`, `from_table`, `from_function`,
    `from_rates`, `from_gymnasium` or `from_log`. It never changes: `replace` and `restrict` return
    new models. Print it to see how its input was read.

    Attributes
    ----------
    states, actions : sequence
        Your labels. Every array over states or actions follows their order.
    discount : float or None
        The discount γ. Without one, it is given to `solve`, `train` or `evaluate`.
    start : array of shape (S,)
        The probability that an episode starts in each state.
    minimize : bool
        Whether the objective is minimized.
    measures : tuple of str
        The names of what each outcome yields. The first is the objective.
    horizon : int or None
        If the model depends on the step, the number of its steps. It then has no `transitions`.
    duration : str or None
        If steps take different times, the measure that holds those.
    clock : Clock or None
        That measure, and whether its times are the means of exponential ones.
    terminal, dead_ends : array of bool, of shape (S,)
        The states in which episodes end, and those in which every action has the reward -inf.
    available : array of bool, of shape (S, A)
        The actions that can be taken in each state.
    transitions : Transitions
        The probabilities and rewards, as sparse arrays. `to_frame()` gives them as a table.
    name : str
        What summaries and plots call the model.
    time_limit : int or None
        The time limit of the env that the model came from. The model itself ignores it.
    grid : tuple or None
        If the states number the cells of a grid, its width and the direction of each action.
    features : array or None
        If some states look alike, what a learner sees of each, unless it is given a function.
    evidence : str or None
        If the model was fitted to a log, how much data stands behind it.
    notes : dict
        How the input was read.
    files : tuple of str
        The paths of the files that the model was read from.
    provenance : Provenance or None
        If the model was fitted to a log, a record of its episodes. A policy that is found for the
        model keeps it, so that `evaluate` leaves those episodes out.
    counts : StepCounts or None
        If the model was fitted to a log by counting, the steps behind each state and action.
    goals : Goals
        If the model is from a PRISM, JANI or DRN file, `goals.sets` has a flag for each state under
        each of its labels, and `goals.question` is what its property asks.

    Examples
    --------
    >>> model = sl.MDP.from_arrays([[[1, 0], [0, 1]]] * 2, [[0, 1], [0, 2]], 0.5, axes="sas")
    >>> model.size()
    '2 states, 2 actions'
    """

    @classmethod
    def from_arrays(
        cls,
        P: MatricesLike,
        R: ArrayRewardsLike,
        discount: float | None = None,
        *,
        axes: str | None = None,
        available: FlagsLike | None = None,
        start: StartLike | None = None,
        minimize: bool = False,
        states: LabelsLike | None = None,
        actions: LabelsLike | None = None,
        terminal: TerminalLike | None = None,
    ) -> MDP:
        """A model from arrays of probabilities and rewards. pandas objects are read by label.

        Parameters
        ----------
        P : array, list or dict
            A dense array with three axes. Or it is one (S, S) matrix for each action, in a list or
            in a dict from the actions; each matrix may be dense, sparse or a frame.
        R : array, list, dict, Series or frame
            The rewards, of shape (S,), (S, A) or that of `P`; or a dict from states or from
            actions. A reward of -inf makes an action unavailable.
        discount : float, optional
            From 0 to 1. It may be left out, and given to the verb instead.
        axes : {"sas", "ass", "ssa"}, optional
            Whether a dense `P` is P[state, action, next], P[action, state, next] or
            P[state, next, action]. It is inferred if only one of them fits.
        available : array or frame of bool, optional
            The actions of each state, shaped (S, A). The other rows of `P` may hold anything.
        start : state, dict, array, Series or path, optional
            The first state, or the probability of each. A file has the columns `state` and
            `probability`. By default it is uniform over the non-terminal states.
        minimize : bool
            Whether the rewards are costs.
        states, actions : sequence, optional
            Labels, in the order of the arrays. By default they are those of the pandas objects, or
            else 0, 1, 2...
        terminal : list or function, optional
            The states in which episodes end, or a function that says so of a state. A state whose
            actions all loop with reward 0 is terminal without this.

        Returns
        -------
        MDP

        Examples
        --------
        >>> P = [[[0.7, 0.3], [1, 0]], [[0, 1], [1, 0]]]
        >>> R = [[5, 2], [1, -3]]
        >>> labels = {"states": ["good", "bad"], "actions": ["run", "repair"]}
        >>> model = sl.MDP.from_arrays(P, R, 0.9, axes="sas", **labels)
        >>> sl.solve(model).policy("bad")
        'repair'
        """
        draft = draft_of_arrays(P, R, axes, available, states, actions)
        return cls._from_input(draft, discount, start, minimize, terminal)

    @classmethod
    def from_pairs(
        cls,
        states: LabelsLike,
        actions: LabelsLike,
        P: MatrixLike,
        R: MatrixLike,
        discount: float | None = None,
        *,
        start: StartLike | None = None,
        minimize: bool = False,
        terminal: TerminalLike | None = None,
    ) -> MDP:
        """A model from one row of probabilities for each available pair of state and action.

        This is the leanest way to build a large model.

        Parameters
        ----------
        states : sequence
            The state of each row. A state is a column of `P`: its position, or its label if `P` is
            a frame.
        actions : sequence
            The action of each row.
        P : array, sparse matrix or frame
            The probability of each next state, shaped (pairs, S).
        R : array, sparse matrix, Series or frame
            The reward of each row, or of each entry of `P`.
        discount : float, optional
            From 0 to 1. It may be left out, and given to the verb instead.
        start : state, dict, array, Series or path, optional
            The first state, or the probability of each. By default it is uniform over the
            non-terminal states.
        minimize : bool
            Whether the rewards are costs.
        terminal : list or function, optional
            The states in which episodes end, or a function that says so of a state.

        Returns
        -------
        MDP

        Examples
        --------
        >>> P = [[0.5, 0.5], [0, 1], [0, 1]]
        >>> model = sl.MDP.from_pairs([0, 0, 1], ["wait", "sell", "wait"], P, [5, 10, -1], 0.95)
        >>> model.available.tolist()
        [[True, True], [True, False]]
        """
        draft = draft_of_pairs(states, actions, P, R)
        return cls._from_input(draft, discount, start, minimize, terminal)

    @classmethod
    def from_table(
        cls,
        frame: TableLike,
        discount: float | None = None,
        *,
        columns: ColumnsLike | None = None,
        start: StartLike | None = None,
        minimize: bool | None = None,
        terminal: TerminalLike | None = None,
    ) -> MDP:
        """A model from a table with one row for each outcome.

        Parameters
        ----------
        frame : frame or dict of columns
            It has the columns `state`, `action`, `next_state`, `probability`, `reward` or `cost`,
            and optionally `terminated`. Further columns of numbers are kept as measures, which
            `evaluate` and `replace` take as `reward`. A column `step` makes the model depend on the
            step. A column `rate`, in place of `probability`, puts it in continuous time.
        discount : float, optional
            From 0 to 1. It may be left out, and given to the verb instead.
        columns : dict, optional
            The heading or the position of each role that the table calls by another name, as in
            {"state": "stock"}.
        start : state, dict, array, Series or path, optional
            The first state, or the probability of each. By default it is uniform over the
            non-terminal states.
        minimize : bool, optional
            Whether the rewards are costs. By default they are if their column is headed "cost".
        terminal : list or function, optional
            The states in which episodes end. Every other next state must then have rows.

        Returns
        -------
        MDP

        Examples
        --------
        >>> table = {
        ...     "state": ["open", "open", "open"],
        ...     "action": ["wait", "wait", "sell"],
        ...     "next_state": ["open", "closed", "closed"],
        ...     "probability": [0.8, 0.2, 1],
        ...     "reward": [1, 0, 3],
        ... }
        >>> sl.MDP.from_table(table, discount=1).size()
        '2 states (1 terminal), 2 actions'
        """
        from sterling.models.from_table import ROLES, draft_of_table, minimizes

        table = table_of_frame(frame, check_renames(columns, ROLES))
        draft, payoff = draft_of_table(table)
        table.require("action")
        if payoff is None:
            raise table.lacking("reward")
        minimize = minimizes(table, payoff, minimize)
        return model_of_table(draft, discount, start, minimize, terminal, name=table.name)

    @classmethod
    def from_function(
        cls,
        outcomes: OutcomesFunction,
        actions: ActionsLike,
        start: FirstStatesLike | None,
        discount: float | None = None,
        *,
        states: StatesBoxLike | None = None,
        minimize: bool | None = None,
        terminal: TerminalLike | None = None,
        max_states: int | None = None,
        horizon: int | None = None,
    ) -> MDP:
        """A model from a function that lists the outcomes of an action.

        Rows that repeat, exactly or up to a shift, are stored once, so a model of stock, queues or
        wear can have tens of millions of states.

        Parameters
        ----------
        outcomes : function
            `outcomes(state, action)` yields (probability, next_state, reward), with an optional
            fourth item, True or False, for whether that outcome ends the episode. A state is any
            hashable value, or an array of integers, which may be yielded again after a change.

            The reward may be a dict or a NamedTuple of several measures, of which the first is the
            objective. Every outcome must then name the same measures, or give 0 for all of them.

            If it is a `@part`, it is compiled and runs on all cores. States must then be integers,
            or tuples, NamedTuples or arrays of integers, and actions must be numbers, text or
            tuples of numbers. With a million pairs of a state and an action or more, the reward of
            each outcome is kept to 10 digits or more, and expected rewards keep all of theirs.
        actions : list or function
            The actions of every state, or a function that gives those of one state.
        start : state, list, dict or None
            A state, a list of equally likely states, or a dict from states to probabilities. With
            `states`, None is uniform over the non-terminal states.
        discount : float, optional
            From 0 to 1. It may be left out, and given to the verb instead.
        states : range, or tuple or NamedTuple of ranges, optional
            The range of each integer of a state. The model then has every state of that box, in
            sorted order, and a next state outside it is an error. Without it, the model has the
            states that can be reached from the start, which takes longer to find.
        minimize : bool, optional
            Whether the rewards are costs. By default they are if the first measure is named "cost".
        terminal : list or function, optional
            The states in which episodes end. `outcomes` is not called in them.
        max_states : int, optional
            It is an error if there are more states than this. By default a search for the states
            stops at 10 million, or at 30 million if it is compiled.
        horizon : int, optional
            The number of steps, if the model depends on the step. `outcomes(state, action, step)`
            and `actions(state, step)` may then take the number of steps gone by. They run as plain
            Python, in the states that can occur at each step, or in all those of `states`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> def outcomes(stock, order):
        ...     stock = min(stock + order, 3)
        ...     for demand in (0, 1):
        ...         sold = min(stock, demand)
        ...         yield 0.5, stock - sold, 3 * sold - order
        >>> sl.MDP.from_function(outcomes, [0, 1, 2], start=0, discount=0.9).states
        [0, 1, 2, 3]
        """
        if max_states is not None:
            max_states = checks.count("max_states", max_states)
        if discount is not None:
            checks.discount(discount)
        given = Description.of(outcomes, actions, start, states, terminal)
        if horizon is not None:
            drafts = drafts_by_step(given, checks.count("horizon", horizon), max_states)
            minimize = minimizes_first(drafts[0].reward_name, minimize)
            ends = given.on_labels().terminal
            return StagedMDP._of_drafts(drafts, discount, given.start, minimize, ends)
        check_takes_no_step(outcomes, actions)
        given = given.on_labels()
        listed = listed_by_function(given, minimize, max_states)
        minimize = minimizes_first(listed.reward_name, minimize)
        if isinstance(listed, Assembled):
            check_endings(listed, given)
            return cls._assembled(*listed, discount, given.start, minimize)
        return cls._from_input(listed, discount, given.start, minimize, given.terminal)

    @classmethod
    def from_rates(
        cls,
        events: OutcomesFunction,
        actions: ActionsLike,
        start: FirstStatesLike | None,
        reward_rate: RewardRate | None = None,
        discount: float | None = None,
        *,
        states: StatesBoxLike | None = None,
        minimize: bool | None = None,
        terminal: TerminalLike | None = None,
        max_states: int | None = None,
    ) -> MDP:
        """A model in continuous time, from a function that lists what can happen, and how soon.

        An action is chosen after each event, and holds until the next. The discount and the average
        reward are per unit of time. The model has a further measure, "time".

        Parameters
        ----------
        events : function
            `events(state, action)` yields (rate, next_state, reward), with an optional fourth item
            for whether that event ends the episode. The reward is paid when the event occurs. It
            may be a dict or a NamedTuple of several measures. With no events, the state stays as it
            is, and goes on paying its `reward_rate`.
        actions : list or function
            The actions of every state, or a function that gives those of one state.
        start : state, list, dict or None
            A state, a list of equally likely states, or a dict from states to probabilities. With
            `states`, None is uniform over the non-terminal states.
        reward_rate : function, optional
            `reward_rate(state, action)` is paid per unit of time. It may give several measures too,
            which need not be those of `events`. The objective is the first measure of `events`, or
            the first of these if events have none.
        discount : float, optional
            From 0 to 1, for one unit of time. An interest rate r makes it exp(-r). It may be left
            out, and given to the verb instead.
        states : range, or tuple or NamedTuple of ranges, optional
            The range of each integer of a state, as in `from_function`.
        minimize : bool, optional
            Whether the rewards are costs. By default they are if the first measure is named "cost".
        terminal : list or function, optional
            The states in which episodes end. Nothing is paid in them.
        max_states : int, optional
            It is an error if there are more states than this. By default it is 10 million.

        Returns
        -------
        MDP

        Examples
        --------
        >>> def events(state, action):
        ...     yield (0.1, "down", 0) if state == "up" else (2, "up", -5)
        >>> machine = sl.MDP.from_rates(events, ["go"], "up", lambda state, _: 3 * (state == "up"))
        >>> round(sl.solve(machine, criterion="average").start_value, 4)
        2.381
        """
        if max_states is not None:
            max_states = checks.count("max_states", max_states)
        if discount is not None:
            checks.discount(discount)
        if not callable(events):
            raise SterlingError("events must be a function of a state and an action.")
        given = Description.of(events, actions, start, states, terminal).on_labels()
        draft = draft_of_rates(given, reward_rate, max_states)
        minimize = minimizes_first(draft.reward_name, minimize)
        return cls._from_input(draft, discount, given.start, minimize, given.terminal)

    @classmethod
    def from_gymnasium(
        cls,
        env: str | from_gymnasium.Env,
        discount: float | None = SIMULATOR_DISCOUNT,
        *,
        start: StartLike | None = None,
        minimize: bool = False,
        **options: object,
    ) -> MDP:
        """A model from a Gymnasium env that publishes its transitions as `P`.

        The model has no time limit. `horizon=` in `solve` and `evaluate` puts the env's back.

        Parameters
        ----------
        env : env or str
            The env, or its id. The outermost `P` is used, which may be a wrapper's. It is refused
            inside a further wrapper that may change its steps.
        discount : float, optional
            From 0 to 1.
        start : state, dict, array, Series or path, optional
            The first state, or the probability of each. By default it is the env's
            `initial_state_distrib`, or else uniform over the non-terminal states.
        minimize : bool
            Whether the rewards are costs.
        **options
            With an id, the options for `gymnasium.make`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> lake = sl.MDP.from_gymnasium("FrozenLake-v1", discount=1, is_slippery=False)
        >>> lake.size()
        '16 states (5 terminal), 4 actions'
        """
        if isinstance(env, str):
            with closing(from_gymnasium.make_env(env, **options)) as made:
                return cls.from_gymnasium(made, discount, start=start, minimize=minimize)
        if options or not from_gymnasium.is_env(env):
            raise SterlingError("from_gymnasium takes an env, or an id with the env's options.")
        if start is None:
            start = from_gymnasium.initial_distribution(env)
        return cls.from_draft(
            from_gymnasium.draft_of_env(env),
            discount,
            start,
            minimize,
            name=from_gymnasium.env_name(env),
            time_limit=from_gymnasium.time_limit(env),
            grid=from_gymnasium.grid_layout(env),
        )

    @classmethod
    def from_log(
        cls, log: Log, discount: float | None = None, *, start: StartLike | None = None
    ) -> MDP:
        """The maximum-likelihood model of a log: the frequencies of its next states and rewards.

        An action that the log never shows in a state is unavailable there.

        Each distinct reward of a transition is an outcome of its own, so simulated returns vary as
        the logged ones do. Where a transition has too many, neighboring rewards are merged into
        their mean. That keeps the expected reward and the extremes, and nearly all the variance.
        The limit is 128 rewards, and falls to 16 as the transitions whose rewards vary grow from
        about 4,000 to about 32,000.

        Parameters
        ----------
        log : Log
            Its actions must be labels, and its states labels or covariates with no fractions.
        discount : float, optional
            From 0 to 1. It may be left out, and given to the verb instead.
        start : state, dict, array, Series or path, optional
            The first state, or the probability of each. By default the model starts where the
            log's episodes did.

        Returns
        -------
        MDP

        Examples
        --------
        >>> steps = {"state": [0, 0, 1], "next_state": [0, 1, 0], "reward": [1, 0, 2]}
        >>> log = sl.Log(steps | {"action": ["go", "go", "go"]})
        >>> sl.MDP.from_log(log, discount=0.9).to_frame()["probability"].tolist()
        [0.5, 0.5, 1.0]
        """
        check_log(log, "from_log")
        provenance = provenance_of(log)
        log = labeled_if_possible(log)
        draft, counts, evidence = draft_of_log(log)
        if start is None:
            start = start_of(log)
        minimize = log.sign < 0
        return cls.from_draft(
            draft,
            discount,
            start,
            minimize,
            name=log.name,
            evidence=evidence,
            files=(log.name,),
            provenance=provenance,
            counts=counts,
        )

    def ambiguity(self, confidence: float = 0.95) -> Floats:
        """For a model from a log, the distances that make its worst case a confidence bound.

        With this confidence, a given policy's worst case is no better than its true value, in all
        states at once. That allows for the noise in the rewards, and for outcomes that an action
        has not shown yet. It takes the counts as fixed. It assumes that no reward is worse than
        the model's worst, and that no step leads to a state or an ending that the log lacks. For
        the policy that `solve` chooses from the same log, the distances make an allowance, but the
        bound is not proven.

        Parameters
        ----------
        confidence : float
            Between 0 and 1.

        Returns
        -------
        array of shape (S, A)
            The L1 distance of each state and action, for `ambiguity=` in `solve` and `evaluate`.

        Examples
        --------
        >>> steps = dict(state=[0, 0, 1], action=[0, 0, 0], next_state=[0, 1, 0], reward=[1, 0, 2])
        >>> log = sl.Log({name: column * 100 for name, column in steps.items()})
        >>> sl.MDP.from_log(log).ambiguity(0.95).round(2).tolist()
        [[0.23], [0.09]]
        """
        if checks.number("confidence", confidence, 0, 1, above=True) == 1:
            raise SterlingError("No counts give a confidence of 1. Give less, such as 0.95.")
        if self.counts is None:
            raise SterlingError(
                "This model has no counts to derive its ambiguity from. Make it with MDP.from_log, "
                "or give solve a distance of your own, as in ambiguity=0.2."
            )
        distances = self.counts.distances(self.transitions, len(self.actions), confidence)
        return self.by_state_and_action(distances, 0.0)

    def under(self, policy: PolicyLike) -> MRP:
        """The Markov reward process that a policy induces on the model.

        Parameters
        ----------
        policy : policy
            Any form that `evaluate` takes, as long as it does not depend on the step. It needs an
            action only in the states that it can reach and that have a real choice.

        Returns
        -------
        MRP

        Examples
        --------
        >>> machine = sl.read_model("examples/machine.csv", discount=0.95, start="new")
        >>> machine.under({"worn": "repair"}).stationary().round(4)
        array([0.7692, 0.2308, 0.    ])
        """
        induced = induced_process(self, as_policy(policy, self.states, self.actions))
        return MRP._of(induced.model, induced.unknown, induced.rescaled)

    def unrolled(self) -> MDP:
        """A model that depends on the step as an ordinary one, whose states are (state, step).

        Its episodes end at the horizon. It can be simulated, learned from and searched.

        Returns
        -------
        MDP

        Examples
        --------
        >>> rising = sl.MDP.from_function(lambda s, a, step: [(1, s, step)], ["go"], "s", horizon=2)
        >>> rising.unrolled().states
        [('s', 0), ('s', 1), ('s', 2)]
        """
        if self.horizon is None:
            raise SterlingError("This model does not depend on the step, so it needs no unrolling.")
        draft, start = unrolled_draft(self, self.horizon, np.zeros(len(self.states)))
        discount = 1.0 if self.discount is None else self.discount
        details = {"name": self.name, "files": self.files, "clock": self.clock}
        return MDP.from_draft(draft, discount, start, self.minimize, **details)

    def to_gymnasium(self, max_episode_steps: int | None = None) -> gymnasium.Env[int, int]:
        """The model as a Gymnasium env with Discrete spaces.

        Labels that are consecutive integers are kept, and others become positions. Costs become
        negative rewards. `info["action_mask"]` marks the available actions, and any other action
        is replaced by the first of them.

        Parameters
        ----------
        max_episode_steps : int, optional
            The time limit. By default there is none.

        Returns
        -------
        gymnasium.Env

        Examples
        --------
        >>> sl.problems.forest().to_gymnasium(max_episode_steps=100).action_space
        Discrete(2)
        """
        from sterling.models.to_gymnasium import env_of

        return env_of(self.sampler, self.states, self.actions, max_episode_steps)

    def plot(
        self,
        path: PathLike | None = None,
        *,
        policies: Mapping[str, PolicyLike] | None = None,
        values: ArrayLike | Mapping[Any, float] | None = None,
        label: str | None = None,
        positions: Mapping[Any, ArrayLike] | None = None,
    ) -> Figure:
        """Draw the model: a gridworld as a map, and any other small model as a transition diagram.

        A gridworld has states of two numbers, which the actions "up", "down", "left" and "right"
        change. Its orientation, walls, prizes, cliffs, jumps and winds are read from its
        transitions. A map has room for 10,000 cells, and a diagram for 30 states.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        policies : dict, optional
            Policies by name, in any form that `evaluate` takes. A map shows the likeliest way in
            which each gets from the likeliest start to an ending. A diagram colors the arrows that
            they can take.
        values : array, dict or Series, optional
            A number to write in each state, or in some of them.
        label : str, optional
            What those numbers are. By default they are called values.
        positions : dict, optional
            The (x, y) of every state in a diagram, in any unit. By default, states that are few
            steps apart are drawn near each other.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> cliff = sl.problems.cliff_walking()
        >>> figure = cliff.plot(policies={"optimal": sl.solve(cliff).policy})
        """
        from sterling.models.plotting import Additions, picture_of
        from sterling.plots.canvas import saved

        return saved(picture_of(self, Additions(policies, values, label, positions)), path)

    def save(self, path: PathLike) -> None:
        """Write a file that `read_model` reads.

        Parameters
        ----------
        path : str or path
            Its ending names the format. ".npz" holds the whole model, and ".mdp" is Cassandra's
            format. A table, such as ".csv", ".xlsx" or ".parquet", holds no discount or start.

        Examples
        --------
        >>> sl.problems.forest(discount=0.8).save("forest.npz")
        >>> sl.read_model("forest.npz").discount
        0.8
        """
        write_model(self, path)


class StagedMDP(Staged, MDP):
    """An `MDP` that depends on the step."""

    @classmethod
    def _of_drafts(
        cls,
        drafts: Sequence[Draft],
        discount: float | None,
        start: StartLike | None,
        minimize: bool,
        terminal: TerminalLike | None,
        **details: Any,
    ) -> Self:
        """As `_from_input`, with a draft for each step."""
        first = drafts[0]
        stored = transitions_by_step(drafts, terminal, start, minimize)
        labels = first.states, first.actions
        model = MDP._assembled(
            *labels, stored[0], discount, start, minimize, notes=first.notes, **details
        )
        return cls._of_steps([model._with(transitions=one) for one in stored], start)


def model_of_table(
    draft: Draft,
    discount: float | None,
    start: StartLike | None,
    minimize: bool,
    terminal: TerminalLike | None,
    **details: Any,
) -> MDP:
    """The model of a table's draft, which may have a column of steps or of durations."""
    if draft.by_step:
        model: MDP = StagedMDP._of_drafts(
            draft.by_step, discount, start, minimize, terminal, **details
        )
    else:
        model = MDP._from_input(draft, discount, start, minimize, terminal, **details)
    return model if draft.duration is None else model.replace(duration=draft.duration)


class MRP(MDP):
    """A Markov reward process: a model with no choices. `solve` gives its values.

    `MDP.under` makes one from a model and a policy, and `read_model` from a table with no actions.

    Parameters
    ----------
    P : array, sparse matrix or frame
        A square matrix, in which P[s, s′] is the probability of moving from s to s′. A frame is
        read by its labels.
    R : array, dict, Series, sparse matrix or frame
        The reward for leaving each state, or for each transition if it is shaped like `P`.
    discount : float, optional
        From 0 to 1. It may be left out, and given to the verb instead.
    states : sequence, optional
        A label for each row of `P`. By default they are those of the frame, or 0, 1, 2...
    start : state, dict, array, Series or path, optional
        The first state, or the probability of each. By default it is uniform over the
        non-terminal states.
    minimize : bool
        Whether the rewards are costs.
    terminal : list or function, optional
        The states in which episodes end, whatever their rows of `P` hold.

    Examples
    --------
    >>> walk = sl.MRP([[0.5, 0.5], [0, 1]], [-1, 0], discount=1)
    >>> sl.solve(walk).values.round(3)
    array([-2.,  0.])
    """

    unknown: Flags
    """Under a policy, the states that can lead to one in which the policy has no action."""
    rescaled: int
    """Under a policy, the number of states in which it wanted an action that is not available."""

    def __init__(
        self,
        P: MatrixLike,
        R: ArrayRewardsLike,
        discount: float | None = None,
        *,
        states: LabelsLike | None = None,
        start: StartLike | None = None,
        minimize: bool = False,
        terminal: TerminalLike | None = None,
    ) -> None:
        if R is None:
            raise SterlingError("An MRP needs rewards, R. Without any, it is a MarkovChain.")
        draft = draft_of_chain(P, R, states)
        self._initialize(FiniteModel._from_input(draft, discount, start, minimize, terminal))

    def _initialize(
        self, model: FiniteModel, unknown: Flags | None = None, rescaled: int = 0
    ) -> None:
        super().__init__(**fields_of(model))
        self.unknown = np.zeros(len(model.states), bool) if unknown is None else unknown
        self.rescaled = rescaled

    @classmethod
    def _of(cls, model: FiniteModel, unknown: Flags | None = None, rescaled: int = 0) -> Self:
        """A model that has no choices as an MRP. The constructor takes only users' arrays."""
        process = cls.__new__(cls)
        process._initialize(model, unknown, rescaled)
        return process

    def _with(self, **changes: Any) -> Self:
        model = FiniteModel(**fields_of(self))._with(**changes)
        return self._of(model, self.unknown, self.rescaled)

    @cached_property
    def chain(self) -> MarkovChain:
        """The process without its rewards."""
        from sterling.models.markov import MarkovChain  # It imports SciPy, which is slow.

        self._check_counts_steps("A Markov chain")
        return MarkovChain._of(self)

    @property
    def P(self) -> csr_array:
        """The sparse matrix of transition probabilities."""
        return self.chain.P

    @property
    def R(self) -> Floats:
        """The expected reward, or cost, for leaving each state."""
        rewards = self.by_state_and_action(self.transitions.reward, 0.0)[:, 0]
        return self.sign * np.where(self.dead_ends, -np.inf, rewards)

    def stationary(self) -> Floats:
        """The stationary distribution of the chain. It is an error if there is more than one.

        With rates or durations, it is the share of the time that is spent in each state.

        Returns
        -------
        array of shape (S,)
        """
        if self.duration is None:
            return self.chain.stationary()
        time = self.by_state_and_action(self._amounts(self.duration), 0.0)[:, 0]
        time = np.where(self.terminal | self.dead_ends | self.transitions.paid_once, 1.0, time)
        shares = self._with(clock=None).chain.stationary() * time
        if not shares.any():
            raise SterlingError("In the long run no time passes, so it has no distribution.")
        return shares / shares.sum()
