"""The finite Markov decision process."""

import copy
import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.table import Table, check_renames, table_of_frame
from sterling.models import from_arrays, from_gymnasium
from sterling.models.from_function import MOST_STATES, draft_of_function
from sterling.models.measures import with_rewards
from sterling.models.sampling import Sampler
from sterling.models.start import describe_start, start_distribution
from sterling.models.transitions import Draft, Transitions, assemble
from sterling.spaces import Labels
from sterling.text import listing, plural, summary

if TYPE_CHECKING:
    import gymnasium

    from sterling.models.log import Log
    from sterling.models.mrp import MRP

SIMULATOR_DISCOUNT = 0.99
"""The discount of a problem that comes from a simulator and is given none."""

_KEEP: Any = object()


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Tabular):
    """A finite model, stored sparse. Make one with a `from_` method or `read_model`.

    Every constructor takes `discount` (γ), `start` (a label, a mapping, an array or a file;
    uniform over the non-terminal states when absent) and `minimize=True` for costs.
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

    @classmethod
    def from_draft(
        cls, draft: Draft, discount: float | None, start: Any, minimize: bool, **details: Any
    ) -> "MDP":
        discount = None if discount is None else checks.discount(discount)
        transitions = assemble(draft, -1.0 if minimize else 1.0)
        start = start_distribution(start, draft.states, transitions.terminal)
        return cls(
            draft.states, draft.actions, transitions, discount, start, bool(minimize), **details
        )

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
    ) -> "MDP":
        """From a dense P with `axes` "sas", "ass" or "ssa", or one sparse (S, S) P per action.

        R is (S, A), (S,) or shaped like P. `available` is (S, A) and boolean. `states` and
        `actions` give labels in place of 0, 1, 2...
        """
        draft = from_arrays.draft_of_arrays(P, R, axes, available, states, actions)
        return cls.from_draft(draft, discount, start, minimize)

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
    ) -> "MDP":
        """From one row of P, (pairs, S), for each available pair (states[i], actions[i])."""
        draft = from_arrays.draft_of_pairs(states, actions, P, R)
        return cls.from_draft(draft, discount, start, minimize)

    @classmethod
    def from_table(
        cls,
        frame: Any,
        discount: float | None = None,
        *,
        columns: Any = None,
        start: Any = None,
        minimize: bool | None = None,
    ) -> "MDP":
        """From rows of state, action, next_state, probability, reward or cost [, terminated]."""
        from sterling.models.from_table import ROLES, draft_of_table

        if not isinstance(frame, Table):
            frame = table_of_frame(frame, check_renames(columns, ROLES))
        draft, minimize = draft_of_table(frame, minimize)
        return cls.from_draft(draft, discount, start, minimize, name=frame.name)

    @classmethod
    def from_function(
        cls,
        outcomes: Any,
        actions: Any,
        start: Any,
        discount: float | None = None,
        *,
        minimize: bool = False,
        max_states: int = MOST_STATES,
    ) -> "MDP":
        """From `outcomes(state, action)`, which yields (probability, next_state, reward[, ends]).

        `actions` is a list, or a function of the state. The states are all that can be reached
        from `start`: a state, a list of equally likely states, or a mapping to probabilities.
        """
        draft, start = draft_of_function(
            outcomes, actions, start, checks.count("max_states", max_states)
        )
        return cls.from_draft(draft, discount, start, minimize)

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
        from sterling.models.from_log import draft_of_log

        draft, began = draft_of_log(log)
        start = began if start is None else start
        return cls.from_draft(draft, discount, start, log.sign < 0, name=log.name)

    @property
    def sign(self) -> float:
        """What turns the user's rewards or costs into rewards, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def terminal(self) -> Flags:
        """Whether each state is terminal."""
        return self.transitions.terminal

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

        `reward` takes the forms that it does in `evaluate`. Terminal states still pay nothing.
        """
        changes: dict[str, Any] = {}
        if discount is not _KEEP:
            changes["discount"] = None if discount is None else checks.discount(discount)
        if start is not _KEEP:
            changes["start"] = start_distribution(start, self.states, self.terminal)
        if reward is not _KEEP:
            draft = with_rewards(self.draft(), reward)
            payer = draft.state[owners(draft.outcomes)] if draft.reward_per_outcome else draft.state
            paid = draft.reward * ~self.terminal[payer]
            lost = np.flatnonzero(paid != draft.reward)
            if len(lost) and (isinstance(reward, str) or not paid.any()):
                raise SterlingError(
                    f"reward= pays in state {self.states[payer[lost[0]]]!r}, but episodes end "
                    "there, because it only loops with reward 0. Build a model that has this "
                    "measure as its own reward."
                )
            draft = dataclasses.replace(draft, reward=paid)
            changes["transitions"] = assemble(draft, self.sign)
        return self._with(**changes)

    def under(self, policy: Any) -> "MRP":
        """The Markov reward process that following a policy makes of the model."""
        from sterling.models.mrp import MRP

        return MRP.following(self, policy)

    def restrict(self, available: Any) -> Self:
        """The model with fewer actions.

        `available` is an (S, A) boolean array, a mapping from states to their actions (other
        states keep theirs), or a function from a state to its actions.
        """
        draft = self.draft()
        if callable(available):
            available = {self.states[s]: available(self.states[s]) for s in np.unique(draft.state)}
        if hasattr(available, "items"):
            choices, available = available, self.available
            for state, actions in choices.items():
                row = available[self.states.encode(state, "state")]
                row[:], actions = False, [actions] if actions in self.actions else actions
                row[[self.actions.encode(action, "action") for action in actions]] = True
        allowed = from_arrays.availability(available, (len(self.states), len(self.actions)))
        kept = draft.with_pairs(np.flatnonzero(allowed[draft.state, draft.action]))
        transitions = assemble(kept, self.sign)
        stranded = np.flatnonzero((np.diff(transitions.pairs) == 0) & ~self.terminal)
        if len(stranded):
            raise SterlingError(
                f"restrict leaves state {self.states[stranded[0]]!r} with no action. Allow one."
            )
        return self._with(transitions=transitions)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler.of(self.transitions, self.start, len(self.actions))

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
        return {
            "start": describe_start(self.start, self.states),
            "time limit": limit and f"ignored; give horizon={limit} to stop as the env does",
        }

    def size(self) -> str:
        terminal = int(self.terminal.sum())
        states = plural(len(self.states), "state") + f" ({terminal:,} terminal)" * (terminal > 0)
        return f"{states}, {plural(len(self.actions), 'action')}"

    def _columns(self) -> dict[str, Array]:
        t = self.transitions
        pair = owners(t.outcomes)
        return {
            **self.states.columns(owners(t.pairs)[pair]),
            "action": self.actions.take(t.action[pair]),
            **self.states.columns(t.next_state, "next_"),
            "probability": t.probability,
            "cost" if self.minimize else "reward": self.sign * t.rewards_of_outcomes(),
            **({} if t.terminated is None else {"terminated": t.terminated}),
            **t.measures,
        }

    def save(self, path: PathLike) -> None:
        """Write a file for `read_model`. A table holds no discount or start; .npz holds all."""
        from sterling.models.storage import write_model

        write_model(self, path)

    def __repr__(self) -> str:
        facts = {
            "states": listing(self.states),
            "actions": listing(self.actions),
            "transitions": f"{len(self.transitions.probability):,}",
            "goal": "minimize cost" if self.minimize else "maximize reward",
            "discount": "not set" if self.discount is None else self.discount,
        }
        return summary(f"{type(self).__name__}: {self.size()}", facts | self.assumptions())
