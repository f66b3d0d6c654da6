"""Fills the site's reference from the package's public names."""

import dataclasses
import inspect

import sterling as sl


def group_of(item):
    if inspect.isfunction(item):
        return "Functions"
    if inspect.isclass(item):
        return "Agents" if issubclass(item, sl.Agent) else "Classes"
    return "The catalog"


def entry(item):
    if inspect.ismodule(item):
        return f"::: {item.__name__}"
    text = f"::: {item.__module__}.{item.__name__}"
    if group_of(item) != "Agents" or item is sl.Agent:
        return text
    rows = [
        f"| `{field.name}` | `{field.default!r}` | {field.metadata['help']} |"
        for field in dataclasses.fields(item)
        if "help" in field.metadata
    ]
    header = "| setting | default | meaning |\n|---|---|---|"
    return "\n".join([text, "    options: {members: false}", "", header, *rows])


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference.md":
        return markdown
    items, sections = [getattr(sl, name) for name in sl.__all__], [markdown]
    for group in ("Functions", "Agents", "Classes", "The catalog"):
        sections += [f"## {group}", *(entry(item) for item in items if group_of(item) == group)]
    return "\n\n".join(sections)
