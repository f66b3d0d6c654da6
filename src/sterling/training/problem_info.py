"""What an agent is told about the problem that it is built for."""

import numpy as np

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.policies.provenance import Provenance
from sterling.simulators.source import Source
from sterling.spaces import Labels, Parts, Space

_BYTES_PER_WEIGHT = 40
"""Ours: five floats, for the weight and what an agent keeps beside it, such as counts or traces."""


class ProblemInfo:
    """The facts about a problem that are known before any learning."""

    def __init__(self, source: Source, discount: float) -> None:
        self.source = source
        self.discount = discount
        self.provenance: Provenance | None = None
        """The logged episodes that have had a part in choosing the policy. The run keeps it."""

    @property
    def states(self) -> Space:
        """The observation space."""
        return self.source.states

    @property
    def actions(self) -> Labels:
        """The labels of the actions. It is an error to ask where they are continuous."""
        return finite_actions(self.source)

    @property
    def model(self) -> MDP | None:
        """The problem's model, if it is one."""
        return self.source.model

    @property
    def is_logged(self) -> bool:
        """Whether the steps come from a log, whatever the agent chooses."""
        return self.source.log is not None

    @property
    def is_finite(self) -> bool:
        """Whether the states are finite. A rule then gets them as positions, not as vectors."""
        return isinstance(self.states, Labels)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions. It is an error to ask unless both are finite."""
        return table_shape(len(finite_states(self.source)), len(self.actions))

    def available(self) -> Flags:
        """The actions that are a real choice, as far as is known before learning.

        Returns
        -------
        ndarray of bool, shape (S, A)
            On a model, it is False all along the row of a state that is terminal or has only one
            action. Without a model, it is True everywhere.
        """
        if self.model is None:
            return np.ones(self.shape, bool)
        available = self.model.available
        has_a_choice = (available.sum(axis=1) > 1) & ~self.model.terminal
        return available & has_a_choice[:, None]

    def refuse_games(self, method: str) -> None:
        """Raise a `SterlingError` if the problem is a game of two players.

        Parameters
        ----------
        method : str
            The name by which the message calls the agent.
        """
        if self.source.is_game:
            raise SterlingError(f"{method} is for one player, and {self.source.name} has two.")


def finite_states(source: Source) -> Labels:
    """The states of a problem, for an agent that keeps a table."""
    if not isinstance(source.states, Labels):
        raise SterlingError(
            f"A table needs a finite observation space, and {source.states} is continuous or too "
            "large. Give function=Linear(Tiles()), or make the observations discrete."
        )
    return source.states


def finite_actions(source: Source) -> Labels:
    """The actions of a problem, for an agent that has to list them."""
    if isinstance(source.actions, Parts):
        raise SterlingError(
            f"This agent has to list the actions, and {source.name} has {source.actions}, which "
            "is too many. Use PPO, A2C, Reinforce or ActorCritic with critic='td', which choose "
            "each part by itself."
        )
    if not isinstance(source.actions, Labels):
        raise SterlingError(
            f"This agent needs a finite action space, and {source.actions} is continuous or too "
            "large. Use PPO or SAC, or make it discrete, as Gymnasium's DiscretizeAction does."
        )
    return source.actions


def table_shape(rows: int, columns: int) -> tuple[int, int]:
    """The shape of a table of weights, once it is known to fit in memory."""
    what = f"A table of {rows:,} by {columns:,} weights"
    size = _BYTES_PER_WEIGHT * rows * columns
    checks.fits_in_memory(what, size, "Use coarser spaces, or features.")
    return rows, columns
