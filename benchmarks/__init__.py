"""Measurements of Sterling's speed and of the quality of its answers."""

STUDIES = {
    "survey": "benchmarks.speed.survey",
    "reaching": "benchmarks.quality.reaching",
    "memory": "benchmarks.quality.memory",
    "unseen": "benchmarks.quality.unseen",
    "exploration": "benchmarks.quality.exploration",
    "tables": "benchmarks.quality.tables",
    "intervals": "benchmarks.quality.intervals",
    "assumptions": "benchmarks.quality.assumptions",
    "rules": "benchmarks.quality.rules",
    "simple-rules": "benchmarks.quality.simple_rules",
    "planning": "benchmarks.quality.planning",
    "alpha-zero": "benchmarks.quality.alpha_zero",
    "match": "benchmarks.quality.match",
    "tree-strap": "benchmarks.quality.tree_strap",
}
"""Each has a `main(arguments)`."""

STUDIES_WITH_PEERS = {"rules"}
