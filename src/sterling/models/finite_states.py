"""A log for a method that keeps a table."""

from sterling.models.log import Log
from sterling.spaces import Covariates


def labeled_if_possible(log: Log) -> Log:
    """The log with a label for each distinct state, unless its states have fractions."""
    if isinstance(log.states, Covariates) and not log.states.has_fractions:
        return log.as_labels()
    return log
