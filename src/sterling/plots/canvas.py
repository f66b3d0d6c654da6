"""Making and saving figures."""

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sterling.errors import SterlingError
from sterling.files import PICTURES, PathLike, atomic, suffix
from sterling.text import printable

BLUE = "#1f6fb2"
ORANGE = "#d9731a"
GRAY = "#8a8a8a"


class _NotebookFigure(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png")


def literal(label: object, max_length: int = 28) -> str:
    """A user's label as short text that Matplotlib will not read as math."""
    text = printable(label)
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return text.replace("$", r"\$")


def new_figure(title: str, size: tuple[float, float] = (7.5, 4.5)) -> tuple[Figure, Axes]:
    """A figure with one plot. `size` is its width and height in inches."""
    figure, [[axes]] = new_panels(title, size, rows=1, columns=1)
    return figure, axes


def new_panels(
    title: str, size: tuple[float, float], *, rows: int, columns: int, share_x: bool = False
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with a grid of plots, and their axes row by row."""
    figure = _NotebookFigure(figsize=size, dpi=130, layout="constrained")
    figure.suptitle(literal(title, 80))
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
