"""Saving a model, in the format that the file's ending names."""

import numpy as np

from sterling.errors import SterlingError
from sterling.files import PathLike, suffix
from sterling.models.finite_model import FiniteModel
from sterling.models.npz import write_npz
from sterling.models.typos import misspelled_next_states
from sterling.spaces import Labels

CASSANDRA_SUFFIXES = (".pomdp", ".mdp")


def write_model(model: FiniteModel, path: PathLike) -> None:
    """Write a model as .npz, in Cassandra's format or as a table."""
    if suffix(path) == ".npz":
        write_npz(model, path)
    elif suffix(path) in CASSANDRA_SUFFIXES:
        from sterling.models.to_cassandra import write_cassandra

        model._check_counts_steps("Cassandra's format")
        write_cassandra(model, path)
    else:
        from sterling.formats.tables import write_table

        _check_distinct_as_text(model.states, path)
        _check_distinct_as_text(model.actions, path)
        write_table(path, _with_explicit_terminal_states(model)._columns())


def _with_explicit_terminal_states(model: FiniteModel) -> FiniteModel:
    """Give a row, which loops, to each terminal state that would be read back as a typo."""
    if model.horizon:
        return model
    draft = model.draft()
    doubtful = np.array([state for state, _ in misspelled_next_states(draft)], int)
    doubtful = doubtful[model.terminal[doubtful]]
    if not len(doubtful):
        return model
    action = np.zeros(len(doubtful), int)
    reward = np.zeros(len(doubtful))
    explicit = draft.with_self_loops(doubtful, action, reward, terminated=False)
    return FiniteModel.from_draft(explicit, None, None, model.minimize, clock=model.clock)


def _check_distinct_as_text(labels: Labels, path: PathLike) -> None:
    """A table keeps labels as text, in which each must be visible and unlike the others."""
    if isinstance(labels.items, range):
        return
    seen = set()
    for label in labels:
        text = f"{label:.16g}" if isinstance(label, float) else str(label).strip()
        if label is None or not text or text in seen:
            raise SterlingError(
                f"{path}: a table cannot tell the label {label!r} from an empty cell or from "
                "another label. Rename it, or save the model as .npz."
            )
        seen.add(text)
