"""What an example shows: figures, and computed results beside the known ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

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

    def near(
        self, what: str, computed: ArrayLike, known: ArrayLike, within: ArrayLike = 1.1e-6
    ) -> None:
        """Numbers are written to the digits that `within` leaves some meaning."""
        found, wanted, margin = (np.asarray(x, float) for x in (computed, known, within))
        passed = found.size == wanted.size and (np.abs(found - wanted) <= margin).all()
        digits = int(np.clip(np.ceil(-np.log10(margin.min())) + 1, 0, 6))
        known_text = _written(wanted, 6)
        if margin.max() > 2e-4:
            known_text += f" (± {_written(margin, digits)})"
        self.marks.append(Mark(what, known_text, _written(found, digits), bool(passed)))

    def simulated(
        self, what: str, computed: ArrayLike, known: ArrayLike, deviation: ArrayLike, runs: int
    ) -> None:
        """Four standard errors, and 0.3 of one run's `deviation` for the known mean's own error."""
        self.near(what, computed, known, np.multiply(deviation, 4 / runs**0.5 + 0.3))

    def between(self, what: str, computed: float, low: float, high: float) -> None:
        least, most = _written(low, 6), _written(high, 6)
        if low == -np.inf:
            known = f"at most {most}"
        elif high == np.inf:
            known = f"at least {least}"
        else:
            known = f"{least} to {most}"
        self.marks.append(Mark(what, known, _written(computed, 4), bool(low <= computed <= high)))

    def same(self, what: str, computed: object, known: object) -> None:
        found, wanted = (np.ravel(np.array(x, object)).tolist() for x in (computed, known))
        texts = (", ".join(map(str, items)).replace("-", "−") for items in (wanted, found))
        self.marks.append(Mark(what, next(texts), next(texts), found == wanted))

    def correction(self, text: str) -> None:
        """Says where a published figure is wrong."""
        self.corrections.append(text)


def _written(numbers: ArrayLike, digits: int) -> str:
    rounded = np.ravel(numbers).round(digits) + 0.0
    texts = (np.format_float_positional(x, digits, trim="-") for x in rounded)
    return ", ".join(texts).replace("-", "−")
