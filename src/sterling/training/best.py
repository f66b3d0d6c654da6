"""Evaluating the policy as it learns, and keeping the best."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sterling.training.learned import Learned


@dataclass(eq=False)
class BestPolicy:
    """The evaluations of `keep_best` so far, and what had been learned at the best of them."""

    every: int
    """The steps between evaluations."""
    judge: Callable[[Learned], float]
    """The value of the learned policy, as a reward."""
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    kept: Learned | None = None

    def due(self) -> int:
        """The step of the next evaluation."""
        last = self.steps[-1] if self.steps else 0
        return (last // self.every + 1) * self.every

    def consider(self, steps: int, learned: Learned) -> None:
        """Evaluate a policy. The later of equals wins, because it has learned more."""
        value = self.judge(learned)
        if value >= max(self.values, default=value):
            self.kept = learned
        self.steps.append(steps)
        self.values.append(value)

    def index(self) -> int:
        """Which of the evaluations is that of the policy that is kept."""
        return max(range(len(self.values)), key=lambda i: (self.values[i], i))
