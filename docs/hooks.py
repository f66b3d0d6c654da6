"""Fills the site's reference from the package's public names."""

import inspect

import sterling as sl
from sterling.training.docstrings import describe_settings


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
    if item is sl.Task:
        return f"{text}\n    options: {{inherited_members: true}}"
    if group_of(item) != "Agents" or item is sl.Agent:
        return text
    # mkdocstrings reads the source, where an agent's docstring has no Parameters section yet.
    rows = [
        f"| `{setting.name}` | `{setting.type}` | `{setting.default}` | {setting.description} |"
        for setting in describe_settings(item)
    ]
    header = "| setting | type | default | meaning |\n|---|---|---|---|"
    return "\n".join([text, "    options: {members: false}", "", header, *rows])


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference.md":
        return markdown
    items, sections = [getattr(sl, name) for name in sl.__all__], [markdown]
    for group in ("Functions", "Agents", "Classes", "The catalog"):
        sections += [f"## {group}", *(entry(item) for item in items if group_of(item) == group)]
    return "\n\n".join(sections)
