"""The instances of the Quantitative Verification Benchmark Set, which lie beside the checkout."""

import json
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "qvbs"

RELATIVE_ERROR = 1e-6


def instances():
    """By name. Each has its `file`, `constants`, `property`, `reference` and `storm_method`.

    That is the fastest of Storm's sound methods, or None if none of them finishes.
    """
    listed = FOLDER / "instances.json"
    found = json.loads(listed.read_text("utf-8")) if listed.exists() else []
    return {_name_of(instance): instance for instance in found}


def _name_of(instance):
    parts = Path(instance["file"]).stem, instance["constants"], instance["property"]
    return " ".join(filter(None, parts))


def constants_of(instance):
    """A dict, from text such as "N=20,reset=false"."""
    pairs = (item.split("=") for item in instance["constants"].split(",") if item)
    return {name: json.loads(value) for name, value in pairs}
