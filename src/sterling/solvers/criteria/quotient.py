"""A problem with its end components collapsed (de Alfaro 1997), written out for a method."""

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, offsets_of
from sterling.solvers.end_components import EndComponents
from sterling.solvers.problem import NO_PAIR, BellmanSystem, renumbered


class Quotient:
    """Each component is represented by its first state, which gets the allowed pairs of them all.

    That state gets one more pair, which stands for staying in the component for ever: it pays
    `reward_of_staying[component]`, and ends. There is no such pair where that is -inf. States keep
    their numbers. The component's other states have no pairs, and nothing leads to them.
    """

    def __init__(
        self,
        whole: BellmanSystem,
        allowed: Flags,
        components: EndComponents | None,
        reward_of_staying: Floats,
    ) -> None:
        self._whole = whole
        self._origins = np.flatnonzero(allowed)
        """The pair that each pair here stands for. That of staying has `NO_PAIR`."""
        self.representative = np.arange(whole.size + 1)
        """The state that stands for each state."""
        if components is None or not len(reward_of_staying):
            self.problem = whole if allowed.all() else whole.only(allowed)
            return

        component = components.component
        members = np.flatnonzero(component >= 0)
        heads = members[np.unique(component[members], return_index=True)[1]]
        self.representative[members] = heads[component[members]]
        owner = self.representative[whole.state[self._origins]]
        self._origins = self._origins[np.argsort(owner, kind="stable")]
        counts = np.bincount(owner, minlength=whole.size)
        moving = whole.rebuilt(self._origins, counts, self.representative)

        staying = np.full(whole.size, -np.inf)
        staying[heads] = reward_of_staying
        may_stay = staying > -np.inf
        outcomes, successor, probability = moving.equations.rows.listed()
        new_pairs = moving.equations.pairs[1:][may_stay].astype(np.int64)
        new_outcomes = outcomes[new_pairs].astype(np.int64)
        self._origins = np.insert(self._origins, new_pairs, NO_PAIR)
        self.problem = BellmanSystem.of_arrays(
            offsets_of(counts + may_stay),
            offsets_of(np.insert(np.diff(outcomes), new_pairs, 1)),
            np.insert(successor, new_outcomes, whole.size),
            np.insert(probability, new_outcomes, 1.0),
            np.insert(moving.reward, new_pairs, staying[may_stay]),
            like=whole,
        )

    def restrict(self, policy: Integers) -> Integers:
        """A policy of the whole problem, as far as the quotient has its pairs."""
        is_taken = np.append(self._whole.pairs_taken(policy), False)
        taken = np.flatnonzero(is_taken[np.minimum(self._origins, self._whole.num_pairs)])
        restricted = np.full(len(policy), NO_PAIR, INDEX)
        restricted[self.problem.state[taken]] = taken
        return restricted

    def expand(self, policy: Integers) -> Integers:
        """The quotient's policy in the whole problem. A component's exit is its only pair."""
        chosen = renumbered(policy, self._origins)
        chosen = chosen[chosen != NO_PAIR]
        expanded = np.full(len(policy), NO_PAIR, INDEX)
        expanded[self._whole.state[chosen]] = chosen
        return expanded
