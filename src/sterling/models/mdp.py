"""The finite Markov decision process."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, files_among
from sterling.formats.results import Tabular
from sterling.formats.table import check_renames, table_of_frame
from sterling.models import from_arrays, from_gymnasium
from sterling.models.dead_ends import Lifetimes, doomed_states
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.endings import with_endings
from sterling.models.from_function import MOST_STATES, draft_of_function
from sterling.models.from_pairs import draft_of_pairs
from sterling.models.measures import replacing_rewards
from sterling.models.sampling import Sampler
from sterling.models.start import describe_start, start_distribution
from sterling.models.transitions import Transitions, assemble
from sterling.models.typos import check_spelling
from sterling.spaces import Labels
from sterling.spaces.alignment import is_series
from sterling.text import listing, plural, summary

if TYPE_CHECKING:
    import gymnasium

    from sterling.models.log import Log
    from sterling.models.mrp import MRP

SIMULATOR_DISCOUNT = 0.99
"""The discount of a problem that comes from a simulator and is given none."""

_KEEP: Any = object()

_VISIBLE_RESCALING = 1e-5
"""Probabilities whose sum missed 1 by more than this are mentioned in summaries."""


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Tabular):
    """A finite model, stored sparse. Make one with a `from_` method or `read_model`.

    Every constructor takes `discount` (γ), `start` (a label, a mapping, an array or a file;
    uniform over the non-terminal states when absent) and `minimize=True` for costs. Most take
    `terminal`: the states in which episodes end, as a list or as a function of the state.
    """

    states: Labels
    actions: Labels
    transitions: Transitions
    discount: float | None
    start: Floats
    minimize: bool = False
    name: str = "the model"
    time_limit: int | None = None
    """The time limit of the env that the model came from. The model itself ignores it."""
    grid: tuple[int, tuple[str, ...]] | None = None
    """Where the states number the cells of a grid: its width, and each action's direction."""
    features: Floats | None = None
    """Where some states look alike: what a learner sees of each, unless it is given a function."""
    evidence: str | None = None
    """Where the model was fitted to a log: how much data stands behind it."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """How the input was read."""
    files: tuple[str, ...] = ()
    """The paths of the files that it was read from."""

    @classmethod
    def from_draft(
        cls, draft: Draft, discount: float | None, start: Any, minimize: bool, **details: Any
    ) -> "MDP":
        """Check a draft. `details` are further fields, such as `name`."""
        discount = None if discount is None else checks.discount(discount)
        transitions = assemble(draft, _sign(minimize))
        start = _start_of(start, draft.states, transitions)
        notes = dict(draft.notes)
        if transitions.rescaled > _VISIBLE_RESCALING:
            notes["rescaled"] = (
                f"probabilities whose sums missed 1 by up to {transitions.rescaled:.2g}"
            )
        fields = draft.states, draft.actions, transitions, discount, start, bool(minimize)
        return cls(*fields, notes=notes, **details)

    @classmethod
    def from_input(
        cls,
        draft: Draft,
        discount: float | None,
        start: Any,
        minimize: bool,
        terminal: Any,
        **details: Any,
    ) -> "MDP":
        """As `from_draft`, for a user's draft, whose terminal states are yet to be settled."""
        check_spelling(draft, terminal, start)
        draft = with_endings(draft, terminal, _sign(minimize))
        return cls.from_draft(draft, discount, start, minimize, **details)

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        discount: float | None = None,
        *,
        axes: str | None = None,
        available: Any = None,
        start: Any = None,
        minimize: bool = False,
        states: Any = None,
        actions: Any = None,
        terminal: Any = None,
    ) -> "MDP":
        """A model from arrays of probabilities and rewards. pandas objects are read by label.

        Parameters
        ----------
        P
            A dense array with three axes; or one (S, S) matrix per action, dense, sparse or a
            frame, in a list or in a mapping from the actions.
        R
            The rewards, of shape (S,), (S, A) or that of `P`; or a mapping from states or from
            actions. A reward of -inf makes an action unavailable.
        axes
            The order of a dense `P`: "sas", "ass" or "ssa". It is inferred if only one fits.
        available
            An (S, A) array or frame of flags. The rows of `P` that it rules out may hold anything.
        states, actions
            Labels, in the order of the arrays. By default, those of the pandas objects, or else
            0, 1, 2...
        discount, start, minimize, terminal
            As for every `MDP`.
        """
        draft = from_arrays.draft_of_arrays(P, R, axes, available, states, actions)
        return cls.from_input(draft, discount, start, minimize, terminal)

    @classmethod
    def from_pairs(
        cls,
        states: Any,
        actions: Any,
        P: Any,
        R: Any,
        discount: float | None = None,
        *,
        start: Any = None,
        minimize: bool = False,
        terminal: Any = None,
    ) -> "MDP":
        """A model from one row of probabilities for each available pair of state and action.

        Parameters
        ----------
        states, actions
            The state and the action of each row. A state is a column of `P`: its position, or its
            label if `P` is a frame.
        P
            A (pairs, S) matrix, dense, sparse or a frame.
        R
            The reward of each row, or a matrix like `P`.
        discount, start, minimize, terminal
            As for every `MDP`.
        """
        draft = draft_of_pairs(states, actions, P, R)
        return cls.from_input(draft, discount, start, minimize, terminal)

    @classmethod
    def from_table(
        cls,
        frame: Any,
        discount: float | None = None,
        *,
        columns: Any = None,
        start: Any = None,
        minimize: bool | None = None,
        terminal: Any = None,
    ) -> "MDP":
        """A model from a table with one row for each outcome.

        Parameters
        ----------
        frame
            A frame, or a dict of columns: state, action, next_state, probability, reward or cost,
            and optionally terminated. Further columns of numbers are kept as measures.
        columns
            The heading or the position of each role that the table calls by another name.
        minimize
            Whether the rewards are costs. By default they are if their column is headed "cost".
        discount, start, terminal
            As for every `MDP`.
        """
        from sterling.models.from_table import ROLES, draft_of_table, minimizes

        table = table_of_frame(frame, check_renames(columns, ROLES))
        draft, payoff = draft_of_table(table)
        table.require("action")
        if payoff is None:
            raise table.lacking("reward")
        costs = minimizes(table.name, payoff, minimize)
        return cls.from_input(draft, discount, start, costs, terminal, name=table.name)

    @classmethod
    def from_function(
        cls,
        outcomes: Any,
        actions: Any,
        start: Any,
        discount: float | None = None,
        *,
        minimize: bool = False,
        terminal: Any = None,
        max_states: int = MOST_STATES,
    ) -> "MDP":
        """A model of all the states that a function can reach from the start.

        Parameters
        ----------
        outcomes
            `outcomes(state, action)` yields (probability, next_state, reward), with an optional
            fourth item, True or False, for whether that outcome ends the episode.
        actions
            A list, or a function that gives the list of a state.
        start
            A state, a list of equally likely states, or a mapping from states to probabilities.
        max_states
            It is an error if more states than this can be reached.
        discount, minimize, terminal
            As for every `MDP`.
        """
        limit = checks.count("max_states", max_states)
        draft, start = draft_of_function(outcomes, actions, start, terminal, limit)
        return cls.from_input(draft, discount, start, minimize, terminal)

    @classmethod
    def from_gymnasium(
        cls,
        env: Any,
        discount: float | None = SIMULATOR_DISCOUNT,
        *,
        start: Any = None,
        minimize: bool = False,
        **options: Any,
    ) -> "MDP":
        """From an env that has a table `P`, or its id and options for `gymnasium.make`."""
        if isinstance(env, str):
            env = from_gymnasium.make_env(env, **options)
        elif options or not from_gymnasium.is_env(env):
            raise SterlingError("from_gymnasium takes an env, or an id with the env's options.")
        if start is None:
            start = getattr(env.unwrapped, "initial_state_distrib", None)
        draft = from_gymnasium.draft_of_env(env)
        return cls.from_draft(draft, discount, start, minimize, **from_gymnasium.details(env))

    @classmethod
    def from_log(cls, log: "Log", discount: float | None = None, *, start: Any = None) -> "MDP":
        """From a log's frequencies and mean rewards. It starts where the log's episodes did.

        An action that the log never shows in a state is unavailable there.
        """
        from sterling.models.from_log import draft_of_log, start_of

        draft, evidence = draft_of_log(log)
        start = start_of(log) if start is None else start
        details = {"name": log.name, "evidence": evidence, "files": (log.name,)}
        return cls.from_draft(draft, discount, start, log.sign < 0, **details)

    @property
    def sign(self) -> float:
        """What turns the user's rewards or costs into rewards, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def terminal(self) -> Flags:
        """Whether each state is terminal."""
        return self.transitions.terminal

    @property
    def dead_ends(self) -> Flags:
        """Whether each state is a dead end: one in which every action has the reward -inf."""
        return self.transitions.dead_end

    @property
    def available(self) -> Flags:
        """Whether each action can be taken in each state, shaped (S, A)."""
        return self.by_state_and_action(np.ones(len(self.transitions.action), bool), False)

    def by_state_and_action(self, values: Array, fill: Any) -> Array:
        """One value per pair as an (S, A) array, with `fill` for unavailable actions."""
        shape = len(self.states), len(self.actions)
        checks.fits_in_memory(
            f"An array of shape {shape}", values.itemsize * shape[0] * shape[1], "Use to_frame()."
        )
        table = np.full(shape, fill, values.dtype)
        table[owners(self.transitions.pairs), self.transitions.action] = values
        return table

    def _with(self, **changes: Any) -> Self:
        model = copy.copy(self)
        vars(model).pop("sampler", None)
        vars(model).update(changes)
        return model

    def draft(self) -> Draft:
        return self.transitions.draft(self.states, self.actions, self.sign)

    def replace(self, *, discount: Any = _KEEP, start: Any = _KEEP, reward: Any = _KEEP) -> Self:
        """The same model with another discount, start or reward (a cost, if it minimizes).

        `reward` takes the forms that it does in `evaluate`. Episodes still end in the terminal
        states, and a reward that is given to one of those is paid once.
        """
        changes: dict[str, Any] = {}
        if discount is not _KEEP:
            changes["discount"] = None if discount is None else checks.discount(discount)
        if start is not _KEEP:
            changes["start"] = _start_of(start, self.states, self.transitions)
            changes["files"] = (*self.files, *files_among(start))
        if reward is not _KEEP:
            ending = self.terminal | self.transitions.paid_once
            draft = replacing_rewards(
                self.draft(), reward, ending, changes.get("start", self.start)
            )
            changes["transitions"] = assemble(draft, self.sign)
        return self._with(**changes)

    def under(self, policy: Any) -> "MRP":
        """The Markov reward process that following a policy makes of the model."""
        from sterling.models.mrp import MRP

        return MRP.following(self, policy)

    def restrict(self, available: Any) -> Self:
        """The model with fewer actions.

        `available` is an (S, A) array or frame of flags, a mapping from states to their actions
        (other states keep theirs), or a function from a state to its actions.
        """
        draft = self.draft()
        if callable(available):
            available = {self.states[s]: available(self.states[s]) for s in np.unique(draft.state)}
        if isinstance(available, Mapping) or is_series(available):
            available = self._allowing(available)
        allowed = from_arrays.availability(available, self.states, self.actions)
        kept = draft.with_pairs(np.flatnonzero(allowed[draft.state, draft.action]))
        stranded = np.flatnonzero(draft.has_pairs() & ~kept.has_pairs() & ~self.terminal)
        if len(stranded):
            raise SterlingError(
                f"restrict leaves state {self.states[stranded[0]]!r} with no action. Allow one."
            )
        return self._with(transitions=assemble(kept, self.sign))

    def _allowing(self, choices: Any) -> Flags:
        """`available`, in which the states of a mapping have only the actions that it gives."""
        allowed = self.available
        for state, given in choices.items():
            actions = [given] if given in self.actions or np.isscalar(given) else list(given)
            if not isinstance(self.actions[0], bool) and any(
                isinstance(a, bool | np.bool_) for a in actions
            ):
                raise SterlingError(f"restrict needs the actions of state {state!r}, not flags.")
            row = allowed[self.states.encode(state, "state")]
            row[:] = False
            row[[self.actions.encode(action, "action") for action in actions]] = True
        return allowed

    def without_dead_ends(self) -> Self:
        """The model without the actions that risk a dead end. This is what is simulated.

        Its optimal values and actions are the same, unless a horizon comes before the dead end.
        """
        if not self.dead_ends.any():
            return self
        lifetimes = Lifetimes.of(self.transitions)
        if lifetimes.safe.all():
            return self
        safe = self.draft().with_pairs(np.flatnonzero(lifetimes.safe))
        safe = dataclasses.replace(safe, dead_end=lifetimes.doomed)
        return self._with(transitions=assemble(safe, self.sign))

    def ending_at_dead_ends(self) -> Self:
        """The model in which dead ends are terminal, for following a policy step by step."""
        if not self.dead_ends.any():
            return self
        draft = dataclasses.replace(self.draft(), dead_end=None)
        return self._with(transitions=assemble(draft, self.sign))

    @cached_property
    def sampler(self) -> Sampler:
        if doomed_states(self.transitions)[self.start > 0].all():
            raise SterlingError(
                "No start state can avoid a dead end for ever, so the model cannot be simulated. "
                "Give another start=, or solve it over a horizon."
            )
        return Sampler.of(self.without_dead_ends().transitions, self.start, len(self.actions))

    def to_gymnasium(self, max_episode_steps: int | None = None) -> "gymnasium.Env[int, int]":
        """An env with Discrete spaces. Labels that are not consecutive integers become positions.

        Costs become negative rewards. `info["action_mask"]` marks the available actions, and
        any other is replaced by the first of them.
        """
        from sterling.models.to_gymnasium import env_of

        return env_of(self.sampler, self.states, self.actions, max_episode_steps)

    def assumptions(self, horizon: int = 0) -> dict[str, object]:
        """What a result on this model rests on, for its summary."""
        limit = None if self.time_limit == horizon else self.time_limit
        worst = "inf" if self.minimize else "-inf"
        dead_ends, paid_once = self._named(self.dead_ends), self._named(self.transitions.paid_once)
        return {
            "start": describe_start(self.start, self.states),
            "terminal": self._named(self.terminal),
            "terminal, paid once": paid_once,
            "dead ends": dead_ends and f"{dead_ends}, worth {worst} like all that risks them",
            "time limit": limit and f"ignored; give horizon={limit} to stop as the env does",
            "fitted to": self.evidence,
            **self.notes,
        }

    def _named(self, flags: Flags) -> str | None:
        return listing([self.states[s] for s in np.flatnonzero(flags).tolist()]) or None

    def size(self) -> str:
        terminal = int((self.terminal | self.transitions.paid_once).sum())
        states = plural(len(self.states), "state") + f" ({terminal:,} terminal)" * (terminal > 0)
        if self.actions is NO_CHOICE:
            return states
        return f"{states}, {plural(len(self.actions), 'action')}"

    def _columns(self) -> dict[str, Array]:
        draft = self.draft()
        if self.dead_ends.any():
            state = np.flatnonzero(self.dead_ends)
            barred = np.full(len(state), -self.sign * np.inf)
            draft = draft.with_loops(state, np.zeros_like(state), barred, terminated=False)
        pair = owners(draft.outcomes)
        rewards = draft.reward if draft.reward_per_outcome else draft.reward[pair]
        columns = {
            **self.states.columns(draft.state[pair]),
            "action": self.actions.take(draft.action[pair]),
            **self.states.columns(draft.next_state, "next_"),
            "probability": draft.probability,
            "cost" if self.minimize else "reward": rewards,
        }
        if draft.terminated is not None and draft.terminated.any():
            columns["terminated"] = draft.terminated
        return columns | dict(draft.measures)

    def save(self, path: PathLike) -> None:
        """Write a file for `read_model`. A table holds no discount or start; .npz holds all."""
        from sterling.models.storage import write_model

        write_model(self, path)

    def __repr__(self) -> str:
        facts = {
            "states": listing(self.states),
            "actions": None if self.actions is NO_CHOICE else listing(self.actions),
            "transitions": f"{len(self.transitions.probability):,}",
            "goal": "minimize cost" if self.minimize else "maximize reward",
            "discount": "not set" if self.discount is None else self.discount,
        }
        return summary(f"{type(self).__name__}: {self.size()}", facts | self.assumptions())


def _sign(minimize: bool) -> float:
    return -1.0 if checks.flag("minimize", minimize) else 1.0


def _start_of(start: Any, states: Labels, t: Transitions) -> Floats:
    """By default an episode starts wherever it can go on, and can keep clear of dead ends."""
    live = ~(t.terminal | t.paid_once | t.dead_end)
    hopeful = live & ~doomed_states(t) if start is None else live
    candidates = hopeful, live, np.ones(len(states), bool)
    return start_distribution(start, states, next(flags for flags in candidates if flags.any()))
