"""Live learning, in which the user's code is the simulator: the two halves of one step."""

from numpy.typing import ArrayLike

from sterling.errors import SterlingError
from sterling.functions.learned_policy import check_maskable
from sterling.simulators.live import LiveSource
from sterling.training.run import Run


def live_source(run: Run) -> LiveSource:
    """The source of a run that learns live. An env's source is a subclass, and is refused."""
    source = run.source
    if type(source) is not LiveSource:
        raise SterlingError(
            f"This learner trains on {source.name}. Call its policy for an action, or load "
            "it with problem='live' to go on learning through act and observe."
        )
    return source


def act(run: Run, source: LiveSource, observation: object, mask: ArrayLike | None) -> object:
    """Choose an action. An observation that does not follow on starts a new episode."""
    check_maskable("mask", mask, run.actions)
    steps = source.steps
    with run:
        source.arrive(observation, mask, acting=True)
        if not steps.last[0] and steps.next_state.tobytes() != steps.state.tobytes():
            run.abandon_episodes()
        run.kernels.act()
        source.check_action()
        run.acted = True
        return run.actions.decode(steps.action[0])


def observe(
    run: Run,
    source: LiveSource,
    reward: float,
    next_observation: object,
    terminated: bool,
    truncated: bool,
    next_mask: ArrayLike | None,
) -> None:
    """Learn from what the last action led to."""
    check_maskable("next_mask", next_mask, run.actions)
    with run:
        if not run.acted:
            raise SterlingError("observe reports the outcome of an action. Call act first.")
        ended = source.record(reward, terminated, truncated)
        source.arrive(next_observation, next_mask, acting=False)
        source.steps.last[0] = ended
        run.make_room()
        run.kernels.observe()
        run.acted = False
        if source.steps.last[0]:
            run.record(run.episode_stats.running_return, run.episode_stats.running_length)
