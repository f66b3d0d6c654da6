"""The contract that every agent keeps, ours and users' alike."""

import dataclasses
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from sterling.api.load import load
from sterling.arrays import Array, Floats
from sterling.compiled import arrays_of
from sterling.errors import SterlingError
from sterling.inputs.problems import for_agent, source_of
from sterling.loop.recurrent_rollouts import has_memory
from sterling.models import MDP
from sterling.simulators.bandit_problem import Bandit
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run

SubjectT = TypeVar("SubjectT")

_STEPS = 3_000
"""The length of the runs that are compared with one another."""
_STEPS_TO_LEARN = 20_000
"""How long an agent has to learn a problem of one or two states."""
_TOLERANCE = 0.25
"""Ours: how far from the true value it may then be."""


def check_agent(agent: Agent) -> None:
    """Test that an agent keeps the contract that every agent must.

    The same seed must give the same result, also when training is done in pieces or is saved and
    resumed. A bad setting must get an error that names it. An agent that learns values, and has no
    memory, must also tell a time limit from termination, and must respect masks. For those
    checks it must learn a problem of one or two states within 20,000 steps. `A3C` is repeatable
    only with threads=1.

    Parameters
    ----------
    agent : Agent
        An instance of a frozen dataclass that extends `Agent`.

    Returns
    -------
    None
        It returns only if the agent keeps the whole contract.

    Raises
    ------
    SterlingError
        At the first rule that the agent breaks. The message says what to change.

    Examples
    --------
    >>> sl.check_agent(sl.QLearning())
    """
    is_own_dataclass = "__dataclass_fields__" in vars(type(agent))  # Inheriting it is not enough.
    if not (isinstance(agent, Agent) and is_own_dataclass):
        raise SterlingError(
            f"check_agent takes a frozen dataclass that extends Agent, not {agent!r}."
        )
    enforce(_RULES, agent, type(agent).__name__)
    has_tables = not (agent.for_bandits or agent.needs_continuous_actions)
    rule = _trained(agent, 0)._run.rule
    if has_tables and not has_memory(rule) and agent.learned(rule) is not None:
        enforce(_RULES_OF_VALUES, agent, type(agent).__name__)


def enforce(
    rules: Mapping[str, Callable[[SubjectT], str | None]], subject: SubjectT, name: str
) -> None:
    """Raise at the first rule that is broken. Each rule's check returns what is wrong, or None."""
    for rule, check in rules.items():
        try:
            fault = check(subject)
        except SterlingError as error:
            fault = str(error)
        if fault:
            raise SterlingError(f"{name} breaks the rule that {rule}. {fault}")


def _random_model(terminates: bool) -> MDP:
    """Random moves and rewards, with no action missing."""
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(6), (6, 3))
    R = rng.normal(size=(6, 3, 6))
    if terminates:
        P[5] = np.eye(6)[5]  # The last state is absorbing, and pays nothing.
        R[5] = 0
    return MDP.from_arrays(P, R, 0.9, axes="sas")


def _train(
    agent: Agent, problem: MDP | Bandit | str, steps: int, limit: int | None = None
) -> Learner:
    """The problems here are not the user's, so a setting that they do not use is no fault."""
    source = for_agent(agent, source_of(problem))
    return Learner.of(Run(agent, source, None, 0, limit, review=None)).train(steps)


def _trained(agent: Agent, steps: int = _STEPS) -> Learner:
    """A run on a small problem that suits the agent."""
    if agent.for_bandits:
        return _train(agent, Bandit.bernoulli([0.4, 0.6, 0.5]), steps, limit=7)
    if agent.needs_continuous_actions:
        return _train(agent, "Pendulum-v1", steps, limit=7)
    return _train(agent, _random_model(terminates=not agent.averages), steps, limit=7)


def _state_of(learner: Learner) -> dict[str, Array]:
    run = learner._run
    return {
        "returns": learner.returns,
        **arrays_of(run.rule, "rule"),
        **arrays_of(run.normalization, "normalization"),
        "q": run.learned().policy_function.weights,
    }


def _difference(one: Learner, other: Learner) -> str | None:
    first = _state_of(one)
    second = _state_of(other)
    differing = [
        name for name in first if not np.array_equal(first[name], second[name], equal_nan=True)
    ]
    return f"Two runs differ in {', '.join(differing)}." if differing else None


def _seeds(agent: Agent) -> str | None:
    if fault := _difference(_trained(agent), _trained(agent)):
        return f"{fault} Take all randomness from `rng`, and build new arrays each time."
    return None


def _chunks(agent: Agent) -> str | None:
    learner = _trained(agent, 1)
    pieces = [1, 5, 993]
    for steps in [*pieces, _STEPS - 1 - sum(pieces)]:
        learner.train(steps)
    return _difference(_trained(agent), learner)


def _resuming(agent: Agent) -> str | None:
    saved_at = 1_001
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "learner")
        _trained(agent, saved_at).save(path)
        resumed = load(path, agent=agent).train(_STEPS - saved_at)
    if fault := _difference(_trained(agent), resumed):
        return f"{fault} Keep all state in the rule's arrays, and none in `scratch`."
    return None


def _worth(learner: Learner) -> Floats:
    """The values at discount 0.5, or what the average reward would come to at that discount."""
    return learner.values if learner.gain is None else np.array([2 * learner.gain])


def _time_limits(agent: Agent) -> str | None:
    """With a limit of one step, an agent that takes it for the end learns 1 instead of 2."""
    endless = MDP.from_arrays(np.ones((1, 1, 1)), [1.0], 0.5, axes="sas")
    value = _worth(_train(agent, endless, _STEPS_TO_LEARN, limit=1))[0]
    if abs(value - 2) < _TOLERANCE:
        return None
    return (
        f"A reward of 1 for ever at discount 0.5 is worth 2, and it learned {value:.3g}. Build "
        "targets from step.discount, not from step.last."
    )


def _termination(agent: Agent) -> str | None:
    """An agent that looks past the end of this one-step problem learns 2 instead of 1."""
    once = MDP.from_function(lambda state, action: [(1.0, state, 1.0, True)], [0], 0, 0.5)
    value = 1 if agent.averages else _train(agent, once, _STEPS_TO_LEARN).value(0)
    if abs(value - 1) < _TOLERANCE:
        return None
    return f"One reward of 1 is worth 1, and it learned {value:.3g}. Use step.discount in targets."


def _masks(agent: Agent) -> str | None:
    """Every reward is negative, so an unavailable action, which stays at 0, looks best."""
    rewards = [[-np.inf, -1.0, -np.inf], [-1.0, -np.inf, -1.0]]
    model = MDP.from_arrays(np.full((2, 3, 2), 0.5), rewards, 0.5)
    values = _worth(_train(agent, model, _STEPS_TO_LEARN, limit=50))
    if np.abs(values + 2).max() < _TOLERANCE:
        return None
    return f"It learned the values {values}, not -2. Use step.next_actions in targets."


def _settings(agent: Agent) -> str | None:
    for field in dataclasses.fields(agent):
        bad_values = [object()]
        if isinstance(getattr(agent, field.name), float):
            bad_values.append(float("nan"))
        for bad in bad_values:
            if not _is_refused(agent, field.name, bad):
                return f"{field.name}={bad!r} must raise a SterlingError that names {field.name}."
    return None


def _is_refused(agent: Agent, name: str, value: object) -> bool:
    try:
        _trained(dataclasses.replace(agent, **{name: value}), 1)
    except Exception as error:
        return isinstance(error, SterlingError) and name in str(error)
    return False


_RULES: dict[str, Callable[[Agent], str | None]] = {
    "the same seed gives the same result": _seeds,
    "training in pieces changes nothing": _chunks,
    "saving and resuming changes nothing": _resuming,
    "a bad setting is named": _settings,
}
_RULES_OF_VALUES: dict[str, Callable[[Agent], str | None]] = {
    "a time limit is not termination": _time_limits,
    "nothing follows termination": _termination,
    "masks hold": _masks,
}
