"""One policy that randomizes in its states, in place of a mix of several that do not."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from sterling.arrays import Floats
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.solvers.followed import FollowedPolicy
from sterling.solvers.interval import Interval
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.weighted.subproblem import Column, Subproblem


@dataclass(frozen=True, eq=False)
class Blend:
    """In each state, it takes the columns' actions in proportion to their visits (Derman 1970).

    With a discount or a horizon, it then has the mix's totals. Without either it need not, since no
    such policy can stay for ever in a state with some probability, and leave it otherwise.
    """

    subproblem: Subproblem
    shares: Mapping[Column, float]
    """If there are several columns, their visits must have been counted."""

    def weights(self, step: int = 0) -> Floats:
        """The probability of each of the model's pairs in its state."""
        return self._latest_weights(step if self.subproblem.formulation.objective.horizon else 0)

    @functools.cached_property
    def _latest_weights(self) -> Callable[[int], Floats]:
        return functools.lru_cache(1)(self._weights)

    def _weights(self, step: int) -> Floats:
        subproblem = self.subproblem
        columns = list(self.shares)
        shares = np.array(list(self.shares.values()))
        pairs = np.array([np.atleast_2d(subproblem.in_model(c.policy))[step] for c in columns])
        flows = np.zeros(pairs.shape)
        for kind in zip(*(column.visits for column in columns), strict=True):
            visits = np.array([np.atleast_2d(own)[step] for own in kind])
            is_open = ~flows.any(axis=0)
            flows[:, is_open] = shares[:, None] * visits[:, is_open]
        likeliest = np.where([column.is_ray for column in columns], 0.0, shares).argmax()
        flows[likeliest, ~flows.any(axis=0)] = 1.0

        system = subproblem.formulation.system(step)
        acting = pairs != NO_PAIR
        flow = np.bincount(pairs[acting], flows[acting], system.num_pairs).astype(float)
        weights = subproblem.formulation.decisions(flow)
        taken = np.flatnonzero(weights)
        state = system.state[taken]
        weights[taken] /= np.bincount(state, weights[taken])[state]
        return weights

    def total(self, measure: str) -> Interval:
        """What the policy yields of a measure, with a proof that owes nothing to the visits."""
        return self.followed.value(measure)

    @functools.cached_property
    def followed(self) -> FollowedPolicy:
        formulation = self.subproblem.formulation
        return FollowedPolicy(formulation.model, formulation.objective, self.weights)

    def stage(self, step: int = 0) -> Policy:
        """The policy at one step."""
        model = self.subproblem.model
        transitions = model._at(step).transitions
        weights = self.weights(step)
        taken = np.flatnonzero(weights)
        return Policy(
            model.states,
            model.actions,
            transitions.pair_offsets(taken),
            transitions.narrow_action[taken].astype(np.int64),
            weights[taken],
            files=model.files,
            provenance=model.provenance,
        )

    def policy(self) -> Policy | StagedPolicy:
        horizon = self.subproblem.formulation.objective.horizon
        if not horizon:
            return self.stage()
        stage = functools.lru_cache(2)(self.stage)
        return StagedPolicy(horizon, stage, self.subproblem.model.provenance)

    @property
    def chances(self) -> Floats:
        """Those with which to draw one of the `parts`."""
        shares = np.array(list(self.shares.values()))
        return shares / shares.sum()

    def parts(self) -> "list[Blend]":
        """Each column alone."""
        return [Blend(self.subproblem, {column: 1.0}) for column in self.shares]
