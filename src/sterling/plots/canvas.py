"""Making and saving figures."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias, cast

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from numpy.typing import ArrayLike

from sterling import checks
from sterling.errors import SterlingError
from sterling.files import PICTURES, PathLike, atomic, suffix
from sterling.text import printable

BLUE = "#1f6fb2"
ORANGE = "#d9731a"
GRAY = "#8a8a8a"


WIDTH = 6.4
"""Of a figure with one plot, in inches. It is Matplotlib's default, and is legible on a phone."""

_HANDLE_WIDTH = 4.3
_CHARACTER_WIDTH = 0.56
_ROW_HEIGHT = 1.6
"""These three size a legend, in multiples of its font size."""

Limits: TypeAlias = tuple[float, float] | None
"""The ends of an axis or of a color scale, if the user has fixed them."""


class _StandaloneFigure(Figure):
    """A figure that needs no display, and that pyplot knows nothing of until it is shown."""

    def show(self, warn: bool = True) -> None:
        """Show the figure as `pyplot.show` does: in a window, or below a notebook's cell."""
        from matplotlib import pyplot

        def this_figure(**_: object) -> Figure:
            return self

        if not (self.canvas.manager and pyplot.fignum_exists(self.canvas.manager.num)):
            pyplot.figure(FigureClass=cast(type[Figure], this_figure))
        pyplot.show()

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png")


def literal(label: object, max_length: int = 28) -> str:
    """A user's label as short text that Matplotlib will not read as math."""
    text = printable(label)
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return text.replace("$", r"\$")


def checked_limits(limits: object) -> Limits:
    """A user's `limits=`."""
    if limits is None:
        return None
    ends = checks.floats("limits", limits)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise SterlingError(f"limits must be two numbers, the lower first, not {limits!r:.80}.")
    return float(ends[0]), float(ends[1])


def beyond(values: ArrayLike, limits: Limits) -> Literal["neither", "min", "max", "both"]:
    """The ends of a color bar that get a point, because some values lie past them."""
    low, high = limits or (-np.inf, np.inf)
    if np.less(values, low).any():
        return "both" if np.greater(values, high).any() else "min"
    return "max" if np.greater(values, high).any() else "neither"


def signed(text: str) -> str:
    """A number's text with a true minus sign, as on the axes."""
    return text.replace("-", "−")


def value_text(value: float) -> str:
    """A value in at most five characters, unless it is very large or very small."""
    digits = 2 if -1 < value < 0 else 3
    return signed(f"{value:.0f}" if 1_000 <= abs(value) < 1e5 else f"{value + 0.0:.{digits}g}")


def amount_text(amount: float, sign: str = "") -> str:
    """An amount where there is room, with thousands in full. `sign` is as in a format."""
    if amount == 0:
        return "0"
    return signed(f"{amount:{sign},.0f}" if 1_000 <= abs(amount) < 1e10 else f"{amount:{sign}.3g}")


def legend_below(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Put a legend under the plots, in as many columns as fit, and make the figure taller."""
    font_size = FontProperties(size=rcParams["legend.fontsize"]).get_size_in_points() / 72
    column_width = font_size * (_HANDLE_WIDTH + _CHARACTER_WIDTH * max(map(len, labels)))
    columns = int(np.clip(figure.get_figwidth() // column_width, 1, len(labels)))
    rows = math.ceil(len(labels) / columns)
    columns = math.ceil(len(labels) / rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    figure.set_figheight(figure.get_figheight() + rows * _ROW_HEIGHT * font_size)


def new_figure(title: str, size: tuple[float, float] = (WIDTH, 4.2)) -> tuple[Figure, Axes]:
    """A figure with one plot. `size` is its width and height in inches."""
    figure, [[axes]] = new_panels(title, size, rows=1, columns=1)
    return figure, axes


def new_panels(
    title: str, size: tuple[float, float], *, rows: int, columns: int, share_x: bool = False
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with a grid of plots, and their axes row by row."""
    figure = _StandaloneFigure(figsize=size, dpi=130, layout="constrained")
    figure.suptitle(literal(title, 100), wrap=True)
    grid = figure.subplots(rows, columns, sharex=share_x, squeeze=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid.tolist()


def check_picture(path: PathLike) -> None:
    """Refuse a path whose ending is not that of a picture."""
    if Path(str(path)).suffix.lower() not in PICTURES:
        raise SterlingError(f"{path}: a picture's name must end in .png, .pdf, .svg or .jpg.")


def saved(figure: Figure, path: PathLike | None) -> Figure:
    """The figure, after writing it to `path` if there is one."""
    if path is not None:
        check_picture(path)
        # Pillow does not notice a short write to a file, so the picture is made in memory.
        picture = _rendered(figure, suffix(path).removeprefix("."))
        with atomic(path) as file:
            file.write(picture)
    return figure


def _rendered(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format)
    return buffer.getvalue()
