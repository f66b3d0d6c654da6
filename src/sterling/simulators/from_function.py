"""Dynamics that draw one of the outcomes which a model's function lists."""

import itertools
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import FunctionType
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Floats, Integers, frozen, signed
from sterling.compiled import is_part, part
from sterling.compiled.constants import (
    Form,
    Function,
    Names,
    count_fields,
    fail,
    field_of,
    fold,
    fourth_flag,
    in_form,
    integers_in,
    step_of_fold,
)
from sterling.errors import SterlingError
from sterling.models.arguments import Outcome
from sterling.models.choices import Numbering, ask
from sterling.models.compiled_outcomes import (
    NO_STATE,
    OTHER_LENGTH,
    ActionTable,
    form_of_states,
    one_pair,
)
from sterling.models.from_function import MAX_COMPILED_STATES, Description
from sterling.models.python_outcomes import outside_error
from sterling.models.replaying import COMPARED_PAIRS, check_as_in_python
from sterling.models.sampling import draw
from sterling.models.start import start_distribution
from sterling.models.state_sets import as_list
from sterling.models.validation import (
    MAX_REWARD,
    ROUNDED_SUM_GAP,
    check_measures,
    check_probabilities,
    normalized_probabilities,
)
from sterling.simulators.available_actions import integers_of
from sterling.spaces import Labels, Product, Space
from sterling.spaces.boxes import Box, IntegerVector
from sterling.spaces.labels import plain
from sterling.spaces.tuples import StateForm

_ROUNDING = 1e-9
_ROUNDING_PER_OUTCOME = 5e-4
"""Probabilities may have been rounded to three decimals, as they may in a model."""

_SAMPLED_STATES = 20_000
_MOST_SEARCHED_OUTCOMES = 100_000
_MOST_DRAWN_STARTS = 1_000_000
_UNBOUNDED = range(-(2**52), 2**52)

_REWARD, _ENDS, _COUNT, _FAULTS = range(4)


@step_of_fold
def _choose(context: tuple[Names, int, Floats, Floats], left: float, outcome: Outcome) -> float:
    """Inverse transform sampling: the outcome at which `left` falls below 0 is the one kept."""
    names, measure, out, drawn = context
    probability = float(outcome[0])
    reward = field_of(names, outcome[2], measure) if count_fields(names, outcome[2]) else np.nan
    drawn[_COUNT] += 1
    if probability != 0 and not (probability > 0 and abs(reward) <= MAX_REWARD):
        drawn[_FAULTS] += 1
    if left >= 0 and probability > 0:
        integers = integers_in(outcome[1])
        drawn[_FAULTS] += len(integers) != len(out)
        for i in range(min(len(integers), len(out))):
            out[i] = integers[i]
        drawn[_REWARD] = reward
        drawn[_ENDS] = fourth_flag(outcome)
    return left - probability


@part
class _ListedStates(NamedTuple):
    integers: Integers

    def holds(self, form: Form, state: Integers) -> bool:
        found = False
        for row in range(len(self.integers)):
            is_equal = True
            for i in range(len(state)):
                is_equal &= self.integers[row, i] == state[i]
            found |= is_equal
        return found


@part
class _StatesWhere(NamedTuple):
    test: Function

    def holds(self, form: Form, state: Integers) -> bool:
        return bool(self.test(in_form(form, state)))


@part
class _EveryAction(NamedTuple):
    width: int

    def listed(self, form: Form, state: Integers, out: Integers) -> int:
        return self.width


@part
class _ActionsWhere(NamedTuple):
    actions_of: Function
    table: ActionTable
    first_action: int

    def listed(self, form: Form, state: Integers, out: Integers) -> int:
        """Write the actions of a state as the simulator numbers them, and return how many."""
        count = 0
        position = -1
        for action in self.actions_of(in_form(form, state)):
            position = self.table.find(action, position + 1)
            if position < 0 or count == len(self.table.items):
                raise SterlingError(
                    "actions gave an action twice, or one that it gave in none of the states that "
                    "were tried at first. List every action in all_actions=."
                )
            if count < len(out):
                out[count] = self.first_action + position
            count += 1
        return count


@part
class FunctionDynamics(NamedTuple):
    """The state holds the user's integers."""

    outcomes: Function
    form: Form
    names: Names
    measure: int
    """Which of the measures with those `names` is the reward."""
    table: ActionTable
    first_action: int
    available: _EveryAction | _ActionsWhere
    terminal: _ListedStates | _StatesWhere
    starts: Integers
    """A row for each first state. With none, the start is uniform over the box."""
    start_cumulative: Floats
    low: Integers
    step: Integers
    length: Integers
    """With `low` and `step`, the range of each integer."""
    scratch_state: Integers
    scratch_call: Integers
    """The state and the action's position in a call that is under way, or ending in -1."""
    scratch_drawn: Floats
    scratch_none: Integers

    def start(self, out: Floats, rng: Generator) -> None:
        if len(self.starts):
            row = draw(self.start_cumulative, 0, len(self.starts), rng)
            for i in range(len(out)):
                out[i] = self.starts[row, i]
            return
        for _ in range(_MOST_DRAWN_STARTS):
            for i in range(len(out)):
                out[i] = self.low[i] + self.step[i] * int(rng.random() * self.length[i])
            if not self.ends_in(out):
                return
        raise SterlingError("Nearly every state is terminal. Give a start.")

    def load(self, state: Floats) -> None:
        """Make the copy that a user's function is given, and may change."""
        for i in range(len(state)):
            self.scratch_state[i] = int(state[i])

    def ends_in(self, state: Floats) -> bool:
        self.load(state)
        if self.terminal.holds(self.form, self.scratch_state):
            return True
        return self.available.listed(self.form, self.scratch_state, self.scratch_none) == 0

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        call = self.scratch_call
        drawn = self.scratch_drawn
        for i in range(len(state)):
            call[i] = int(state[i])
        call[-1] = position = signed(action) - self.first_action
        uniform = rng.random()
        context = self.names, self.measure, out, drawn
        total = 1.0
        for _ in range(2):  # A second draw is needed only if the probabilities were rounded.
            drawn[_COUNT] = drawn[_FAULTS] = 0
            self.load(state)
            given = in_form(self.form, self.scratch_state)
            left = uniform * total
            chosen = self.table.at(position)
            total = left - fold(self.outcomes, given, chosen, _choose, context, left)
            if abs(total - 1) <= _ROUNDING:
                break
        allowed = min(ROUNDED_SUM_GAP, _ROUNDING_PER_OUTCOME * drawn[_COUNT])
        if drawn[_FAULTS] or not abs(total - 1) < allowed or not self.holds(out):
            fail(self)
        call[-1] = -1
        return drawn[_REWARD], drawn[_ENDS] != 0 or self.ends_in(out)

    def holds(self, state: Floats) -> bool:
        """Whether a state is in the box."""
        is_inside = True
        for i in range(len(state)):
            place = (state[i] - self.low[i]) / self.step[i]
            is_inside &= 0 <= place < self.length[i] and place == int(place)
        return is_inside

    def explanation(self) -> SterlingError | None:
        """What a model's checks say of the call that is under way, if there is one."""
        *integers, position = self.scratch_call.tolist()
        if position < 0:
            return None
        self.scratch_call[-1] = -1
        form = StateForm.of(in_form(self.form, self.low))
        assert form is not None
        stops = self.low + self.step * self.length
        box = Box(tuple(map(range, self.low.tolist(), stops.tolist(), self.step.tolist())), form)
        state = form.label(integers)
        action = self.table.at(position)
        try:
            draft = one_pair(self.outcomes.function, form, self.names.example, state, action)
            for outcome, next_state in enumerate(draft.next_state.tolist()):
                label = OTHER_LENGTH if next_state == NO_STATE else draft.states[next_state]
                if label is OTHER_LENGTH or not box.has(label):
                    return draft.outcome_error(outcome, outside_error(label, box))
            check_probabilities(draft)
            check_measures(draft)
            normalized_probabilities(draft)
        except SterlingError as error:
            return error
        unusable = np.flatnonzero(~(np.abs(draft.reward) <= MAX_REWARD))
        if not len(unusable):
            return None
        text = (
            f"{{pair}} pays {draft.reward[unusable[0]]:g}, which no simulator can. If the action "
            "is not available there, make actions a function that leaves it out."
        )
        return draft.outcome_error(int(unusable[0]), text)


@part
class _WithActions(FunctionDynamics):
    """The actions depend on the state."""

    def actions(self, state: Floats, out: Integers) -> int:
        self.load(state)
        return self.available.listed(self.form, self.scratch_state, out)


def dynamics_of(
    given: Description, all_actions: list[Hashable] | None
) -> tuple[FunctionDynamics, Space, Labels]:
    """The dynamics of a function, with their states and actions."""
    form = given.integer_form("Simulator.from_function")
    box = given.box
    ranges = (_UNBOUNDED,) * form.size if box is None else box.ranges
    on_labels = given.on_labels()
    actions = _all_actions(on_labels, all_actions)
    table = ActionTable.of(actions)
    first_action = integers_of(actions).start
    starts = given.start_integers() if given.start else np.zeros((0, form.size), np.int64)
    weights = (
        start_distribution(given.start, Labels(list(given.start))) if given.start else np.zeros(0)
    )

    def alongside(function: Callable[..., object]) -> Function:
        """The other functions are compiled if `outcomes` is."""
        can_compile = is_part(given.outcomes) and isinstance(function, FunctionType)
        return Function(part(function) if can_compile else function)

    available: _EveryAction | _ActionsWhere = _EveryAction(len(actions))
    if callable(given.actions):
        available = _ActionsWhere(alongside(given.actions), table, first_action)
    terminal = given.terminal
    dynamics = (_WithActions if callable(given.actions) else FunctionDynamics)(
        outcomes=Function(given.outcomes),
        form=form_of_states(form),
        names=Names(on_labels.names),
        measure=0,
        table=table,
        first_action=first_action,
        available=available,
        terminal=_StatesWhere(alongside(terminal)) if callable(terminal) else _listed(given, form),
        starts=frozen(starts),
        start_cumulative=frozen(np.cumsum(weights), float),
        low=frozen([one.start for one in ranges]),
        step=frozen([one.step for one in ranges]),
        length=frozen([len(one) for one in ranges]),
        scratch_state=np.zeros(form.size, np.int64),
        scratch_call=np.full(form.size + 1, -1),
        scratch_drawn=np.zeros(4),
        scratch_none=np.zeros(0, INDEX),
    )
    _check_starts(on_labels)
    if isinstance(given.outcomes, FunctionType) and is_part(given.outcomes):
        _check_some_pairs(given.outcomes, on_labels, form)
    return dynamics, _observations(form, box), actions


def _observations(form: StateForm, box: Box | None) -> Space:
    if box is None or box.size > MAX_COMPILED_STATES:
        return IntegerVector(form, box)
    if form.kind is int and box.ranges[0].step > 1:  # Other labels would go by their position.
        return Product(list(box.ranges), {})
    return box.labels()


def _listed(given: Description, form: StateForm) -> _ListedStates:
    """The states that `terminal=` lists."""
    terminal = given.terminal
    is_one = form.kind is not int and StateForm.of(terminal) is not None
    states = [] if terminal is None else as_list("terminal", terminal, is_state=is_one)
    box = given.box or Box((_UNBOUNDED,) * form.size, form)
    for state in states:
        if not box.has(state) or isinstance(state, bool):
            raise SterlingError(
                f"terminal= names {state!r}, which is not a state. For a simulator, it must list "
                "states, or be a function."
            )
    return _ListedStates(frozen(np.array(states, np.int64).reshape(len(states), form.size)))


def _check_starts(given: Description) -> None:
    is_terminal = given.is_terminal() if given.start else None
    for state in given.start or ():
        if is_terminal is not None and is_terminal(state):
            raise SterlingError(f"The start state {state!r} is terminal. Give another start.")


def _check_some_pairs(outcomes: FunctionType, given: Description, form: StateForm) -> None:
    """Compare the compiled function with plain Python, on one action in each of a few states."""
    for i, state in enumerate(_acting_sample(given, COMPARED_PAIRS)[:COMPARED_PAIRS]):
        listed = given.actions_in(state)
        if not listed:
            continue
        try:
            draft = one_pair(outcomes, form, given.names, state, listed[i % len(listed)])
        except SterlingError:  # If the state is ever reached, the error is raised then.
            return
        check_as_in_python(outcomes, form, draft)


def _acting_sample(given: Description, count: int) -> list[Hashable]:
    """The starts, and about so many other states, less those that are terminal."""
    is_terminal = given.is_terminal() or (lambda state: False)
    if given.box is None:
        states = _near_the_start(given, is_terminal, count)
    else:
        states = [*(given.start or ()), *_sample_of(given.box, count)]
    return [state for state in states if not is_terminal(state)]


def _near_the_start(
    given: Description, is_terminal: Callable[[Hashable], bool], count: int
) -> list[Hashable]:
    """The first states of a breadth-first search in plain Python."""
    assert given.form is not None
    found = Numbering()
    found.numbers(list(given.start or ()))
    outcomes_left = _MOST_SEARCHED_OUTCOMES
    with suppress(Exception):  # The function may use what only compiled code has.
        for state in found.labels:  # The list grows on the way.
            if len(found) >= count or outcomes_left <= 0:
                break
            if is_terminal(state):
                continue
            for action in given.actions_in(state):
                results = given.outcomes(given.form.value(state), action)
                for probability, next_state, _, *ends in itertools.islice(results, outcomes_left):
                    outcomes_left -= 1
                    if probability > 0 and not any(ends):
                        found.numbers([plain(next_state)])
    return found.labels


def _all_actions(given: Description, listed: list[Hashable] | None) -> Labels:
    """Every action. Those of a function are the ones that it gives in a sample of the states."""
    numbering = Numbering()
    if listed is not None and not callable(given.actions):
        raise SterlingError("all_actions is only for when actions is a function.")
    if not callable(given.actions):
        listed = given.actions
    if listed is not None:
        numbering.numbers(list(Labels.of(listed, "The actions")))
    else:
        ask(given.actions, _acting_sample(given, _SAMPLED_STATES), numbering)
    if not numbering:
        raise SterlingError("A simulator needs at least one action.")
    return numbering.as_labels()[0]


def _sample_of(box: Box, count: int) -> list[Hashable]:
    """Every state of a small box. Of a large one, states that are often at the ends of a range."""
    if box.size <= count:
        return list(box.labels())
    rng = np.random.default_rng(0)
    columns = []
    for values in box.ranges:
        last = len(values) - 1
        anywhere = rng.integers(last + 1, size=count)
        place = np.choose(rng.integers(3, size=count), [0, last, anywhere])
        columns.append([values[0], values[-1], *(values.start + values.step * place).tolist()])
    return list(map(box.form.label, zip(*columns, strict=True)))
