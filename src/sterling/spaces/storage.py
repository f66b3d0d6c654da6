"""Finite spaces to and from JSON."""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from sterling.spaces.labels import Labels
from sterling.spaces.structured import Product


def describe(labels: Labels) -> dict[str, Any]:
    """A label that JSON cannot hold is kept as its text, by which it still matches."""
    if isinstance(labels, Product):
        return {"product": [[r.start, r.stop] for r in labels.ranges], "layout": labels.layout}
    if isinstance(labels.items, range):
        return {"range": [labels.items.start, labels.items.stop, labels.items.step]}
    return {"labels": [_to_json(label) for label in labels], "fields": labels.fields}


def restore(description: dict[str, Any]) -> Labels:
    if "product" in description:
        return Product([range(*r) for r in description["product"]], description["layout"])
    if "range" in description:
        return Labels(range(*description["range"]))
    items = [_from_json(label) for label in description["labels"]]
    return with_fields(items, description["fields"]) if description["fields"] else Labels(items)


def with_fields(rows: Any, fields: list[str]) -> Labels:
    """Labels that are NamedTuples, each equal to the plain tuple of its row."""
    state: Any = namedtuple("State", fields, rename=True)  # type: ignore[misc]
    return Labels([state._make(row) for row in rows])


def _to_json(label: Any) -> Any:
    if isinstance(label, tuple):
        return [_to_json(item) for item in label]
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and not math.isfinite(label):
        return {"float": str(label)}
    return label if label is None or isinstance(label, str | int | float) else str(label)


def _from_json(label: Any) -> Any:
    if isinstance(label, dict):
        return float(label["float"])
    return tuple(map(_from_json, label)) if isinstance(label, list) else label
