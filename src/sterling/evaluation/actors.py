"""Actors through which the loop follows a fixed policy."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Floats, Integers, frozen, offsets_of, signed
from sterling.compiled import Callback, PythonCall, part
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy, PolicyRule
from sterling.functions.networks.memory import Memory
from sterling.functions.recurrent_policy import RecurrentPolicy
from sterling.loop.adapters import EachStep
from sterling.loop.growing import NEVER
from sterling.loop.interaction import Actor, EpisodeStats
from sterling.models import MDP
from sterling.models.following import match, undefined_error
from sterling.models.sampling import cumulative, draw
from sterling.policies.advice import AdviceByStage
from sterling.policies.base import BasePolicy, Mixture
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import of_choices
from sterling.policies.function import FunctionPolicy
from sterling.policies.uniform import UniformPolicy
from sterling.policies.vector_sampler import VectorSampler
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.spaces import Labels, Parts

log = logging.getLogger("sterling")

_NO_ACTION = -1


class PolicyActor(NamedTuple):
    """An actor for the loop, with what Python must do around it."""

    part: Actor
    raise_failure: Callable[[], None] = lambda: None
    """Raises whatever made the actor return False."""
    lock: AbstractContextManager[object] = nullcontext()
    """Held while the actor runs."""


def actor_following(
    policy: BasePolicy,
    source: Source,
    stats: EpisodeStats,
    rng: Generator,
    terminal_values: Floats | None,
) -> PolicyActor:
    """The fastest actor that follows the policy. Only the last resort calls Python at each step."""
    if isinstance(policy, RecurrentPolicy) and has_spaces_of(policy, source):
        actor = _RecurrentActor(policy.rule, Memory.of(policy.gru, length=1, envs=1))
        return PolicyActor(actor, lock=policy.snapshot)
    if isinstance(policy, LearnedPolicy) and has_spaces_of(policy, source):
        return PolicyActor(EachStep(policy.rule), lock=policy.snapshot)
    if isinstance(policy, BeliefPolicy) and source.pomdp is not None:
        return PolicyActor(EachStep(policy.new_rule()))
    is_table = isinstance(policy, Policy | StagedPolicy | UniformPolicy)
    has_endless_stages = isinstance(policy, AdviceByStage) and stats.time_limit == NEVER
    can_be_listed = (is_table or terminal_values is not None) and not has_endless_stages
    if source.model is not None and can_be_listed:
        return _table_actor(policy, source.model, source.steps, stats, terminal_values)
    if isinstance(policy, UniformPolicy) and not isinstance(source.actions, Labels | Parts):
        choose = partial(_choose_at_random, policy.drawing_from(rng).sampler, source.steps)
        call = PythonCall(choose)
    else:
        call = PythonCall(PythonChooser(policy, source, stats.running_length, rng).choose)
    return PolicyActor(_CallbackActor(call.callback), call.reraise)


def has_spaces_of(policy: LearnedPolicy, source: Source) -> bool:
    """Whether a policy's weights can be used as they are, without going through labels."""
    if isinstance(policy.states, Labels) and policy.states != source.states:
        return False
    same_shape = policy.states.buffer(0).shape == source.states.buffer(0).shape
    return same_shape and policy.actions == source.actions


@part
class _RecurrentActor(NamedTuple):
    """A policy with memory, in one env."""

    rule: PolicyRule
    memory: Memory

    def act(self, steps: Steps, rng: Generator) -> bool:
        self.memory.begin_step(0, steps.first)
        succeeded = EachStep(self.rule).act(steps, rng)
        self.memory.end_step(0)
        return succeeded

    def learn(self, steps: Steps, rng: Generator) -> None:
        self.memory.carry_over()

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


@part
class _TableActor(NamedTuple):
    """A policy on a model: a row of actions for each state, and for each step if `stride` > 0."""

    offsets: Integers
    action: Integers
    cumulative: Floats
    stride: int
    elapsed: Integers
    terminal_values: Floats
    """Paid in the state where the time limit falls."""

    def act(self, steps: Steps, rng: Generator) -> bool:
        row = self.elapsed[0] * self.stride + steps.state[0]
        first, stop = signed(self.offsets[row]), signed(self.offsets[row + 1])
        if first < stop:
            steps.action[0] = self.action[draw(self.cumulative, first, stop, rng)]
        return first < stop

    def learn(self, steps: Steps, rng: Generator) -> None:
        if steps.last[0]:
            steps.reward[0] += steps.discount[0] * self.terminal_values[steps.next_state[0]]

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


def _table_actor(
    policy: BasePolicy,
    model: MDP,
    steps: Steps,
    stats: EpisodeStats,
    terminal_values: Floats | None,
) -> PolicyActor:
    t, size = model.transitions, len(model.states)
    stages = min(stats.time_limit, policy.steps_covered or NEVER) if policy.depends_on_step else 1
    counts, actions, probabilities = [], [], []
    for step in range(stages):
        matched = match(policy, model.states, model.actions, t, step)
        counts.append(np.diff(t.pair_offsets(matched.taken)))
        actions.append(t.narrow_action[matched.taken])
        probabilities.append(matched.probability)
    # One more step with no actions catches an episode that outlasts a policy's horizon.
    offsets = offsets_of(np.concatenate([*counts, np.zeros(size, int)]))
    actor = _TableActor(
        offsets=offsets,
        action=np.concatenate(actions).astype(INDEX),
        cumulative=cumulative(offsets, np.concatenate(probabilities)),
        stride=size if policy.depends_on_step else 0,
        elapsed=stats.running_length,
        terminal_values=frozen(np.zeros(size) if terminal_values is None else terminal_values),
    )

    def raise_failure() -> None:
        if isinstance(policy, StagedPolicy):
            policy.at(int(stats.running_length[0]))  # It raises beyond its horizon.
        raise undefined_error(model.states, model.actions, t, int(steps.state[0]))

    return PolicyActor(actor, raise_failure)


@part
class _CallbackActor(NamedTuple):
    """A policy that Python works out at each step."""

    choose: Callback

    def act(self, steps: Steps, rng: Generator) -> bool:
        return self.choose.call(0)

    def learn(self, steps: Steps, rng: Generator) -> None:
        pass

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


def _choose_at_random(sampler: VectorSampler, steps: Steps, row: int) -> None:
    steps.action[row] = sampler.sample_encoded()


class PythonChooser:
    """Asks a policy for each action. An env's mask guides it, but the env has the last word."""

    def __init__(
        self, policy: BasePolicy, source: Source, elapsed: Integers, rng: Generator
    ) -> None:
        self._policy = policy.drawing_from(rng)
        self._source = source
        self._elapsed = elapsed
        self._rng = rng
        self._matched_states: Labels | None = None
        self._own_positions = np.zeros(0, int)
        """The position of each of the source's states among `_matched_states`."""
        self._bounds: tuple[Floats, Floats] | None = None
        """The bounds of a function's continuous actions, until one is found outside them."""
        if isinstance(policy, FunctionPolicy) and not isinstance(source.actions, Labels | Parts):
            self._bounds = source.actions.bounds()

    def choose(self, _: int) -> None:
        """Put the next action in the source's steps."""
        steps, actions = self._source.steps, self._source.actions
        step = int(self._elapsed[0])
        available = steps.choices[steps.span[0, 0] : steps.span[0, 1]]
        if isinstance(actions, Labels):
            steps.action[0] = self._finite_action(actions, available, step)
        else:
            mask = None
            if isinstance(actions, Parts):
                mask = np.bincount(available, minlength=actions.options) > 0
            action = self._policy.decide(self._observation(), mask, step)
            steps.action[0] = actions.encode(action, "action from the policy,")
            self._warn_if_out_of_bounds(steps.action[0])

    def _warn_if_out_of_bounds(self, action: Floats) -> None:
        """This is no error, since many envs clip their actions."""
        if self._bounds is None:
            return
        low, high = self._bounds
        if ((action < low) | (action > high)).any():
            self._bounds = None
            log.warning(
                "The policy chose the action %s, which is outside %s. It is passed on as it is, so "
                "clip it in your function unless %s does that.",
                action,
                self._source.actions,
                self._source.name,
            )

    def _observation(self) -> object:
        return self._source.states.decode(self._source.steps.state[0])

    def _finite_action(self, actions: Labels, available: Integers, step: int) -> int:
        policy = self._policy
        if isinstance(policy, StagedPolicy):
            policy = policy.at(step)
        if isinstance(policy, Policy):
            return self._look_up(policy, actions, available)
        if isinstance(policy, UniformPolicy):
            return available[self._rng.integers(len(available))]
        mask = None
        if policy.depends_on_mask:
            mask = np.bincount(available, minlength=len(actions)) > 0
        decision = policy.decide(self._observation(), mask, step)
        if isinstance(decision, Mixture):
            one_row = of_choices(Labels(["this one"]), actions, [decision])
            return self._draw(one_row, 0, actions, available)
        return actions.encode(decision, "action from the policy,")

    def _look_up(self, policy: Policy, actions: Labels, available: Integers) -> int:
        states = self._source.states
        assert isinstance(states, Labels)
        if self._matched_states is not policy.states:
            self._matched_states = policy.states
            self._own_positions = policy.states.match(states)
        state = int(self._source.steps.state[0])
        own_state = self._own_positions[state]
        if own_state >= 0:
            action = self._draw(policy, own_state, actions, available)
            if action != _NO_ACTION:
                return action
        if len(available) == 1:
            return int(available[0])
        raise SterlingError(
            f"The policy has no valid action in state {states[state]!r}, which it reached."
        )

    def _draw(self, policy: Policy, state: int, actions: Labels, available: Integers) -> int:
        """A position among `actions`: an available one if the policy has any, or else any."""
        first, stop = policy.offsets[state : state + 2].tolist()
        if stop - first == 1:
            action = actions.find(policy.actions[policy.action[first]])
            if action in available.tolist():
                return action
        positions = actions.match(policy.actions)
        for allowed in (np.isin(positions, available), positions >= 0):
            probabilities = policy.row(state, allowed)
            if probabilities.any():
                return int(positions[self._rng.choice(len(probabilities), p=probabilities)])
        return _NO_ACTION
