"""Checking the settings of multi-step methods, and making the method that they describe."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from sterling import checks
from sterling.agents.multistep.eligibility import BackwardView, TrueOnline
from sterling.agents.multistep.lambda_return import OfflineForwardView, OnlineForwardView
from sterling.agents.multistep.n_step import NStep
from sterling.agents.settings import require_linear
from sterling.errors import SterlingError
from sterling.functions.values import Function, trace_for
from sterling.training.agent import Agent
from sterling.training.function_factory import FunctionKind
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

MultiStepMethod: TypeAlias = (
    NStep | BackwardView | TrueOnline | OfflineForwardView | OnlineForwardView
)

# The texts of settings that several agents declare.
TRACE_DECAY = "λ: the decay of the eligibility traces, from 0 (the one-step method) to 1."
TRACE = "The kind of eligibility trace: 'accumulating', 'replacing' or 'true_online'."
N = "The number of rewards in an n-step return. With several numbers, their returns are averaged."
VIEW = "'backward' learns by eligibility traces, and 'forward' learns from λ-returns."

_LONGEST_N = 100_000

_SLOWEST_DECAY = 0.02
"""Ours. A default step size allows for the sum of at most 50 errors."""


def geometric_sum(first: float, factor: float) -> float:
    """first · (1 + factor + factor² + ...), held finite where the factor is near 1."""
    return first / max(1 - factor, _SLOWEST_DECAY)


def check_trace_decay(trace_decay: float) -> None:
    checks.number("trace_decay", trace_decay, 0, 1)


def check_trace(trace: str, function: FunctionKind | None) -> None:
    checks.choice("trace", trace, ("accumulating", "replacing", "true_online"))
    if trace != "accumulating":
        require_linear(function, f"trace={trace!r}")


def check_one_method(n: object, trace_decay: float, trace: str, view: str) -> None:
    """Refuse settings that belong to different methods."""
    checks.choice("view", view, ("backward", "forward"))
    lengths = _lengths(n)
    if not lengths or max(lengths) > _LONGEST_N:
        raise SterlingError(f"n must be a number from 1 to {_LONGEST_N:,}, or several.")
    has_other_trace = trace != "accumulating"
    if lengths != (1,) and (trace_decay or has_other_trace or view == "forward"):
        raise SterlingError("Give either n, or trace_decay with its trace and view.")
    if has_other_trace and view == "forward":
        raise SterlingError(f"view='forward' has no traces, so it cannot take trace={trace!r}.")


def unused_without_traces(agent: Agent, name: str) -> Iterator[Unused]:
    """For a setting that has no effect at trace_decay=0."""
    because = "trace_decay is 0, which makes it the one-step method"
    fix = "Give a trace_decay above 0, or leave it out."
    return if_changed(agent, name, because=because, fix=fix, refused=False)


def new_forward_view(
    task: Task,
    v: Function,
    function: FunctionKind | None,
    trace_decay: float,
    online: bool,
    summed: bool,
) -> OnlineForwardView | OfflineForwardView:
    """The λ-return algorithm. Offline, its updates are `summed` or else made in turn."""
    if not online:
        return OfflineForwardView(float(trace_decay), task.episode(), in_turn=not summed)
    require_linear(function, "The online forward view, which undoes its updates,")
    return OnlineForwardView(float(trace_decay), task.episode(), trace_for(v))


def new_backward_view(
    task: Task,
    v: Function,
    function: FunctionKind | None,
    trace_decay: float,
    trace: str,
    n: object,
) -> NStep | TrueOnline | BackwardView | None:
    """n-step returns or traces. None stands for the one-step method, which agents write out."""
    lengths = _lengths(n)
    if lengths != (1,):
        return NStep(lengths, task.episode(max(lengths)))
    if trace == "true_online":
        return TrueOnline(float(trace_decay), trace_for(v), np.zeros(1))
    replacing = is_replacing(task, function, trace)
    if trace_decay == 0:
        return None
    return BackwardView(float(trace_decay), trace_for(v), replacing)


def is_replacing(task: Task, function: FunctionKind | None, trace: str) -> bool:
    """Whether the traces are replacing ones, which are refused unless the features are binary."""
    if trace == "replacing" and not task.basis(function).binary:
        raise SterlingError("trace='replacing' needs features that are 0 or 1, such as tiles.")
    return trace == "replacing"


def _lengths(n: object) -> tuple[int, ...]:
    """The setting n, as the lengths of its returns in rising order."""
    if isinstance(n, np.ndarray):  # A saved file holds a list as an array.
        n = n.tolist()
    listed = n if isinstance(n, tuple | list) else [n]
    return tuple(sorted(checks.count("n", length) for length in listed))
