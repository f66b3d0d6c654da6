"""A saved learner or policy where a policy is expected."""

import os

from sterling.api.load import load, load_learner
from sterling.files import PathLike, suffix
from sterling.policies.base import BasePolicy
from sterling.training.learner import Learner


def loaded(policy: object) -> object:
    """The policy in a file of Sterling's own, if that is what was given. A table is read later."""
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy):
        from sterling.formats.tables import READERS

        if suffix(policy) not in READERS:
            return saved_policy(policy)
    return policy


def saved_policy(path: PathLike) -> BasePolicy:
    """The policy that a file holds, or that of the learner that it holds."""
    saved = load_learner(path) if os.path.isdir(path) else load(path)
    return saved.policy if isinstance(saved, Learner) else saved
