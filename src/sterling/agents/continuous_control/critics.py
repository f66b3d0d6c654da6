"""Two critics Q(s, a) of a continuous action, each with a target network (Fujimoto et al. 2018)."""

import math
from typing import NamedTuple

import numpy as np

from sterling.agents.replay import Minibatch
from sterling.arrays import Array, Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.compiled.linked import Linked
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.inputs import Scaled, StateAndAction
from sterling.functions.networks.kinds import Network
from sterling.functions.networks.perceptron import Layers, PerceptronEngine, backward_to_inputs
from sterling.loop.diagnostics import Diagnostic
from sterling.policies.schedules import Schedule
from sterling.spaces import Vector
from sterling.training.function_factory import Outputs
from sterling.training.task import Task


@part
class TwinCritics(NamedTuple):
    """Clipped double Q-learning. Actions are scaled to -1..1, but for those of a `Minibatch`.

    A dimension whose bounds are equal goes into the networks as 0, whatever was chosen for it.
    """

    networks: tuple[BatchedNetwork, BatchedNetwork]
    targets: tuple[BatchedNetwork, BatchedNetwork]
    target_step_size: float
    action_scaling: Scaled
    is_free: Flags
    """For each dimension of an action, whether its bounds leave a choice."""
    backward_pass: Linked
    value_loss: Diagnostic
    mean_value: Diagnostic
    scratch_layers: tuple[Layers, Layers]
    scratch_actions: Floats
    scratch_free_action: Floats
    scratch_values: Floats
    scratch_slopes: Floats

    @classmethod
    def of(
        cls,
        task: Task,
        actions: Vector,
        function: Network,
        rows: int,
        step_size: Schedule,
        target_step_size: float,
    ) -> "TwinCritics":
        of_states = task.functions.architecture(function)
        architecture = of_states.with_inputs(StateAndAction(of_states.inputs, actions.size))
        first, second, first_target, second_target = (
            task.functions.batch(
                function, 1, rows, step_size, 0.0, Outputs.VALUES, architecture=architecture
            )
            for _ in range(4)
        )
        first_target.copy_from(first)
        second_target.copy_from(second)
        low, high = actions.bounds()
        return cls(
            networks=(first, second),
            targets=(first_target, second_target),
            target_step_size=target_step_size,
            action_scaling=Scaled.between(low, high),
            is_free=frozen(low < high, bool),
            backward_pass=Linked.to(backward_to_inputs, _layers_of(first)),
            value_loss=task.diagnostic("value_loss"),
            mean_value=task.diagnostic("value"),
            scratch_layers=(_layers_of(first), _layers_of(second)),
            scratch_actions=np.zeros((rows, actions.size)),
            scratch_free_action=np.zeros(actions.size),
            scratch_values=np.zeros(rows),
            scratch_slopes=np.zeros((rows, actions.size)),
        )

    def unit(self) -> float:
        """The typical reward, of which the networks' outputs are multiples."""
        return self.networks[0].unit[0]

    def target_values(self, states: Array, slots: Integers, actions: Floats) -> tuple[Floats]:
        """min_k Q(S, A; w⁻_k) for each row."""
        least = self.scratch_values
        for row in range(len(slots)):
            least[row] = math.inf
        for target in self.targets:
            self.evaluate(target, states, slots, actions)
            for row in range(len(slots)):
                least[row] = min(least[row], target.output(row, 0))
        return (least,)

    def learn(self, states: Array, batch: Minibatch, y: Floats) -> None:
        """One step of each critic down the mean of ½ [y − Q(S, A; w)]²."""
        for row in range(len(y)):
            self.action_scaling.write(batch.actions[row], self.scratch_actions[row])
        for q in self.networks:
            self.evaluate(q, states, batch.slots, self.scratch_actions)
            loss = value = 0.0
            for row in range(len(y)):
                td_error = y[row] - q.output(row, 0)
                q.set_output_gradient(row, 0, td_error)
                loss += td_error**2 / 2
                value += q.output(row, 0)
            q.learn(len(y))
            self.value_loss.add(loss / len(y))
            self.mean_value.add(value / len(y))

    def slopes(self, states: Array, slots: Integers, actions: Floats, count: int) -> tuple[Floats]:
        """∂ min_k Q(S, A; w_k) / ∂A for each row, over the first `count` critics, in `unit`s."""
        rows, size = actions.shape
        for k in range(count):
            self.evaluate(self.networks[k], states, slots, actions)
        first, last = self.networks[0], self.networks[count - 1]
        slopes = self.scratch_slopes
        for row in range(rows):
            if first.output(row, 0) <= last.output(row, 0):
                first.set_output_gradient(row, 0, 1.0)
            else:
                last.set_output_gradient(row, 0, 1.0)
            for i in range(size):
                slopes[row, i] = 0
        for k in range(count):
            layers = self.scratch_layers[k]
            self.backward_pass.call(layers, rows)
            inputs = layers.sizes[0]
            for row in range(rows):
                for i in range(size):
                    if self.is_free[i]:
                        slopes[row, i] += layers.scratch_deltas[(row + 1) * inputs - size + i]
        return (slopes,)

    def update_targets(self) -> None:
        """w⁻ ← w⁻ + τ (w − w⁻)"""
        for k in range(len(self.networks)):
            self.targets[k].move_toward(self.networks[k], self.target_step_size)

    def evaluate(self, q: BatchedNetwork, states: Array, slots: Integers, actions: Floats) -> None:
        action = self.scratch_free_action
        for row, slot in enumerate(slots):
            for i in range(len(action)):
                action[i] = actions[row, i] if self.is_free[i] else 0.0
            q.load(row, (states[slot], action))
        q.forward(len(slots))


def _layers_of(network: BatchedNetwork) -> Layers:
    assert isinstance(network.engine, PerceptronEngine)
    return network.engine.layers
