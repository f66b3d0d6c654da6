"""A learned policy that remembers the episode so far."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy, check_maskable
from sterling.functions.networks.gru import GRU
from sterling.functions.snapshots import NetworkSnapshot
from sterling.policies.base import cannot_carry_memory
from sterling.spaces.nesting import unstacked


class RecurrentPolicy(LearnedPolicy):
    """The policy of a network with memory. Its action depends on the whole episode so far.

    Each call of `policy(observation, mask=None)` is the next step of one episode, and `reset()`
    begins another. `evaluate` and `collect` keep a memory of their own, and leave this one as it
    is. Each thread needs its own copy of the policy, or its own array for `batch`.

    Attributes
    ----------
    memory : ndarray
        The agent state after the observations so far. It is all zeros when an episode begins.

    Examples
    --------
    >>> agent = sl.PPO(function=sl.Network(16, memory=8))
    >>> policy = sl.Learner(agent, ["cue", "corridor"], ["left", "right"], seed=0).policy
    >>> policy.memory.shape
    (8,)
    >>> policy.reset()
    """

    snapshot: NetworkSnapshot
    _step: int | None = None
    """The step that `decide` was last asked about."""

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"memory": self.memory.copy()}

    @cached_property
    def memory(self) -> Floats:
        """The agent state after the observations so far."""
        return np.zeros(self.snapshot.memory_size, np.float32)

    @property
    def has_memory(self) -> bool:
        return True

    @property
    def gru(self) -> GRU:
        """The recurrent layer of the snapshot's function, for whoever holds the snapshot's lock."""
        return self.snapshot.gru

    def reset(self) -> None:
        """Forget the episode so far. Call it before the first observation of each episode."""
        self.memory = np.zeros(self.snapshot.memory_size, np.float32)
        self._step = None

    def __call__(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """Choose the next action of the episode, and remember the observation.

        Parameters
        ----------
        observation
            A value of the observation space.
        mask : array_like, optional
            1 for each action that is available, and 0 for the others.

        Returns
        -------
        action
            A value of the action space.
        """
        memory = self.memory.copy()
        with self._advancing(memory[None]):
            action = super().__call__(observation, mask)
        self.memory = memory
        return action

    def batch(
        self, observations: ArrayLike, masks: ArrayLike | None = None, memory: Floats | None = None
    ) -> Array:
        """Choose the next action in each of many episodes.

        Parameters
        ----------
        observations : array_like
            The present observation of each episode.
        masks : array_like, optional
            A row for each observation, with 1 for each action that is available.
        memory : ndarray of float
            A row for each episode, with its agent state, which this call updates in place. Set a
            row to zeros when its episode begins. It must be given.

        Returns
        -------
        ndarray
            The actions.
        """
        check_maskable("masks", masks, self.actions)
        observations = unstacked(observations, self.states)
        states = self.states.encode_all(observations, "observation")
        shape = len(states), self.snapshot.memory_size
        if not (
            isinstance(memory, np.ndarray)
            and memory.shape == shape
            and memory.dtype.kind == "f"
            and memory.flags.writeable
            and np.isfinite(memory).all()
        ):
            raise SterlingError(
                "This policy has memory, so batch needs the agent state of each episode, in an "
                f"array of finite floats that it can update. Give memory=np.zeros({shape}) at the "
                "first step, and the same array at each later one."
            )
        allowed = self._allowed_in_each(observations, masks, len(states))
        actions = self.actions.buffer(len(states))
        advanced = memory.copy()
        rows = len(self.gru.scratch_before)
        for first in range(0, len(states), rows):
            some = slice(first, first + rows)
            with self._advancing(advanced[some]):
                choice = self._bind(states[some], allowed[some])
                choice.call()
            actions[some] = choice.actions
        memory[:] = advanced
        return self.actions.decode_all(actions)

    def probabilities(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """The probability of each action, if this were the next observation. It is not remembered.

        Parameters
        ----------
        observation
            A value of the observation space.
        mask : array_like, optional
            1 for each action that is available, and 0 for the others.

        Returns
        -------
        ndarray, or tuple of ndarray
            The probabilities, as a `LearnedPolicy` gives them.
        """
        with self._advancing(self.memory.copy()[None]):
            return super().probabilities(observation, mask)

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Any:
        """It must be asked about each step in turn, once. Step 0 begins a new episode."""
        if step == 0:
            self.reset()
        elif self._step is None or step != self._step + 1:
            raise cannot_carry_memory()
        self._step = step
        with self.snapshot:
            decision = super().decide(observation, mask, step)
            self.memory = self.gru.scratch_after[0].copy()
        return decision

    @contextmanager
    def _advancing(self, memory: Floats) -> Iterator[None]:
        """One forward pass within this starts from these rows, and what it leaves replaces them."""
        with self.snapshot.recalling(memory):
            yield
            memory[:] = self.gru.scratch_after[: len(memory)]

    def __repr__(self) -> str:
        return f"{super().__repr__()}, with a memory of {self.snapshot.memory_size:,}"
