"""The limits that users put on measures."""

from collections.abc import Mapping
from typing import NamedTuple

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.spaces.alignment import is_series


class Limit(NamedTuple):
    measure: str
    sign: float
    """It is 1 for at least the bound, and -1 for at most."""
    bound: float

    @property
    def relation(self) -> str:
        return "at least" if self.sign > 0 else "at most"

    def slack(self, total: float) -> float:
        """By how much a total keeps within the limit."""
        return self.sign * (total - self.bound)

    def __str__(self) -> str:
        return f"{self.measure} {self.relation} {self.bound:.12g}"


def limits_of(model: MDP, at_most: object, at_least: object) -> list[Limit]:
    """From the arguments of `solve`, either of which may be None."""
    limits = []
    for argument, sign, given in [("at_most", -1.0, at_most), ("at_least", 1.0, at_least)]:
        if given is None:
            continue
        if not (isinstance(given, Mapping) or is_series(given)):
            raise SterlingError(
                f"{argument} must give a limit for each measure, as in {{'repairs': 0.1}}, not "
                f"{given!r:.80}."
            )
        for name, bound in given.items():
            measure = checks.choice("measure", name, model.measures)
            limits.append(Limit(measure, sign, checks.number(f"The limit on {name}", bound)))
    return limits
