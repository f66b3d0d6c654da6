"""A stretch of steps in each of several envs, from which a policy and its critic learn at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import action_at, put, put_action
from sterling.functions.running_rms import Magnitude
from sterling.functions.networks.batch import Batch
from sterling.policies.distributions import Distribution, Offered
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.spaces import Labels


class ActionChoice(NamedTuple):
    """An action, what it was chosen from, and how it turned out."""

    actions: Integers
    action: Any
    log_chance: float
    advantage: float


@part
class Rollout(NamedTuple):
    """Entry t · envs + row is the step at time t in that row."""

    envs: int
    filled: Integers
    states: Array
    actions: Array
    offered: Offered
    log_chance: Floats
    reward: Floats
    discount: Floats
    ahead: Floats
    """v(S′), where S′ is not the state of the row's next entry."""
    first: Flags
    last: Flags
    idle: Flags
    sizes: Magnitude
    """Of the critic's targets."""
    largest: Floats
    scratch_value: Floats
    scratch_advantage: Floats
    scratch_order: Integers

    @classmethod
    def of(cls, source: Source, length: int) -> "Rollout":
        size, actions = length * source.rows, source.actions
        width = len(actions) if isinstance(actions, Labels) else 0
        each = source.states.storage(1).nbytes + actions.buffer(1).nbytes + width + 60
        checks.fits_in_memory(f"A rollout of {size:,} steps", size * each, "Lower rollout or envs.")
        numbers = "log_chance reward discount ahead scratch_value scratch_advantage"
        columns: dict[str, Any] = {name: np.zeros(size) for name in numbers.split()}
        columns |= {name: np.zeros(size, bool) for name in ("first", "last", "idle")}
        return cls(
            envs=source.rows,
            filled=np.zeros(1, np.int64),
            states=source.states.storage(size),
            actions=actions.buffer(size),
            offered=Offered.of(np.zeros((size, width), bool)),
            sizes=Magnitude.over(10_000),
            largest=np.zeros(1),
            scratch_order=np.zeros(size, np.int64),
            **columns,
        )

    def add(self, steps: Steps, v: Batch) -> None:
        """Keep the outcomes of the actions."""
        first, stop, waiting = self.filled[0], self.filled[0] + self.envs, 0
        for row in range(self.envs):
            i = first + row
            self.reward[i], self.discount[i] = steps.reward[row], steps.discount[row]
            self.ahead[i] = 0
            self.first[i], self.idle[i] = steps.first[row], steps.idle[row]
            self.last[i] = steps.last[row] or stop == len(self.last)
            if self.last[i] and self.discount[i] != 0:
                v.load(waiting, steps.next_state[row])
                self.scratch_order[waiting], waiting = i, waiting + 1
        if waiting:
            v.forward(waiting)
        for row in range(waiting):
            self.ahead[self.scratch_order[row]] = v.output(row, 0)
        self.filled[0] = stop

    def estimate(self, v: Batch, trace_decay: float) -> tuple[Integers]:
        """A_t = δ_t + γλ A_{t+1}, within an episode (Schulman et al. 2016). Returns the entries.

        A step whose episode was abandoned has no S′, and is left out.
        """
        size, value, advantage = len(self.last), self.scratch_value, self.scratch_advantage
        for first in range(0, size, v.rows()):
            count = min(v.rows(), size - first)
            for row in range(count):
                v.load(row, self.states[first + row])
            v.forward(count)
            for row in range(count):
                value[first + row] = v.output(row, 0)
        count = 0
        for i in range(size - 1, -1, -1):
            after, advantage[i] = i + self.envs, 0.0
            if self.idle[i] or (not self.last[i] and self.first[after]):
                continue
            ahead = self.ahead[i] if self.last[i] else value[after] + trace_decay * advantage[after]
            advantage[i] = self.reward[i] + self.discount[i] * ahead - value[i]
            self.sizes.add(value[i] + advantage[i])
            self.scratch_order[count], count = i, count + 1
        self.largest[0] = max(self.largest[0], self.sizes.size() * (self.sizes.state[0] > 0))
        unit = max(self.sizes.size(), 0.01 * self.largest[0])  # Targets may fade to 0.
        if not 0.5 < unit / v.unit[0] < 2:
            v.set_unit(unit)
        return (self.scratch_order[:count],)

    def moments(self, entries: Integers) -> tuple[float, float]:
        """The mean of the advantages and their spread. A lone one is left as it is."""
        if len(entries) < 2:
            return 0.0, 1.0
        mean, squares = 0.0, 0.0
        for i in entries:
            mean += self.scratch_advantage[i] / len(entries)
        for i in entries:
            squares += (self.scratch_advantage[i] - mean) ** 2 / len(entries)
        return mean, squares**0.5 + 1e-6 * self.largest[0] + 1e-300

    def choice(self, i: int) -> ActionChoice:
        actions, action = self.offered.at(i).actions, action_at(self.actions, i)
        return ActionChoice(actions, action, self.log_chance[i], self.scratch_advantage[i])

    def fit(self, v: Batch, entries: Integers) -> None:
        """One step of the critic toward the λ-returns."""
        v.evaluate(self.states, entries)
        for row, i in enumerate(entries):
            v.push(row, 0, self.scratch_value[i] + self.scratch_advantage[i] - v.output(row, 0))
        v.learn(len(entries))


@part
class BatchedPolicy(NamedTuple):
    function: Batch
    distribution: Distribution

    def score(self, row: int, actions: Integers, action: Any) -> float:
        """log π(A | S) for a row that has been evaluated. Its errors become ψ."""
        outputs, errors = self.function.scratch_outputs, self.function.scratch_errors
        return self.distribution.score(outputs[row], actions, action, errors[row])

    def weigh(self, row: int, actions: Integers, weight: float, entropy: float) -> None:
        """After `score`, the row's errors become weight · ψ + entropy · ∇H."""
        outputs, errors = self.function.scratch_outputs[row], self.function.scratch_errors[row]
        for column in range(len(errors)):
            errors[column] *= weight
        self.distribution.add_entropy(outputs, actions, entropy, errors)


@part
class InRollouts(NamedTuple):
    """For a rule with `policy`, `v`, `rollout` and `improve(rng)`, which gets each full rollout."""

    rule: Any

    def act(self, steps: Steps, rng: Generator) -> bool:
        policy, rollout = self.rule.policy, self.rule.rollout
        for row in range(len(steps.rows)):
            policy.function.load(row, steps.state[row])
        policy.function.forward(len(steps.rows))
        for row in range(len(steps.rows)):
            i, outputs = rollout.filled[0] + row, policy.function.scratch_outputs[row]
            actions = steps.choices[steps.span[row, 0] : steps.span[row, 1]]
            action = policy.distribution.draw(outputs, actions, rng)
            rollout.log_chance[i] = policy.score(row, actions, action)
            put_action(steps.action, row, action)
            put_action(rollout.actions, i, action)
            put(rollout.states, i, steps.state[row])
            rollout.offered.keep(i, actions)
        return True

    def learn(self, steps: Steps, rng: Generator) -> None:
        rollout = self.rule.rollout
        rollout.add(steps, self.rule.v)
        if rollout.filled[0] == len(rollout.last):
            rollout.filled[0] = 0
            self.rule.improve(rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass
