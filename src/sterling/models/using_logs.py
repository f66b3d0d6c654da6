"""What learners and fitted models alike ask of a log."""

from sterling.models.log import Log
from sterling.spaces import Covariates


def labeled_if_possible(log: Log) -> Log:
    """The log with a label for each distinct state, unless its states have fractions."""
    if isinstance(log.states, Covariates) and not log.states.has_fractions:
        return log.as_labels()
    return log


def reading_lines(log: Log) -> dict[str, str]:
    """How the log was read, under names that no summary of a model or a result uses itself."""
    lines = {name: str(line) for name, line in log.reading().items() if name != "seed"}
    notes = {
        "log order": f"{lines.pop('order')}; episodes: {lines.pop('episodes')}",
        "log endings": lines.pop("endings"),
        "log states": lines.pop("states"),
        "log columns": f"{lines.pop('columns')}; unused columns: {lines.pop('unused columns')}",
    }
    return notes | lines
