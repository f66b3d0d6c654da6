"""One whole simulation of Monte Carlo tree search: down the tree, a rollout, and back up."""

from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Flags, Integers
from sterling.compiled import kernel, part
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.heuristics import PolicyHeuristic, ValueHeuristic
from sterling.tree_search.tree import NONE, SearchTree, total_weight
from sterling.tree_search.uct import UCT

_UNIFORM_SHARE = 0.5
"""The share of a deterministic prior that is spread evenly, or PUCT would try no other action.

It is ours, and was chosen on random models, with the optimal and with arbitrary policies as priors.
"""


@part
class LeafEvaluation(NamedTuple):
    """What is found out about a state that the tree has just reached."""

    discount: float
    rollout_steps: int
    rollout: PolicyHeuristic
    value: ValueHeuristic
    priors: PolicyHeuristic
    cut_off: Flags
    """One item: whether any simulation came to the depth limit before its episode ended."""

    def set_priors(self, tree: SearchTree, node: int, model: GenerativeModel) -> None:
        """`node` is that of the model's current state."""
        if self.priors.given:
            tree.set_priors(node, self.priors.at(model, model.choices().actions)[0])
            tree.soften_certain_prior(node, _UNIFORM_SHARE)

    def roll_out(self, model: GenerativeModel, steps_left: int, rng: Generator) -> float:
        """The first player's return from the current state, ending in the value function's."""
        G = 0.0
        weight = 1.0
        for _ in range(min(steps_left, self.rollout_steps)):
            reward, ended = model.step(self.rollout_action(model, rng), rng)
            G += weight * reward
            weight *= self.discount
            if ended:
                return G
        if steps_left <= self.rollout_steps:
            self.cut_off[0] = True
        return G + weight * self.value.leaf_value(model)

    def rollout_action(self, model: GenerativeModel, rng: Generator) -> int:
        """A draw from the rollout policy, or a uniform one where that gives no available action."""
        actions = model.choices().actions
        draw = rng.random()
        chosen = actions[int(draw * len(actions))]
        if self.rollout.given:
            probabilities = self.rollout.at(model, actions)[0]
            draw *= total_weight(probabilities, actions)
            for action in actions:
                if draw >= 0 and probabilities[action] > 0:
                    chosen = action
                    draw -= probabilities[action]
        return chosen


@kernel
def run_simulations(
    uct: UCT,
    leaves: LeafEvaluation,
    tree: SearchTree,
    model: GenerativeModel,
    root_depth: Integers,
    count: Integers,
    rng: Generator,
    spare_rng: Generator,
) -> int:
    """Returns the root's node. The two numbers come in arrays, to be changed between calls.

    The clock decides how many calls there are, so what happens once a call draws from `spare_rng`.
    """
    model.restore(ROOT, spare_rng)
    slot = tree.slot(model.key(), root_depth[0])
    if tree.table[slot] == NONE:
        node = tree.add(slot, model.key(), root_depth[0], model.choices().actions)
        leaves.set_priors(tree, node, model)
    root = tree.table[slot]
    for _ in range(count[0]):
        steps, leaf, ended = uct.descend(tree, model, 0, root, NONE, rng)
        if leaf != NONE:
            leaves.set_priors(tree, leaf, model)
        G = 0.0 if ended else leaves.roll_out(model, uct.depth - steps, rng)
        uct.back_up(tree, 0, steps, leaf, G)
    return root
