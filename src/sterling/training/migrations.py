"""Reading a learner that was saved in format 1.

A checkpoint names each array by its path through the fields of the rule, such as
`agent.rule.q.weights`. To rename a field that holds arrays, or parts with arrays, add a row to
`RENAMED`. The row applies wherever its part appears, in users' rules too.
"""

from collections.abc import Mapping

import numpy as np

from sterling.arrays import Array
from sterling.compiled import arrays_of, is_ours

RENAMED: list[tuple[str, str | None, str]] = [
    # The class of a part as it is named today, a path within it in format 1, and that path today.
    # None marks an array that format 1 lacks. It keeps the value that it has in a new run.
    ("A2CRule", None, "advantage_rms"),
    ("A2CRule", "entropy", "entropy.schedule"),
    ("BatchedPolicy", "function", "network"),
    ("DQNRule", "q.network", "q"),
    ("EntropyBonus", None, "fading"),
    ("EntropyBonus", None, "learned"),
    ("FiniteDifferenceRule", "running", "episode_so_far"),
    ("FiniteDifferenceRule", "tried", "perturbed"),
    ("GradientObjective", "weights", "discount_so_far"),
    ("ModuleEngine", None, "fixed_state"),
    ("NaturalRule", "lengths", "score_rms"),
    ("NetworkTrace", "amount", "entries"),
    ("PPORule", "entropy", "entropy.schedule"),
    ("ParameterizedPolicy", None, "bonus"),
    ("ParameterizedPolicy", None, "entropy_gradient"),
    ("ParameterizedPolicy", "sizes", "advantage_rms"),
    ("PosteriorRule", "sizes", "unit"),
    ("PosteriorRule", None, "squares"),
    ("PosteriorRule", None, "visits_to_double"),
    ("ReinforceRule", None, "objective"),
    ("ReplayBuffer", "leads", "has_step"),
    ("ReplayBuffer", "newest", "cursor"),
    ("ReplayBuffer", "offered", "action_masks"),
    ("Rollout", "ahead", "bootstrap_value"),
    ("Rollout", "filled", "size"),
    ("Rollout", "largest", "largest_target_rms"),
    ("Rollout", "log_chance", "log_probability"),
    ("Rollout", "offered", "action_masks"),
    ("Rollout", "sizes", "target_rms"),
    ("RunningRMS", "state", "statistics"),
    ("Trace", "alive", "size"),
    ("Trace", "amount", "entries"),
    ("Trace", "slot", "positions"),
    ("Trace", "weight", "indices"),
]

_OPTIONAL = {
    ".rule.width.reward_sums": 0.0,
    ".rule.ridge.center": 0.0,
    ".rule.ridge.sensitivities": 0.0,
    ".rule.ridge.variances": 1.0,
}
"""The endings of arrays that a file of any format may lack, and what then fills them.

They are those of `LinUCB`'s default rule. With these values, the saved weights keep their ridge.
"""


def with_optional(arrays: Mapping[str, Array], actor: object, root: str) -> dict[str, Array]:
    """The arrays of a file, and those of a new run's `actor` that the file is allowed to lack."""
    filled = {
        path: np.full_like(array, value)
        for path, array in arrays_of(actor, root).items()
        for ending, value in _OPTIONAL.items()
        if path.endswith(ending)
    }
    return filled | dict(arrays)


def from_format_1(arrays: Mapping[str, Array], actor: object, root: str) -> dict[str, Array]:
    """The arrays of an old file, under the paths that they have in `actor`, a new run's actor."""
    new_paths = {}
    added = {}
    for path, array in arrays_of(actor, root).items():
        old_fields = _old_fields(actor, path.split(".")[1:])
        if old_fields is None or _counts_otherwise(actor, path, array, arrays):
            added[path] = array
        else:
            old_path = ".".join([root, *old_fields])
            new_paths[old_path] = path
            # A buffer kept Dict and Tuple observations as float64, whatever their entries were.
            if path.endswith(".states") and old_path in arrays:
                added[path] = arrays[old_path].astype(array.dtype, copy=False)
            # A default step size that was constant may now fade, by the run's count of steps.
            is_counts = path.endswith(".step_size.counts") and old_path in arrays
            if is_counts and len(arrays[old_path]) == 0:
                added[path] = array
    return {new_paths.get(path, path): array for path, array in arrays.items()} | added


def _counts_otherwise(actor: object, path: str, array: Array, saved: Mapping[str, Array]) -> bool:
    """Whether these are the counts of a default schedule that has changed. They start afresh."""
    return _now_counts_steps(actor, path, array, saved) or _now_counts_visits(path, array, saved)


def _now_counts_visits(path: str, array: Array, saved: Mapping[str, Array]) -> bool:
    """In format 1, the default step size of a policy's table counted steps."""
    endings = ".policy.theta.step_size.counts", ".policy.theta.values.step_size.counts"
    return path.endswith(endings) and len(array) > 1 and len(saved.get(path, ())) == 1


def _now_counts_steps(actor: object, path: str, array: Array, saved: Mapping[str, Array]) -> bool:
    """In format 1, the default ε of Monte Carlo control counted the visits to each state."""
    return (
        path.endswith(".behavior.epsilon.counts")
        and type(_child(actor, "rule")).__name__ == "OnPolicyMonteCarloRule"
        and len(array) == 1
        and len(saved.get(path, ())) > 1
    )


def _old_fields(part: object, fields: list[str]) -> list[str] | None:
    """The path in format 1 of what `fields` lead to from `part`, or None if it was not saved."""
    if not fields:
        return []
    old, new = _first_fields(part, fields)
    for field in new:
        part = _child(part, field)
    rest = _old_fields(part, fields[len(new) :])
    return None if old is None or rest is None else old + rest


def _first_fields(part: object, fields: list[str]) -> tuple[list[str] | None, list[str]]:
    """How a path within a part began in format 1, and how it begins today."""
    for owner, old, new in RENAMED:
        new_fields = new.split(".")
        is_owner = type(part).__name__ == owner and is_ours(type(part))
        if is_owner and fields[: len(new_fields)] == new_fields:
            return None if old is None else old.split("."), new_fields
    return fields[:1], fields[:1]


def _child(part: object, field: str) -> object:
    """A field of a NamedTuple, or an item of a plain tuple."""
    if isinstance(part, tuple) and field.isdigit():
        return part[int(field)]
    return getattr(part, field)
