"""What the circles and the arrows of a model's transition diagram say. The limits are ours."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models.finite_model import FiniteModel
from sterling.models.outcome_lists import Outcome
from sterling.plots.canvas import literal, value_text
from sterling.plots.diagrams import Node, diagram
from sterling.plots.gridworlds import reward_text
from sterling.plots.sketches import Arrow

_MOST_LINES = 200
"""Of all the arrows' labels together."""

_MOST_REWARDS = 3
"""A transition with more different rewards is shown with their mean."""

_MOST_NAMED = 3
"""More actions than this with the same effect are counted, and not named."""


class _Effect(NamedTuple):
    """Something that one or more actions can do in a state."""

    target: int | None
    probability: float
    reward: float
    is_mean: bool


def diagram_of(
    model: FiniteModel,
    outcomes: Sequence[Sequence[Outcome]],
    policies: Mapping[str, Floats],
    values: Floats | None,
    label: str,
    places: Floats | None,
    has_rewards: bool,
) -> Figure:
    """`policies` hold the probability of each action in each state. `label` names the values."""
    effects = [_effects(own) for own in outcomes]
    is_terminal = model.terminal & has_rewards
    for state in np.flatnonzero(model.terminal & ~is_terminal).tolist():
        effects[state] = {_Effect(state, 1, 0, is_mean=False): [0]}  # A chain stays there for ever.
    if sum(map(len, effects)) > _MOST_LINES:
        raise SterlingError(
            f"{model.name} has {sum(map(len, effects)):,} different transitions, and a diagram has "
            f"room for {_MOST_LINES}. Draw under(policy), which has those of one policy."
        )
    rewards = {effect.reward for own in effects for effect in own}
    is_constant = len(rewards) == 1
    symbol = "C" if model.minimize else "R"
    has_actions = len(model.actions) > 1
    is_taken = sum(policies.values(), np.zeros((len(model.states), len(model.actions)))) > 0
    marks_start = np.count_nonzero(model.start) < np.count_nonzero(~model.terminal)

    nodes, arrows = [], []
    for state, own in enumerate(effects):
        lines = [literal(model.states[state], 16)]
        own_rewards = {effect.reward for effect in own}
        is_paid_by_state = not has_actions and len(own_rewards) == 1
        if is_paid_by_state and not is_constant and any(own_rewards):
            lines.append(f"{symbol} = {reward_text(min(own_rewards))}")
        if values is not None and not np.isnan(values[state]):
            lines.append(f"v = {value_text(round(values[state], 10))}")
        is_start = marks_start and model.start[state] > 0
        nodes.append(Node(lines, bool(is_start), bool(is_terminal[state])))

        labels: dict[tuple[int | None, float], list[list[str]]] = defaultdict(list)
        taken = set()
        for effect, actions in own.items():
            words = [_names(model, actions)] if has_actions else []
            if not np.isclose(effect.probability, 1):
                words.append(f"{effect.probability:.3g}")
            parts = [" ".join(words)] if words else []
            if effect.reward and not (is_constant or is_paid_by_state):
                parts.append(f"{'mean ' * effect.is_mean}{symbol} = {reward_text(effect.reward)}")
            key = effect.target, effect.reward if effect.target is None else 0
            labels[key].append(parts)
            if is_taken[state, actions].any():
                taken.add(key)
        for key, entries in labels.items():
            text = "\n".join(entries[0] if len(entries) == 1 else map(": ".join, entries))
            arrows.append(Arrow(state, key[0], text, key in taken))

    notes = list(_key(nodes, arrows))
    if has_rewards and is_constant:
        notes.append(f"Each step has {symbol} = {reward_text(min(rewards))}.")
    if any(not np.isclose(effect.probability, 1) for own in effects for effect in own):
        notes.append("Plain numbers are probabilities.")
    if values is not None:
        notes.append(f"{label} is written as v.")
    if policies:
        notes.append(f"Thick arrows: {literal(', '.join(policies), 60)}.")
    return diagram(model.name, " ".join(notes), nodes, arrows, places)


def _effects(outcomes: Sequence[Outcome]) -> dict[_Effect, list[int]]:
    """The actions that have each effect."""
    paid: dict[tuple[int, int | None], dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for outcome in outcomes:
        target = None if outcome.leaves else outcome.target
        paid[outcome.action, target][outcome.reward] += outcome.probability
    effects = defaultdict(list)
    for (action, target), probabilities in paid.items():
        is_mean = len(probabilities) > _MOST_REWARDS
        if is_mean:
            total = sum(probabilities.values())
            mean = sum(reward * share for reward, share in probabilities.items()) / total
            probabilities = {round(mean, 12): total}
        for reward, probability in probabilities.items():
            effects[_Effect(target, round(probability, 12), reward, is_mean)].append(action)
    return effects


def _names(model: FiniteModel, actions: Sequence[int]) -> str:
    if len(actions) > _MOST_NAMED:
        return f"{len(actions)} actions"
    return " or ".join(literal(model.actions[action], 16) for action in actions)


def _key(nodes: Sequence[Node], arrows: Sequence[Arrow]) -> Iterator[str]:
    if any(node.is_start for node in nodes):
        yield "Episodes start at a thick circle."
    if any(node.is_terminal for node in nodes) or any(arrow.target is None for arrow in arrows):
        yield "A square ends the episode."
