"""Least-squares policy iteration (Lagoudakis and Parr 2003; Silver, lecture 6)."""

from dataclasses import dataclass

import numpy as np

from sterling.agents.batch.data import BatchAgent, Data, Design, Fitted, solver, table_limit
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.simulators.replayed import LogSource
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class LSPI(BatchAgent):
    """Solves for the greedy policy's action values on a log (LSTDQ), again and again."""

    function: Table | Linear | None = setting(None, "Table(), or such as Linear(RadialBasis(10)).")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.function, Table | Linear | None):
            raise SterlingError("LSPI's function must be Table() or Linear(...).")

    def is_linear(self, task: Task) -> bool:
        return isinstance(task.function(self.function), Linear)

    def build(self, task: Task) -> Fitted:
        """Σ x (x − γ x′)ᵀ w = Σ R x, with x′ for the greedy action, until a policy comes again."""
        function = task.function(self.function)
        q, seen = task.action_values(0.0, 0.0, function), set()
        if not isinstance(task.source, LogSource):
            return Fitted(q)
        if isinstance(function, Table) and not self.iterations:
            q.weights[:] = table_limit(task.source, task.discount)
            return Fitted(q)
        data = Data.of(task.source, task.discount)
        design = Design(
            task, function, data, 1e-9 if isinstance(function, Table) else self.regularization
        )
        paid, policy = design.weighted @ data.reward, data.greedy(np.zeros(data.offered.shape))
        for _ in range(int(self.iterations or 30)):
            ahead = design.paired(design.ahead, policy).multiply(data.discount[:, None])
            q.scratch_flat[:] = solver(design.squares - design.weighted @ ahead)(paid)
            seen.add(hash(policy.tobytes()))
            policy = data.greedy(design.ahead @ q.weights)
            if hash(policy.tobytes()) in seen:
                break
        return Fitted(q)
