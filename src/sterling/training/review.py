"""Finding the settings and arguments that would have no effect on a run."""

from collections.abc import Iterator

from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.policies.schedules import counts_episodes
from sterling.simulators.source import Source
from sterling.training.agent import Agent
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, unused_discount


def review_settings(agent: Agent, task: Task, time_limit: int | None) -> Iterator[Unused]:
    """The unused settings of an agent, and of any agent among its settings."""
    yield from agent.unused_settings(task)
    for name, value in changed_settings(agent).items():
        if isinstance(value, Agent):
            yield from review_settings(value, task, time_limit)
        elif counts_episodes(value) and time_limit is None and _never_terminates(task):
            because = f"no episode of {task.source.name} ends"
            fix = "Count steps instead, or give max_episode_steps=."
            yield Unused(type(agent).__name__, name, value, because, fix)


def _never_terminates(task: Task) -> bool:
    return task.model is not None and not task.model.transitions.traits.ends


def review_discount(agent: Agent, source: Source, given: float | None) -> Iterator[Unused]:
    owner = type(agent).__name__
    # The Gittins index weighs later pulls by the discount, though each pull is an episode.
    discounts_pulls = agent.for_bandits and agent.uses_discount
    if source.log is not None and not discounts_pulls:
        yield from unused_discount(owner, source.log, given)
    if not agent.uses_discount and given not in (None, 0, 1, SIMULATOR_DISCOUNT):
        because = "it maximizes each reward alone"
        fix = "To forget old rewards, use EpsilonGreedy with a step_size."
        yield Unused(owner, "discount", given, because, fix, refused=False)


def review_time_limit(
    agent: Agent, source: Source, given: int | None, in_force: int | None
) -> Iterator[Unused]:
    if given is None:
        return
    if agent.fits_at_once:
        because = "it fits every step of the log"
        yield Unused(type(agent).__name__, "max_episode_steps", given, because, "Leave it out.")
    elif given != in_force:
        because = f"the env cuts episodes off by itself after {in_force:,} steps"
        fix = "Give it to gymnasium.make, or give the env's id."
        yield Unused(source.name, "max_episode_steps", given, because, fix, refused=False)
