"""Figures and equations as SVG elements, which take the page's colors in light and dark."""

import html
import io
import itertools
import re
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_INK = "#010203"
_PAPER = "#fefdfc"
"""These two stand for the colors of the page's text and background."""

_INKED = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")

STYLE: Any = {
    "font.size": 12,
    "figure.titlesize": 13,
    "axes.titlesize": 13,
    "figure.figsize": (6.4, 4.2),
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.facecolor": _PAPER,
    "grid.color": "#8a8a8a",
    "svg.fonttype": "none",
    "svg.hashsalt": "sterling",
} | dict.fromkeys(_INKED, _INK)
"""Matplotlib's settings for the page. The text is large enough to be read on a phone."""

_NARROWEST = 0.62
"""The share of its size below which a wide figure scrolls rather than shrinks."""

_TYPESETTING = {"'": "′", "_*": "_{∗}", r"^\top": r"^{\!\top\!}", r"\frac": r"\dfrac"}
"""Matplotlib sets these too small or too far apart, unless they are written otherwise."""

_COORDINATES = re.compile(r'(?<= )(?:d|x|y|x1|x2|y1|y2)="[^"]*"')
_serial = itertools.count()


def figure_element(figure: Figure) -> str:
    """Its spoken label is its title, and what its axes or its labels say."""
    axes = figure.axes[0]
    titles = [figure.get_suptitle() or axes.get_title()]
    if not axes.axison:
        labels = (" ".join(text.get_text().split()) for text in axes.texts)
        titles.append(f"a diagram that reads {'; '.join(filter(None, labels))}")
    elif axes.images:
        titles.append(f"a map by {axes.get_ylabel()} and {axes.get_xlabel()}")
    elif len(axes.get_xticks()):
        titles.append(f"{axes.get_ylabel()} against {axes.get_xlabel()}")
    narrowest = round(_NARROWEST * 72 * figure.get_figwidth())
    return _element(figure, ": ".join(titles), f'style="min-width: {narrowest}px"')


def equation_element(tex: str, spoken: str) -> str:
    for usual, better in _TYPESETTING.items():
        tex = tex.replace(usual, better)
    settings: Any = {"svg.fonttype": "path", "mathtext.fontset": "stix", "svg.hashsalt": "sterling"}
    with matplotlib.rc_context(settings):
        figure = Figure()
        figure.text(0, 0, f"${tex}$", size=15, color=_INK)
        return _element(figure, spoken, "", bbox_inches="tight", pad_inches=0.03)


def _element(figure: Figure, label: str, attributes: str, **options: Any) -> str:
    """An element for a page that holds many, so it is made small, and its ids unique."""
    text = io.StringIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", transparent=True, metadata=unsigned, **options)
    svg = text.getvalue()
    svg = re.sub(r"\s+", " ", svg[svg.index("<svg") :]).replace("> <", "><")
    svg = re.sub(r"<defs><style.*?</defs>|<!--.*?-->", "", svg)
    svg = re.sub(r'<g id="[\w.]+">', "<g>", svg)
    svg = re.sub(r"font-family: 'DejaVu Sans'[^;\"]*;? ?", "", svg)  # The page sets it once.
    svg = _COORDINATES.sub(lambda found: re.sub(r"(\.\d\d)\d+", r"\1", found[0]), svg)
    svg = re.sub(r'(id="|url\(#|href="#)', rf"\1s{next(_serial)}-", svg)
    svg = svg.replace("<svg", f'<svg role="img" aria-label="{html.escape(label)}" {attributes}', 1)
    return svg.replace(_INK, "currentColor").replace(_PAPER, "var(--paper)")
