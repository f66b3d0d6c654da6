"""The contract that every simulator keeps, ours and users' alike."""

from collections.abc import Callable, Iterator

import numpy as np

from sterling.api.check_agent import enforce
from sterling.api.evaluate import evaluate
from sterling.arrays import INDEX, Floats
from sterling.errors import SterlingError
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.simulators.games import Game
from sterling.simulators.symmetries import symmetries_of
from sterling.spaces import Vector

_STEPS = 2_000
_LONGEST_EPISODE = 200
_SLACK = 1e-6
"""How far outside its space an observation may be, as a share of itself. It allows for float32."""


def check_simulator(simulator: Simulator) -> None:
    """Check that a simulator keeps the contract that agents and planners rely on.

    A start and a step must depend only on their arguments, observations must stay in their space,
    and the simulator must run in the training loop. Only available actions are taken.

    Parameters
    ----------
    simulator : Simulator
        It may be a `Game`, whose symmetries are then checked too.

    Returns
    -------
    None
        The first rule that the simulator breaks raises a `SterlingError`, which names the rule.

    Examples
    --------
    >>> class Careless:
    ...     def start(self, out, rng):
    ...         out[0] = np.random.random()
    ...
    ...     def sample(self, state, action, out, rng):
    ...         return 1.0, True
    >>> sl.check_simulator(sl.Simulator(Careless(), 1, 2))
    Traceback (most recent call last):
    sterling.errors.SterlingError: the simulator breaks the rule that a start depends only on ...
    """
    if not isinstance(simulator, Simulator):
        raise SterlingError(f"check_simulator takes a Simulator, not {simulator!r:.80}.")
    enforce(_RULES, simulator, simulator.name)


def _start(simulator: Simulator, seed: int, filling: float) -> Floats:
    state = np.full(DynamicsSource(simulator).simulator.state.shape[1], filling)
    simulator.dynamics.start(state, np.random.default_rng(seed))
    return state


def _random_policy(source: DynamicsSource) -> Callable[[Floats], int | Floats]:
    """From a state to one of its available actions, in the form that `sample` takes."""
    actions = source.actions
    if isinstance(actions, Vector):
        space = actions.seeded(0)
        return lambda _: actions.encode(space.sample(), "action")
    stepper = source.simulator
    rng = np.random.default_rng(0)
    available = np.zeros(len(actions), INDEX)

    def choose(state: Floats) -> int:
        count = stepper.rules.listed(state, available)
        return int(available[rng.integers(count)]) + stepper.first_action

    return choose


def _random_steps(simulator: Simulator) -> Iterator[tuple[Floats, int | Floats]]:
    """States and actions of random episodes, stepped as plain Python."""
    choose = _random_policy(DynamicsSource(simulator))
    ended = True
    limit = min(simulator.max_episode_steps or _LONGEST_EPISODE, _LONGEST_EPISODE)
    for step in range(_STEPS):
        if ended or step % limit == 0:
            state = _start(simulator, step, 0.0)
        action = choose(state)
        yield state.copy(), action
        after = state.copy()
        _, ended = _sample(simulator, state, action, after, step)
        state = after


def _sample(
    simulator: Simulator, state: Floats, action: int | Floats, out: Floats, seed: int
) -> tuple[float, bool]:
    result = simulator.dynamics.sample(state, action, out, np.random.default_rng(seed))
    if not (isinstance(result, tuple) and len(result) == 2 and result[1] in (True, False)):
        raise SterlingError(f"sample must return (reward, terminated), not {result!r:.80}.")
    return result


def _check_start(simulator: Simulator) -> str | None:
    if np.array_equal(_start(simulator, 0, 0.0), _start(simulator, 0, np.nan)):
        return None
    return "Write every entry of `out`, and take all randomness from `rng`."


def _check_steps(simulator: Simulator) -> str | None:
    """Take each step twice, the second time in reverse order, which shows any hidden state."""
    visited = list(enumerate(_random_steps(simulator)))
    results: dict[int, object] = {}
    for step, (state, action) in visited + visited[::-1]:
        given, after = state.copy(), state.copy()
        result = _sample(simulator, given, action, after, step), after.tolist()
        if not np.array_equal(given, state):
            return "sample changed `state`. Write the next state to `out`."
        if results.setdefault(step, result) != result:
            return f"From {state.tolist()} it gave {results[step]}, and then {result}."
    return None


def _check_observations(simulator: Simulator) -> str | None:
    source = DynamicsSource(simulator)
    if not isinstance(source.states, Vector):
        return None  # The loop itself checks these, at every step.
    low, high = source.states.bounds()
    seen = source.simulator.scratch_seen
    for state, _ in _random_steps(simulator):
        source.simulator.observer.observe(state, seen)
        slack = _SLACK * np.abs(seen)
        if not ((low - slack <= seen) & (seen <= high + slack)).all():
            return f"The observation {seen.tolist()} is not in {simulator.observation_space}."
    return None


def _check_loop(simulator: Simulator) -> str | None:
    first, again = (
        evaluate("random", simulator, 10, seed=0, horizon=_LONGEST_EPISODE).returns
        for _ in range(2)
    )
    return None if np.array_equal(first, again) else "Two runs with one seed differ."


def _check_symmetries(simulator: Simulator) -> None:
    if isinstance(simulator, Game) and simulator.symmetries:
        symmetries_of(DynamicsSource(simulator))


_RULES: dict[str, Callable[[Simulator], str | None]] = {
    "a start depends only on the generator": _check_start,
    "a step depends only on the state, the action and the generator": _check_steps,
    "observations stay in their space": _check_observations,
    "it runs in the loop": _check_loop,
    "a game's symmetries hold": _check_symmetries,
}
