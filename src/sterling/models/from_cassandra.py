"""Models from files in Cassandra's format."""

import numpy as np

from sterling import checks
from sterling.arrays import Floats, members, owners
from sterling.files import PathLike
from sterling.formats.cassandra import parser
from sterling.formats.cassandra.entries import ANY
from sterling.formats.decoding import read_text
from sterling.models.draft import Draft
from sterling.models.mdp import MDP
from sterling.models.pomdp import POMDP
from sterling.spaces import Labels

_OBSERVATION_AXIS = 3
"""The rewards of a POMDP's file are given by state, action, next state and observation."""

_BYTES_PER_REWARD = 100
"""Our estimate of the memory needed to look up the reward of one transition and observation."""


def read_cassandra(path: PathLike, encoding: str | None) -> MDP | POMDP:
    """A file with observations is a POMDP, and one without is an MDP."""
    from scipy import sparse

    text = read_text(path, encoding, parser.MOST_BYTES)
    file = parser.parse(str(path), text.utf8)
    states = Labels(file.names["states"])
    actions = Labels(file.names["actions"])
    state, action = np.divmod(np.arange(len(states) * len(actions)), len(actions))
    draft = Draft(
        states=states,
        actions=actions,
        state=state,
        action=action,
        outcomes=file.transitions.offsets,
        next_state=file.transitions.columns,
        probability=file.transitions.values,
        reward=_outcome_rewards(path, file),
        reward_per_outcome=True,
        notes=text.notes(),
    )
    mdp = MDP.from_draft(draft, file.discount, file.start, file.minimize, name=str(path))
    if file.observations is None:
        return mdp
    observations = Labels(file.names["observations"])
    offsets, columns, values = file.observations
    shape = len(state), len(observations)
    matrix = sparse.csr_array((values, columns, offsets.astype(np.int64)), shape)
    return POMDP(mdp, observations, matrix)


def _outcome_rewards(path: PathLike, file: parser.Contents) -> Floats:
    """The reward of each transition. One that depends on the observation is its mean over them."""
    action_count = len(file.names["actions"])
    state, action = np.divmod(owners(file.transitions.offsets).astype(np.int64), action_count)
    next_state = file.transitions.columns
    observations = file.observations
    if observations is None or (file.rewards.places[_OBSERVATION_AXIS] == ANY).all():
        return file.rewards.at([state, action, next_state])

    rows = next_state * action_count + action
    count = int(np.diff(observations.offsets)[rows].sum(dtype=np.int64))
    checks.fits_in_memory(
        f"The rewards of {path}", _BYTES_PER_REWARD * count, "Leave out their observations."
    )
    entries, offsets = members(observations.offsets, rows)
    outcome = owners(offsets)
    observation = observations.columns[entries]
    reward = file.rewards.at([state[outcome], action[outcome], next_state[outcome], observation])
    return np.bincount(outcome, reward * observations.values[entries]).astype(float, copy=False)
