"""Each lecture as a Jupyter notebook, with the text and the code of the page."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from sterling.course.lecture import Correction, Demo, Equation, Lecture, Part, Text, literal
from sterling.errors import SterlingError
from sterling.files import atomic, check_writable

_INSTRUCTIONS = (
    "Each cell runs by itself, and prints and draws its result. To install Sterling, run "
    "`pip install .` in its source folder. The first run of a method takes some seconds longer, "
    "because it is compiled."
)

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def write_notebooks(lectures: Sequence[Lecture], folder: Path, quick: bool) -> list[Path]:
    """A notebook that differs from the new one may hold someone's work, so it is not replaced."""
    notebooks = {
        folder / f"lecture-{lecture.number:02}.ipynb": _notebook(lecture, quick)
        for lecture in lectures
    }
    for path, content in notebooks.items():
        check_writable(path)
        if path.exists() and path.read_bytes() != content:
            raise SterlingError(
                f"{path} differs from the notebook that would replace it, and may hold your work. "
                "Move it away, or choose another folder with --out."
            )
    for path, content in notebooks.items():
        with atomic(path) as file:
            file.write(content)
    return list(notebooks)


def _notebook(lecture: Lecture, quick: bool) -> bytes:
    """In version 4.5 of Jupyter's format."""
    cells = [{"id": f"cell-{index}", **cell} for index, cell in enumerate(_cells(lecture, quick))]
    metadata = {"kernelspec": _KERNEL, "language_info": {"name": "python"}}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode() + b"\n"


def _cells(lecture: Lecture, quick: bool) -> Iterator[dict[str, object]]:
    terms = "\n".join(f"- **{term}.** {meaning}" for term, meaning in lecture.terms.items())
    title = f"# Lecture {lecture.number}: {lecture.title}"
    yield _markdown(title, f"**{lecture.question}**", lecture.answer, terms, _INSTRUCTIONS)
    for example in lecture.examples:
        yield _markdown(f"## {example.title}", f"*{example.methods}. {example.source}.*")
        for part in example.parts:
            yield from _cells_of(part, quick)


def _cells_of(part: Part, quick: bool) -> Iterator[dict[str, object]]:
    match part:
        case Text():
            yield _markdown(part.markdown)
        case Correction():
            yield _markdown(f"> **The published figure.** {part.markdown}")
        case Equation():
            yield _markdown(f"{part.label}:", f"$${part.tex}$$")
        case Demo():
            source = str(part.code(quick)).splitlines(keepends=True)
            unrun: dict[str, object] = {"metadata": {}, "execution_count": None, "outputs": []}
            yield {"cell_type": "code", "source": source, **unrun}
            paragraphs = [part.caption]
            if part.slider is not None:
                values = ", ".join(map(literal, part.slider.values))
                paragraphs.append(
                    f"Change `{part.slider.parameter}`, and run the cell again. Try {values}."
                )
            yield _markdown(*paragraphs)


def _markdown(*paragraphs: str) -> dict[str, object]:
    source = "\n\n".join(paragraphs).splitlines(keepends=True)
    return {"cell_type": "markdown", "metadata": {}, "source": source}
