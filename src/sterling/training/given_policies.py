"""Turning the policies among an agent's settings into parts that its rule can call."""

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers, frozen
from sterling.compiled import Callbacks
from sterling.models import MDP
from sterling.models.draft import Draft
from sterling.models.following import match
from sterling.policies.base import BasePolicy
from sterling.policies.forms import as_policy
from sterling.policies.given import Called, GivenChoice, Tabulated, even
from sterling.policies.uniform import UniformPolicy
from sterling.simulators.source import Source
from sterling.spaces import Labels
from sterling.training.problem_info import finite_actions, finite_states

_BYTES_PER_PAIR = 100
"""Ours: what a model needs for each pair of state and action, while it is being built."""


class GivenPolicies:
    """The policies that were given for one problem. Each is converted, and tabulated, once."""

    def __init__(self, source: Source, callbacks: Callbacks) -> None:
        self._source = source
        self._callbacks = callbacks
        self._converted: dict[int, tuple[object, BasePolicy]] = {}
        """By the id of what was given, which is held so that no other object can take that id."""
        self.tables: dict[int, Floats] = {}
        """By the same ids, each policy that was tabulated. A checkpoint can hold those."""

    def policy(self, given: object) -> BasePolicy:
        """Any form of policy as a `BasePolicy`."""
        if id(given) not in self._converted:
            policy = as_policy(given, self._source.states, self._source.actions)
            self._converted[id(given)] = given, policy
        _, policy = self._converted[id(given)]
        return policy

    def is_called(self, given: object) -> bool:
        """Whether it is a function that is called at each step, as its answers cannot be listed."""
        if not callable(given):
            return False
        if not isinstance(self._source.states, Labels):
            return True
        return self._source.model is None and self.policy(given).depends_on_mask

    def can_tabulate(self, given: object) -> bool:
        return isinstance(self._source.states, Labels) and not self.is_called(given)

    def table(self, given: object) -> Floats:
        """The probability of each action in each state, shaped (S, A)."""
        if id(given) not in self.tables:
            self.tables[id(given)] = self._tabulate(given)
        return self.tables[id(given)]

    def _tabulate(self, given: object) -> Floats:
        model = self._source.model or _free_choice(self._source)
        policy = self.policy(given)
        self._source.check_policy(policy)
        matched = match(policy, model.states, model.actions, model.transitions)
        if self._source.model is None:
            # Some of the states may never occur, so the policy need only be defined somewhere.
            is_incomplete = len(matched.undefined) == len(model.states)
        else:
            is_incomplete = len(matched.undefined) > 0
        if is_incomplete:
            model.under(policy)  # It raises if the policy reaches a state where it is undefined.
        return model.by_state_and_action(matched.weights(model.transitions.num_pairs), 0.0)

    def part(self, given: object, step: Integers | None = None) -> GivenChoice:
        """The policy for compiled code. `step` is a one-item array of the episode's steps."""
        actions = finite_actions(self._source)
        policy = self.policy(given)
        if isinstance(policy, UniformPolicy):
            return even(len(actions))
        is_timed = step is not None and policy.depends_on_step
        if self.can_tabulate(given) and not is_timed:
            return GivenChoice(Tabulated(frozen(self.table(given))))
        return GivenChoice(self.calling_back(policy, actions, step))

    def calling_back(self, policy: BasePolicy, actions: Labels, step: Integers | None) -> Called:
        """A part that asks the policy for its probabilities each time that they are needed."""
        states = self._source.states
        state = states.buffer(1)
        mask = np.zeros(len(actions), bool)
        probabilities = np.zeros(len(actions))

        def ask(_: int) -> None:
            observation = states.decode(state[0])
            shown_mask = mask.copy() if policy.depends_on_mask else None
            now = None if step is None else int(step[0])
            probabilities[:] = policy.probabilities_over(actions, observation, shown_mask, now)

        return Called(self._callbacks.add(ask), state, mask, probabilities)


def _free_choice(source: Source) -> MDP:
    """A stand-in for matching policies by label, in which every action is there and matters.

    Each action stays in its state, and pays a reward of its own.
    """
    actions = finite_actions(source)
    states = finite_states(source)
    pairs = len(states) * len(actions)
    what = f"A policy over {len(states):,} states and {len(actions):,} actions"
    checks.fits_in_memory(what, _BYTES_PER_PAIR * pairs, "Use coarser spaces.")
    state, action = np.divmod(np.arange(pairs), len(actions))
    outcomes = np.arange(pairs + 1)
    probability = np.ones(pairs)
    reward = 1.0 + action
    draft = Draft(states, actions, state, action, outcomes, state, probability, reward, False)
    return MDP.from_draft(draft, None, None, False)
