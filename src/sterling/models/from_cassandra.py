"""Models to and from Cassandra's files."""

import numpy as np

from sterling import checks
from sterling.arrays import Floats, members, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_gzipped, suffix
from sterling.formats.cassandra import parser, writer
from sterling.formats.cassandra.entries import ANY
from sterling.formats.decoding import read_text
from sterling.models.draft import Draft
from sterling.models.mdp import MDP
from sterling.models.pomdp import POMDP
from sterling.spaces import Labels


def read_cassandra(path: PathLike, encoding: str | None) -> MDP | POMDP:
    """A file with observations is a POMDP, and one without is an MDP."""
    from scipy import sparse

    text = read_text(path, encoding, parser.MOST_BYTES)
    file = parser.parse(str(path), text.utf8)
    states, actions = Labels(file.names["states"]), Labels(file.names["actions"])
    state, action = np.divmod(np.arange(len(states) * len(actions)), len(actions))
    rewards = _rewards(path, file)
    draft = Draft(
        states, actions, state, action, *file.transitions, rewards, True, notes=text.notes()
    )
    mdp = MDP.from_draft(draft, file.discount, file.start, file.minimize, name=str(path))
    if file.observations is None:
        return mdp
    observations = Labels(file.names["observations"])
    offsets, columns, values = file.observations
    shape = len(state), len(observations)
    chances = sparse.csr_array((values, columns, offsets.astype(np.int64)), shape)
    return POMDP(mdp, observations, chances)


def _rewards(path: PathLike, file: parser.Contents) -> Floats:
    """The reward of each transition. One that depends on the observation is its mean over them."""
    width = len(file.names["actions"])
    state, action = np.divmod(owners(file.transitions.offsets).astype(np.int64), width)
    next_state, observations = file.transitions.columns, file.observations
    if observations is None or (file.rewards.places[3] == ANY).all():
        return file.rewards.at([state, action, next_state])
    arrivals = next_state * width + action
    count = int(np.diff(observations.offsets)[arrivals].sum(dtype=np.int64))
    checks.fits_in_memory(f"The rewards of {path}", 100 * count, "Leave out their observations.")
    entries, offsets = members(observations.offsets, arrivals)
    move = owners(offsets)
    seen = observations.columns[entries]
    paid = file.rewards.at([state[move], action[move], next_state[move], seen])
    return 1.0 * np.bincount(move, paid * observations.values[entries])


def write_cassandra(model: MDP | POMDP, path: PathLike) -> None:
    """Outcomes that share a next state become one, with their mean reward."""
    mdp, ending = (model.mdp, ".pomdp") if isinstance(model, POMDP) else (model, ".mdp")
    if suffix(path) != ending or is_gzipped(path):
        raise SterlingError(f"{path}: the name of this model's file must end in {ending}.")
    t, size, width = mdp.transitions, len(mdp.states), len(mdp.actions)
    if not mdp.available.all() or t.terminated is not None:
        raise SterlingError(
            "Cassandra's format has every action in every state, and no end of an episode. Save "
            "this model as a table or as .npz."
        )
    names = {"states": mdp.states.items, "actions": mdp.actions.items}
    if isinstance(model, POMDP):
        names["observations"] = model.observations.items
    lines = writer.header_lines(mdp.discount, mdp.minimize, names, mdp.start)

    keys = owners(t.outcomes).astype(np.int64) * size + t.next_state
    moves, move = np.unique(keys, return_inverse=True)
    pair, next_state = np.divmod(moves, size)
    chances = np.minimum(np.bincount(move, t.probability), 1)
    paid = np.bincount(move, t.probability / chances[move] * mdp.sign * t.rewards_of_outcomes())
    lines += writer.entry_lines("T", width, pair, next_state, chances)
    any_observation = ""
    if isinstance(model, POMDP):
        lines += writer.entry_lines(
            "O", width, owners(model.O.indptr), model.O.indices, model.O.data
        )
        any_observation = " : *"
    lines += writer.entry_lines("R", width, pair, next_state, paid, any_observation)
    with atomic(path) as file:
        file.write("\n".join([*lines, ""]).encode())
