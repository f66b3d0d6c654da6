"""Arguments that would have no effect, and what happens to a call that gives one.

A class of settings lists its own in `unused_settings`. They are looked for when a run or a search
begins, and not when the settings are made, because most depend on the problem. That also lets a
parameter study vary the setting that another one needs, and lets every saved learner load.
"""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling.errors import SterlingError
from sterling.functions import Network
from sterling.functions.features import bounds_from, is_bounded
from sterling.models.log import Log
from sterling.policies.schedules import Decay, Visits
from sterling.spaces import Labels, Space

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

log = logging.getLogger("sterling")

_GIVEN_TO_ALL = ("discount", "context")
"""What every agent of a comparison gets alike."""


class Unused(NamedTuple):
    """An argument that would have no effect, with the reason and the fix."""

    owner: str
    """The class or the verb that was given the argument."""
    name: str
    value: object
    because: str
    fix: str
    refused: bool = True
    """False where a sound program may well give the argument, which then gets only a warning.
    One that loops over trace_decay from 0 gives `trace` every time.
    """

    def __str__(self) -> str:
        verb = "cannot use" if self.refused else "does not use"
        argument = f"{self.name}={self.value!r:.80}"
        return f"{self.owner} {verb} {argument}, because {self.because}. {self.fix}"


def report(found: Iterable[Unused]) -> None:
    """Raise for the first argument that is refused, or else warn once about each."""
    arguments = list(found)
    for argument in arguments:
        if argument.refused:
            raise SterlingError(str(argument))
    for message in dict.fromkeys(map(str, arguments)):
        log.warning("%s", message)


def changed_settings(settings: "DataclassInstance") -> dict[str, object]:
    """The fields of a dataclass that differ from their defaults."""
    changed = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        is_comparable = isinstance(value, Real | str | Decay | Visits)
        if not (value is field.default or (is_comparable and value == field.default)):
            changed[field.name] = value
    return changed


def if_changed(
    settings: "DataclassInstance", *names: str, because: str, fix: str, refused: bool = True
) -> Iterator[Unused]:
    """Those of the named settings that the user has changed. A default is never objected to."""
    changed = changed_settings(settings)
    for name in names:
        if name in changed:
            yield Unused(type(settings).__name__, name, changed[name], because, fix, refused)


def unused_exploration(agent: "DataclassInstance", *names: str) -> Iterator[Unused]:
    """On a log. These are not refused, because they take effect if the learner goes on live."""
    because = "the actions of a log are taken already"
    fix = "It matters only if the learner is then loaded to act."
    return if_changed(agent, *names, because=because, fix=fix, refused=False)


def unused_by_all(
    agents: Sequence["DataclassInstance"], found: Sequence[list[Unused]]
) -> Iterator[Unused]:
    """In a comparison, a setting that was changed has an effect if any one of the agents uses it.

    `found` lists what each agent does not use.
    """
    used: set[str] = set()
    for agent, own in zip(agents, found, strict=True):
        given = {*changed_settings(agent), *_GIVEN_TO_ALL}
        used |= given - {argument.name for argument in own}
    for own in found:
        yield from (argument for argument in own if argument.name not in used)


def unused_by_network(network: Network, states: Space) -> Iterator[Unused]:
    """The settings of a network that have no effect on these states."""
    yield from _unused_activation(network)
    yield from _unused_bounds(network, states)


def _unused_activation(network: Network) -> Iterator[Unused]:
    if network.activation != "relu" and network.module is not None:
        because = "a module has its own activations"
        yield Unused("Network", "activation", network.activation, because, "Leave it out.")
    elif network.activation != "relu" and not network.hidden:
        because = "it has no hidden layer"
        fix = "Give it one, or leave that out."
        yield Unused("Network", "activation", network.activation, because, fix, refused=False)


def _unused_bounds(network: Network, states: Space) -> Iterator[Unused]:
    bounds = {"low": network.low, "high": network.high}
    given = {name: bound for name, bound in bounds.items() if bound is not None}
    if isinstance(states, Labels):
        for name, bound in given.items():
            because = "a finite state goes in one-hot, and is not scaled"
            yield Unused("Network", name, bound, because, "Leave it out.")
    elif len(given) == 1:
        [(name, bound)] = given.items()
        own_low, own_high = states.bounds()
        low, high = bounds_from(network.low, network.high, own_low, own_high)
        new, own = (low, own_low) if name == "low" else (high, own_high)
        is_given = (new != own) & is_bounded(new, new)
        unscaled = np.flatnonzero(is_given & ~is_bounded(low, high))
        if len(unscaled):
            because = f"dimensions {unscaled.tolist()} are scaled only if they have both bounds"
            yield Unused("Network", name, bound, because, "Give both low= and high=.")


def unused_discount(owner: str, data: Log, discount: float | None) -> Iterator[Unused]:
    """A discount for a log of single steps suggests that its episodes were not recognized."""
    if data.is_bandit and discount not in (None, 0, 1):
        repeats = data.reading().get("repeats")
        hint = "" if repeats is None else f" ({repeats})"
        yield Unused(
            owner,
            "discount",
            discount,
            f"every episode of {data.name} has one step{hint}",
            "If its rows follow one another, name the episode column with columns= (--column). "
            "Otherwise leave out the discount.",
        )
