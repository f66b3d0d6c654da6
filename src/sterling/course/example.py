"""A worked example: a function whose docstring is its text, and whose body is its code."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import NamedTuple


class Example(NamedTuple):
    """The function takes `show`, a `Show`, and then its sizes, such as `runs`, with defaults."""

    function: Callable[..., None]
    title: str
    equations: tuple[str, ...]
    source: str
    quick: dict[str, int]

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def paragraphs(self) -> list[str]:
        return [" ".join(text.split()) for text in self.text.split("\n\n")]

    @property
    def text(self) -> str:
        return inspect.getdoc(self.function) or ""

    def sizes(self, quick: bool) -> dict[str, int]:
        _, *sizes = inspect.signature(self.function).parameters.values()
        return {size.name: size.default for size in sizes} | (self.quick if quick else {})

    def code(self, quick: bool) -> tuple[str, str]:
        """The work, which ends at the first empty line, and how it is shown."""
        lines, definition = self._parsed()
        first = definition.body[0].end_lineno or 0
        last = lines.index("\n", first)
        sizes = "".join(f"{name} = {size:_}\n" for name, size in self.sizes(quick).items())
        work, showing = (
            textwrap.dedent("".join(part)).strip() for part in (lines[first:last], lines[last:])
        )
        return sizes + work, showing

    def _parsed(self) -> tuple[list[str], ast.FunctionDef]:
        lines = inspect.getsourcelines(self.function)[0]
        definition = ast.parse("".join(lines)).body[0]
        assert isinstance(definition, ast.FunctionDef)
        return lines, definition


def example(
    title: str, *equations: str, source: str, **quick: int
) -> Callable[[Callable[..., None]], Example]:
    """Equations are in Matplotlib's subset of TeX. `quick` holds the sizes of a quick run."""
    return lambda function: Example(function, title, equations, source, quick)
