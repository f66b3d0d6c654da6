"""The exact value of a lottery, which is the mean of its policies' values."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from sterling.arrays import Floats
from sterling.evaluation.estimate import ExactEstimate, PolicyValues
from sterling.solvers.interval import Interval
from sterling.solvers.trace import Trace


@dataclass(eq=False, repr=False, kw_only=True)
class LotteryEstimate(ExactEstimate):
    parts: Sequence[ExactEstimate]
    chances: Floats

    @classmethod
    def of(cls, parts: Sequence[ExactEstimate], chances: Floats) -> "LotteryEstimate":
        """From the estimate of each policy, and the chance that it is drawn."""
        first = parts[0]

        def sample() -> Floats:
            drawn = np.random.default_rng(first.seed).choice(len(parts), first.episodes, p=chances)
            return np.array([part.returns for part in parts])[drawn, np.arange(first.episodes)]

        def everywhere() -> PolicyValues:
            return PolicyValues(
                values=mean([part.values for part in parts]),
                gain=None if first.gain is None else mean([part.gain for part in parts]),
                bound=max(part.error_bound for part in parts),
                rescaled=0,
                visits=lambda: mean([part.visits for part in parts]),
            )

        def mean(arrays: Sequence[Floats | None]) -> Floats:
            return np.tensordot(chances, np.array(arrays), 1)

        own = {field.name: getattr(first, field.name) for field in fields(first)}
        own["interval"] = Interval.of_mixture([part.interval for part in parts], chances)
        own |= {"sample": sample, "everywhere": everywhere}
        return cls(**own, parts=parts, chances=chances)

    def _weights(self, step: int) -> Floats:
        return self.chances @ np.array([part._weights(step) for part in self.parts])

    def _measure(self, name: str) -> Interval:
        return Interval.of_mixture([part.measures[name] for part in self.parts], self.chances)

    def _trace(self, steps: int | None, by: str | Callable[..., Hashable] | None) -> Trace:
        return Trace.mean([part._trace(steps, by) for part in self.parts], self.chances)
