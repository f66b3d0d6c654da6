"""A model whose dynamics depend on the step: an ordinary model for each step of a horizon."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, frozen, sizes_of
from sterling.errors import SterlingError
from sterling.formats.summaries import TableSection
from sterling.models.arguments import StartLike, TerminalLike
from sterling.models.assembling import assemble
from sterling.models.draft import Draft, joined
from sterling.models.endings import with_terminal_states
from sterling.models.finite_model import FiniteModel, fields_of, sign_of
from sterling.models.records import replaced
from sterling.models.stacking import assembled_together
from sterling.models.start import start_distribution
from sterling.models.state_sets import state_flags
from sterling.models.transitions import SMALL, Transitions
from sterling.models.typos import check_spelling
from sterling.spaces import Labels
from sterling.text import plural

_BYTES_PER_STEP = 10_000
_BYTES_PER_STATE_AND_STEP = 50
"""The least that building and solving take. The estimates are ours."""


class Staged(FiniteModel):
    """Its steps share their states, their actions and all but their transitions.

    It has no `transitions` of its own, and asking for them is an error. So code that does not know
    of steps is refused, and the rest reads those of `_at(step)`.
    """

    _stages: tuple[Self, ...]

    def __init__(self, stages: Sequence[FiniteModel]) -> None:
        shared = fields_of(stages[0])
        del shared["transitions"]
        vars(self).update(shared, _stages=tuple(stages))

    @classmethod
    def _of_steps(cls, stages: Sequence[FiniteModel], start: StartLike | None) -> Self:
        """From models that each took their own step for the only one."""
        model = cls(_with_common_endings(stages))
        return model._with(start=model._start_from(start))

    @property
    def transitions(self) -> NoReturn:
        raise SterlingError(
            "This needs a model that is the same at every step, and this one depends on the step. "
            "Use solve or evaluate, or give model.unrolled(), whose states are (state, step)."
        )

    @property
    def horizon(self) -> int:
        return len(self._stages)

    @property
    def _steps(self) -> tuple[Self, ...]:
        return self._stages

    def _at(self, step: int) -> Self:
        return self._stages[step]

    def _with_steps(self, steps: Sequence[Self]) -> Self:
        return type(self)(steps)

    def _with(self, **changes: Any) -> Self:
        return type(self)([stage._with(**changes) for stage in self._stages])

    def _each_step(self, change: Callable[[Self, int | None], Self]) -> Self:
        changed = [change(stage, step) for step, stage in enumerate(self._stages)]
        return type(self)(_with_common_endings(changed))

    @cached_property
    def dead_ends(self) -> Flags:
        return frozen(np.any([stage.dead_ends for stage in self._stages], axis=0))

    def _unlisted(self, step: int) -> Flags:
        stage = self._stages[step]
        return (np.diff(stage.transitions.pairs) == 0) & ~stage.terminal & ~stage.dead_ends

    def _where_listed(self, values: Floats, decided: Flags | None = None) -> Floats:
        for step, row in enumerate(values[:-1]):
            unlisted = self._unlisted(step)
            row[unlisted if decided is None else unlisted & ~decided] = np.nan
        return values

    def _start_from(self, given: StartLike | None) -> Floats:
        unlisted = self._unlisted(0)
        if given is None:
            goes_on = ~(unlisted | self.terminal | self._stages[0].dead_ends)
            suitable = goes_on if goes_on.any() else ~unlisted
            return frozen(suitable / suitable.sum())
        start = start_distribution(given, self.states)
        wrong = np.flatnonzero(unlisted & (start > 0))
        if len(wrong):
            raise SterlingError(
                f"The start state {self.states[wrong[0]]!r} has no actions at step 0. Build the "
                "model with it among the start states, and give it an action there."
            )
        return start

    def _preview(self) -> TableSection | None:
        table = self._stages[0]._preview()
        return None if table is None else table.at_first_step(self.horizon)

    def _columns(self) -> dict[str, Array]:
        if "step" in self.measures or "step" in self.states.columns(np.arange(1)):
            raise SterlingError(
                "A table of this model needs a column 'step' of its own. Rename the measure or the "
                "field that has that name, or save the model as .npz."
            )
        tables = [stage._columns() for stage in self._stages]
        sizes = [len(table["action"]) for table in tables]
        columns: dict[str, Array] = {"step": np.repeat(np.arange(self.horizon), sizes)}
        for name in max(tables, key=len):  # Only "terminated" can be missing.
            parts = [table.get(name, np.zeros(len(table["action"]), bool)) for table in tables]
            columns[name] = np.concatenate([part for part in parts if len(part)])
        return columns


def check_room_for_steps(horizon: int, states: int) -> None:
    """Refuse a horizon that cannot be held."""
    checks.fits_in_memory(
        f"A model of {plural(states, 'state')} that depends on {horizon:,} steps",
        horizon * (_BYTES_PER_STEP + _BYTES_PER_STATE_AND_STEP * states),
        "Use a shorter horizon. If nothing depends on the step, give the horizon to solve instead.",
    )


def transitions_by_step(
    drafts: Sequence[Draft], terminal: TerminalLike | None, start: StartLike | None, minimize: bool
) -> list[Transitions]:
    """Check and store a user's draft of each step. They have the same labels."""
    states = drafts[0].states
    check_room_for_steps(len(drafts), len(states))
    sign = sign_of(minimize)
    whole = _all_steps(drafts)
    check_spelling(whole, terminal, start)
    ends = ~with_terminal_states(whole, terminal, sign).has_pairs()
    if terminal is not None:
        acts = ~state_flags("terminal", terminal, states)
        if not acts[whole.state].all():
            drafts = [draft.with_pairs(np.flatnonzero(acts[draft.state])) for draft in drafts]
    stored: list[Transitions] = []
    if len(whole.probability) <= SMALL:
        with suppress(SterlingError):  # The step that is at fault is then found alone.
            stored = assembled_together(drafts, sign)
    for step, draft in enumerate(drafts):
        try:
            if step == len(stored):
                stored.append(assemble(draft, sign))
            if step + 1 < len(drafts):
                _check_next_step(draft, ends | drafts[step + 1].has_pairs(), sign)
        except SterlingError as error:
            raise at_step(step, error) from None
    return stored


def at_step(step: int, error: SterlingError) -> SterlingError:
    """The error, with the step at which it arose."""
    text = str(error)
    if text.startswith(("The ", "A ", "State ")):
        text = text[0].lower() + text[1:]
    return SterlingError(f"At step {step}, {text}")


def _all_steps(drafts: Sequence[Draft]) -> Draft:
    """A draft that has a pair once for each step.

    What follows the last step needs no rows, and nor does what follows an unavailable action.
    """
    whole = joined(drafts)
    assert whole.terminated is not None
    ends = whole.terminated | np.isinf(whole.reward)
    ends[len(ends) - len(drafts[-1].reward) :] = True
    origins = [draft.origin for draft in drafts if draft.origin is not None]
    return replaced(whole, terminated=ends, origin=np.concatenate(origins) if origins else None)


def _check_next_step(draft: Draft, is_listed: Flags, sign: float) -> None:
    assert draft.terminated is not None
    goes_on = (draft.probability != 0) & ~draft.terminated & (draft.reward != -sign * np.inf)
    [missing] = (goes_on & ~is_listed[draft.next_state]).nonzero()
    if len(missing):
        state = draft.states[draft.next_state[missing[0]]]
        raise draft.outcome_error(
            int(missing[0]),
            f"{{pair}} leads to {state!r}, which has rows at other steps but none at the next. "
            "Give it rows there, or mark this outcome as terminated.",
        )


def _with_common_endings(stages: Sequence[FiniteModel]) -> list[FiniteModel]:
    """The steps, in which a state is terminal only if nothing happens in it at any of them.

    A state that is first entered at the horizon is not terminal. It may have a terminal value.
    """
    own = [replaced(stage.transitions, known_terminal=None, known_rows=None) for stage in stages]
    terminal = np.ones(own[0].size, bool)
    is_met = np.zeros(own[0].size, bool)
    for step, transitions in reversed(list(enumerate(own))):  # Late steps rule out the most.
        acts = sizes_of(transitions.pairs) > 0
        may_loop = np.count_nonzero(terminal & acts)
        terminal &= transitions.final if may_loop else ~transitions.dead_end
        is_met |= acts
        if step + 1 < len(own):
            is_met |= _entered(transitions)
    terminal = frozen(terminal & (is_met | ~_entered(own[-1])))
    return [
        stage._with(transitions=replaced(transitions, known_terminal=terminal))
        for stage, transitions in zip(stages, own, strict=True)
    ]


def _entered(transitions: Transitions) -> Flags:
    """The states that some outcome leads to without being marked as ending the episode."""
    rows = transitions.given
    entered = np.zeros(transitions.size, bool)
    if not rows.is_shared:
        marks = transitions.terminated
        entered[rows.distance if marks is None else rows.distance[~marks]] = True
        return entered
    for pairs in rows.batches():
        next_state = rows.listed(pairs).successor
        if transitions.terminated is not None:
            next_state = next_state[~transitions.terminated[rows.entries(pairs)]]
        entered[next_state] = True
    return entered


def unrolled_draft(model: FiniteModel, horizon: int, final: Floats) -> tuple[Draft, Floats]:
    """The draft whose states are (state, step), and its start.

    The states at the horizon are terminal, and entering one pays its entry of `final`.
    """
    size = len(model.states)
    check_room_for_steps(horizon, size)
    drafts = []
    for step in range(horizon):
        draft = model._at(step).draft()
        ends = model.terminal[draft.next_state]
        if draft.terminated is not None:
            ends |= draft.terminated
        reward = draft.outcome_rewards()
        if step + 1 == horizon:
            reward = reward + np.where(ends, 0.0, final[draft.next_state])
        drafts.append(
            replaced(
                draft,
                state=draft.state.astype(np.int64) + step * size,
                next_state=draft.next_state.astype(np.int64) + (step + 1) * size,
                reward=reward,
                reward_per_outcome=True,
                terminated=ends,
            )
        )
    whole = joined(drafts)
    nowhere = np.zeros(size, bool)
    dead_end = np.concatenate([*(model._at(step).dead_ends for step in range(horizon)), nowhere])
    starts = np.flatnonzero(model.start)
    used = np.unique(np.concatenate([starts, whole.state, whole.next_state]))
    step_of, state_of = np.divmod(used, size)
    start = np.zeros(len(used))
    start[np.searchsorted(used, starts)] = model.start[starts]
    draft = replaced(
        whole,
        states=Labels(list(zip(model.states.listed(state_of), step_of.tolist(), strict=True))),
        state=np.searchsorted(used, whole.state),
        next_state=np.searchsorted(used, whole.next_state),
        dead_end=dead_end[used],
        paid_once=None,
    )
    return draft, start
