"""Computed results beside the known ones. Each number is a check of its own, with a label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_EXACT = 1.1e-6
"""Known values have six decimals."""

_VISIBLE_MARGIN = 2e-4


class Check(NamedTuple):
    topic: str
    case: str
    """Which of the topic's numbers this is, or "" if it has only one."""
    known: str
    computed: str
    passed: bool

    @property
    def what(self) -> str:
        return f"{self.topic}: {self.case}" if self.case else self.topic


@dataclass
class Checks:
    """The checks of one example. What is `known` is one value, or a dict from labels to values."""

    made: list[Check] = field(default_factory=list)

    def near(
        self,
        topic: str,
        computed: ArrayLike,
        known: float | Mapping[str, float],
        within: ArrayLike = _EXACT,
    ) -> None:
        """Numbers are written to the digits that `within` leaves some meaning."""
        cases = known if isinstance(known, Mapping) else {"": known}
        found = np.ravel(np.asarray(computed, float))
        margins = np.broadcast_to(np.asarray(within, float), len(cases))
        for (case, wanted), value, margin in zip(cases.items(), found, margins, strict=True):
            digits = int(np.clip(np.ceil(-np.log10(margin)) + 1, 0, 6))
            known_text = _written(wanted, 6)
            if margin > _VISIBLE_MARGIN:
                known_text += f" ± {_written(margin, digits)}"
            passed = bool(abs(value - wanted) <= margin)
            self.made.append(Check(topic, case, known_text, _written(value, digits), passed))

    def simulated(
        self,
        topic: str,
        computed: ArrayLike,
        known: float | Mapping[str, float],
        deviation: ArrayLike,
        runs: int,
    ) -> None:
        """Four standard errors, and 0.3 of one run's `deviation` for the known mean's own error."""
        self.near(topic, computed, known, np.multiply(deviation, 4 / runs**0.5 + 0.3))

    def between(self, topic: str, computed: float, low: float, high: float) -> None:
        if high == np.inf:
            known = f"at least {_written(low, 2)}"
        else:
            known = f"{_written(low, 2)} to {_written(high, 2)}"
        passed = bool(low <= computed <= high)
        self.made.append(Check(topic, "", known, _written(computed, 4), passed))

    def same(self, topic: str, computed: object, known: object) -> None:
        """A list is one answer, such as all the best actions, and is compared as text."""
        if isinstance(known, Mapping):
            assert isinstance(computed, Iterable)
            rows = list(zip(known, known.values(), computed, strict=True))
        else:
            rows = [("", known, computed)]
        for case, wanted, found in rows:
            texts = _listed(wanted), _listed(found)
            self.made.append(Check(topic, case, *texts, passed=texts[0] == texts[1]))


def _written(number: float, digits: int) -> str:
    rounded = round(float(number), digits) + 0.0
    return np.format_float_positional(rounded, digits, trim="-").replace("-", "−")


def _listed(items: object) -> str:
    return ", ".join(map(str, np.ravel(np.array(items, object)).tolist()))
