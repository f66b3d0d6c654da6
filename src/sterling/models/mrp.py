"""Markov reward processes."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling.arrays import Flags, Floats, owners
from sterling.errors import SterlingError
from sterling.models.draft import NO_CHOICE
from sterling.models.following import match, undefined_error
from sterling.models.from_arrays import draft_of_chain
from sterling.models.mdp import MDP
from sterling.models.reachability import spread
from sterling.policies.forms import as_policy

if TYPE_CHECKING:
    from sterling.models.markov import MarkovChain


class MRP(MDP):
    """A Markov reward process: a model with no choices. `solve` gives its values.

    Parameters
    ----------
    P, states
        As for `MarkovChain`.
    R
        The reward for leaving each state, or for each move, shaped like `P`. A Series, a frame or a
        mapping is read by its labels.
    discount, start, minimize, terminal
        As for every `MDP`.
    """

    unknown: Flags
    """Under a policy, the states that can lead to one where the policy has no action."""
    rescaled: int = 0
    """Under a policy, the states in which it wanted an action that is not available."""

    def __init__(
        self,
        P: Any,
        R: Any,
        discount: float | None = None,
        *,
        states: Any = None,
        start: Any = None,
        minimize: bool = False,
        terminal: Any = None,
    ) -> None:
        if R is None:
            raise SterlingError("An MRP needs rewards, R. Without any, it is a MarkovChain.")
        model = MDP.from_input(draft_of_chain(P, R, states), discount, start, minimize, terminal)
        vars(self).update(vars(MRP.of(model)))

    @classmethod
    def of(cls, model: MDP) -> "MRP":
        """The process of a model that has no choices."""
        process = cls.__new__(cls)
        vars(process).update(vars(model), unknown=np.zeros(len(model.states), bool))
        return process

    @classmethod
    def following(cls, model: MDP, policy: Any) -> "MRP":
        t, given = model.transitions, as_policy(policy, model.states, model.actions)
        matched = match(given, model.states, model.actions, t)
        taken = np.flatnonzero(matched.weights)
        draft = model.draft().with_pairs(taken)
        pair = owners(draft.outcomes)
        states, firsts = np.unique(draft.state, return_index=True)
        mixed = replace(
            draft,
            actions=NO_CHOICE,
            state=states,
            action=np.zeros(len(states), int),
            outcomes=np.append(draft.outcomes[firsts], len(pair)),
            probability=draft.probability * matched.weights[taken][pair],
            reward=draft.reward if draft.reward_per_outcome else draft.reward[pair],
            reward_per_outcome=True,
        )
        details = {"name": model.name, "time_limit": model.time_limit, "evidence": model.evidence}
        chain = MDP.from_draft(mixed, model.discount, model.start, model.minimize, **details)
        process = cls.of(chain._with(files=model.files))
        vars(process).update(unknown=matched.undefined, rescaled=matched.rescaled.sum())
        if matched.undefined.any():
            moves = _moves(process)
            stuck = np.flatnonzero(spread(moves, model.start > 0) & matched.undefined)
            if len(stuck):
                raise undefined_error(model.states, model.actions, t, stuck[0])
            vars(process).update(unknown=spread(moves.T, matched.undefined))
        return process

    def _with(self, **changes: Any) -> Any:
        process = super()._with(**changes)
        vars(process).pop("chain", None)
        return process

    @cached_property
    def chain(self) -> "MarkovChain":
        """The process without its rewards."""
        from sterling.models.markov import MarkovChain

        return MarkovChain.of(self)

    @property
    def P(self) -> Any:
        return self.chain.P

    @property
    def R(self) -> Floats:
        """The expected reward for leaving each state."""
        rewards = self.by_state_and_action(self.transitions.reward, 0.0)[:, 0]
        return self.sign * np.where(self.transitions.dead_end, -np.inf, rewards)

    def stationary(self) -> Floats:
        return self.chain.stationary()


def _moves(model: MDP) -> Any:
    """The graph of the moves after which an episode goes on, or meets a state with no action."""
    from scipy import sparse

    t, size = model.transitions, len(model.states)
    goes_on = slice(None) if t.terminated is None else ~t.terminated
    edges = owners(t.pairs)[owners(t.outcomes)][goes_on], t.next_state[goes_on]
    return sparse.csr_array((np.ones(len(edges[0])), edges), (size, size))
