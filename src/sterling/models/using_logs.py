"""What learners and fitted models alike ask of a log."""

from sterling.models.log import Log
from sterling.spaces import Covariates


def labeled_if_possible(log: Log) -> Log:
    """The log with a label for each distinct state, unless its states have fractions."""
    if isinstance(log.states, Covariates) and not log.states.has_fractions:
        return log.as_labels()
    return log


def reading_lines(log: Log) -> dict[str, str]:
    """How the log was read, under names that cannot be taken for a summary's own lines."""
    return {f"log {name}": str(line) for name, line in log.reading().items()}
