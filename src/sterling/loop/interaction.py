"""The loop in which every agent meets every simulator."""

from typing import NamedTuple, Protocol

from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.compiled.hints import rarely
from sterling.loop.restarts import Restarts
from sterling.loop.rules import BanditRule
from sterling.simulators.steps import Stepper, Steps

STEPS, EPISODES = 0, 1
"""The places of the two counts in a clock."""


class Actor(Protocol):
    """An agent as the loop sees it: all rows at once."""

    def act(self, steps: Steps, rng: Generator) -> bool:
        """Write `action`. False means that a callback failed."""

    def learn(self, steps: Steps, rng: Generator) -> None: ...

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        """The episode will not go on from `state`. Learn from any steps that are still held."""


@part
class EpisodeStats(NamedTuple):
    """How episodes are discounted and cut off, and the counts of steps and returns.

    The fields that begin with `running` have an entry for the episode under way in each row.
    """

    discount: float
    time_limit: int
    return_discount: float
    """The discount of the returns that are reported, which is 1 in training."""
    clock: Integers
    """The steps and the episodes so far."""
    terminations: Integers
    """One item: how many of the episodes terminated, rather than being cut off."""
    until: Integers
    """The loop stops when either count of `clock` gets here."""
    running_return: Floats
    running_weight: Floats
    """The weight of the next reward in the return."""
    running_length: Integers
    returns: Floats
    """Of the latest episodes, at their number modulo the size, which is a power of two."""
    lengths: Integers

    def is_over(self) -> bool:
        has_steps_left = self.clock[STEPS] < self.until[STEPS]
        return not (has_steps_left and self.clock[EPISODES] < self.until[EPISODES])

    def begin_episode(self, steps: Steps, row: int) -> None:
        """Start from the row's next state."""
        steps.advance(row)
        steps.first[row] = True
        steps.last[row] = False
        self.running_return[row] = 0.0
        self.running_weight[row] = 1.0
        self.running_length[row] = 0

    def set_discount_and_last(self, steps: Steps, row: int) -> None:
        """Termination is a discount of zero. A time limit ends the episode and keeps γ."""
        steps.discount[row] = 0.0 if steps.terminated[row] else self.discount * steps.turn[row]
        self.running_length[row] += 1
        steps.last[row] |= self.running_length[row] >= self.time_limit

    def count_step(self, steps: Steps, row: int) -> None:
        """Add the step to the counts and the return, and move on to its next state."""
        if steps.idle[row]:
            return
        self.clock[STEPS] += 1
        self.running_return[row] += self.running_weight[row] * steps.reward[row]
        self.running_weight[row] *= self.return_discount * steps.turn[row]
        if steps.last[row]:
            at = self.clock[EPISODES] & (len(self.returns) - 1)
            self.returns[at] = self.running_return[row]
            self.lengths[at] = self.running_length[row]
            self.clock[EPISODES] += 1
            self.terminations[0] += steps.terminated[row]
        steps.first[row] = False
        steps.advance(row)


@part
def finish_step(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """Once the simulator has answered: let the agent learn from the step, and count it."""
    for row in range(len(steps.rows)):
        episode_stats.set_discount_and_last(steps, row)
    agent.learn(steps, rng)
    for row in range(len(steps.rows)):
        episode_stats.count_step(steps, row)


@kernel
def interact(
    agent: Actor,
    simulator: Stepper,
    steps: Steps,
    episode_stats: EpisodeStats,
    rng: Generator,
    simulator_rng: Generator,
    restarts: Restarts,
) -> bool:
    """Run until the clock reaches `until`. False means that the agent or the simulator failed."""
    while not rarely(episode_stats.is_over()) or restarts.begin_next():
        for row in range(len(steps.rows)):
            if steps.last[row]:
                if not simulator.reset(steps, row, simulator_rng):
                    return False
                episode_stats.begin_episode(steps, row)
        if not (agent.act(steps, rng) and simulator.step(steps, simulator_rng)):
            return False
        finish_step(agent, steps, episode_stats, rng)
    return True


@kernel
def act_live(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """The loop's first half, for a user who is the simulator."""
    if steps.last[0]:
        episode_stats.begin_episode(steps, 0)
    steps.advance(0)
    agent.act(steps, rng)


@kernel
def observe_live(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """The loop's second half."""
    finish_step(agent, steps, episode_stats, rng)


@kernel
def decide_live(rule: BanditRule, steps: Steps, rng: Generator) -> float:
    """Choose an arm for the next state, and return the probability that it had."""
    state = steps.next_state[0]
    actions = steps.choices[steps.next_span[0, 0] : steps.next_span[0, 1]]
    action = rule.act(state, actions, rng)
    steps.action[0] = action
    return rule.probability(state, actions, action)


@kernel
def record_live(agent: Actor, steps: Steps, episode_stats: EpisodeStats, rng: Generator) -> None:
    """A whole episode of one step, from the next state."""
    episode_stats.begin_episode(steps, 0)
    steps.last[0] = True
    finish_step(agent, steps, episode_stats, rng)


@kernel
def abandon(agent: Actor, steps: Steps, rng: Generator) -> None:
    """End the episodes that are under way, which count as neither terminated nor finished."""
    for row in range(len(steps.rows)):
        if not (steps.first[row] or steps.last[row]):
            agent.cut_off(steps, row, rng)
        steps.last[row] = True
