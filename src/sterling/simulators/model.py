"""A finite model as a simulator."""

from typing import Any, NamedTuple

from numpy.random import Generator

from sterling.arrays import Array, Flags, owners
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.models import MDP, npz
from sterling.models.dead_ends import Lifetimes
from sterling.models.following import match
from sterling.models.sampling import Sampler
from sterling.policies.base import BasePolicy
from sterling.policies.uniform import UniformPolicy
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps


@part
class ModelStepper(NamedTuple):
    model: Sampler

    def arrive(self, steps: Steps, row: int, state: int) -> None:
        steps.next_state[row] = state
        steps.next_span[row, 0] = self.model.pairs[state]
        steps.next_span[row, 1] = self.model.pairs[state + 1]

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        self.arrive(steps, row, self.model.start(rng))
        return True

    def step(self, steps: Steps, rng: Generator) -> bool:
        for row in range(len(steps.rows)):
            pair = self.model.pair(steps.state[row], steps.action[row])
            if pair < 0:
                return False
            next_state, steps.reward[row], ends = self.model.step(pair, rng)
            steps.terminated[row] = steps.last[row] = ends
            self.arrive(steps, row, next_state)
        return True


class ModelSource(Source):
    """With `twin`, the model stands for the env that it came from, time limit included.

    A simulator cannot pay -inf, so the actions that risk a dead end are not available here.
    """

    simulator: ModelStepper
    model: MDP

    def __init__(self, model: MDP, twin: bool = False, rows: int = 1) -> None:
        super().__init__()
        self._given = model
        self.model = model = model.without_dead_ends()
        self.twin = twin
        self.name = model.name
        self.states = model.states
        self.actions = model.actions
        self.discount = model.discount
        self.sign = model.sign
        self.files = model.files
        self.time_limit = model.time_limit if twin else None
        self.simulator = ModelStepper(model.sampler)
        self.steps = Steps.of(model.states, model.actions, model.transitions.action, rows)

    def another(self, rows: int = 1) -> "ModelSource":
        return ModelSource(self._given, self.twin, rows)

    def check_policy(self, policy: BasePolicy) -> None:
        """Refuse a policy that risks a dead end, as its action would be swapped for a safer one."""
        given = self._given
        if given is self.model or isinstance(policy, UniformPolicy):
            return
        transitions = given.transitions
        lifetimes = Lifetimes.of(transitions)
        state = owners(transitions.pairs)
        taken = match(policy, given.states, given.actions, transitions).taken
        risky = taken[~lifetimes.safe[taken] & ~lifetimes.doomed[state[taken]]]
        if len(risky):
            action = given.actions[transitions.action[risky[0]]]
            raise SterlingError(
                f"In state {given.states[state[risky[0]]]!r} the policy takes the action "
                f"{action!r}, which risks a dead end. No simulator can "
                "pay for that. Use evaluate, or give a policy for model.without_dead_ends()."
            )

    def is_one_step(self) -> bool:
        return self.model.transitions.always_ends()

    def bars_actions(self) -> bool:
        return self.model.transitions.bars_actions(len(self.model.actions))

    def available(self) -> Flags:
        return self.model.available

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = npz.pack(self.model)
        return {"kind": "model", "twin": self.twin, "model": header}, arrays

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        steps = self.steps
        for row in range(self.rows):
            self.simulator.arrive(steps, row, int(steps.state[row]))
            steps.advance(row)
        acting = steps.last | (steps.span[:, 0] < steps.span[:, 1])
        return header["kind"] == "model" and bool(acting.all())
