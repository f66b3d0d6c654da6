"""The rollout buffer of A2C and PPO, with generalized advantage estimation (GAE).

A rollout is a stretch of steps in each of several envs, from which a policy and its critic learn.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import action_at, put, put_action
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.running_rms import RunningRMS
from sterling.loop.diagnostics import Diagnostic
from sterling.policies import fixed
from sterling.policies.distributions import ActionMasks, Distribution
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps

_BYTES_PER_ENTRY = 60
"""Besides its state, its action and its mask."""

# These are ours.
_TARGET_WINDOW = 10_000
"""The critic's unit follows the size of about this many of its latest targets."""
_LEAST_UNIT = 0.01
"""As a share of the largest size so far. Targets may fade to 0, and the unit must not."""
_LEAST_STD = 1e-6
"""Of the advantages, as a share of the targets' size. A smaller one is only rounding."""


class RolloutStep(NamedTuple):
    """An action in a rollout, the actions that it was chosen from, and how good it proved."""

    available: Integers
    action: object
    log_probability: float
    advantage: float


class RolloutEntries(NamedTuple):
    """Some entries. Compiled code can return a view of an array only inside a tuple."""

    indices: Integers


@part
class Rollout(NamedTuple):
    """A rollout buffer. Entry t · envs + i is the step at time t in env i."""

    envs: int
    size: Integers
    """How many entries are filled."""
    states: Array
    actions: Array
    action_masks: ActionMasks
    log_probability: Floats
    reward: Floats
    discount: Floats
    bootstrap_value: Floats
    """v(S′), for the entries that are `last`. For the others, S′ is in the env's next entry."""
    first: Flags
    last: Flags
    """Whether the entry ends an episode or the rollout."""
    idle: Flags
    """Whether a vector env spent the step on a reset."""
    target_rms: RunningRMS
    """The size of the critic's targets."""
    largest_target_rms: Floats
    entropy: Diagnostic
    value_loss: Diagnostic
    explained_variance: Diagnostic
    scratch_value: Floats
    scratch_advantage: Floats
    scratch_entries: Integers

    @classmethod
    def of(cls, source: Source, length: int, diagnostic: Callable[[str], Diagnostic]) -> "Rollout":
        """An empty rollout with room for `length` steps in each env."""
        capacity = length * source.rows
        mask_size = fixed.mask_size(source.actions)
        entry_bytes = source.states.storage(1).nbytes + source.actions.buffer(1).nbytes
        entry_bytes += mask_size + _BYTES_PER_ENTRY
        what = f"A rollout of {capacity:,} steps"
        checks.fits_in_memory(what, capacity * entry_bytes, "Lower rollout or envs.")
        return cls(
            envs=source.rows,
            size=np.zeros(1, np.int64),
            states=source.states.storage(capacity),
            actions=source.actions.buffer(capacity),
            action_masks=ActionMasks.of(np.zeros((capacity, mask_size), bool)),
            log_probability=np.zeros(capacity),
            reward=np.zeros(capacity),
            discount=np.zeros(capacity),
            bootstrap_value=np.zeros(capacity),
            first=np.zeros(capacity, bool),
            last=np.zeros(capacity, bool),
            idle=np.zeros(capacity, bool),
            target_rms=RunningRMS.over(_TARGET_WINDOW),
            largest_target_rms=np.zeros(1),
            entropy=diagnostic("entropy"),
            value_loss=diagnostic("value_loss"),
            explained_variance=diagnostic("explained_variance"),
            scratch_value=np.zeros(capacity),
            scratch_advantage=np.zeros(capacity),
            scratch_entries=np.zeros(capacity, np.int64),
        )

    def capacity(self) -> int:
        return len(self.last)

    def add_outcomes(self, steps: Steps, v: BatchedNetwork) -> None:
        """Complete each env's entry with what its action led to."""
        start = self.size[0]
        stop = start + self.envs
        bootstrapped = 0
        for env in range(self.envs):
            i = start + env
            self.reward[i] = steps.reward[env]
            self.discount[i] = steps.discount[env]
            self.first[i] = steps.first[env]
            self.last[i] = steps.last[env] or stop == self.capacity()
            self.idle[i] = steps.idle[env]
            self.bootstrap_value[i] = 0
            if self.last[i] and self.discount[i] != 0:
                v.load(bootstrapped, steps.next_state[env])
                v.memory.recall(bootstrapped, i + self.envs)
                self.scratch_entries[bootstrapped] = i
                bootstrapped += 1
        if bootstrapped:
            v.forward(bootstrapped)
        for row in range(bootstrapped):
            self.bootstrap_value[self.scratch_entries[row]] = v.output(row, 0)
        self.size[0] = stop

    def compute_gae(self, v: BatchedNetwork, trace_decay: float) -> RolloutEntries:
        """A_t = δ_t + γλ A_{t+1}, within each episode (Schulman et al. 2016).

        Returns the entries to learn from. A step whose episode was abandoned has no S′, and is
        left out.
        """
        self.compute_values(v)
        value, advantage = self.scratch_value, self.scratch_advantage
        count = 0
        for i in range(self.capacity() - 1, -1, -1):
            following = i + self.envs
            advantage[i] = 0.0
            if self.idle[i] or (not self.last[i] and self.first[following]):
                continue
            if self.last[i]:
                future = self.bootstrap_value[i]
            else:
                future = value[following] + trace_decay * advantage[following]
            advantage[i] = self.reward[i] + self.discount[i] * future - value[i]
            self.target_rms.add(value[i] + advantage[i])
            self.scratch_entries[count] = i
            count += 1
        self.rescale_critic(v)
        if count:
            self.report(self.scratch_entries[:count])
        return RolloutEntries(self.scratch_entries[:count])

    def report(self, entries: Integers) -> None:
        """The policy's entropy, as the mean of −log π(A | S), and how well the critic foresaw G."""
        entropy = error = squared_error = target = squared_target = 0.0
        share = 1 / len(entries)
        origin = self.scratch_value[entries[0]]  # It keeps the variance from cancelling.
        for i in entries:
            advantage = self.scratch_advantage[i]
            lambda_return = self.scratch_value[i] - origin + advantage
            entropy -= share * self.log_probability[i]
            error += share * advantage
            squared_error += share * advantage**2
            target += share * lambda_return
            squared_target += share * lambda_return**2
        self.entropy.add(entropy)
        self.value_loss.add(squared_error / 2)
        variance = squared_target - target**2
        if variance > _LEAST_STD**2 * squared_target:
            self.explained_variance.add(1 - (squared_error - error**2) / variance)

    def compute_values(self, v: BatchedNetwork) -> None:
        for start in range(0, self.capacity(), v.rows()):
            count = min(v.rows(), self.capacity() - start)
            for row in range(count):
                v.load(row, self.states[start + row])
                v.memory.recall(row, start + row)
            v.forward(count)
            for row in range(count):
                self.scratch_value[start + row] = v.output(row, 0)

    def rescale_critic(self, v: BatchedNetwork) -> None:
        """Keep the critic's unit near the size of its targets, as PopArt does."""
        if self.target_rms.is_known():
            is_first = self.largest_target_rms[0] == 0
            rms = self.target_rms.value()
            self.largest_target_rms[0] = max(self.largest_target_rms[0], rms)
            v.head().follow(max(rms, _LEAST_UNIT * self.largest_target_rms[0]), is_first)

    def advantage_moments(self, entries: Integers) -> tuple[float, float]:
        """The mean and the standard deviation by which to standardize the advantages."""
        if len(entries) < 2:
            return 0.0, 1.0
        mean = 0.0
        for i in entries:
            mean += self.scratch_advantage[i] / len(entries)
        variance = 0.0
        for i in entries:
            variance += (self.scratch_advantage[i] - mean) ** 2 / len(entries)
        return mean, variance**0.5 + self.rounding()

    def rounding(self) -> float:
        """An advantage of this size may be nothing but rounding."""
        return _LEAST_STD * self.largest_target_rms[0] + 1e-300

    def step(self, i: int) -> RolloutStep:
        return RolloutStep(
            self.action_masks.at(i).actions,
            action_at(self.actions, i),
            self.log_probability[i],
            self.scratch_advantage[i],
        )

    def critic_step(self, v: BatchedNetwork, entries: Integers) -> None:
        """One step of the critic toward the λ-returns."""
        v.evaluate(self.states, entries)
        for row, i in enumerate(entries):
            lambda_return = self.scratch_value[i] + self.scratch_advantage[i]
            v.set_output_gradient(row, 0, lambda_return - v.output(row, 0))
        v.learn(len(entries))


@part
class BatchedPolicy(NamedTuple):
    """π(a | s, θ) for the rows of a minibatch that the network has evaluated."""

    network: BatchedNetwork
    distribution: Distribution

    def log_probability(self, row: int, available: Integers, action: object) -> float:
        """log π(A | S). The row's output gradient becomes ∇ log π(A | S)."""
        outputs = self.network.scratch_outputs[row]
        gradient = self.network.scratch_output_gradients[row]
        return self.distribution.score(outputs, available, action, gradient)

    def set_output_gradient(
        self, row: int, available: Integers, weight: float, entropy_weight: float
    ) -> None:
        """Make it weight · ∇ log π(A | S) + entropy_weight · ∇H. Call `log_probability` first."""
        outputs = self.network.scratch_outputs[row]
        gradient = self.network.scratch_output_gradients[row]
        for column in range(len(gradient)):
            gradient[column] *= weight
        self.distribution.add_entropy_gradient(outputs, available, entropy_weight, gradient)


class RolloutRule(Protocol):
    """The rule of an agent that learns in rollouts."""

    @property
    def policy(self) -> BatchedPolicy: ...

    @property
    def v(self) -> BatchedNetwork: ...

    @property
    def rollout(self) -> Rollout: ...

    def update(self, rng: Generator) -> None:
        """Learn from the rollout, which is full."""


@part
class InRollouts(NamedTuple):
    """The loop's adapter for a `RolloutRule`. It acts for all the envs with one forward pass."""

    rule: RolloutRule

    def act(self, steps: Steps, rng: Generator) -> bool:
        policy, rollout = self.rule.policy, self.rule.rollout
        envs = len(steps.rows)
        for env in range(envs):
            policy.network.load(env, steps.state[env])
        policy.network.forward(envs)
        for env in range(envs):
            available = steps.choices[steps.span[env, 0] : steps.span[env, 1]]
            action = policy.distribution.draw(policy.network.scratch_outputs[env], available, rng)
            put_action(steps.action, env, action)
            i = rollout.size[0] + env
            put(rollout.states, i, steps.state[env])
            put_action(rollout.actions, i, action)
            rollout.action_masks.keep(i, available)
            rollout.log_probability[i] = policy.log_probability(env, available, action)
        return True

    def learn(self, steps: Steps, rng: Generator) -> None:
        rollout = self.rule.rollout
        rollout.add_outcomes(steps, self.rule.v)
        if rollout.size[0] == rollout.capacity():
            rollout.size[0] = 0
            self.rule.update(rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass
