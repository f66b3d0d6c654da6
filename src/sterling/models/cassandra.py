"""Models to and from Cassandra's files."""

from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import members, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_gzipped, suffix
from sterling.formats import cassandra
from sterling.models.mdp import MDP
from sterling.models.pomdp import POMDP
from sterling.models.transitions import Draft
from sterling.spaces import Labels

SUFFIXES = (".pomdp", ".mdp")


def read_cassandra(path: PathLike, encoding: str | None) -> MDP | POMDP:
    """A reward that depends on the observation becomes its mean over them."""
    from scipy import sparse

    from sterling.formats.delimited import text_of

    file = cassandra.parse(str(path), text_of(path, encoding).decode().lstrip("\ufeff"))
    states, actions = Labels(file.names["states"]), Labels(file.names["actions"])
    moves, shows = file.tables["T"], file.tables.get("O")
    state, action = np.divmod(np.arange(len(moves.offsets) - 1), len(actions))
    pair = owners(moves.offsets)
    places = [action[pair], state[pair], moves.columns]
    if shows is None:
        reward = cassandra.rewards_at(file.rewards, places)
    elif not any(r.values.ndim or r.places[3] is not None for r in file.rewards):
        reward = cassandra.rewards_at(file.rewards, [*places, moves.columns])
    else:
        arrivals = moves.columns * len(actions) + places[0]
        count = np.diff(shows.offsets)[arrivals].sum(dtype=np.int64)
        checks.fits_in_memory(
            f"The rewards of {path}", 100 * count, "Leave out their observations."
        )
        entries, offsets = members(shows.offsets, arrivals)
        move = owners(offsets)
        paid = cassandra.rewards_at(
            file.rewards, [*(p[move] for p in places), shows.columns[entries]]
        )
        reward = 1.0 * np.bincount(move, paid * shows.values[entries])
    draft = Draft(states, actions, state, action, *moves, reward, True)
    # In this format no state is left out of a start that is not given.
    start = np.full(len(states), 1 / len(states)) if file.start is None else file.start
    mdp = MDP.from_draft(draft, file.discount, start, file.minimize, name=str(path))
    if shows is None:
        return mdp
    observations = Labels(file.names["observations"])
    arrays = shows.values, shows.columns, shows.offsets.astype(np.int64)
    return POMDP(mdp, observations, sparse.csr_array(arrays, (len(state), len(observations))))


def write_cassandra(model: MDP | POMDP, path: PathLike) -> None:
    hidden = isinstance(model, POMDP)
    mdp = model.mdp if isinstance(model, POMDP) else model
    if suffix(path) != SUFFIXES[not hidden] or is_gzipped(path):
        raise SterlingError(
            f"{path}: the name of this model's file must end in {SUFFIXES[not hidden]}."
        )
    t, size, width = mdp.transitions, len(mdp.states), len(mdp.actions)
    if not mdp.available.all() or (t.terminated is not None and t.terminated.any()):
        raise SterlingError(
            "Cassandra's format has every action in every state, and no end of an episode. Save "
            "this model as a table or as .npz."
        )
    lines = [] if mdp.discount is None else [f"discount: {mdp.discount!r}"]
    lines.append(f"values: {'cost' if mdp.minimize else 'reward'}")
    for kind in ("states", "actions", "observations")[: 2 + hidden]:
        lines.append(cassandra.names_line(kind, getattr(model, kind)))
    lines.append(f"start: {' '.join(map(repr, mdp.start.tolist()))}")

    def state_lines(table: str, pairs: Any, columns: Any, values: Any, ending: str = "") -> None:
        entries = zip(pairs.tolist(), columns.tolist(), values.tolist(), strict=True)
        lines.extend(
            f"{table}: {p % width} : {p // width} : {c}{ending} {v!r}" for p, c, v in entries if v
        )

    moves, move = np.unique(
        owners(t.outcomes).astype(np.int64) * size + t.next_state, return_inverse=True
    )
    chances = np.bincount(move, t.probability)
    paid = np.bincount(move, t.probability / chances[move] * mdp.sign * t.rewards_of_outcomes())
    state_lines("T", *np.divmod(moves, size), chances)
    if isinstance(model, POMDP):
        state_lines("O", owners(model.O.indptr), model.O.indices, model.O.data)
    state_lines("R", *np.divmod(moves, size), paid, ending=" : *" * hidden)
    with atomic(path) as file:
        file.write("\n".join([*lines, ""]).encode())
