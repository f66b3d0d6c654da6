"""The contract that every agent keeps, ours and users' alike."""

import dataclasses
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sterling.api.load import load
from sterling.arrays import Floats
from sterling.compiled import arrays_of
from sterling.errors import SterlingError
from sterling.inputs.problems import for_agent, source_of
from sterling.models import MDP
from sterling.simulators.bandits import Bandit
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run

_STEPS, _PATIENCE = 3_000, 20_000


def check_agent(agent: Agent) -> None:
    """Run an agent through every rule of the contract, and raise on the first that it breaks."""
    if not (isinstance(agent, Agent) and "__dataclass_fields__" in vars(type(agent))):
        raise SterlingError(
            f"check_agent takes a frozen dataclass that extends Agent, not {agent!r}."
        )
    enforce(_RULES, agent, type(agent).__name__)
    if not agent.for_bandits and agent.learned(_trained(agent, 0)._run.rule) is not None:
        enforce(_RULES_OF_VALUES, agent, type(agent).__name__)


def enforce(rules: Mapping[str, Callable[[Any], str | None]], subject: Any, name: str) -> None:
    """Each rule's check returns what is wrong, or None."""
    for rule, check in rules.items():
        try:
            fault = check(subject)
        except SterlingError as error:
            fault = str(error)
        if fault:
            raise SterlingError(f"{name} breaks the rule that {rule}. {fault}")


def _maze(ending: bool) -> MDP:
    """Random moves and rewards, with no action missing."""
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(6), (6, 3)), rng.normal(size=(6, 3, 6))
    if ending:
        P[5], R[5] = np.eye(6)[5], 0
    return MDP.from_arrays(P, R, 0.9, axes="sas")


def _train(
    agent: Agent, problem: MDP | Bandit, steps: int, seed: int = 0, limit: int | None = None
) -> Learner:
    """The problems here are not the user's, so a setting that they do not use is no fault."""
    source = for_agent(agent, source_of(problem))
    return Learner.of(Run(agent, source, None, seed, limit, review=None)).train(steps)


def _trained(agent: Agent, steps: int = _STEPS, seed: int = 0) -> Learner:
    problem = Bandit.bernoulli([0.4, 0.6, 0.5]) if agent.for_bandits else _maze(not agent.averages)
    return _train(agent, problem, steps, seed, limit=7)


def _difference(one: Learner, other: Learner) -> str | None:
    first, second = (
        {"returns": learner.returns, **arrays_of(learner._run.rule, "rule")}
        | {"q": learner._run.learned().deciding.weights}
        for learner in (one, other)
    )
    differing = [n for n in first if not np.array_equal(first[n], second[n], equal_nan=True)]
    return f"Two runs differ in {', '.join(differing)}." if differing else None


def _seeds(agent: Agent) -> str | None:
    fault = _difference(_trained(agent), _trained(agent))
    return fault and f"{fault} Take all randomness from `rng`, and build new arrays each time."


def _chunks(agent: Agent) -> str | None:
    learner = _trained(agent, 1)
    for steps in (1, 5, 993, _STEPS - 1_000):
        learner.train(steps)
    return _difference(_trained(agent), learner)


def _resuming(agent: Agent) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        _trained(agent, 1_001).save(path := Path(folder, "learner"))
        resumed = load(path, agent=agent).train(_STEPS - 1_001)
    fault = _difference(_trained(agent), resumed)
    return fault and f"{fault} Keep all state in the rule's arrays, and none in `scratch`."


def _worth(learner: Learner) -> Floats:
    """The values at discount 0.5, or what the average reward would come to at that discount."""
    return learner.values if learner.gain is None else np.array([2 * learner.gain])


def _time_limits(agent: Agent) -> str | None:
    """With a limit of one step, an agent that takes it for the end learns 1 instead of 2."""
    endless = MDP.from_arrays(np.ones((1, 1, 1)), [1.0], 0.5, axes="sas")
    value = _worth(_train(agent, endless, _PATIENCE, limit=1))[0]
    if abs(value - 2) < 0.25:
        return None
    return (
        f"A reward of 1 for ever at discount 0.5 is worth 2, and it learned {value:.3g}. Build "
        "targets from step.discount, not from step.last."
    )


def _termination(agent: Agent) -> str | None:
    once = MDP.from_function(lambda state, action: [(1.0, state, 1.0, True)], [0], 0, 0.5)
    value = 1 if agent.averages else _train(agent, once, _PATIENCE).value(0)
    if abs(value - 1) < 0.25:
        return None
    return f"One reward of 1 is worth 1, and it learned {value:.3g}. Use step.discount in targets."


def _masks(agent: Agent) -> str | None:
    """Every reward is negative, so an unavailable action, which stays at 0, looks best."""
    rewards = [[-np.inf, -1.0, -np.inf], [-1.0, -np.inf, -1.0]]
    model = MDP.from_arrays(np.full((2, 3, 2), 0.5), rewards, 0.5)
    values = _worth(_train(agent, model, _PATIENCE, limit=50))
    if np.abs(values + 2).max() < 0.25:
        return None
    return f"It learned the values {values}, not -2. Use step.next_actions in targets."


def _settings(agent: Agent) -> str | None:
    for field in dataclasses.fields(agent):
        numeric = isinstance(getattr(agent, field.name), float)
        for bad in [object(), *[float("nan")] * numeric]:
            if not _is_refused(agent, field.name, bad):
                return f"{field.name}={bad!r} must raise a SterlingError that names {field.name}."
    return None


def _is_refused(agent: Agent, name: str, value: Any) -> bool:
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
