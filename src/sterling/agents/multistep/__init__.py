"""Ways of passing an error back over several steps, for state values and action values alike.

Each has `update(values, step, next_action, ratio)`. In the equations, v(S) stands for q(S, A) too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.agents.multistep.eligibility import BackwardView, TrueOnline
from sterling.agents.multistep.lambda_return import OfflineForwardView, OnlineForwardView
from sterling.agents.multistep.n_step import NStep
from sterling.agents.settings import Stepping
from sterling.errors import SterlingError
from sterling.functions.values import Function, Offline, trace_for
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

LONGEST_N = 100_000

_ONE_STEP = "trace_decay is 0, which makes it the one-step method"
_RAISE_IT = "Give a trace_decay above 0, or leave it out."


@dataclass(frozen=True, kw_only=True)
class Traced(Stepping):
    trace_decay: float = setting(0.0, "λ, from 0 to 1.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("trace_decay", self.trace_decay, 0, 1)

    def reach(self, task: Task) -> float:
        return super().reach(task) / max(1 - task.discount * self.trace_decay, 0.02)


@dataclass(frozen=True, kw_only=True)
class TraceKinds(Traced):
    trace: str = setting("accumulating", "accumulating, replacing or true_online.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("trace", self.trace, ("accumulating", "replacing", "true_online"))
        if self.trace != "accumulating":
            self.require_linear(f"trace={self.trace!r}")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 0:
            yield from if_changed(self, "trace", because=_ONE_STEP, fix=_RAISE_IT, refused=False)

    def replaces(self, task: Task) -> bool:
        if self.trace == "replacing" and not task.basis(self.function).binary:
            raise SterlingError("trace='replacing' needs features that are 0 or 1, such as tiles.")
        return self.trace == "replacing"


@dataclass(frozen=True, kw_only=True)
class MultiStep(TraceKinds):
    n: int | tuple[int, ...] = setting(1, "The steps to look ahead, or several to average.")
    view: str = setting("backward", "backward for traces, or forward for λ-returns.")
    online: bool = setting(True, "False makes an episode's updates when it ends.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("view", self.view, ("backward", "forward"))
        if max(self.lengths, default=LONGEST_N + 1) > LONGEST_N:
            raise SterlingError(f"n must be a number from 1 to {LONGEST_N:,}, or several.")
        traced = self.trace != "accumulating"
        if self.lengths != [1] and (self.trace_decay or traced or self.view == "forward"):
            raise SterlingError("Give either n, or trace_decay with its trace and view.")
        if traced and self.view == "forward":
            raise SterlingError(
                f"view='forward' has no traces, so it cannot take trace={self.trace!r}."
            )

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 0 and self.online:
            yield from if_changed(self, "view", because=_ONE_STEP, fix=_RAISE_IT, refused=False)

    @property
    def lengths(self) -> list[int]:
        n = self.n.tolist() if isinstance(self.n, np.ndarray) else self.n  # As a file holds a list.
        listed = n if isinstance(n, tuple | list) else [n]
        return sorted(checks.count("n", length) for length in listed)

    def new_method(self, task: Task, values: Function, summed: bool = True) -> Any:
        """None stands for the one-step method, which each agent writes out itself."""
        decay, online = float(self.trace_decay), not isinstance(values, Offline)
        if self.view == "forward":
            if online and summed:
                self.require_linear("The online forward view, which undoes its updates,")
                return OnlineForwardView(decay, task.episode(), trace_for(values))
            return OfflineForwardView(decay, task.episode(), not summed)
        if self.lengths != [1]:
            return NStep(tuple(self.lengths), task.episode(self.lengths[-1]))
        if self.trace == "true_online":
            return TrueOnline(decay, trace_for(values), np.zeros(1))
        replacing = self.replaces(task)
        return BackwardView(decay, trace_for(values), replacing) if decay else None
