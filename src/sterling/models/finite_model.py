"""The data of a finite model, what follows from it, and the changed copies that can be made."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, frozen, offsets_of, owners, sizes_of
from sterling.errors import SterlingError, unknown
from sterling.files import files_among
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection, rows_to_show
from sterling.formats.table import ALIASES, simplified
from sterling.models.arguments import (
    AvailableLike,
    RewardsLike,
    StartLike,
    TerminalLike,
    WeightsLike,
)
from sterling.models.assembling import assemble
from sterling.models.clock import DURATION_HEADING, TIME, Clock, paid_per_time, rates_of
from sterling.models.counts import StepCounts
from sterling.models.dead_ends import Lifetimes, doomed_states
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.endings import with_terminal_states
from sterling.models.goals import Goals
from sterling.models.measures import (
    given_step,
    rewards_without_listing,
    with_further_measure,
    with_replaced_rewards,
)
from sterling.models.named_amounts import checked_names, less_is_better
from sterling.models.objectives import (
    checked_weights,
    default_name,
    is_sum_of_costs,
    name_of_sum,
    with_measure_as_objective,
    with_objective_as_measure,
    with_weighted_sum,
)
from sterling.models.records import replaced
from sterling.models.restricting import allowed_pairs
from sterling.models.rows import check_listable
from sterling.models.sampling import Sampler
from sterling.models.start import describe_start, start_or_default
from sterling.models.transitions import SMALL, Transitions
from sterling.models.typos import check_spelling
from sterling.models.validation import MAX_REWARD
from sterling.policies.provenance import Provenance
from sterling.spaces import Labels
from sterling.text import listing, plural

_VISIBLE_RESCALING = 1e-5
"""Summaries mention probabilities whose sum missed 1 by more than this. The limit is ours."""

_DIRECTION = "direction"
"""The note of a model whose objective was changed without saying whether to minimize it."""


class Unchanged(enum.Enum):
    """The default of an argument of `replace`, in which None has a meaning of its own."""

    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return "unchanged"


_Model = TypeVar("_Model", bound="FiniteModel")
_Arguments = ParamSpec("_Arguments")


def _at_each_step(
    method: Callable[Concatenate[_Model, _Arguments], _Model],
) -> Callable[Concatenate[_Model, _Arguments], _Model]:
    """Have a method that changes a model change each step of one that depends on the step.

    The functions among its arguments may then take `step`.
    """

    @functools.wraps(method)
    def change(model: _Model, /, *given: _Arguments.args, **named: _Arguments.kwargs) -> _Model:
        def change_one(stage: _Model, step: int | None) -> _Model:
            bound = {name: given_step(one, step) for name, one in named.items()}
            call: Callable[..., _Model] = method
            return call(stage, *(given_step(one, step) for one in given), **bound)

        return model._each_step(change_one)

    return change


@dataclass(frozen=True, eq=False, repr=False)
class FiniteModel(Tabular):
    """A checked finite model. It knows nothing of the forms that users give, or of files.

    `MDP` adds those, and describes the fields. A `MarkovChain` holds one of these.
    """

    states: Labels
    actions: Labels
    transitions: Transitions
    discount: float | None
    start: Floats
    minimize: bool = False
    name: str = "the model"
    time_limit: int | None = None
    grid: tuple[int, tuple[str, ...]] | None = None
    features: Floats | None = None
    evidence: str | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    provenance: Provenance | None = None
    goals: Goals = field(default_factory=Goals)
    counts: StepCounts | None = None
    clock: Clock | None = None

    @classmethod
    def from_draft(
        cls,
        draft: Draft,
        discount: float | None,
        start: StartLike | None,
        minimize: bool,
        **details: Any,
    ) -> Self:
        """Check a draft, and make a model of it. Every other constructor ends here.

        Parameters
        ----------
        draft : Draft
            The states, actions, probabilities and rewards, as flat arrays.
        discount, start, minimize
            As in `MDP.from_arrays`.
        **details
            Further attributes of the model, such as `name`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> forest = sl.problems.forest()
        >>> sl.MDP.from_draft(forest.draft(), 0.5, None, False, name="copy").name
        'copy'
        """
        _checked_discount(discount)
        transitions = assemble(draft, sign_of(minimize))
        labels = draft.states, draft.actions
        if draft.has_rates:
            details["clock"] = Clock(TIME, has_rates=True)
        return cls._assembled(
            *labels, transitions, discount, start, minimize, notes=draft.notes, **details
        )

    @classmethod
    def _assembled(
        cls,
        states: Labels,
        actions: Labels,
        transitions: Transitions,
        discount: float | None,
        start: StartLike | None,
        minimize: bool,
        **details: Any,
    ) -> Self:
        """The model of transitions that are checked already."""
        if transitions.num_outcomes > SMALL:
            transitions.traits  # noqa: B018 (Finding them is part of building, and not of solving.)
        notes = dict(details.pop("notes", {}))
        if transitions.rescaled > _VISIBLE_RESCALING:
            notes["rescaled"] = (
                f"probabilities whose sums missed 1 by up to {transitions.rescaled:.2g}"
            )
        return cls(
            states=states,
            actions=actions,
            transitions=transitions,
            discount=_checked_discount(discount),
            start=start_or_default(start, states, transitions),
            minimize=bool(minimize),
            notes=notes,
            **details,
        )

    @classmethod
    def _from_input(
        cls,
        draft: Draft,
        discount: float | None,
        start: StartLike | None,
        minimize: bool,
        terminal: TerminalLike | None,
        **details: Any,
    ) -> Self:
        """As `from_draft`, for a user's input, which may have typos and name terminal states."""
        check_spelling(draft, terminal, start)
        draft = with_terminal_states(draft, terminal, sign_of(minimize))
        return cls.from_draft(draft, discount, start, minimize, **details)

    def _with(self, **changes: Any) -> Self:
        """A copy in which some fields differ."""
        return replaced(self, **changes)

    @property
    def horizon(self) -> int | None:
        """If the model depends on the step, the number of its steps."""
        return None

    @property
    def duration(self) -> str | None:
        """If steps take different times, the measure that holds those."""
        return None if self.clock is None else self.clock.measure

    @property
    def _steps(self) -> Sequence[Self]:
        """An ordinary model for each step, or one for them all."""
        return (self,)

    def _at(self, step: int) -> Self:
        """The ordinary model that holds after so many steps."""
        return self

    def _with_steps(self, steps: Sequence[Self]) -> Self:
        """The inverse of `_steps`."""
        [only] = steps
        return only

    def _each_step(self, change: Callable[[Self, int | None], Self]) -> Self:
        """The model in which each step is changed. The step is None if they are all the same."""
        return change(self, None)

    def _where_listed(self, values: Floats, decided: Flags | None = None) -> Floats:
        """Values by step, with NaN for a state that cannot occur at a step and is not `decided`."""
        return values

    def _start_from(self, given: StartLike | None) -> Floats:
        return start_or_default(given, self.states, self.transitions)

    @property
    def _num_outcomes(self) -> int:
        return sum(step.transitions.num_outcomes for step in self._steps)

    def _check_counts_steps(self, user: str) -> None:
        """Refuse a model with durations, for a `user` that would ignore them."""
        if self.clock is not None:
            raise self.clock.refusal(user)

    def _with_draft(self, draft: Draft) -> Self:
        return self._with(transitions=assemble(draft, self.sign))

    def _doubting_loops(self) -> Self:
        """The model for a worst case. In a log, a few idle steps do not make a state terminal."""
        if self.counts is None:
            return self
        transitions = self.transitions
        terminal = frozen(transitions.terminal & (sizes_of(transitions.pairs) == 0))
        if np.array_equal(terminal, transitions.terminal):
            return self
        transitions = dataclasses.replace(transitions, known_terminal=terminal, known_rows=None)
        return self._with(transitions=transitions)

    def _with_pairs(self, chosen: Integers, dead_end: Flags) -> Self:
        """The model with only some of its pairs, which are in order."""
        transitions = self.transitions
        if not transitions.given.is_shared:
            draft = transitions.draft(self.states, self.actions, self.sign, chosen)
            return self._with_draft(dataclasses.replace(draft, dead_end=dead_end))
        pairs = transitions.pair_offsets(chosen)
        return self._with(transitions=transitions.of_pairs(chosen, pairs, dead_end))

    @property
    def sign(self) -> float:
        """-1 if the model has costs, and otherwise 1. It turns costs into rewards, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def terminal(self) -> Flags:
        """Whether each state is terminal."""
        return self._at(0).transitions.terminal

    @property
    def dead_ends(self) -> Flags:
        """Whether each state is a dead end: one in which every action has the reward -inf."""
        return self.transitions.dead_end

    @property
    def available(self) -> Flags:
        """Whether each action can be taken in each state, shaped (S, A)."""
        return self.by_state_and_action(np.ones(self.transitions.num_pairs, bool), False)

    @property
    def measures(self) -> tuple[str, ...]:
        """The names of what each outcome yields, beginning with the objective."""
        transitions = self._at(0).transitions
        others = transitions.measures
        return transitions.reward_name or default_name(self.minimize, others), *others

    @property
    def _other_measures(self) -> tuple[str, ...]:
        """Those that a summary lists beside the objective. A model of rates adds its own time."""
        has_rates = self.clock is not None and self.clock.has_rates
        return tuple(name for name in self.measures[1:] if not (has_rates and name == TIME))

    def _amounts(self, measure: str) -> Floats:
        """How much of a measure each pair is expected to yield, with the user's own sign."""
        self._check_measure(measure)
        if measure == self.measures[0]:
            return self.sign * self.transitions.reward
        return self.transitions.measures[measure].expectations()

    def _outcome_amounts(self, measure: str) -> Floats:
        """As `_amounts`, for each outcome as it was given."""
        transitions = self.transitions
        every_pair = np.arange(transitions.num_pairs), transitions.given.lengths()
        check_listable(transitions.num_outcomes)
        if measure == self.measures[0]:
            return self.sign * transitions.rewards.listed(*every_pair)
        return transitions.measures[measure].listed(*every_pair)

    def _check_measure(self, name: object) -> None:
        if name not in self.measures:
            raise unknown("measure", name, self.measures)

    @cached_property
    def sampler(self) -> Sampler:
        """The arrays from which compiled code simulates `without_dead_ends()`."""
        self._check_counts_steps("A simulation")
        if doomed_states(self.transitions)[self.start > 0].all():
            raise SterlingError(
                "No start state can avoid a dead end for ever, so the model cannot be simulated. "
                "Give another start=, or solve it over a horizon."
            )
        return Sampler.of(self.without_dead_ends().transitions, self.start, len(self.actions))

    def by_state_and_action(self, values: Array, fill: float) -> Array:
        """Spread values that follow the model's (state, action) pairs over a dense table.

        Parameters
        ----------
        values : array
            One value for each available pair, in order of state and then of action.
        fill : float or bool
            The value of the actions that are not available.

        Returns
        -------
        array of shape (S, A)
        """
        shape = len(self.states), len(self.actions)
        size = values.itemsize * len(self.states) * len(self.actions)
        checks.fits_in_memory(f"An array of shape {shape}", size, "Use to_frame().")
        table = np.full(shape, fill, values.dtype)
        table[owners(self.transitions.pairs), self.transitions.narrow_action] = values
        return table

    def draft(self) -> Draft:
        """The model as flat arrays, which can be changed and given to `from_draft`."""
        return self.transitions.draft(self.states, self.actions, self.sign)

    def replace(
        self,
        *,
        discount: float | Unchanged | None = Unchanged.UNCHANGED,
        start: StartLike | Unchanged | None = Unchanged.UNCHANGED,
        reward: RewardsLike | Unchanged = Unchanged.UNCHANGED,
        minimize: bool | None = None,
        duration: str | Unchanged | None = Unchanged.UNCHANGED,
    ) -> Self:
        """The same model with another discount, start, objective or measure of time.

        Parameters
        ----------
        discount : float or None, optional
            From 0 to 1. None leaves the model without one.
        start : state, dict, array, Series, path or None, optional
            A state, or the probability of each. None is uniform over the non-terminal states.
        reward : str, array, dict, Series, frame or function, optional
            The name of one of `measures`, which becomes the objective, while the old objective
            stays a measure. Or it is numbers by state, by state and action, or by state, action and
            next state; or a function of one, two or three of those. Episodes then still end in the
            terminal states, and a reward that is given to one of those is paid once. A function
            may take `step`, as in `with_measures`.
        minimize : bool, optional
            Whether to minimize the objective. By default a measure named "cost" is minimized, and
            one named "reward", "profit", "revenue", "benefit", "utility", "qaly" or "life_years" is
            maximized. Any other keeps the model's direction, and summaries point that out.
        duration : str or None, optional
            The measure that holds the time that each outcome takes. The discount and the average
            reward are then per unit of that time, and a step's amounts are paid when it begins. A
            horizon still counts steps. With None, each step takes one unit of time.

        Returns
        -------
        MDP
            A new model. This one is unchanged.

        Examples
        --------
        >>> machine = sl.read_model("examples/machine.csv", discount=0.95)
        >>> machine.replace(discount=0.99, start="worn").start
        array([0., 1., 0.])
        """
        model = self
        if not isinstance(discount, Unchanged):
            model = model._with(discount=_checked_discount(discount))
        if not isinstance(start, Unchanged):
            files = self.files + files_among(start)
            model = model._with(start=self._start_from(start), files=files)
        if not isinstance(duration, Unchanged):
            model = model._with_duration(duration)
        if minimize is not None:
            minimize = checks.flag("minimize", minimize)
        if isinstance(reward, str):
            return model._with_measure_as_objective(reward, minimize)
        if not isinstance(reward, Unchanged):
            return model._with_new_objective(reward, minimize)
        return model if minimize is None else model._with_direction(minimize)

    @_at_each_step
    def _with_duration(self, measure: str | None) -> Self:
        if measure is None:
            return self if self.clock is None else self._with(clock=None)
        self._check_measure(measure)
        if self.clock is not None and self.clock.has_rates:
            raise SterlingError("A model of rates has its own times. Leave out duration=.")
        time = self._outcome_amounts(measure)
        wrong = np.flatnonzero(~((time == 0) | ((time >= 1 / MAX_REWARD) & (time <= MAX_REWARD))))
        if len(wrong):
            raise self.draft().outcome_error(
                int(wrong[0]),
                f"the {measure!r} of {{pair}} is {time[wrong[0]]:g}. A duration must be 0, or from "
                "1e-100 to 1e100.",
            )
        return self._with(clock=Clock(measure))

    def _check_amounts_are_per_step(self) -> None:
        if self.clock is not None and self.clock.has_rates:
            raise SterlingError(
                "In a model of rates, new amounts could be meant per event or per unit of time. "
                "Give them to from_rates, as a measure of events or of reward_rate."
            )

    @_at_each_step
    def weighted(
        self, weights: WeightsLike | None = None, /, *, minimize: bool | None = None, **named: float
    ) -> Self:
        """The model whose objective is a weighted sum of its measures, which it keeps.

        Parameters
        ----------
        weights : dict or Series, optional
            The weight of each measure, for names that cannot be keywords.
        minimize : bool, optional
            Whether to minimize the sum. By default the measures with a known direction decide,
            which are the objective and those named as in `replace`. The sum is minimized if each
            of those makes it larger by getting worse, and is otherwise maximized.
        **named
            The weight of each measure. One that is not named has the weight 0.

        Returns
        -------
        MDP
            A new model, whose objective is named by its formula. This one is unchanged.

        Examples
        --------
        >>> machine = sl.read_model("examples/machine.csv", discount=0.95)
        >>> machine.weighted(cost=1, downtime=50, minimize=True).measures
        ('cost + 50 downtime', 'cost', 'downtime')
        """
        factors = checked_weights(weights, named, self.measures)
        name = name_of_sum(factors)
        if minimize is None:
            minimize = is_sum_of_costs(factors, self.measures[0], self.minimize)
        transitions = self._all_measures()
        if factors != {name: 1}:
            transitions = with_weighted_sum(transitions, name, factors)
        return self._aiming_at(transitions, name, checks.flag("minimize", minimize))

    @_at_each_step
    def with_measures(
        self, measures: Mapping[str, RewardsLike] | None = None, /, **named: RewardsLike
    ) -> Self:
        """The same model with further measures, which can be reported, weighted or constrained.

        Parameters
        ----------
        measures : dict, optional
            The amounts of each new measure, for names that cannot be keywords.
        **named
            The amounts of each new measure: numbers by state, by state and action, or by state,
            action and next state; a dict from states or from actions; or a function of one, two or
            three of those. Nothing accrues in a terminal state. In a model that depends on the
            step, a function may also take `step`, by that name and after the others.

        Returns
        -------
        MDP
            A new model. This one is unchanged.

        Examples
        --------
        >>> sl.problems.forest().with_measures(cuts=lambda age, action: action == "cut").measures
        ('reward', 'cuts')
        """
        if not isinstance(measures, Mapping | None):
            raise SterlingError("Name each measure, as in with_measures(repairs=...).")
        self._check_amounts_are_per_step()
        model = self
        for name, given in [*(measures or {}).items(), *named.items()]:
            checked_names([name])
            if name in model.measures:
                raise SterlingError(f"The model has a measure {name!r} already. Use another name.")
            try:
                transitions = with_further_measure(
                    model.transitions, self.states, self.actions, name, given
                )
            except SterlingError as error:
                raise SterlingError(
                    f"The measure {name!r} takes the same forms as reward=. {error}"
                ) from error
            model = model._with(transitions=transitions)
        return model

    def _all_measures(self) -> Transitions:
        return with_objective_as_measure(self.transitions, self.measures[0], self.sign)

    def _aiming_at(self, transitions: Transitions, name: str, minimize: bool) -> Self:
        """The model whose objective is one of the further measures of these transitions."""
        transitions = with_measure_as_objective(transitions, name, sign_of(minimize))
        notes = {key: note for key, note in self.notes.items() if key != _DIRECTION}
        return self._with(transitions=transitions, minimize=minimize, notes=notes)

    @_at_each_step
    def _with_measure_as_objective(self, name: str, minimize: bool | None) -> Self:
        self._check_measure(name)
        if name == self.measures[0]:
            return self if minimize is None else self._with_direction(minimize)
        if minimize is None:
            minimize = less_is_better(name)
        if minimize is not None:
            return self._aiming_at(self._all_measures(), name, minimize)
        model = self._aiming_at(self._all_measures(), name, self.minimize)
        note = (
            f"kept from {self.measures[0]!r}; minimize={not self.minimize} would "
            f"{'maximize' if self.minimize else 'minimize'} {name!r}"
        )
        return model._with(notes={**model.notes, _DIRECTION: note})

    @_at_each_step
    def _with_new_objective(self, reward: RewardsLike, minimize: bool | None) -> Self:
        """The old objective stays a measure, unless the new one takes its name."""
        minimize = self.minimize if minimize is None else minimize
        transitions = self.transitions
        self._check_amounts_are_per_step()
        name = self.measures[0]
        if name == self.duration or name != default_name(minimize, transitions.measures):
            transitions = self._all_measures()
        unnamed = dataclasses.replace(transitions, reward_name=None)
        notes = {key: note for key, note in self.notes.items() if key != _DIRECTION}
        return self._with(transitions=unnamed, minimize=minimize, notes=notes)._with_reward(reward)

    @_at_each_step
    def _adding_up(self, reward: RewardsLike) -> Self:
        """The model on which `evaluate` adds up `reward`. It keeps all its own measures."""
        if isinstance(reward, str):
            return self._with_measure_as_objective(reward, self.minimize)
        self._check_amounts_are_per_step()
        name = (
            default_name(self.minimize, self.measures) if "measure" in self.measures else "measure"
        )
        transitions = dataclasses.replace(self._all_measures(), reward_name=name)
        return self._with(transitions=transitions)._with_reward(reward)

    def _with_reward(self, reward: RewardsLike) -> Self:
        transitions = self.transitions
        terminal = transitions.final | transitions.paid_once
        if transitions.num_outcomes > SMALL:
            rewards = rewards_without_listing(
                transitions, self.states, self.actions, reward, self.sign
            )
            if rewards is not None:
                return self._with(transitions=rewards)
        return self._with_draft(with_replaced_rewards(self.draft(), reward, terminal, self.start))

    @_at_each_step
    def _with_direction(self, minimize: bool) -> Self:
        """The model whose numbers and names are the same, and whose direction is this one."""
        if minimize == self.minimize and _DIRECTION not in self.notes:
            return self
        return self._aiming_at(self._all_measures(), self.measures[0], minimize)

    @_at_each_step
    def restrict(self, available: AvailableLike) -> Self:
        """The model with fewer actions.

        Parameters
        ----------
        available : array, frame, dict or function
            A flag for each state and action, shaped (S, A); a mapping from some states to the
            actions that they keep; or a function from a state to the actions that it keeps. Every
            state that is not terminal must keep one. A function may take `step`, as in
            `with_measures`.

        Returns
        -------
        MDP
            A new model. This one is unchanged.

        Examples
        --------
        >>> machine = sl.read_model("examples/machine.csv", discount=0.95)
        >>> machine.restrict({"worn": ["run"]}).available.sum(axis=1)
        array([1, 1, 1])
        """
        kept = allowed_pairs(self.transitions, self.states, self.actions, available)
        return self._with_pairs(kept, self.dead_ends)

    def without_dead_ends(self) -> Self:
        """The model without the actions that risk a dead end. This is what is simulated.

        Its optimal values and actions are the same, unless a horizon comes before the dead end.
        """
        if not self.dead_ends.any():
            return self
        lifetimes = Lifetimes.of(self.transitions)
        if lifetimes.safe.all():
            return self
        return self._with_pairs(np.flatnonzero(lifetimes.safe), lifetimes.doomed)

    @_at_each_step
    def ending_at_dead_ends(self) -> Self:
        """The model in which dead ends are terminal, for following a policy step by step."""
        if not self.dead_ends.any():
            return self
        every_pair = np.arange(self.transitions.num_pairs)
        return self._with_pairs(every_pair, np.zeros(len(self.states), bool))

    def assumptions(self, horizon: int = 0) -> dict[str, object]:
        """What a result on this model rests on, for its summary.

        Parameters
        ----------
        horizon : int
            The result's horizon, or 0. An env's time limit is mentioned unless it is the same.

        Returns
        -------
        dict
            The text of each line of the summary, or None for a line that does not apply.
        """
        dead_ends = self._list_states(self.dead_ends)
        if dead_ends:
            worst = "inf" if self.minimize else "-inf"
            dead_ends += f", worth {worst} like all that risks them"
        time_limit = None
        if self.time_limit is not None and self.time_limit != horizon:
            time_limit = f"ignored; give horizon={self.time_limit} to stop as the env does"
        transitions = self._at(0).transitions
        return {
            "time": None if self.clock is None else self.clock.describe(),
            "dynamics": self.horizon and f"by step, for {plural(self.horizon, 'step')}",
            "start": describe_start(self.start, self.states),
            "terminal": self._list_states(self.terminal),
            "terminal, paid once": self._list_states(transitions.paid_once),
            "measures go on in": self._list_states(self.terminal & ~transitions.final),
            "dead ends": dead_ends,
            "time limit": time_limit,
            "fitted to": self.evidence,
            **self.notes,
        }

    def _list_states(self, flags: Flags) -> str | None:
        return listing(self.states.some(np.flatnonzero(flags))) or None

    def size(self) -> str:
        """The numbers of states and actions in words, such as "3 states, 2 actions"."""
        text = plural(len(self.states), "state")
        if terminal := int((self.terminal | self._at(0).transitions.paid_once).sum()):
            text += f" ({terminal:,} terminal)"
        if self.actions is not NO_CHOICE:
            text += f", {plural(len(self.actions), 'action')}"
        return text

    def _columns(self) -> dict[str, Array]:
        return self._columns_of(self.draft(), np.flatnonzero(self.dead_ends))

    def _preview(self) -> TableSection | None:
        transitions = self.transitions
        dead_ends = np.flatnonzero(self.dead_ends)
        total = transitions.num_outcomes + len(dead_ends)
        rows = rows_to_show(total)
        pairs = np.arange(min(rows, transitions.num_pairs))
        first_row = offsets_of(transitions.given.lengths(pairs))[:-1]
        draft = transitions.draft(self.states, self.actions, self.sign, pairs[first_row < rows])
        try:
            columns = self._columns_of(draft, dead_ends[:rows])
        except SterlingError:  # The model has no table, and to_frame() says why.
            return None
        return TableSection.first_rows(columns, total)

    def _columns_of(self, draft: Draft, dead_ends: Integers) -> dict[str, Array]:
        """A row for each outcome of a draft, and then one for each of some dead ends."""
        if len(dead_ends):
            # A dead end has no pairs, so it is written as one action with the reward -inf.
            action = np.zeros_like(dead_ends)
            worst = np.full(len(dead_ends), -self.sign * np.inf)
            draft = draft.with_self_loops(dead_ends, action, worst, terminated=False)
        pair = owners(draft.outcomes)
        columns = self.states.columns(draft.state[pair])
        columns["action"] = self.actions.take(draft.action[pair])
        columns |= self.states.columns(draft.next_state, "next_")
        measures = dict(draft.measures)
        has_rates = self.clock is not None and self.clock.has_rates
        if has_rates:
            columns["rate"] = rates_of(draft)
            del measures[TIME]
        else:
            columns["probability"] = draft.probability
        for name in measures:
            if name in columns or name == "terminated" or (has_rates and paid_per_time(name)):
                raise SterlingError(
                    f"A table cannot tell the measure {name!r} from its own column of that name. "
                    "Rename the measure, or save the model as .npz."
                )
        columns[self._heading_of_objective()] = draft.outcome_rewards() + 0.0
        if draft.terminated is not None and draft.terminated.any():
            columns["terminated"] = draft.terminated
        if self.clock is not None and not self.clock.has_rates:
            name = self.clock.measure
            measures[DURATION_HEADING + name] = measures.pop(name, draft.outcome_rewards())
        return columns | measures

    def _heading_of_objective(self) -> str:
        """It is "cost" or "reward" if a reader can tell the objective and its direction by that."""
        name, *others = self.measures
        payoffs = {"cost", "reward", *ALIASES["cost"], *ALIASES["reward"]}
        is_plain = name == default_name(self.minimize) and payoffs.isdisjoint(
            map(simplified, others)
        )
        return name if is_plain else self._objective_in_words()

    def _axis_label(self, of_rewards: str) -> str:
        """What a plot calls the objective's values. `of_rewards` is its word for plain rewards."""
        name = self.measures[0]
        return {"reward": of_rewards, "cost": "Cost"}.get(name, name)

    def _objective_in_words(self) -> str:
        return f"{'minimize' if self.minimize else 'maximize'} {self.measures[0]}"

    def _aim(self) -> str:
        question = self.goals.question
        aim = self._objective_in_words()
        if question is None:
            return aim
        goal = question.target.goal.describe(self.states)
        if question.criterion == "total":
            return f"{aim} until {goal}"
        return f"{'minimize' if question.minimize else 'maximize'} the probability of {goal}"

    def _summary(self) -> Summary:
        facts = {
            "states": listing(self.states),
            "actions": None if self.actions is NO_CHOICE else listing(self.actions),
            "transitions": f"{self._num_outcomes:,}",
            "goal": self._aim(),
            "other measures": listing(self.measures[1:]) or None,
            "discount": "not set" if self.discount is None else self.discount,
        }
        return Summary(f"{type(self).__name__}: {self.size()}", facts | self.assumptions())


def fields_of(model: FiniteModel) -> dict[str, Any]:
    """The arguments of `FiniteModel` that make a copy of a model."""
    return {one.name: getattr(model, one.name) for one in dataclasses.fields(model)}


def _checked_discount(discount: float | None) -> float | None:
    if isinstance(discount, Mapping):
        raise SterlingError(
            "A model has one discount. For each measure at its own, give this dict to evaluate, "
            "frontier or sensitivity."
        )
    return None if discount is None else checks.discount(discount)


def sign_of(minimize: bool) -> float:
    """-1 for costs and 1 for rewards."""
    return -1.0 if checks.flag("minimize", minimize) else 1.0
