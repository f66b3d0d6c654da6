"""The contract that every simulator keeps, ours and users' alike."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sterling.api.check_agent import enforce
from sterling.api.evaluate import evaluate
from sterling.arrays import INDEX, Floats
from sterling.errors import SterlingError
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.spaces import Vector

_STEPS, _LONGEST = 2_000, 200


def check_simulator(simulator: Simulator) -> None:
    """Run a simulator through every rule of the contract, and raise on the first that it breaks."""
    if not isinstance(simulator, Simulator):
        raise SterlingError(f"check_simulator takes a Simulator, not {simulator!r:.80}.")
    enforce(_RULES, simulator, simulator.name)


def _start(simulator: Simulator, seed: int, filling: float) -> Floats:
    state = np.full(DynamicsSource(simulator).simulator.state.shape[1], filling)
    simulator.dynamics.start(state, np.random.default_rng(seed))
    return state


def _random_policy(source: DynamicsSource) -> Callable[[Floats], int | Floats]:
    """From a state to one of its available actions, in the form that `sample` takes."""
    actions, stepper, rng = source.actions, source.simulator, np.random.default_rng(0)
    if isinstance(actions, Vector):
        space = actions.seeded(0)
        return lambda _: actions.encode(space.sample(), "action")
    available = np.zeros(len(actions), INDEX)

    def choose(state: Floats) -> int:
        count = stepper.rules.listed(state, available)
        return int(available[rng.integers(count)]) + stepper.first_action

    return choose


def _walk(simulator: Simulator) -> Iterator[tuple[Floats, Any]]:
    """States and actions of random episodes, stepped as plain Python."""
    choose = _random_policy(DynamicsSource(simulator))
    ended, limit = True, min(simulator.max_episode_steps or _LONGEST, _LONGEST)
    for step in range(_STEPS):
        if ended or step % limit == 0:
            state = _start(simulator, step, 0.0)
        action = choose(state)
        yield state.copy(), action
        after = state.copy()
        _, ended = _sampled(simulator, state, action, after, step)
        state = after


def _sampled(simulator: Simulator, state: Floats, action: Any, out: Floats, seed: int) -> Any:
    result = simulator.dynamics.sample(state, action, out, np.random.default_rng(seed))
    if not (isinstance(result, tuple) and len(result) == 2 and result[1] in (True, False)):
        raise SterlingError(f"sample must return (reward, terminated), not {result!r:.80}.")
    return result


def _starts(simulator: Simulator) -> str | None:
    if np.array_equal(_start(simulator, 0, 0.0), _start(simulator, 0, np.nan)):
        return None
    return "Write every entry of `out`, and take all randomness from `rng`."


def _repeats(simulator: Simulator) -> str | None:
    visited, results = list(_walk(simulator)), dict[int, Any]()
    for step, (state, action) in [*enumerate(visited), *reversed(list(enumerate(visited)))]:
        given, after = state.copy(), state.copy()
        result = _sampled(simulator, given, action, after, step), after.tolist()
        if not np.array_equal(given, state):
            return "sample changed `state`. Write the next state to `out`."
        if results.setdefault(step, result) != result:
            return f"From {state.tolist()} it gave {results[step]}, and then {result}."
    return None


def _stays_inside(simulator: Simulator) -> str | None:
    source = DynamicsSource(simulator)
    if not isinstance(source.states, Vector):
        return None  # The loop itself checks these, at every step.
    (low, high), seen = source.states.bounds(), source.simulator.scratch_seen
    for state, _ in _walk(simulator):
        source.simulator.observer.observe(state, seen)
        slack = 1e-6 * np.abs(seen)
        if not ((low - slack <= seen) & (seen <= high + slack)).all():
            return f"The observation {seen.tolist()} is not in {simulator.observation_space}."
    return None


def _runs(simulator: Simulator) -> str | None:
    first, again = (
        evaluate("random", simulator, 10, seed=0, horizon=_LONGEST).returns for _ in "ab"
    )
    return None if np.array_equal(first, again) else "Two runs with one seed differ."


_RULES: dict[str, Callable[[Simulator], str | None]] = {
    "a start depends only on the generator": _starts,
    "a step depends only on the state, the action and the generator": _repeats,
    "observations stay in their space": _stays_inside,
    "it runs in the loop": _runs,
}
