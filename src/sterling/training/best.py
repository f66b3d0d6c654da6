"""Evaluating the policy as it learns, and keeping the best."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sterling.training.learned import Learned


@dataclass(eq=False)
class Best:
    every: int
    judge: Callable[[Learned], float]
    """The value of the learned policy, as a reward."""
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    kept: Learned | None = None

    def due(self) -> int:
        """The step of the next evaluation."""
        return (self.steps[-1] // self.every + 1) * self.every if self.steps else self.every

    def consider(self, steps: int, learned: Learned) -> None:
        """The later of equals wins, because it has learned more."""
        value = self.judge(learned)
        if value >= max(self.values, default=value):
            self.kept = learned
        self.steps.append(steps)
        self.values.append(value)

    def index(self) -> int:
        return max(range(len(self.values)), key=lambda i: (self.values[i], i))
