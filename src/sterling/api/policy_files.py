"""A saved learner or policy where a policy is expected."""

import os

from sterling.files import PathLike
from sterling.inputs.own_files import is_own_file
from sterling.policies.base import BasePolicy
from sterling.training.learner import Learner


def loaded(policy: object) -> object:
    """The policy in a file of Sterling's own, if that is what was given. A table is read later."""
    return saved_policy(policy) if is_own_file(policy) else policy


def saved_policy(path: PathLike) -> BasePolicy:
    """The policy that a file holds, or that of the learner that it holds."""
    from sterling.api.load import load, load_learner  # It imports every agent: slow.

    saved = load_learner(path) if os.path.isdir(path) else load(path)
    return saved.policy if isinstance(saved, Learner) else saved
