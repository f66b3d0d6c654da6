"""The loop in which every agent meets every simulator."""

from typing import Any, NamedTuple, Protocol

from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.simulators.steps import Stepper, Steps

STEPS, EPISODES = 0, 1


class Actor(Protocol):
    """An agent as the loop sees it: all rows at once."""

    def act(self, steps: Steps, rng: Generator) -> bool:
        """Write `action`. False means that a callback failed."""

    def learn(self, steps: Steps, rng: Generator) -> None: ...

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        """The episode will not go on from `state`. Learn from any steps that are still held."""


@part
class EpisodeStats(NamedTuple):
    """The rules of an episode, and the counts of steps and returns."""

    discount: float
    time_limit: int
    return_discount: float
    clock: Integers
    """The steps and the episodes so far."""
    until: Integers
    """The loop stops when either count of `clock` gets here."""
    running_return: Floats
    running_weight: Floats
    running_length: Integers
    returns: Floats
    """Of the latest episodes, at their number modulo the size, which is a power of two."""
    lengths: Integers

    def is_running(self) -> bool:
        return self.clock[STEPS] < self.until[STEPS] and self.clock[EPISODES] < self.until[EPISODES]

    def begin(self, steps: Steps, row: int) -> None:
        steps.advance(row)
        steps.first[row], steps.last[row] = True, False
        self.running_return[row], self.running_weight[row], self.running_length[row] = 0.0, 1.0, 0

    def judge(self, steps: Steps, row: int) -> None:
        """Termination is a discount of zero. A time limit ends the episode and keeps γ."""
        steps.discount[row] = 0.0 if steps.terminated[row] else self.discount * steps.turn[row]
        self.running_length[row] += 1
        steps.last[row] |= self.running_length[row] >= self.time_limit

    def add(self, steps: Steps, row: int) -> None:
        if steps.idle[row]:
            return
        self.clock[STEPS] += 1
        self.running_return[row] += self.running_weight[row] * steps.reward[row]
        self.running_weight[row] *= self.return_discount * steps.turn[row]
        if steps.last[row]:
            at = self.clock[EPISODES] & (len(self.returns) - 1)
            self.returns[at], self.lengths[at] = self.running_return[row], self.running_length[row]
            self.clock[EPISODES] += 1
        steps.first[row] = False
        steps.advance(row)


@part
def conclude(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """What follows the simulator's answer."""
    for row in range(len(steps.rows)):
        episode_stats.judge(steps, row)
    agent.learn(steps, rng)
    for row in range(len(steps.rows)):
        episode_stats.add(steps, row)


@kernel
def interact(
    agent: Actor,
    simulator: Stepper,
    steps: Steps,
    episode_stats: EpisodeStats,
    rng: Generator,
    chance: Generator,
) -> bool:
    """Run until the tally says to stop. False means that the agent or the simulator failed."""
    while episode_stats.is_running():
        for row in range(len(steps.rows)):
            if steps.last[row]:
                if not simulator.reset(steps, row, chance):
                    return False
                episode_stats.begin(steps, row)
        if not (agent.act(steps, rng) and simulator.step(steps, chance)):
            return False
        conclude(agent, steps, episode_stats, rng)
    return True


@kernel
def act_live(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """The loop's first half, for a user who is the simulator."""
    if steps.last[0]:
        episode_stats.begin(steps, 0)
    steps.advance(0)
    agent.act(steps, rng)


@kernel
def observe_live(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    conclude(agent, steps, episode_stats, rng)


@kernel
def decide_live(rule: Any, steps: Steps, rng: Generator) -> float:
    """Choose an arm for the next state, and return the chance that it had."""
    state, actions = (
        steps.next_state[0],
        steps.choices[steps.next_span[0, 0] : steps.next_span[0, 1]],
    )
    steps.action[0] = action = rule.act(state, actions, rng)
    return rule.chance(state, actions, action)


@kernel
def record_live(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """A whole episode of one step, from the next state."""
    episode_stats.begin(steps, 0)
    steps.last[0] = True
    conclude(agent, steps, episode_stats, rng)


@kernel
def abandon(agent: Actor, steps: Steps, rng: Generator) -> None:
    """End the episodes that are under way, which count as neither terminated nor finished."""
    for row in range(len(steps.rows)):
        if not (steps.first[row] or steps.last[row]):
            agent.cut_off(steps, row, rng)
        steps.last[row] = True
