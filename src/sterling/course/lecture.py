"""What a lecture is made of: examples, each with text, equations and code.

A lecture's module builds one `Lecture` from top to bottom. The page and the notebooks are both
written from it. Text is Markdown.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

Setting: TypeAlias = int | float

CHECKS = "checks"
"""The parameter through which a demo's function is given its `Checks`."""

_END_OF_SHOWN_CODE = "# Known results."

IMPORTS = {
    "plt": "import matplotlib.pyplot as plt",
    "np": "import numpy as np",
    "sl": "import sterling as sl",
}
"""All that the shown code may import, by the name that it uses."""


class Text(NamedTuple):
    markdown: str


class Correction(NamedTuple):
    """Says where a published figure is wrong or inexact."""

    markdown: str


class Equation(NamedTuple):
    label: str
    tex: str
    """In Matplotlib's subset of TeX."""
    spoken: str
    """What a screen reader says."""


class Slider(NamedTuple):
    """A parameter of a demo, and the values for which the demo is run."""

    parameter: str
    label: str
    values: Sequence[Setting]


class Code(NamedTuple):
    """A program that runs as it stands."""

    imports: str
    settings: Mapping[str, Setting]
    body: str

    def __str__(self) -> str:
        settings = "\n".join(f"{name} = {literal(value)}" for name, value in self.settings.items())
        return "\n\n".join(filter(None, [self.imports, settings, self.body]))


@dataclass(frozen=True)
class Demo:
    """A function that prints and draws. Its docstring is the caption, and its body is the code.

    Its parameters are shown as assignments above the body. What follows the comment
    "# Known results." is not shown: it compares what was computed with what is known.
    """

    function: Callable[..., None]
    slider: Slider | None
    quick: Mapping[str, Setting]
    """The parameters that are smaller in a quick edition."""

    @property
    def caption(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def takes_checks(self) -> bool:
        return CHECKS in inspect.signature(self.function).parameters

    def code(self, quick: bool) -> Code:
        parameters = inspect.signature(self.function).parameters
        settings = {name: one.default for name, one in parameters.items() if name != CHECKS}
        if quick:
            settings |= self.quick
        source = inspect.getsource(self.function)
        [definition] = ast.parse(source).body
        assert isinstance(definition, ast.FunctionDef)
        after_caption = source.splitlines(keepends=True)[definition.body[0].end_lineno :]
        shown, _, _ = "".join(after_caption).partition(_END_OF_SHOWN_CODE)
        body = textwrap.dedent(shown).strip()
        used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
        imports = "\n".join(line for name, line in IMPORTS.items() if name in used)
        return Code(imports, settings, body)


Part: TypeAlias = Text | Correction | Equation | Demo


@dataclass
class Example:
    """A worked example. Its methods add its parts, in order."""

    name: str
    """Its anchor on the page."""
    title: str
    methods: str
    """The algorithms or the ideas that it shows, for the contents."""
    source: str
    parts: list[Part] = field(default_factory=list)

    def text(self, markdown: str) -> None:
        self.parts.append(Text(inspect.cleandoc(markdown)))

    def correction(self, markdown: str) -> None:
        self.parts.append(Correction(inspect.cleandoc(markdown)))

    def equation(self, label: str, tex: str, spoken: str) -> None:
        self.parts.append(Equation(label, tex, spoken))

    def demo(
        self, slider: Slider | None = None, **quick: Setting
    ) -> Callable[[Callable[..., None]], None]:
        """A decorator that adds its function as a `Demo`."""
        return lambda function: self.parts.append(Demo(function, slider, quick))

    @property
    def demos(self) -> list[Demo]:
        return [part for part in self.parts if isinstance(part, Demo)]


@dataclass
class Lecture:
    number: int
    title: str
    question: str
    answer: str
    """The lecture in a paragraph."""
    terms: Mapping[str, str]
    examples: list[Example] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.answer = inspect.cleandoc(self.answer)

    def example(self, name: str, title: str, *, methods: str, source: str) -> Example:
        self.examples.append(Example(name, title, methods, source))
        return self.examples[-1]


def literal(value: Setting) -> str:
    """A number as Python code."""
    return f"{value:_}"
