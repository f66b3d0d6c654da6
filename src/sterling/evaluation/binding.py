"""Policies that need their problem before they can act: planners, and policies over beliefs."""

import functools
import logging
import os

import numpy as np

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy
from sterling.inputs.problems import Problem
from sterling.models import MDP
from sterling.models.dead_ends import doomed_states
from sterling.models.pomdp import POMDP, POMDPView
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import as_policy, unwrapped
from sterling.policies.function import FunctionPolicy
from sterling.policies.state_rules import StateRules
from sterling.simulators.env import EnvSource
from sterling.simulators.source import Source
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.spaces import Labels, Parts, Space, Vector
from sterling.spaces.nesting import check_same_keys
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher

log = logging.getLogger("sterling")


def as_seen_by(given: object, problem: Problem) -> tuple[object, Problem]:
    """The policy, and the problem as it sees it. A POMDP shows its own policies the belief."""
    policy = unwrapped(given)
    model = problem.model if isinstance(problem, POMDPView) else problem
    if not isinstance(model, POMDP):
        return policy, problem
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy):
        policy = BeliefPolicy.read(policy, model) or policy
    if not isinstance(policy, BeliefPolicy | Planner | Searcher):
        return policy, problem
    if isinstance(policy, BeliefPolicy) and not policy.model.has_beliefs_of(model):
        raise SterlingError(
            f"The policy is for {policy.model.name}, whose labels, chances or start differ. To try "
            "it in another world, act there by its tracker()."
        )
    return policy, model.showing("belief")


def policy_on_model(
    given: object, model: MDP, discount: float | None, seed: int, *, in_order: bool = False
) -> BasePolicy:
    """Any form of policy. That of a planner comes from one search in each state.

    `in_order` is as for `as_policy`.
    """
    if isinstance(given, Planner):
        given = Searcher(given, model, seed, discount=discount)
    if isinstance(given, Searcher):
        acting = ~model.terminal & ~doomed_states(model.transitions)
        given = {model.states[s]: given(model.states[s]) for s in np.flatnonzero(acting)}
    return as_policy(given, model.states, model.actions, in_order=in_order)


def policy_on_source(
    given: object, source: Source, discount: float | None, seed: int
) -> BasePolicy:
    """Any form of policy. A planner searches from the state that the source is in.

    Without a `discount`, a planner searches at the problem's own.
    """
    policy = unwrapped(given)
    if isinstance(policy, LearnedPolicy) and isinstance(policy.actions, Parts):
        source.split_actions()
    if not isinstance(given, Planner | Searcher):
        policy = as_policy(given, source.states, source.actions, in_order=True)
        if isinstance(policy, Policy | LearnedPolicy):
            check_same_keys("observations", policy.states, source.states)
            check_same_keys("actions", policy.actions, source.actions)
        if isinstance(policy, LearnedPolicy):
            _warn_of_other_bounds(policy.actions, source)
        return _numbered_as_in(policy, source)
    return FunctionPolicy(searcher_on(given, source, discount, seed).follow, source.actions)


def searcher_on(
    given: Planner | Searcher, source: Source, discount: float | None, seed: int
) -> Searcher:
    """A new search in this source. A `Searcher` keeps its own discount."""
    if isinstance(source, EnvSource):
        source.env.reset(seed=seed)
    if isinstance(given, Planner):
        return Searcher(given, source, seed, discount=discount)
    return given.on(source, seed)


def _warn_of_other_bounds(learned: Space, source: Source) -> None:
    """This is no error, since a user may be testing a policy on a weaker or a stronger motor."""
    given = source.actions
    if not (isinstance(learned, Vector) and isinstance(given, Vector)):
        return
    if learned.size == given.size and not np.allclose(learned.bounds(), given.bounds(), atol=0):
        log.warning(
            "The policy learned the actions %s, and %s takes %s. Its actions are neither rescaled "
            "nor clipped. If it was trained with a wrapper such as RescaleAction, use that here.",
            learned,
            source.name,
            given,
        )


def _numbered_as_in(policy: BasePolicy, source: Source) -> BasePolicy:
    """A model's own policy, in the numbers that its `to_gymnasium()` has for its labels."""
    if isinstance(policy, StagedPolicy) and isinstance(source, EnvSource):
        staged = policy
        stage = functools.lru_cache(1)(lambda step: _table_as_in(staged.at(step), source))
        return StagedPolicy(staged.horizon, stage)
    if isinstance(policy, Policy) and isinstance(source, EnvSource):
        return _table_as_in(policy, source)
    if isinstance(policy, StateRules) and isinstance(source, EnvSource):
        return _rules_as_in(policy, source)
    return policy


def _rules_as_in(rules: StateRules, source: EnvSource) -> BasePolicy:
    from sterling.models.to_gymnasium import ModelEnv

    env = source.env.unwrapped
    states, actions = source.states, source.actions
    if not isinstance(env, ModelEnv) or not isinstance(states, Labels):
        return rules
    if (env.actions.match(rules.actions) < 0).all():  # They are already in the env's numbers.
        return rules
    own = rules.among(env.actions)

    def act(number: int, mask: Flags | None, step: int | None) -> object:
        action = own.decide(env.states[states.encode(number, "state")], mask, step)
        return None if action is None else actions.decode(env.actions.find(action))

    return FunctionPolicy(act, actions)


def _table_as_in(policy: Policy, source: EnvSource) -> Policy:
    from sterling.models.to_gymnasium import ModelEnv

    env = source.env.unwrapped
    if isinstance(env, ModelEnv) and (policy.states, policy.actions) == (env.states, env.actions):
        return policy.relabeled(source.states, source.actions)
    return policy
