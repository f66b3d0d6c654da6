"""Advantage actor-critic, synchronous or in threads (Mnih et al. 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.entropy_bonus import EntropyBonus
from sterling.agents.policy_gradient.on_rollouts import RolloutAgent
from sterling.agents.policy_gradient.settings import ADVANTAGE_WINDOW
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.compiled.threads import cores
from sterling.errors import SterlingError
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.kinds import Neural
from sterling.functions.running_rms import RunningRMS
from sterling.loop.diagnostics import Diagnostic
from sterling.loop.rollout import BatchedPolicy, Rollout
from sterling.simulators.source import Source
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

MOST_THREADS = 256

_TRACE_DECAY_HELP = "λ of generalized advantage estimation. At 1, it uses n-step returns."


@dataclass(frozen=True, kw_only=True)
class A2C(RolloutAgent):
    """Advantage actor-critic (Mnih et al. 2016).

    It steps several envs for a few steps each, and then makes one update from their returns. By
    default a rollout has 128 steps in all.

    The default `rollout` is at least 5. Steps are not weighted by γᵗ, and tables and features learn
    by Adam. A network's step sizes are 1e-3 for the policy and 3e-3 for the critic. The default
    `entropy` is relative to the typical advantage, but one that you give is in the unit of the
    rewards. On a table, the default follows the target that `Reinforce` describes.

    The critic's outputs are rescaled as it learns, as in PopArt.

    Examples
    --------
    >>> agent = sl.A2C(envs=16, rollout=5)
    """

    trace_decay: float = setting(1.0, _TRACE_DECAY_HELP)

    default_rollout_steps: ClassVar[int] = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("trace_decay", self.trace_decay, 0, 1)

    def build(self, task: Task) -> "A2CRule":
        return _new_rule(self, task)


@dataclass(frozen=True, kw_only=True)
class A3C(RolloutAgent):
    """Asynchronous advantage actor-critic (Mnih et al. 2016).

    It runs A2C in several threads, each with an env of its own, which update shared weights with
    no lock. With more than one thread, the seed does not fix the result. By default a rollout has
    64 steps.

    Its step sizes and its entropy bonus are those of `A2C`. The threads share the optimizer too.
    They save time on a problem that runs compiled, but not on a Python environment. A saved learner
    holds the unfinished episode of only the first thread.

    Examples
    --------
    >>> agent = sl.A3C(threads=4)
    """

    trace_decay: float = setting(1.0, _TRACE_DECAY_HELP)
    threads: int | None = setting(
        None,
        "The number of threads. By default there is one for each core, from 2 to 4, but only one "
        "for dynamics that may keep scratch space.",
    )

    default_envs: ClassVar[int] = 1
    default_rollout_steps: ClassVar[int] = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("trace_decay", self.trace_decay, 0, 1)
        if self.threads is not None:
            checks.number("threads", checks.count("threads", self.threads), 1, MOST_THREADS)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.source.simulator is None and self.threads != 1:
            because = "a live learner is one env"
            yield from if_changed(self, "threads", because=because, fix="Leave it out.")

    def build(self, task: Task) -> "A2CRule":
        return _new_rule(self, task)

    def helpers_for(self, source: Source) -> list[Source]:
        if source.shares_state() and not self.threads:
            return []
        threads = int(self.threads or min(max(cores(), 2), 4))
        copies = [source.another(source.rows) for _ in range(threads - 1)]
        if None in copies and self.threads:
            raise SterlingError(
                f"threads={self.threads} needs an env for each thread. Give an id, or a function "
                "that makes a new env each time."
            )
        if None in copies:
            return []
        return [copy for copy in copies if copy is not None]


def _new_rule(agent: A2C | A3C, task: Task) -> "A2CRule":
    rollout = agent._new_rollout(task)
    # Tables and features learn by Adam here, which ignores the scale.
    is_linear = not isinstance(agent._policy_function(task), Neural)
    scales = is_linear or agent._scales_advantages(task)
    return A2CRule(
        policy=agent._new_batched_policy(task, rollout.capacity()),
        v=agent._new_batched_critic(task, rollout.capacity()),
        rollout=rollout,
        trace_decay=float(agent.trace_decay),
        advantage_rms=RunningRMS.over(ADVANTAGE_WINDOW if scales else 0),
        entropy=agent._entropy_bonus(task),
        is_entropy_given=agent.entropy is not None,
        policy_loss=task.diagnostic("policy_loss"),
    )


@part
class A2CRule(NamedTuple):
    policy: BatchedPolicy
    v: BatchedNetwork
    rollout: Rollout
    trace_decay: float
    advantage_rms: RunningRMS
    entropy: EntropyBonus
    is_entropy_given: bool
    """A weight that is given is in the unit of the rewards, and not of the typical advantage."""
    policy_loss: Diagnostic

    def update(self, rng: Generator) -> None:
        entries = self.rollout.compute_gae(self.v, self.trace_decay).indices
        if len(entries):
            self.entropy.learn_from(self.rollout, entries)
            self.policy_step(entries)
            self.rollout.critic_step(self.v, entries)

    def policy_step(self, entries: Integers) -> None:
        """One step up the mean of Â log π(A | S) + c H(π(· | S)), where Â is the advantage."""
        policy = self.policy
        unit = self.advantage_unit(entries)
        entropy_weight = self.entropy.weight()
        if self.is_entropy_given:
            entropy_weight /= unit
        policy.network.evaluate(self.rollout.states, entries)
        objective = 0.0
        for row, entry in enumerate(entries):
            step = self.rollout.step(entry)
            objective += step.advantage * policy.log_probability(row, step.available, step.action)
            policy.set_output_gradient(row, step.available, step.advantage / unit, entropy_weight)
        policy.network.learn(len(entries))
        self.policy_loss.add(-objective / len(entries))

    def advantage_unit(self, entries: Integers) -> float:
        """The typical size of the latest advantages, with these among them."""
        for entry in entries:
            self.advantage_rms.add(self.rollout.scratch_advantage[entry])
        if not self.advantage_rms.is_known():
            return 1.0
        return self.advantage_rms.value() + self.rollout.rounding()
