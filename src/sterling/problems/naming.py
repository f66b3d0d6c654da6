"""What every problem of the catalog has in common."""

import functools
from collections.abc import Callable, Collection, Mapping
from inspect import signature
from typing import ParamSpec, TypeAlias, TypeVar

import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.from_function import MAX_STATES

P = ParamSpec("P")
M = TypeVar("M", bound=MDP)
S = TypeVar("S")

Outcomes: TypeAlias = list[tuple[float, S, float]]
"""The probability, the next state and the reward of each outcome."""

EndingOutcomes: TypeAlias = list[tuple[float, S, float, bool]]
"""The same, with whether the outcome ends the episode."""

_STATE_BYTES, _OUTCOME_BYTES = 200, 85
"""The peak while a model is built, as measured on the catalog's with about 2,000,000 outcomes."""


def catalog_name(maker: Callable[..., object]) -> str:
    return maker.__name__.replace("_", "-")


def named(maker: Callable[P, M]) -> Callable[P, M]:
    """Check that parameters are of the same kind as their defaults, and name the model."""

    @functools.wraps(maker)
    def make(*args: P.args, **kwargs: P.kwargs) -> M:
        for name, value in signature(maker).bind_partial(*args, **kwargs).arguments.items():
            _check_like(name, value, signature(maker).parameters[name].default)
        return maker(*args, **kwargs)._with(name=catalog_name(maker))

    return make


def check_size(states: int, outcomes: float, advice: str) -> None:
    """Refuse a model that `MDP.from_function` could not finish building, before it starts."""
    size = _STATE_BYTES * states + _OUTCOME_BYTES * outcomes
    checks.fits_in_memory("This model", size, advice)
    if states > MAX_STATES:
        raise SterlingError(
            f"This model would have {states:,} states, and a problem of the catalog has at most "
            f"{MAX_STATES:,}. {advice}"
        )


def _check_like(name: str, value: object, default: object) -> None:
    if isinstance(default, bool):
        checks.flag(name, value)
    elif type(default) in (int, float) and not (name == "discount" and value is None):
        checks.number(name, value)
    elif isinstance(default, tuple | Mapping):
        items = _items_like(value, default)
        if not items:
            raise SterlingError(f"{name} must be like {default!r}, not {value!r}.")
        for item in items:
            checks.number(f"Each of {name}", item)


def _items_like(value: object, default: object) -> list[object]:
    """A mapping's values or a flat collection's items, if it is the same kind as the default."""
    if isinstance(default, Mapping):
        return list(value.values()) if isinstance(value, Mapping) else []
    if isinstance(value, Mapping | str) or not isinstance(value, Collection):
        return []
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return []
    items = list(value)
    return [] if np.asarray(value, object).ndim > 1 else items
