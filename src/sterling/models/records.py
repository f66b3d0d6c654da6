"""Changed copies of the frozen dataclasses that a model is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")


def replaced(record: Record, **changes: object) -> Record:
    """As `dataclasses.replace`, for a class whose `__init__` does nothing but set its fields.

    That function takes several times as long, which adds up to a fifth of a small model's build.
    """
    fields = record.__dataclass_fields__
    assert changes.keys() <= fields.keys()
    values = record.__dict__ | changes
    if len(values) > len(fields):  # Cached properties are worked out again.
        for name in values.keys() - fields.keys():
            del values[name]
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", values)
    return copy
