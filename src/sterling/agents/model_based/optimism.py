"""The base of agents that explore by being optimistic about what they have not tried."""

from dataclasses import dataclass

from sterling import checks
from sterling.errors import SterlingError
from sterling.training.agent import Agent, setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class Optimistic(Agent):
    """An agent that must know the best reward that one step can give."""

    best_reward: float | None = setting(
        None, "R_max: the most that one step pays, or the least it costs. By default, the model's."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.best_reward is not None:
            checks.number("best_reward", self.best_reward, -1e50, 1e50)

    def max_reward(self, task: Task) -> float:
        """R_max as a reward, even where the user's numbers are costs."""
        name = type(self).__name__
        if task.discount == 1:  # R_max for ever would be worth an infinite amount.
            raise SterlingError(f"{name} needs a discount below 1.")
        if self.best_reward is not None:
            return task.source.sign * self.best_reward
        if task.model is None:
            raise SterlingError(f"{name} needs best_reward=, the most that one step can pay.")
        return task.model.transitions.largest_outcome_reward()
