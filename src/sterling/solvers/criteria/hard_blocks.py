"""Stronger means for a block whose errors the quick ones left too large. The limits are ours."""

from dataclasses import replace

import numpy as np

from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.solvers.criteria.plateaus import solve_despite_plateaus
from sterling.solvers.graphs import made_proper
from sterling.solvers.method_runner import MethodRunner, WarmStart
from sterling.solvers.problem import BellmanSystem, magnitude
from sterling.solvers.topological.blocks import Block, Outline
from sterling.solvers.topological.elimination import Factors
from sterling.solvers.topological.high_precision import solve_in_high_precision
from sterling.solvers.topological.iteration import Effort, Workspace, solve_block
from sterling.solvers.topological.walk import Settings, first_roughness, shortfall

MOST_ENTRIES = 50_000_000
"""Of the factors of one policy."""

_PATIENT = Effort(work=3_000_000_000, evaluations=200, sweeps=20_000)

_SPARSE_WORK = 20
"""An elimination with this much work for each state is quick enough to repeat with more digits."""

_HOPELESS = 1e-4
"""If the errors are this share of the values after an exact evaluation, no method can do better."""


def too_long() -> SterlingError:
    return SterlingError(
        "Some states take so many steps to leave that float64 cannot prove their values. "
        "Give a discount below 1, or a horizon, and name the states of any goal in terminal=."
    )


class HardBlock:
    def __init__(
        self,
        block: Block,
        space: Workspace,
        outline: Outline,
        whole: BellmanSystem,
        settings: Settings,
        runner: MethodRunner,
        is_warm: bool,
    ) -> None:
        self._block = block
        self._space = space
        self._outline = outline
        self._settings = settings
        self._runner = runner
        self._reward_error = EPSILON * whole.traits.cancelled
        self._values = block.values[: outline.size]
        self._errors = block.errors[: outline.size]
        self._policy = block.policy[: outline.size]
        self._is_warm = is_warm
        # Dividing out a loop multiplies the error of a reward.
        traits = whole.traits._replace(cancelled=whole.traits.cancelled / outline.least_moving)
        self.problem = block.as_problem(outline.size, like=replace(whole, traits=traits))

    def solve(self) -> None:
        """Try each means until the errors are small enough. The block keeps the best result."""
        size, factors = self._outline.size, self._space.factors
        means = [self._by_method, self._patiently, self._in_digits]
        is_sparse = factors.work() < self._settings.effort.work + _SPARSE_WORK * size
        has_hope = self._errors.max() < _HOPELESS * magnitude(self._values)
        if factors.is_complete(size) and is_sparse and not has_hope:
            means = [self._in_digits, self._by_method]
        results = self._values, self._errors, self._policy
        least = self._shortfall()
        for solve in means:
            best = [array.copy() for array in results]
            solve()
            reached = self._shortfall()
            if reached <= 1:
                return
            if reached < least:
                least = reached
            else:
                for array, saved in zip(results, best, strict=True):
                    array[:] = saved
        if least == np.inf:
            raise too_long()

    def _shortfall(self) -> float:
        return shortfall(
            self._values, self._errors, self._outline, self._settings, self._reward_error
        )

    def _by_method(self) -> None:
        outline = self._outline
        warm_start = WarmStart()
        is_worth_keeping = self._is_warm or np.isfinite(self._errors).all()
        if is_worth_keeping and np.isfinite(self._values).all():
            warm_start = WarmStart(np.append(self._values, 0.0), self._policy.copy())
        tolerance = self._settings.tolerance_per_state * outline.size
        if self._settings.is_relative:
            tolerance *= outline.largest_beyond
        # A probability that is far below the tolerance is still of interest.
        aim = EPSILON * tolerance if outline.pays_only_on_leaving else tolerance
        runner = self._runner.auxiliary()
        found = solve_despite_plateaus(self.problem, runner, tolerance, warm_start, aim)
        self._values[:] = found.values[:-1]
        self._policy[:] = found.policy
        of_copying = 8 * EPSILON * outline.largest_beyond
        self._errors[:] = found.bound + outline.error_beyond + of_copying

    def _patiently(self) -> None:
        outline = self._outline
        if not np.isfinite(self._values).all():
            self._values[:] = 0
        entries = min(outline.size**2 + outline.outcomes, MOST_ENTRIES)
        space = self._space._replace(factors=Factors.empty(outline.size, entries))
        roughness = first_roughness(outline, self._settings)
        solve_block(self._block, outline, space, _PATIENT, False, roughness)
        if roughness > 0 and 1 < self._shortfall() < np.inf:
            solve_block(self._block, outline, space, _PATIENT, False, 0.0)

    def _in_digits(self) -> None:
        self._policy[:] = made_proper(self.problem, self._policy.copy())
        self._errors[:] = np.inf
        solve_in_high_precision(
            self._block, self._outline.size, lambda remark: self._runner.report(None, remark)
        )
