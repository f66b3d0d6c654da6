"""A policy over labeled states and actions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, offsets_of, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, check_not_an_input, suffix
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.policies.base import BasePolicy, Mixture, require_step
from sterling.policies.portable.description import Description
from sterling.policies.portable.npz_file import write_npz
from sterling.policies.provenance import Provenance, with_provenance
from sterling.spaces import Labels, Parts, Product, Space
from sterling.spaces.alignment import aligned, is_frame, is_series
from sterling.spaces.masks import mask_in
from sterling.spaces.nesting import unstacked
from sterling.spaces.part_masks import allowed_options, joint_mask
from sterling.text import listing, plural


class Turn:
    """What a player is shown of a game. A `Position` is one, so a policy can be called with it."""

    @property
    def observation(self) -> Any:
        raise NotImplementedError

    @property
    def legal(self) -> list[Any]:
        raise NotImplementedError


def observation_and_mask(given: object, mask: Any, actions: Space) -> tuple[object, Any]:
    """For a game's position, its observation and the legal moves that `mask` allows."""
    if not (isinstance(given, Turn) and isinstance(actions, Labels)):
        return given, mask
    legal = given.legal
    allowed = np.array([action in legal for action in actions])
    if mask is not None:
        allowed &= allowed_by(mask, actions)
    return given.observation, allowed


def mask_size(actions: Space) -> int:
    """How many flags a mask has: one for each action or option, and none if they are continuous."""
    if isinstance(actions, Parts):
        return actions.options
    return len(actions) if isinstance(actions, Labels) else 0


def allowed_by(mask: Any, actions: Labels | Parts, *count: int) -> Flags:
    """A mask as booleans, checked; or `count` masks."""
    if isinstance(actions, Parts):
        return _each_allowed(mask, actions, *count) if count else allowed_options(mask, actions)
    if is_series(mask):
        mask = aligned("The mask", mask, actions)
    elif is_frame(mask):
        mask = aligned("The masks", mask.T, actions).T
    try:
        allowed = np.asarray(mask)
    except ValueError:  # The rows differ in length.
        allowed = np.zeros(0)
    if allowed.shape == (*count, len(actions)) and ((allowed == 0) | (allowed == 1)).all():
        return allowed != 0
    advice = f" Give one for each of the {count[0]:,} observations." if count else ""
    if isinstance(actions, Product):
        if count and isinstance(mask, Sequence | np.ndarray) and len(mask) == count[0]:
            return np.array([allowed_by(row, actions) for row in mask])
        if not count and (joint := joint_mask(mask, actions)) is not None:
            return joint
        sizes = listing([len(values) for values in actions.ranges])
        advice += f" It may also be a mask for each part of an action, of the sizes {sizes}."
    raise SterlingError(
        f"A mask holds 1 (allowed) or 0 for each of the {len(actions)} actions, not {mask!r}."
        f"{advice}"
    )


def allowed_in(observation: object, mask: object, actions: Labels | Parts) -> Flags | None:
    """What both `mask` and the observation's own mask allow. None if there is neither."""
    own = mask_in(observation)
    if own is None:
        return None if mask is None else allowed_by(mask, actions)
    allowed = allowed_by(own, actions)
    return allowed if mask is None else allowed & allowed_by(mask, actions)


def allowed_in_each(
    observations: object, masks: object, actions: Labels | Parts, count: int
) -> Flags | None:
    """`allowed_in` for each of `count` observations, with its row of any `masks`."""
    allowed = None if masks is None else allowed_by(masks, actions, count)
    if not isinstance(observations, Iterable) or mask_in(next(iter(observations), None)) is None:
        return allowed
    own = allowed_by(list(map(mask_in, observations)), actions, count)
    return own if allowed is None else own & allowed


def _each_allowed(masks: object, actions: Parts, count: int) -> Flags:
    listed = checks.sequence("masks", masks)
    if len(listed) != count:
        raise SterlingError(f"Give a mask for each of the {count:,} observations.")
    rows = [allowed_options(mask, actions) for mask in listed]
    return np.array(rows, bool).reshape(count, actions.options)


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Tabular, BasePolicy):
    """A policy as a table, which solutions and tabular learners have as their `policy`.

    Call it with an observation for an action, or ask for `probabilities(observation)`.

    Attributes
    ----------
    states, actions : sequence
        The labels, by which the policy is matched to a problem.
    offsets, action, probability : ndarray
        State s takes the actions `action[offsets[s]:offsets[s + 1]]`, each with its probability.
    """

    states: Labels
    actions: Labels
    offsets: Integers
    action: Integers
    probability: Floats
    preferences: Callable[[int], Floats] | None = None
    """A state's action values, by which a greedy policy chooses when its action is barred."""
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    files: tuple[str, ...] = ()
    """The files of the model that it was found for."""
    provenance: Provenance | None = None

    @classmethod
    def deterministic(
        cls,
        states: Labels,
        actions: Labels,
        choices: Integers,
        preferences: Callable[[int], Floats] | None = None,
    ) -> "Policy":
        """From each state's action, or -1 where it has none."""
        action = choices[choices >= 0]
        offsets = offsets_of(choices >= 0)
        return cls(states, actions, offsets, action, np.ones(len(action)), preferences)

    @classmethod
    def stochastic(cls, states: Labels, actions: Labels, chances: Floats) -> "Policy":
        """From an (S, A) array."""
        state, action = np.nonzero(chances)
        offsets = offsets_of(np.bincount(state, minlength=len(states)))
        return cls(states, actions, offsets, action, chances[state, action], chances.__getitem__)

    @property
    def depends_on_mask(self) -> bool:
        return False

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        """`mask` is in the order of the policy's own actions."""
        return Mixture.of(self.actions, self.probabilities(observation, mask)) or None

    def drawing_from(self, rng: np.random.Generator) -> Self:
        return replace(self, rng=rng)

    def relabeled(self, states: Space, actions: Space) -> Self:
        """The same table under other labels, which stand for its own in their order."""
        assert isinstance(states, Labels)
        assert isinstance(actions, Labels)
        return replace(self, states=states, actions=actions)

    def greedy(self) -> "Policy":
        """The policy that always takes the likeliest action, or the first of those."""
        likeliest_first = np.lexsort((-self.probability, owners(self.offsets)))
        acting = np.diff(self.offsets) > 0
        choices = np.full(len(self.states), -1)
        choices[acting] = self.action[likeliest_first[self.offsets[:-1][acting]]]
        preferences = self.preferences or self.row
        greedy = Policy.deterministic(self.states, self.actions, choices, preferences)
        return replace(greedy, files=self.files, provenance=self.provenance)

    def batch(self, observations: Any, masks: ArrayLike | None = None) -> Array:
        """An array with an action for each of the `observations`, within its row of `masks`."""
        observations = unstacked(observations, self.states)
        count = len(checks.sequence("The states", observations))
        allowed = allowed_in_each(observations, masks, self.actions, count)
        if allowed is not None:
            chosen = [self(*pair) for pair in zip(observations, allowed, strict=True)]
            return self.actions.decode_all(np.array(list(map(self.actions.find, chosen)), int))
        states = self.states.encode_all(observations, "state")
        first, stop = (self.offsets[states + i].astype(np.int64) for i in (0, 1))
        total = np.append(0, np.cumsum(self.probability))
        drawn = np.searchsorted(total, total[first] + self.rng.random(len(states)), "right") - 1
        actions = np.append(self.action, 0)[np.clip(drawn, first, stop - 1)].astype(np.int64)
        return self.actions.decode_all(np.where(first < stop, actions, -1))

    def __call__(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """The action for an `observation`, drawn if there are several, or None if it has none.

        `mask` holds 1 for each action that may be taken, as does a Dict observation's own
        "action_mask". A game's `Position` stands for its observation and its legal moves.
        """
        observation, mask = observation_and_mask(observation, mask, self.actions)
        state = self.states.encode(observation, "state")
        first = self.offsets[state]
        is_unmasked = mask is None and mask_in(observation) is None
        if is_unmasked and self.offsets[state + 1] - first == 1:
            return self.actions.decode(self.action[first])
        chances = self.probabilities(observation, mask)
        if not chances.any():
            return None
        return self.actions.decode(self.rng.choice(len(chances), p=chances))

    def probabilities(self, observation: object, mask: ArrayLike | None = None) -> Floats:
        """The probability of each of `actions` at an `observation`, among those `mask` allows."""
        observation, mask = observation_and_mask(observation, mask, self.actions)
        allowed = allowed_in(observation, mask, self.actions)
        chances = self.row(self.states.encode(observation, "state"), allowed)
        if allowed is not None and allowed.any() and not chances.any():
            raise SterlingError(f"The mask allows none of the policy's actions in {observation!r}.")
        return chances

    def row(self, state: int, allowed: Flags | None = None) -> Floats:
        """A state's probabilities, rescaled over the allowed actions; zeros if none is left."""
        entries = slice(self.offsets[state], self.offsets[state + 1])
        chances = np.bincount(self.action[entries], self.probability[entries], len(self.actions))
        if allowed is not None:
            chances = chances * allowed
            if not chances.any() and allowed.any() and self.preferences is not None:
                candidates = np.flatnonzero(allowed)
                chances[candidates[self.preferences(state)[candidates].argmax()]] = 1
        return chances / (chances.sum() or 1.0)

    def description(self) -> Description:
        shape = len(self.states), len(self.actions)
        what = "A row of probabilities for each state"
        checks.fits_in_memory(what, 32 * shape[0] * shape[1], "Save the policy as .parquet.")
        arrays = {"probabilities": np.zeros(shape)}
        np.add.at(arrays["probabilities"], (owners(self.offsets), self.action), self.probability)
        if self.preferences is not None:
            rows = map(self.preferences, range(shape[0]))
            arrays["preferences"] = np.fromiter(rows, np.dtype((float, shape[1:])), shape[0])
        return Description(
            self.states, self.actions, "position", "table", "table", arrays, self.provenance
        )

    def save(self, path: PathLike) -> None:
        """Write the policy, in the format that the file's ending names.

        A policy that a log chose keeps a record by which `evaluate` knows that log again.

        Parameters
        ----------
        path : str or Path
            It ends in .csv, .tsv, .csv.gz, .xlsx or .parquet for the table of `to_frame()`, or in
            .npz for arrays that `numpy.load` and `sl.load` read.
        """
        if suffix(path) == ".onnx":
            raise SterlingError(f"{path}: ONNX is written by export, not by save.")
        if suffix(path) == ".npz":
            check_not_an_input(path, self.files)
            write_npz(self.description(), path)
        else:
            super().save(path)

    def _inputs(self) -> tuple[str, ...]:
        return self.files

    def _columns(self) -> dict[str, Array]:
        return self._leading_columns(len(self.action))

    def _leading_columns(self, rows: int) -> dict[str, Array]:
        columns = self.states.columns(owners(np.minimum(self.offsets, rows)))
        columns["action"] = self.actions.take(self.action[:rows])
        if (self.probability != 1).any():
            columns["probability"] = self.probability[:rows]
        return columns

    def _saved_columns(self) -> dict[str, Array]:
        return with_provenance(self._columns(), self.provenance)

    def _preview(self) -> TableSection:
        return TableSection.first_rows_from(self._leading_columns, len(self.action))

    def _summary(self) -> Summary:
        kind = "deterministic" if (self.probability == 1).all() else "stochastic"
        facts = {"states": listing(self.states), "actions": listing(self.actions)}
        return Summary(f"Policy: {kind}, over {plural(len(self.states), 'state')}", facts)


@dataclass(frozen=True, eq=False, repr=False)
class StagedPolicy(Tabular, BasePolicy):
    """A policy for each step of a finite horizon.

    Call it with an observation and `step=`, which counts the steps gone by, from 0.

    Attributes
    ----------
    horizon : int
        The number of steps that it covers.
    """

    horizon: int
    stage: Callable[[int], Policy]
    provenance: Provenance | None = None

    @property
    def depends_on_step(self) -> bool:
        return True

    @property
    def depends_on_mask(self) -> bool:
        return False

    @property
    def steps_covered(self) -> int | None:
        return self.horizon

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        return self.at(require_step(step)).decide(observation, mask)

    def at(self, step: int | None) -> Policy:
        """The policy for one `step`."""
        if not isinstance(step, int | np.integer) or not 0 <= step < self.horizon:
            raise SterlingError(
                f"This policy depends on time. It needs step= from 0 to {self.horizon - 1}, not "
                f"{step!r}."
            )
        policy = self.stage(int(step))
        if self.provenance is None or policy.provenance is self.provenance:
            return policy
        return replace(policy, provenance=self.provenance)

    def __call__(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Any:
        return self.at(step)(observation, mask)

    def probabilities(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Floats:
        return self.at(step).probabilities(observation, mask)

    def _inputs(self) -> tuple[str, ...]:
        return self.at(0).files

    def _columns(self) -> dict[str, Array]:
        return by_step([self.at(step)._columns() for step in range(self.horizon)])

    def _saved_columns(self) -> dict[str, Array]:
        return with_provenance(self._columns(), self.provenance)

    def _preview(self) -> TableSection:
        return self.at(0)._preview().at_first_step(self.horizon)

    def _summary(self) -> Summary:
        first = self.at(0)._summary()
        return replace(first, title=f"{first.title} and {plural(self.horizon, 'step')}")


def by_step(tables: list[dict[str, Array]]) -> dict[str, Array]:
    """One table per step as one table, in which a missing probability is 1."""
    sizes = [len(table["action"]) for table in tables]
    columns = {"step": np.repeat(np.arange(len(tables)), sizes)}
    for name in max(tables, key=len):
        parts = [table.get(name, np.ones(size)) for table, size in zip(tables, sizes, strict=True)]
        columns[name] = np.concatenate(parts)
    return columns
