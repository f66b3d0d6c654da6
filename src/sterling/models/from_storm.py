"""Models from PRISM, JANI and DRN files."""

from __future__ import annotations

import keyword
from collections import namedtuple
from collections.abc import Mapping

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, owners
from sterling.errors import SterlingError, unknown
from sterling.files import PathLike, files_among
from sterling.formats.storm.building import Contents, read_contents
from sterling.formats.storm.properties import Query
from sterling.formats.storm.sources import Constants
from sterling.formats.storm.umb import ExplicitModel, RewardStructure
from sterling.models.arguments import StartLike
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.goals import Goals, Question, StateSet, Target
from sterling.models.mdp import MDP, MRP
from sterling.spaces import Labels
from sterling.spaces.tuples import ListedTuples, StateForm
from sterling.text import listing, plural


def read_storm(
    path: PathLike,
    discount: float | None,
    *,
    constants: Constants | None,
    asked: str | None,
    rewards: object,
    start: StartLike | None,
    minimize: bool | None,
    encoding: str | None,
) -> MDP:
    """A DTMC is an `MRP`. The arguments are those of `read_model`, whose `property` is `asked`."""
    _check_arguments(constants, asked, rewards, discount)
    contents = read_contents(path, encoding, constants or {}, asked)
    explicit, query = contents.model, contents.query
    state = owners(explicit.choices)
    question = _question(contents)

    rewards_name = None if rewards is None else str(rewards)
    reward, reward_note = _reward(path, contents, state, rewards_name)
    minimize = _minimizes(query, minimize, reward_note)
    lengths = np.diff(explicit.branches)
    reward_name = None
    measures = {}
    for name, structure in explicit.rewards.items():
        amounts = _per_choice(structure, state)
        if repr(name) == reward_note and np.array_equal(amounts, reward):
            reward_name = name or None
        else:
            measures[name] = np.repeat(amounts, lengths)
    if contents.has_choices:
        actions, action = _actions(explicit, state)
    else:
        actions, action = NO_CHOICE, np.zeros(len(state), INDEX)
    notes = {
        "constants": ", ".join(f"{name}={value}" for name, value in (constants or {}).items()),
        "read for": "" if query is None else query.formula,
        "properties": listing(contents.property_names, 12) if query is None else "",
        "labels": listing(list(explicit.labels), 12),
        "reward structure": reward_note,
    }
    draft = Draft(
        states=_states(explicit),
        actions=actions,
        state=state,
        action=action,
        outcomes=explicit.branches,
        next_state=explicit.target,
        probability=explicit.probability,
        reward=reward,
        reward_per_outcome=False,
        measures=measures,
        reward_name=reward_name,
        notes={name: note for name, note in notes.items() if note} | contents.notes,
    )
    sets = {name: frozen(flags) for name, flags in explicit.labels.items()}
    model = MDP.from_draft(
        draft,
        discount,
        _start(path, sets, start),
        minimize,
        name=str(path),
        files=files_among(path, start),
        goals=Goals(sets, question),
    )
    return model if contents.has_choices else MRP._of(model)


def _check_arguments(
    constants: object, asked: object, rewards: object, discount: float | None
) -> None:
    if not isinstance(constants, Mapping | None):
        raise SterlingError(
            f"constants= must be a dict, such as {{'K': 2}}, not {constants!r:.80}."
        )
    if not isinstance(asked, str | None):
        raise SterlingError(f"property= must be a name or a formula, as text, not {asked!r:.80}.")
    if not isinstance(rewards, str | None):
        raise SterlingError(
            "For this kind of file, rewards= is the name of one of its reward structures. Give "
            "other rewards to the model's replace(reward=...)."
        )
    if asked is not None and discount is not None:
        raise SterlingError("A property is undiscounted. Leave out the discount, or property=.")


def _states(explicit: ExplicitModel) -> Labels:
    """The values of the variables or, in a file that has none, the states' numbers."""
    variables = explicit.variables
    if not variables:
        return Labels(range(len(explicit.choices) - 1))
    columns = list(variables.values())
    kind = namedtuple("State", map(_field_name, variables), rename=True)  # type: ignore[misc]
    booleans = tuple(place for place, column in enumerate(columns) if column.dtype == bool)
    return ListedTuples(np.column_stack(columns), StateForm(len(columns), kind, booleans))


def _field_name(variable: str) -> str:
    """A field may not begin with an underscore, or be one of Python's keywords."""
    name = "".join(c if c.isalnum() else "_" for c in variable).lstrip("_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _actions(explicit: ExplicitModel, state: Integers) -> tuple[Labels, Integers]:
    """The actions, and that of each choice.

    The choices of a state that have the same name, or have none, are told apart by counting them.
    """
    names = explicit.action_names
    key = state.astype(np.int64) * len(names) + explicit.action
    order = np.argsort(key, kind="stable")
    in_order = key[order]
    position = np.arange(len(key))
    is_first = np.append(True, in_order[1:] != in_order[:-1])
    repeat = np.empty(len(key), np.int64)
    repeat[order] = position - np.maximum.accumulate(np.where(is_first, position, 0))

    most = np.zeros(len(names), np.int64)
    np.maximum.at(most, explicit.action, repeat + 1)
    labels = [_action_label(name, i) for name, n in zip(names, most, strict=True) for i in range(n)]
    first_action = np.cumsum(most) - most
    return Labels(labels), first_action[explicit.action] + repeat


def _action_label(name: str, repeat: int) -> str:
    if not name:
        return f"choice {repeat + 1}"
    return f"{name} ({repeat + 1})" if repeat else name


def _per_choice(structure: RewardStructure, state: Integers) -> Floats:
    reward = np.zeros(len(state))
    if structure.of_states is not None:
        reward += structure.of_states[state]
    if structure.of_choices is not None:
        reward += structure.of_choices
    return reward


def _reward(
    path: PathLike, contents: Contents, state: Integers, name: str | None
) -> tuple[Floats, str]:
    """The reward of each choice, and what it is. As in PRISM, the default is the first."""
    structures = contents.model.rewards
    query = contents.query
    accumulates = Query.accumulates
    if query is not None and not query.is_probability:
        if name is not None and (query.counts_steps or query.reward_name not in (None, name)):
            raise SterlingError(
                f"The property '{query.formula}' says what to add up. Leave out rewards=."
            )
        if query.counts_steps:
            assert contents.goal is not None
            return np.where(contents.goal[state], 0.0, 1.0), "1 for each step"
        name = name or query.reward_name
        accumulates = query.accumulates
    if not structures:
        if name is not None or (query is not None and not query.is_probability):
            raise SterlingError(
                f"{path} has no reward structure. To count the steps until a goal, give a "
                "property such as 'Tmin=? [ F \"done\" ]'."
            )
        return np.zeros(len(state)), "none, so every reward is 0"
    if name is None:
        name = next(iter(structures))
    if name not in structures:
        raise unknown("reward structure", name, structures)
    counted = RewardStructure(
        structures[name].of_states if "exit" in accumulates else None,
        structures[name].of_choices if "steps" in accumulates else None,
    )
    return _per_choice(counted, state), repr(name)


def _minimizes(query: Query | None, given: bool | None, reward_name: str) -> bool:
    """Whether the rewards are costs. The property may say so, or else their name, as in a table."""
    asked = None if query is None else query.minimize
    if query is not None and None not in (given, asked) and given != asked:
        raise SterlingError(
            f"minimize={given} contradicts the property '{query.formula}'. Leave it out here; "
            "solve takes minimize= too."
        )
    if given is not None:
        return given
    if query is None or query.is_probability:
        return "cost" in reward_name.lower()
    # A chain's total has no direction. As a cost, it is +inf if it may miss its goal, as in PRISM.
    return asked is None or asked


def _question(contents: Contents) -> Question | None:
    query, goal = contents.query, contents.goal
    if query is None or goal is None:
        return None
    if contents.allowed is None or query.allowed is None:
        avoid = StateSet(frozen(np.zeros(len(goal), bool)))
    else:
        condition = query.allowed
        negation = condition[1:] if condition.startswith('!"') else f"!{condition}"
        avoid = StateSet(frozen(~contents.allowed & ~goal), negation)
    target = Target(StateSet(frozen(goal), query.goal), avoid)
    return Question(
        criterion="probability" if query.is_probability else "total",
        target=target,
        minimize=query.is_probability and bool(query.minimize),
        horizon=query.horizon,
        unexplored=frozen(target.decided & _only_loops(contents.model)),
    )


def _only_loops(explicit: ExplicitModel) -> Flags:
    """The states with one branch, to themselves. That is what Storm gives an unexplored state."""
    first_branch = explicit.branches[explicit.choices]
    stays = explicit.target[first_branch[:-1]] == np.arange(len(first_branch) - 1)
    return stays & (np.diff(first_branch) == 1)


def _start(path: PathLike, sets: Mapping[str, Flags], given: StartLike | None) -> StartLike:
    """The initial state. A label stands for equal chances of each of its states."""
    if given is None:
        count = int(sets["init"].sum())
        if count != 1:
            raise SterlingError(
                f"{path} has {plural(count, 'initial state')}, and no probabilities for them. Give "
                "start= (--start): one state, or 'init' for an equal chance of each."
            )
        given = "init"
    if isinstance(given, str) and given in sets:
        if not sets[given].any():
            raise SterlingError(f"start={given!r} is a label that holds in no state of {path}.")
        return sets[given] / sets[given].sum()
    return given
