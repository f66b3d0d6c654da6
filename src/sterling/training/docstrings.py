"""Writes the Parameters section of an agent's docstring from the agent's settings."""

import dataclasses
import inspect
import re
import textwrap
from typing import NamedTuple

_SECTION_HEADING = re.compile(r"^\w[\w ]*\n-{3,}$", re.MULTILINE)
_MODULE_PREFIX = re.compile(r"\b(?:[A-Za-z_]\w*\.)+(?=\w)")
_LINE_WIDTH = 88


class SettingDoc(NamedTuple):
    """One setting, as `help()` and the reference show it."""

    name: str
    type: str
    default: str | None
    description: str


def describe_settings(agent: type) -> list[SettingDoc]:
    """The settings that an agent's constructor takes, the inherited ones included."""
    return [_describe(field) for field in dataclasses.fields(agent) if field.init]


def _describe(field: dataclasses.Field[object]) -> SettingDoc:
    annotation = field.type.__name__ if isinstance(field.type, type) else str(field.type)
    if "_SupportsArray" in annotation:
        annotation = "array_like"
    default = None if field.default is dataclasses.MISSING else repr(field.default)
    description = field.metadata.get("help", "")
    return SettingDoc(field.name, _MODULE_PREFIX.sub("", annotation), default, description)


class DocstringWithSettings:
    """A class's `__doc__` that is completed when it is read.

    It cannot be completed when the class is made, because `@dataclass` finds the fields later.
    """

    def __init__(self, written: str | None) -> None:
        self.written = written

    def __get__(self, instance: object, owner: type) -> str | None:
        settings = describe_settings(owner)
        text = inspect.cleandoc(self.written or "")
        if not settings or "Parameters\n---" in text:
            return self.written
        section = "\n".join(["Parameters", "----------", *map(_entry, settings)])
        heading = _SECTION_HEADING.search(text)
        split = heading.start() if heading else len(text)
        pieces = [text[:split].rstrip(), section, text[split:]]
        return "\n\n".join(piece for piece in pieces if piece)


def _entry(setting: SettingDoc) -> str:
    entry = f"{setting.name} : {setting.type}"
    if setting.default is not None:
        entry += f", default {setting.default}"
    if len(setting.description) > _LINE_WIDTH:
        lines = textwrap.wrap(setting.description, _LINE_WIDTH)
    else:
        lines = setting.description.splitlines()
    return "\n    ".join([entry, *lines])
