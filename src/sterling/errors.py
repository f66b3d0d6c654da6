"""The errors that Sterling raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class SterlingError(ValueError):
    """Bad input. The message names the place, the cause and the fix.

    Attributes
    ----------
    learner : Learner
        Only on an error that stopped training with `checkpoint=`, such as a full disk: the learner,
        which can be saved elsewhere.
    """

    learner: object


class Diverged(SterlingError):
    """Training stopped because the values were no longer finite.

    A step size that is too large is the usual cause. The last checkpoint is left as it was.
    """


def unknown(kind: str, name: object, known: Iterable[str]) -> SterlingError:
    """The error for a name that is not one of `known`, with the nearest one if there is any."""
    names = list(known)
    near = get_close_matches(str(name), names, n=1)
    advice = f"Did you mean {near[0]!r}? " if near else ""
    return SterlingError(f"Unknown {kind} {name!r}. {advice}Choose from: {', '.join(names)}.")


def missing_extra(what: str, package: str, extra: str, requirement: str) -> SterlingError:
    """The error for an optional package that is not installed."""
    return SterlingError(
        f"{what} needs {package}. Install it with `pip install '.[{extra}]'` in Sterling's clone, "
        f"or with `pip install '{requirement}'`."
    )
