"""Writing a model in Cassandra's format."""

from typing import TYPE_CHECKING

import numpy as np

from sterling.arrays import owners
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_gzipped, suffix
from sterling.formats.cassandra import writer
from sterling.models.finite_model import FiniteModel
from sterling.spaces import Labels

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def write_cassandra(
    model: FiniteModel,
    path: PathLike,
    observations: Labels | None = None,
    observation_matrix: "csr_array | None" = None,
) -> None:
    """Write an MDP or, given its observations and their probabilities, a POMDP.

    Outcomes that share a next state become one, with their mean reward.
    """
    ending = ".mdp" if observations is None else ".pomdp"
    if suffix(path) != ending or is_gzipped(path):
        raise SterlingError(f"{path}: the name of this model's file must end in {ending}.")
    transitions = model.transitions
    if not model.available.all() or transitions.terminated is not None:
        raise SterlingError(
            "Cassandra's format has every action in every state, and no end of an episode. Save "
            "this model as a table or as .npz."
        )
    names = {"states": model.states.items, "actions": model.actions.items}
    if observations is not None:
        names["observations"] = observations.items
    lines = writer.header_lines(model.discount, model.minimize, names, model.start)

    state_count = len(model.states)
    action_count = len(model.actions)
    draft = model.draft()
    keys = owners(draft.outcomes).astype(np.int64) * state_count + draft.next_state
    distinct_keys, merged = np.unique(keys, return_inverse=True)
    pair, next_state = np.divmod(distinct_keys, state_count)
    probability = np.minimum(np.bincount(merged, draft.probability), 1)
    share = draft.probability / probability[merged]
    reward = np.bincount(merged, share * draft.outcome_rewards())

    lines += writer.entry_lines("T", action_count, pair, next_state, probability)
    any_observation = ""
    if observation_matrix is not None:
        rows = owners(observation_matrix.indptr)
        columns = observation_matrix.indices
        lines += writer.entry_lines("O", action_count, rows, columns, observation_matrix.data)
        any_observation = " : *"
    lines += writer.entry_lines("R", action_count, pair, next_state, reward, any_observation)
    text = "\n".join(lines) + "\n"
    with atomic(path) as file:
        file.write(text.encode())
