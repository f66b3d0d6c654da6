"""A saved learner where a policy is expected."""

import os

from sterling.api.load import load_learner
from sterling.files import suffix


def loaded(policy: object) -> object:
    """The policy of a saved learner, if that is what was given. A table is read later."""
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy):
        from sterling.formats.tables import READERS

        if suffix(policy) not in READERS:
            return load_learner(policy).policy
    return policy
