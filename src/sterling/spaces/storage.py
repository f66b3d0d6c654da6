"""Finite spaces to and from JSON."""

from collections import namedtuple
from typing import Any

from sterling.spaces.labels import Labels, as_json, plain
from sterling.spaces.structured import Product


def describe(labels: Labels) -> dict[str, Any]:
    """A label that JSON cannot hold is kept as its text, by which it still matches."""
    if isinstance(labels, Product):
        return {"product": [[r.start, r.stop] for r in labels.ranges], "layout": labels.layout}
    if isinstance(labels.items, range):
        return {"range": [labels.items.start, labels.items.stop, labels.items.step]}
    return {"labels": list(map(as_json, labels)), "fields": labels.fields}


def restore(description: dict[str, Any]) -> Labels:
    if "product" in description:
        return Product([range(*r) for r in description["product"]], description["layout"])
    if "range" in description:
        return Labels(range(*description["range"]))
    items = list(map(plain, description["labels"]))
    return with_fields(items, description["fields"]) if description["fields"] else Labels(items)


def with_fields(rows: Any, fields: list[str]) -> Labels:
    """Labels that are NamedTuples, each equal to the plain tuple of its row."""
    state: Any = namedtuple("State", fields, rename=True)  # type: ignore[misc]
    return Labels([state._make(row) for row in rows])
