"""A learned policy whose action is worked out for each observation, rather than looked up."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling.arrays import INDEX, Array, Flags, Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.compiled.rows import put_action
from sterling.errors import SterlingError
from sterling.files import PathLike, suffix
from sterling.formats.summaries import Summarized, Summary
from sterling.functions.describing import describe_policy
from sterling.functions.networks.values import NetworkValues
from sterling.functions.snapshots import Snapshot
from sterling.functions.values import Values
from sterling.policies.base import Mixture, VectorizedPolicy
from sterling.policies.distributions import (
    ActionMasks,
    ActorDistribution,
    Argmax,
    Softmax,
    SoftmaxByPart,
)
from sterling.policies.fixed import (
    allowed_by,
    allowed_in,
    allowed_in_each,
    mask_size,
    observation_and_mask,
)
from sterling.policies.portable.description import Description
from sterling.policies.portable.npz_file import write_npz
from sterling.policies.provenance import Provenance
from sterling.spaces import Labels, Parts, Space
from sterling.spaces.boxes import IntegerVector
from sterling.spaces.nesting import unstacked
from sterling.spaces.tuples import IntegerTuples


@part
class PolicyRule(NamedTuple):
    """A rule that follows a learned policy, and learns nothing."""

    function: Values | NetworkValues
    distribution: Argmax | ActorDistribution
    columns: Integers
    """All the columns of the function."""

    def act(self, state: object, actions: Integers, rng: Generator) -> Any:
        outputs = self.function.at(state, self.columns).values
        return self.distribution.draw(outputs, actions, rng)

    def learn(self, step: object, rng: Generator) -> None:
        pass


@kernel
def _choose(
    rule: PolicyRule,
    states: Array,
    available: ActionMasks,
    outputs: Floats,
    out: Array,
    rng: Generator,
) -> None:
    rule.function.tabulate(states, outputs)
    for row in range(len(states)):
        put_action(out, row, rule.distribution.draw(outputs[row], available.at(row).actions, rng))


@kernel
def _probabilities(
    distribution: Argmax | Softmax | SoftmaxByPart,
    outputs: Floats,
    available: ActionMasks,
    out: Floats,
) -> None:
    for row in range(len(outputs)):
        actions = available.at(row).actions
        if len(actions):
            distribution.probabilities(outputs[row], actions, out[row])


def action_probabilities(
    distribution: Argmax | ActorDistribution, outputs: Floats, masks: Flags
) -> Floats:
    """The probability of each of finitely many actions, for each row of a function's outputs."""
    assert isinstance(distribution, Argmax | Softmax | SoftmaxByPart)
    out = np.zeros(masks.shape)
    _probabilities(distribution, outputs, ActionMasks.of(masks), out)
    return out


def check_maskable(name: str, mask: object, actions: Space) -> None:
    if mask is not None and not mask_size(actions):
        raise SterlingError(f"{name} is for finite actions, not for {actions}. Leave it out.")


class _BoundChoice(NamedTuple):
    """A compiled call that reads `states` and `masks`, and writes `actions`."""

    call: Callable[[], None]
    states: Array
    masks: Flags
    actions: Array
    rng: Generator


class LearnedPolicy(Summarized, VectorizedPolicy):
    """A policy that a learner has found, where there are too many states or actions for a table.

    It is greedy in a function's values, or it is a softmax or a Gaussian whose parameters the
    function gives. `policy(observation, mask=None)` returns an action. It keeps its own copy of
    the weights, and can be called from several threads. It obeys the "action_mask" of a Dict
    observation.

    Attributes
    ----------
    states, actions
        The observation space and the action space.
    weights : ndarray or dict of ndarray
        A copy of the function's weights.
    rng : numpy.random.Generator
        The generator from which a stochastic policy draws. It may be replaced.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        distribution: Argmax | ActorDistribution,
        states: Space,
        actions: Space,
        provenance: Provenance | None = None,
    ) -> None:
        self.provenance = provenance
        self.snapshot = snapshot
        self.distribution = distribution
        self.states = states
        self.actions = actions
        self.rng = np.random.default_rng()
        self._mask_size = mask_size(actions)
        self._single: _BoundChoice | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.snapshot, self.distribution, self.states, self.actions, self.provenance
        return type(self), arguments

    @cached_property
    def rule(self) -> PolicyRule:
        """The policy as compiled code runs it, with scratch space of its own."""
        distribution = self.distribution
        if not isinstance(distribution, Argmax):
            distribution = distribution._replace(scratch=distribution.scratch.copy())
        columns = np.arange(self.snapshot.columns, dtype=INDEX)
        return PolicyRule(self.snapshot.function, distribution, columns)

    @property
    def weights(self) -> Array | dict[str, Array]:
        """A copy of the weights: an array or, for a network, a dict of arrays."""
        return self.snapshot.arrays()

    def __call__(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """Choose an action.

        Parameters
        ----------
        observation
            A value of the observation space, or a game's `Position`, which brings its legal moves.
        mask : array_like, optional
            1 for each action that is available, and 0 for the others.

        Returns
        -------
        action
            A value of the action space.
        """
        observation, mask = observation_and_mask(observation, mask, self.actions)
        with self.snapshot:
            if self._single is None or self._single.rng is not self.rng:
                self._single = self._bind(self.states.buffer(1), self._all_allowed(1))
            choice = self._single
            choice.states[0] = self.states.encode(observation, "observation")
            choice.masks[0] = self._allowed(observation, mask)
            choice.call()
            return self.actions.decode(choice.actions[0])

    def batch(self, observations: ArrayLike, masks: ArrayLike | None = None) -> Array:
        """Choose an action for each of many observations.

        Parameters
        ----------
        observations : array_like
            The observations, one after another, or as a vector env gives them.
        masks : array_like, optional
            A row for each observation, with 1 for each action that is available.

        Returns
        -------
        ndarray
            The actions.
        """
        check_maskable("masks", masks, self.actions)
        observations = unstacked(observations, self.states)
        states = self.states.encode_all(observations, "observation")
        allowed = self._allowed_in_each(observations, masks, len(states))
        with self.snapshot:
            choice = self._bind(states, allowed)
            choice.call()
        return self.actions.decode_all(choice.actions)

    def probabilities(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """The probability of each action, where the actions are finite.

        Parameters
        ----------
        observation
            A value of the observation space, or a game's `Position`, which brings its legal moves.
        mask : array_like, optional
            1 for each action that is available, and 0 for the others.

        Returns
        -------
        ndarray, or tuple of ndarray
            The probabilities, in the order of `actions`. A policy with a distribution for each
            part of an action gives an array for each part.
        """
        if not self._mask_size:
            raise SterlingError(
                "Continuous actions have no list of probabilities. greedy() gives the mean action."
            )
        observation, mask = observation_and_mask(observation, mask, self.actions)
        outputs = self.snapshot.table(self.states.encode_all([observation], "observation"))
        masks = self._all_allowed(1) & self._allowed(observation, mask)
        row = action_probabilities(self.distribution, outputs, masks)[0]
        return self.actions.by_part(row) if isinstance(self.actions, Parts) else row

    def greedy(self) -> Self:
        """The deterministic form of this policy.

        Returns
        -------
        LearnedPolicy
            It always takes the likeliest action, or the Gaussian's mean.
        """
        return type(self)(
            self.snapshot, self.distribution.greedy(), self.states, self.actions, self.provenance
        )

    def save(self, path: PathLike) -> None:
        """Write the policy to a file that `sl.load` and `numpy.load` read.

        It has the arrays of `weights`, and others for the scaling, the features, the activation
        and the actions. `export` writes ONNX.

        Parameters
        ----------
        path : str or path
            The file's name, which must end in .npz.
        """
        if suffix(path) != ".npz":
            raise SterlingError(
                f"{path}: a policy over continuous observations or actions is no table. Save it as "
                ".npz, or write ONNX with export."
            )
        write_npz(self.description(), path)

    def description(self) -> Description:
        return describe_policy(
            self.snapshot, self.distribution, self.states, self.actions, self.provenance
        )

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Any:
        if mask is not None and not mask.any():
            mask = None
        if isinstance(self.actions, Labels) and not isinstance(self.distribution, Argmax):
            return Mixture.of(self.actions, self.probabilities(observation, mask))
        return self(observation, mask)

    def probabilities_in(self, states: Labels, positions: Integers, masks: Flags) -> Floats:
        assert isinstance(self.actions, Labels)
        encoded: Array
        if isinstance(self.states, Labels) and self.states.items == states.items:
            encoded = positions
        elif isinstance(self.states, IntegerVector) and isinstance(states, IntegerTuples):
            encoded = self.states.encode_all(states.integers(positions), "observation")
        else:
            encoded = self.states.encode_all(states.decoded(positions), "observation")
        allowed = allowed_by(masks, self.actions, len(positions))
        return action_probabilities(self.distribution, self.snapshot.table(encoded), allowed)

    def among(self, actions: Space) -> Self:
        distribution = self.distribution
        is_drawn_by_part = isinstance(distribution, SoftmaxByPart) and not distribution.is_greedy
        if is_drawn_by_part and isinstance(actions, Labels):
            raise SterlingError(
                f"The policy draws among {self.actions}, and has no list of their probabilities, "
                "which is needed here. Use its greedy(), or evaluate it on the env."
            )
        return self

    def drawing_from(self, rng: Generator) -> Self:
        policy = type(self)(
            self.snapshot, self.distribution, self.states, self.actions, self.provenance
        )
        policy.rng = rng
        return policy

    def _bind(self, states: Array, masks: Flags) -> _BoundChoice:
        outputs = np.empty((len(states), self.snapshot.columns))
        actions = self.actions.buffer(len(states))
        call = bind(_choose, self.rule, states, ActionMasks.of(masks), outputs, actions, self.rng)
        return _BoundChoice(call, states, masks, actions, self.rng)

    def _all_allowed(self, rows: int) -> Flags:
        return np.ones((rows, self._mask_size), bool)

    def _allowed_in_each(
        self, observations: ArrayLike, masks: ArrayLike | None, rows: int
    ) -> Flags:
        if isinstance(self.actions, Labels | Parts):
            allowed = allowed_in_each(observations, masks, self.actions, rows)
            if allowed is not None:
                _check_some_allowed(allowed, self.actions)
                return allowed
        return self._all_allowed(rows)

    def _allowed(self, observation: object, mask: ArrayLike | None) -> Flags | bool:
        """Which actions a user's mask and the observation's allow. True stands for all of them."""
        check_maskable("mask", mask, self.actions)
        if not isinstance(self.actions, Labels | Parts):
            return True
        allowed = allowed_in(observation, mask, self.actions)
        if allowed is None:
            return True
        _check_some_allowed(allowed[None], self.actions)
        return allowed

    def _summary(self) -> Summary:
        """A title has one line, while NumPy may break a space's bounds over several."""
        return Summary(" ".join(repr(self).split()))

    def __repr__(self) -> str:
        if isinstance(self.distribution, Softmax):
            kind = "softmax"
        elif isinstance(self.distribution, SoftmaxByPart):
            kind = "greedy" if self.distribution.is_greedy else "a softmax for each part"
        elif not isinstance(self.distribution, Argmax) and self.distribution.std > 0:
            kind = "Gaussian"
        else:
            kind = "greedy"
        return f"Policy: {kind}, over {self.states}"


def _check_some_allowed(masks: Flags, actions: Labels | Parts) -> None:
    if isinstance(actions, Parts) and not all(map(actions.has_action, masks)):
        raise SterlingError("The mask allows no action, since it leaves some part no value.")
    if not masks.any(axis=-1).all():
        raise SterlingError("The mask allows no action.")
