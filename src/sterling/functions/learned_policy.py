"""A learned policy whose actions are worked out for each observation."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.compiled.rows import put_action
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, suffix
from sterling.functions.snapshots import Snapshot
from sterling.policies.base import BasePolicy, Mixture
from sterling.policies.distributions import Argmax, Distribution, Gaussian, Offered
from sterling.policies.fixed import allowed_by
from sterling.spaces import Labels, Space


@part
class Following(NamedTuple):
    """A rule that learns nothing."""

    function: Any
    distribution: Any
    columns: Integers

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.distribution.draw(self.function.at(state, self.columns).values, actions, rng)

    def learn(self, step: Any, rng: Generator) -> None:
        pass


@kernel
def _choose(
    rule: Following, states: Array, offered: Offered, outputs: Floats, out: Array, rng: Generator
) -> None:
    rule.function.tabulate(states, outputs)
    for row in range(len(states)):
        put_action(out, row, rule.distribution.draw(outputs[row], offered.at(row).actions, rng))


@kernel
def _chances(distribution: Any, outputs: Floats, offered: Offered, out: Floats) -> None:
    for row in range(len(outputs)):
        actions = offered.at(row).actions
        if len(actions):
            distribution.chances(outputs[row], actions, out[row])


def chances_of(distribution: Any, outputs: Floats, masks: Flags) -> Floats:
    out = np.zeros(masks.shape)
    _chances(distribution, outputs, Offered.of(masks), out)
    return out


def check_maskable(name: str, mask: object, actions: Space) -> None:
    if mask is not None and not isinstance(actions, Labels):
        raise SterlingError(f"{name} is for finite actions, not for {actions}. Leave it out.")


class LearnedPolicy(BasePolicy):
    """Greedy in a function's values, or a distribution whose parameters the function gives."""

    def __init__(
        self, snapshot: Snapshot, distribution: Argmax | Distribution, states: Space, actions: Space
    ) -> None:
        self.snapshot, self.distribution = snapshot, distribution
        self.states, self.actions = states, actions
        self.rng = np.random.default_rng()
        self._width = len(actions) if isinstance(actions, Labels) else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return LearnedPolicy, (self.snapshot, self.distribution, self.states, self.actions)

    @cached_property
    def rule(self) -> Following:
        own: Any = self.distribution
        own = own._replace(scratch=own.scratch.copy()) if hasattr(own, "scratch") else own
        return Following(self.snapshot.function, own, np.arange(self.snapshot.columns, dtype=INDEX))

    @property
    def weights(self) -> Any:
        """A copy, as an array or, for a network, as a dict of arrays."""
        return self.snapshot.arrays()

    def decide(self, observation: Any, mask: Flags | None, step: int | None = None) -> Any:
        if mask is not None and not mask.any():
            mask = None
        if isinstance(self.actions, Labels) and not isinstance(self.distribution, Argmax):
            return Mixture.of(self.actions, self.probabilities(observation, mask))
        return self(observation, mask)

    def drawing_from(self, rng: Generator) -> Self:
        policy = type(self)(self.snapshot, self.distribution, self.states, self.actions)
        policy.rng = rng
        return policy

    def greedy(self) -> "LearnedPolicy":
        """The policy that always takes the likeliest action, or the Gaussian's mean."""
        own = self.distribution
        sure = own._replace(std=0.0) if isinstance(own, Gaussian) else Argmax(0)
        return LearnedPolicy(self.snapshot, sure, self.states, self.actions)

    def _bound(self, states: Array, masks: Flags) -> tuple[Any, Array]:
        outputs, out = (
            np.empty((len(states), self.snapshot.columns)),
            self.actions.buffer(len(states)),
        )
        return bind(_choose, self.rule, states, Offered.of(masks), outputs, out, self.rng), out

    @cached_property
    def _one(self) -> tuple[Array, Flags, Any, Array, Generator]:
        state, masks = self.states.buffer(1), np.ones((1, self._width), bool)
        return state, masks, *self._bound(state, masks), self.rng

    def _allowed(self, mask: Any) -> Any:
        check_maskable("mask", mask, self.actions)
        if mask is None or not isinstance(self.actions, Labels):
            return True
        if not (allowed := allowed_by(mask, self.actions)).any():
            raise SterlingError("The mask allows no action.")
        return allowed

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        with self.snapshot:
            if self._one[-1] is not self.rng:
                del self._one
            state, masks, choose, out, _ = self._one
            state[0], masks[0] = self.states.encode(observation, "observation"), self._allowed(mask)
            choose()
            return self.actions.decode(out[0])

    def batch(self, observations: Any, masks: Any = None) -> Any:
        """An array with an action for each of the observations."""
        check_maskable("masks", masks, self.actions)
        states = self.states.encode_all(observations, "observation")
        allowed = np.ones((len(states), self._width), bool)
        if masks is not None and isinstance(self.actions, Labels):
            allowed = allowed_by(masks, self.actions, len(states))
            self._allowed(allowed[allowed.any(axis=1).argmin()] if len(states) else None)
        with self.snapshot:
            choose, out = self._bound(states, allowed)
            choose()
        return self.actions.decode_all(out)

    def probabilities(self, observation: Any, mask: Any = None) -> Floats:
        """The probability of each action, in the order of `actions`."""
        if not self._width:
            raise SterlingError(
                "Continuous actions have no list of probabilities. greedy() gives the mean action."
            )
        outputs = self.snapshot.table(self.states.encode_all([observation], "observation"))
        masks = np.ones((1, self._width), bool) & self._allowed(mask)
        return chances_of(self.distribution, outputs, masks)[0]

    def save(self, path: PathLike) -> None:
        """Write `weights` for numpy.load."""
        if suffix(path) != ".npz":
            raise SterlingError(
                "A policy over continuous observations or actions is no table. Save the learner, "
                "or save the policy's weights as .npz."
            )
        weights = self.weights
        with atomic(path) as file:
            np.savez(file, **(weights if isinstance(weights, dict) else {"weights": weights}))

    def __repr__(self) -> str:
        kind = type(self.distribution).__name__
        sure = kind == "Argmax" or getattr(self.distribution, "std", 1) == 0
        return f"Policy: {'greedy' if sure else kind.replace('Soft', 'soft')}, over {self.states}"
