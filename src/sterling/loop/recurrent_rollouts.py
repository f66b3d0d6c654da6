"""The loop's adapter for an agent that learns in rollouts, and whose networks have memory."""

from typing import NamedTuple

from numpy.random import Generator

from sterling.compiled import part, parts_of
from sterling.functions.networks.memory import Memory
from sterling.loop.rollout import InRollouts, RolloutRule
from sterling.simulators.steps import Steps


def has_memory(rule: object) -> bool:
    """Whether any of a rule's networks has memory."""
    return bool(parts_of(rule, Memory))


@part
class InRecurrentRollouts(NamedTuple):
    """`InRollouts`, with the policy's and the critic's agent states carried from step to step.

    Acting twice in one step, as a live learner may, advances them only once.
    """

    rule: RolloutRule

    def act(self, steps: Steps, rng: Generator) -> bool:
        memory, start = self.rule.policy.network.memory, self.rule.rollout.size[0]
        memory.begin_step(start, steps.first)
        succeeded = InRollouts(self.rule).act(steps, rng)
        memory.end_step(start)
        return succeeded

    def learn(self, steps: Steps, rng: Generator) -> None:
        v, start = self.rule.v, self.rule.rollout.size[0]
        v.memory.begin_step(start, steps.first)
        for env in range(len(steps.rows)):
            v.load(env, steps.state[env])
        v.forward(len(steps.rows))
        v.memory.end_step(start)
        InRollouts(self.rule).learn(steps, rng)
        if self.rule.rollout.size[0] == 0:
            self.rule.policy.network.memory.carry_over()
            v.memory.carry_over()

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass
