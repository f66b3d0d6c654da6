"""What an example shows: figures, and computed results beside the known ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sterling.course.drawing import as_svg


class Mark(NamedTuple):
    what: str
    known: str
    computed: str
    passed: bool


class Slider(NamedTuple):
    name: str
    labels: list[str]
    pictures: list[str]


@dataclass
class Show:
    pictures: list[str] = field(default_factory=list)
    sliders: list[Slider] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)

    def figure(self, figure: Figure) -> None:
        self.pictures.append(as_svg(figure))

    def slider(self, name: str, frames: Iterable[tuple[int, Figure]]) -> None:
        labels, pictures = zip(*((f"{n:,}", as_svg(figure)) for n, figure in frames), strict=True)
        self.sliders.append(Slider(name, list(labels), list(pictures)))

    def near(self, what: str, computed: Any, known: Any, within: Any = 1.1e-6) -> None:
        """Numbers are written to the digits that `within` leaves some meaning."""
        computed, known, within = (np.asarray(x, float) for x in (computed, known, within))
        passed = computed.size == known.size and (np.abs(computed - known) <= within).all()
        digits = int(np.clip(np.ceil(-np.log10(within.min())) + 1, 0, 6))
        margin = f" (± {_written(within, digits)})" if within.max() > 2e-4 else ""
        texts = _written(known, 6) + margin, _written(computed, digits)
        self.marks.append(Mark(what, *texts, bool(passed)))

    def simulated(self, what: str, computed: Any, known: Any, deviation: Any, runs: int) -> None:
        """Four standard errors, and 0.3 of one run's `deviation` for the known mean's own error."""
        self.near(what, computed, known, np.multiply(deviation, 4 / runs**0.5 + 0.3))

    def between(self, what: str, computed: float, low: float, high: float) -> None:
        least, most = _written(low, 6), _written(high, 6)
        known = f"at least {least}" if high == np.inf else f"{least} to {most}"
        known = f"at most {most}" if low == -np.inf else known
        self.marks.append(Mark(what, known, _written(computed, 4), bool(low <= computed <= high)))

    def same(self, what: str, computed: Any, known: Any) -> None:
        found, wanted = (np.ravel(np.array(x, object)).tolist() for x in (computed, known))
        texts = (", ".join(map(str, items)).replace("-", "−") for items in (wanted, found))
        self.marks.append(Mark(what, next(texts), next(texts), found == wanted))

    def correction(self, text: str) -> None:
        """Says where a published figure is wrong."""
        self.corrections.append(text)


def _written(numbers: Any, digits: int) -> str:
    rounded = np.ravel(numbers).round(digits) + 0.0
    texts = (np.format_float_positional(x, digits, trim="-") for x in rounded)
    return ", ".join(texts).replace("-", "−")
