"""A problem with its end components collapsed."""

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers
from sterling.solvers.graphs import approach
from sterling.solvers.problem import NO_PAIR, Problem, renumbered


class Quotient:
    """Each component becomes its first state, which gets all the pairs that leave it, and one more
    that stands for staying in it for ever: it pays `staying[component]` and ends.

    States keep their numbers. The component's other states have no pairs, and nothing leads there.
    """

    def __init__(self, whole: Problem, inside: Flags, component: Integers, staying: Floats) -> None:
        self._whole, self._inside = whole, inside
        self.names = np.arange(whole.size + 1)
        """The state that stands for each state."""
        if not len(staying):
            self.problem, self._pairs = whole, None
            return
        e, members = whole.equations, np.flatnonzero(component >= 0)
        heads = members[np.unique(component[members], return_index=True)[1]]
        self.names[members] = heads[component[members]]
        extended = Problem.of_arrays(
            e.pairs,
            np.append(e.outcomes, whole.num_outcomes + 1 + np.arange(len(heads))),
            np.append(e.rows.successor, np.full(len(heads), whole.size)),
            np.append(e.rows.probability, np.ones(len(heads))),
            np.append(e.reward, staying),
            whole,
        )
        kept = np.flatnonzero(np.append(~inside, np.ones(len(heads), bool)))
        owner = np.append(self.names[whole.state], heads)[kept]
        self._pairs = kept[np.argsort(owner, kind="stable")]
        self.problem = extended.rebuilt(
            self._pairs, np.bincount(owner, minlength=whole.size), self.names
        )

    def expand(self, policy: Integers, stay: Integers) -> Integers:
        """A policy of the whole problem: in a component, `stay` or the way to the exit."""
        if self._pairs is None:
            return policy
        whole, chosen = self._whole, renumbered(policy, self._pairs)
        exits = chosen[chosen < len(whole.reward)]
        expanded = np.where(chosen[self.names[:-1]] == NO_PAIR, NO_PAIR, stay).astype(INDEX)
        expanded[whole.state[exits]] = exits
        return approach(whole, self._inside, whole.state[exits], expanded)
