"""Making and saving figures."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, suffix
from sterling.text import printable

BLUE, ORANGE, GRAY = "#1f6fb2", "#d9731a", "#8a8a8a"


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def literal(label: object, most: int = 28) -> str:
    text = printable(label)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def new_figure(
    title: str, size: tuple[float, float] = (7.5, 4.5), **grid: Any
) -> tuple[Figure, Any]:
    figure = _Figure(figsize=size, dpi=130, layout="constrained")
    figure.suptitle(literal(title, 80))
    axes = figure.subplots(**grid)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def check_picture(path: PathLike) -> None:
    if Path(str(path)).suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        raise SterlingError(f"{path}: a picture's name must end in .png, .pdf, .svg or .jpg.")


def saved(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        check_picture(path)
        # Pillow does not notice a short write to a file, so the picture is made in memory.
        figure.savefig(picture := io.BytesIO(), format=suffix(path)[1:])
        with atomic(path) as file:
            file.write(picture.getvalue())
    return figure
