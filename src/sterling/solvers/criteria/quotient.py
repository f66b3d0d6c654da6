"""A problem with its end components collapsed (de Alfaro 1997)."""

import numpy as np

from sterling.arrays import INDEX, Floats, Integers
from sterling.solvers.graphs import EndComponents, steered_toward
from sterling.solvers.problem import NO_PAIR, BellmanSystem, renumbered


class Quotient:
    """Each component is represented by its first state, which gets all the pairs that leave it.

    That state gets one more pair, which stands for staying in the component for ever: it pays
    `reward_of_staying[component]`, and ends. States keep their numbers. The component's other
    states have no pairs, and nothing leads to them.
    """

    def __init__(
        self, whole: BellmanSystem, components: EndComponents, reward_of_staying: Floats
    ) -> None:
        inside, component = components
        self._whole = whole
        self._inside = inside
        self.problem = whole
        self.representative = np.arange(whole.size + 1)
        """The state that stands for each state."""
        self._origins: Integers | None = None
        if not len(reward_of_staying):
            return

        members = np.flatnonzero(component >= 0)
        heads = members[np.unique(component[members], return_index=True)[1]]
        self.representative[members] = heads[component[members]]
        # The pairs for staying are appended with no owner, and then all are sorted by their owners.
        equations = whole.equations
        outcomes, successor, probability = equations.rows.listed()
        extended = BellmanSystem.of_arrays(
            equations.pairs,
            np.append(outcomes, whole.num_outcomes + 1 + np.arange(len(heads))),
            np.append(successor, np.full(len(heads), whole.size)),
            np.append(probability, np.ones(len(heads))),
            np.append(whole.reward, reward_of_staying),
            like=whole,
        )
        kept = np.flatnonzero(np.append(~inside, np.ones(len(heads), bool)))
        owner = np.append(self.representative[whole.state], heads)[kept]
        self._origins = kept[np.argsort(owner, kind="stable")]
        counts = np.bincount(owner, minlength=whole.size)
        self.problem = extended.rebuilt(self._origins, counts, self.representative)

    def expand(self, policy: Integers, staying: Integers) -> Integers:
        """The quotient's policy in the whole problem.

        Within a component, it heads for the chosen exit, or follows `staying` if there is none.
        """
        if self._origins is None:
            return policy
        whole = self._whole
        chosen = renumbered(policy, self._origins)
        exits = chosen[chosen < whole.num_pairs]
        has_no_action = chosen[self.representative[:-1]] == NO_PAIR
        expanded = np.where(has_no_action, NO_PAIR, staying).astype(INDEX)
        expanded[whole.state[exits]] = exits
        return steered_toward(whole, self._inside, whole.state[exits], expanded)
