"""What the circles and the arrows of a model's transition diagram say. The limits are ours."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models.finite_model import FiniteModel
from sterling.models.outcome_lists import Outcome
from sterling.plots.canvas import amount_text, literal
from sterling.plots.diagrams import Node, diagram
from sterling.plots.sketches import Arrow
from sterling.text import printable, shortened

_MOST_LINES = 200
"""Of all the arrows' labels together."""

_MOST_REWARDS = 3
"""A transition with more different rewards is shown with their mean."""

_MOST_NAMED = 3
"""More actions than this with the same effect are counted, and not named."""

_NOISE = 1e-10
"""A value below this share of the largest is written as 0."""

_NAME_WIDTH = 14
_NAME_LINES = 3
_CHOSEN = "►"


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
    label: str | None,
    places: Floats | None,
    has_rewards: bool,
) -> Figure:
    """`policies` hold the probability of each action in each state. `label` names the values."""
    effects = [_effects(own) for own in outcomes]
    is_terminal = model.terminal & has_rewards
    for state in np.flatnonzero(model.terminal & ~is_terminal).tolist():
        effects[state] = {_Effect(state, 1, 0, is_mean=False): [0]}  # A chain stays there for ever.
    if sum(map(len, effects)) > _MOST_LINES:
        has_choices = len(model.actions) > 1
        advice = "Draw under(policy)" if has_choices else "Read to_frame() instead"
        raise SterlingError(
            f"{model.name} has {sum(map(len, effects)):,} different transitions, and a diagram has "
            f"room for {_MOST_LINES}. {advice}."
        )
    if values is not None:
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        values = np.where(np.abs(values) < _NOISE * largest, 0, values)
    rewards = {effect.reward for own in effects for effect in own}
    wording = _Wording(model, policies, is_constant=len(rewards) == 1)
    marks_start = np.count_nonzero(model.start) < np.count_nonzero(~model.terminal)
    nodes: list[Node] = []
    arrows: list[Arrow] = []
    for state, own in enumerate(effects):
        lines = wording.state(state, own, None if values is None else values[state])
        is_start = marks_start and model.start[state] > 0
        nodes.append(Node(lines, bool(is_start), bool(is_terminal[state])))
        arrows += wording.arrows(state, own)

    notes = list(_key(nodes, arrows))
    if has_rewards and wording.is_constant:
        notes.append(f"Each step has the {wording.amount} {amount_text(min(rewards))}.")
    elif has_rewards:
        notes.append(f"{wording.symbol} is a step's {wording.amount}.")
    if any(effect.probability != 1 for own in effects for effect in own):
        notes.append("Plain numbers are probabilities.")
    if values is not None:
        notes.append(f"v is the state's {label}." if label else "v is the state's value.")
    if model.duration is not None:
        notes.append("The time that a step takes is not shown.")
    if any(_CHOSEN in arrow.label for arrow in arrows):
        notes.append(f"{_CHOSEN} marks the action that is taken.")
    return diagram(model.name, " ".join(notes), nodes, arrows, places, list(policies))


class _Wording(NamedTuple):
    """What is written in the states and on the arrows."""

    model: FiniteModel
    policies: Mapping[str, Floats]
    is_constant: bool
    """Whether every step has the same reward, which is then written only once."""

    @property
    def amount(self) -> str:
        return "cost" if self.model.minimize else "reward"

    @property
    def symbol(self) -> str:
        return self.amount[0].upper()

    def _paid(self, reward: float) -> str:
        return f"{self.symbol} = {amount_text(reward, '' if self.model.minimize else '+')}"

    def _action(self, position: int) -> str:
        """A number is set apart from the probabilities."""
        action = self.model.actions[position]
        return f"action {action}" if isinstance(action, int | float) else literal(action)

    def _is_paid_by_state(self, effects: Collection[_Effect]) -> bool:
        return len(self.model.actions) == 1 and len({effect.reward for effect in effects}) == 1

    def state(self, state: int, effects: Collection[_Effect], value: float | None) -> list[str]:
        name = shortened(printable(self.model.states[state]), _NAME_LINES * _NAME_WIDTH)
        lines = list(map(literal, textwrap.wrap(name, _NAME_WIDTH))) or [""]
        rewards = {effect.reward for effect in effects}
        if self._is_paid_by_state(effects) and not self.is_constant and any(rewards):
            lines.append(self._paid(min(rewards)))
        if value is not None and not np.isnan(value):
            lines.append(f"v = {amount_text(value)}")
        if self.model.dead_ends[state]:
            lines.append("dead end")
        return lines

    def arrows(self, state: int, effects: Mapping[_Effect, list[int]]) -> Iterator[Arrow]:
        """One for each next state, and one for each reward with which the episode can end."""
        shared: dict[tuple[int | None, float], list[_Effect]] = defaultdict(list)
        for effect in effects:
            shared[effect.target, effect.reward if effect.target is None else 0].append(effect)
        has_rewards = not (self.is_constant or self._is_paid_by_state(effects))
        for (target, _), own in shared.items():
            actions = sorted({action for effect in own for action in effects[effect]})
            takes = np.reshape(
                [one[state, actions] > 0 for one in self.policies.values()], (-1, len(actions))
            )
            is_taken = takes.any(axis=0)
            marked = [] if is_taken.all() else np.array(actions)[is_taken].tolist()
            entries = [self._entry(one, effects[one], marked, has_rewards) for one in own]
            text = "\n".join(entries[0] if len(entries) == 1 else map(": ".join, entries))
            yield Arrow(state, target, text, np.flatnonzero(takes.any(axis=1)).tolist())

    def _entry(
        self, effect: _Effect, actions: Sequence[int], marked: Collection[int], has_rewards: bool
    ) -> list[str]:
        """The actions with the probability, and then the reward."""
        words = []
        if len(actions) > _MOST_NAMED:
            words.append(f"{len(actions)} actions")
        elif len(self.model.actions) > 1:
            names = (_CHOSEN * (one in marked) + self._action(one) for one in actions)
            words.append(" or ".join(names))
        if effect.probability != 1:
            is_nearly_sure = effect.probability > 0.999
            words.append(str(effect.probability) if is_nearly_sure else f"{effect.probability:.3g}")
        parts = [", ".join(words)] if words else []
        if effect.reward and has_rewards:
            parts.append("mean " * effect.is_mean + self._paid(effect.reward))
        return parts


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
            effects[_Effect(target, round(probability, 9), reward, is_mean)].append(action)
    return effects


def _key(nodes: Sequence[Node], arrows: Sequence[Arrow]) -> Iterator[str]:
    if any(node.is_start for node in nodes):
        yield "Episodes start at a thick circle."
    if any(node.is_terminal for node in nodes) or any(arrow.target is None for arrow in arrows):
        yield "A square ends the episode."
