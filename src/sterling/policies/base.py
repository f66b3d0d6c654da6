"""The interface that every policy has, whatever form it was given in."""

import itertools
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_gzipped, suffix
from sterling.policies.portable.description import Description
from sterling.policies.provenance import Provenance
from sterling.spaces import Labels, Space


class Mixture(dict[object, float]):
    """A random choice: the probability of each action that may be taken."""

    @classmethod
    def of(cls, actions: Labels, probabilities: Floats) -> "Mixture":
        """From a probability for each of the actions, in their order."""
        return cls((actions[i], float(probabilities[i])) for i in np.flatnonzero(probabilities))

    def draw(self, rng: Generator) -> object:
        """One of the actions, at random."""
        weights = np.array(list(self.values()))
        return list(self)[rng.choice(len(weights), p=weights / weights.sum())]


class BasePolicy(ABC):
    """A way of choosing actions. `as_policy` makes one of every form that users may give.

    `Policy`, `StagedPolicy`, `LearnedPolicy`, `BeliefPolicy` and `Searcher` are all of this type.
    """

    provenance: Provenance | None = None
    """The logged episodes that chose the policy, if any did. `evaluate` leaves them out."""

    @abstractmethod
    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        """An action, a `Mixture` of actions, or None where the policy has nothing to say.

        `mask` marks the available actions, and is None where actions are continuous. `step` counts
        the steps of the episode so far, and is None where that is not known.
        """

    def decide_each(
        self, observations: list[object], masks: Flags | None, step: int | None = None
    ) -> list[object]:
        """What `decide` gives for each of the observations, with its row of any `masks`."""
        each_mask = itertools.repeat(None) if masks is None else masks
        return list(map(self.decide, observations, each_mask, itertools.repeat(step)))

    @property
    def depends_on_step(self) -> bool:
        """Whether `decide` needs the step."""
        return False

    @property
    def has_memory(self) -> bool:
        """Whether it remembers the episode, so that `decide` must see each step in turn."""
        return False

    def reset(self) -> None:  # noqa: B027
        """Begin a new episode. Only a policy with memory has anything to forget."""

    @property
    def depends_on_mask(self) -> bool:
        """Whether the policy must be shown the mask, rather than be rescaled over it afterward."""
        return True

    @property
    def steps_covered(self) -> int | None:
        """The number of steps for which the policy is defined, if that is limited."""
        return None

    def among(self, actions: Space) -> Self:
        """The same policy, for a problem whose masks follow these `actions`."""
        return self

    def drawing_from(self, rng: Generator) -> Self:
        """The same policy, with any draws of its own taken from `rng`."""
        return self

    def probabilities_over(
        self, actions: Labels, observation: object, mask: Flags | None, step: int | None = None
    ) -> Floats:
        """The probability of each of a problem's actions, in the problem's order."""
        decision = self.decide(observation, mask, step)
        weighted = decision.items() if isinstance(decision, Mixture) else [(decision, 1.0)]
        probabilities = np.zeros(len(actions))
        for action, probability in weighted:
            probabilities[actions.encode(action, "action from the policy,")] += probability
        return probabilities

    def description(self) -> Description:
        """All that the policy's actions depend on, from which its files are written."""
        advice = (
            "Export the policy of one step, policy.at(step), or save the whole as a table."
            if self.depends_on_step
            else "Only a table, or a policy that an agent has learned, can be."
        )
        raise SterlingError(f"A {type(self).__name__} cannot be written as ONNX or .npz. {advice}")

    def export(self, path: PathLike, *, masks: bool = False) -> None:
        """Write a table or a learned policy as an ONNX model. It needs the extra `onnx`.

        The model takes a batch of raw observations. Its first output is `action`, the greedy
        action in the env's own terms. Then come `probabilities`, `values`, or `mean` and `std`.
        A policy with memory also takes `memory`, and gives `next_memory`.

        Parameters
        ----------
        path : str or path
            The file's name, which must end in .onnx.
        masks : bool, default False
            Whether the model has the further input `mask`, which is true for each action that is
            available. An `action_mask` in the observation is obeyed with or without it.

        Notes
        -----
        The input `observation` has the shape and the type of the observation space. A `Discrete` is
        an int64, and a `Tuple` of them is a row. Any other `Tuple` or `Dict` has an input for each
        entry, such as `observation.0` or `observation.goal`. A model's labels are numbers, or else
        their text. `action` is laid out in the same way. Where a policy has a softmax for each part
        of an action, `mask` and `probabilities` have the entries of all the parts, end to end.

        Observations are scaled in float64, so they may be far from 0. The runtime raises an error
        for an observation that is not finite or is none of the states, and for a mask that allows
        no action. In a state where a table has no action, such as a terminal one, the model gives
        the first action and probabilities of 0.
        """
        content = onnx_model(self, path, masks)
        with atomic(path) as file:
            file.write(content)


def onnx_model(policy: BasePolicy, path: PathLike, masks: bool) -> bytes:
    """What `export` would write."""
    if suffix(path) != ".onnx" or is_gzipped(path):
        raise SterlingError(
            f"{path}: export writes ONNX, so give a name that ends in .onnx. For other formats, "
            "use save."
        )
    from sterling.policies.portable.onnx_file import as_onnx

    return as_onnx(policy.description(), checks.flag("masks", masks))


class VectorizedPolicy(BasePolicy):
    """A policy that gives its probabilities in many states at once."""

    actions: Space

    @abstractmethod
    def probabilities_in(self, states: Labels, positions: Integers, masks: Flags) -> Floats:
        """A row for each of some states, with the probability of each of the policy's actions."""


def cannot_carry_memory() -> SterlingError:
    return SterlingError(
        "This policy has memory, so it must be run through whole episodes in order, which is not "
        "done here. Use evaluate or collect on a model, a simulator or an env, or train the agent "
        "without memory=."
    )


def require_step(step: int | None) -> int:
    """The step for a policy that depends on it."""
    if step is None:
        raise SterlingError(
            "This policy depends on the step, which is not known here. Use evaluate with horizon=, "
            "or make the step part of the state."
        )
    return step
