"""A table with a row for each step, as a checked log."""

import logging
from dataclasses import replace

import numpy as np

from sterling.arrays import Flags, Floats, offsets_of
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models import log_clues
from sterling.models.log_data import LogData, LogOrigin, LogRows
from sterling.models.log_ends import EndFlags, ends_of_bare_list, terminated_rows
from sterling.models.log_episodes import (
    check_ends_come_last,
    describe_order,
    find_episodes,
    ordered_states,
)
from sterling.models.log_roles import LOG_ALIASES, LogColumns, find_columns, refuse_cells
from sterling.models.log_states import read_actions, read_states, reconsidered
from sterling.models.log_typos import possible_typos
from sterling.models.log_vectors import spread
from sterling.models.matrix_layout import find_matrix
from sterling.models.named_amounts import warn_of_maximized_cost
from sterling.models.validation import MAX_REWARD
from sterling.spaces import Covariates, Labels, Space
from sterling.text import listing

ROLES = tuple(LOG_ALIASES)

_NOT_FINITE = "but must be a finite number"

_BLANK_IN_AN_EPISODE = (
    "Fill it in or, if it is not known, end the episode at the row before, as a truncated one. "
    "Removing only this row would leave a gap"
)

_MAX_PROBABILITY = 1 + 1e-6
"""A logged probability may pass 1 by the rounding of single precision. The margin is ours."""


def log_of_table(table: DataTable, ends: str | None, continuous: bool | None) -> LogData:
    """The arguments are those of `Log`, which has checked them."""
    given = replace(table, aliases=LOG_ALIASES)
    found = find_columns(given)
    given.require_rows()
    found = _with_useful_steps(given, found, ends)
    if continuous and not found.state:
        raise given.lacking("state")
    if found.episode or found.flag_ends or found.step:
        given = replace(given, advice_on_blanks=_BLANK_IN_AN_EPISODE)
    unused = _unused_columns(given, found)
    widened = spread(given, found, keep_images=continuous is not False)
    table, columns, _ = widened

    reward, probability = _read_rewards_and_probabilities(table, columns)
    states = read_states(widened, continuous)
    actions, action = read_actions(widened)
    flags = EndFlags.read(table, columns)
    flagged = flags.any(len(table))
    episodes = find_episodes(table, columns, flagged, states)
    order = episodes.order
    is_last = episodes.is_last
    if not (columns.step or columns.next_state or "step" in table.renames):
        log_clues.check_times_go_forward(table, unused, episodes)
    terminated, endings = terminated_rows(table, columns, flags.at(order), is_last, ends)
    check_ends_come_last(table, episodes, flagged[order])
    if continuous is None:
        states = reconsidered(widened, states, action, has_single_steps=bool(terminated.all()))

    state, next_state, is_known = ordered_states(table, episodes, states)
    rows = LogRows(
        state=state,
        action=action[order],
        reward=reward[order],
        next_state=next_state,
        terminated=np.array(terminated),
        followed=is_known,
        probability=None if probability is None else probability[order],
    )
    if columns.next_state and not (columns.episode or columns.flag_ends):
        in_end_states = _ends_by_state(table.name, states.space, rows, is_last, ends)
        if in_end_states is not None:
            rows = rows._replace(terminated=in_end_states)
            endings += ", in the states that have no rows"

    notes = _notes(given, found, unused)
    if typos := possible_typos(states.space, actions, rows, is_last):
        notes["possible typos"] = typos
        logging.getLogger("sterling").warning("%s may have typos: %s.", table.name, typos)
    if found.reward:
        warn_of_maximized_cost(given, "If more is better, rename the column.")

    return LogData(
        states=states.space,
        actions=actions,
        rows=rows._replace(followed=is_known | rows.terminated),
        offsets=offsets_of(np.diff(np.flatnonzero(is_last), prepend=-1)),
        sign=-1.0 if columns.cost else 1.0,
        name=table.name,
        notes=notes,
        origin=LogOrigin(
            episodes=episodes.found,
            order=describe_order(table, columns, episodes),
            endings=endings,
            states=states.reason,
            columns=_describe_roles(given, found),
        ),
    )


def _with_useful_steps(table: DataTable, columns: LogColumns, ends: str | None) -> LogColumns:
    """If nothing else speaks of episodes, steps are of use only where they start again."""
    if columns.mark_episodes:
        return columns
    restarts = bool(columns.step) and log_clues.counts_steps(table, columns.step[0])
    if restarts and ends is None:
        raise log_clues.restarting_steps(table, columns.step[0])
    if not restarts and ends is not None:
        raise SterlingError(
            f"{table.name} has no column of episodes for ends= to speak of. Name it with "
            "columns={'episode': ...} (--column episode=...)."
        )
    return columns if restarts else columns._replace(step=[])


def _ends_by_state(
    name: str, states: Space, rows: LogRows, is_last: Flags, ends: str | None
) -> Flags | None:
    """As `ends_of_bare_list`. With fractions no state comes twice, and so none is an end."""
    if isinstance(states, Covariates) and not states.has_fractions:
        states, positions = states.labels(np.vstack([rows.state, rows.next_state]))
        state, next_state = np.split(positions, 2)
        rows = rows._replace(state=state, next_state=next_state)
    if not isinstance(states, Labels):
        return None
    return ends_of_bare_list(name, states, rows, is_last, ends)


def _notes(table: DataTable, columns: LogColumns, unused: list[int]) -> dict[str, str]:
    notes = table.describe({}, unused)
    if not columns.link_rows and (units := log_clues.possible_episodes(table, unused)):
        notes["repeats"] = f"rows share values of {units}, which may name episodes"
    if weights := log_clues.possible_weights(table, unused):
        notes["weights"] = f"each row counts once, whatever its {weights}"
    return notes


def _describe_roles(table: DataTable, columns: LogColumns) -> str:
    """Each role that a column plays, with its heading if that is another word."""
    phrases = []
    for role, own in columns._asdict().items():
        headings = [table.headings[column] for column in own]
        if headings:
            phrases.append(role if headings == [role] else f"{role} = {listing(headings, 12)}")
    return "; ".join(phrases)


def looks_like_log(table: DataTable) -> bool:
    """A model's table is a matrix, or has next states and their probabilities and no episodes."""
    if find_matrix(table) is not None:
        return False
    has_next_state = bool(table.find("next_state")) or any(
        simplified(heading).startswith("next") for heading in table.headings
    )
    as_log = replace(table, aliases=LOG_ALIASES)
    if as_log.find("episode") or as_log.find("truncated"):
        return True
    has_rates = table.has("rate") and not table.has("next_rate")
    return not (has_next_state and (table.find("probability") or has_rates))


def _unused_columns(table: DataTable, columns: LogColumns) -> list[int]:
    used = {column for role in columns for column in role}
    others = [column for column in range(len(table.headings)) if column not in used]
    return [column for column in others if not cells.is_empty(table, column)]


def _read_rewards_and_probabilities(
    table: DataTable, columns: LogColumns
) -> tuple[Floats, Floats | None]:
    """They are read together because they share one decimal mark. Costs become rewards."""
    [payoff_column] = columns.reward or columns.cost
    numbers = read_numbers(table, [payoff_column], columns.probability)
    payoff = numbers[0]
    refuse_cells(table, ~(np.abs(payoff) <= MAX_REWARD), payoff_column, _NOT_FINITE)
    reward = -payoff if columns.cost else payoff
    if not columns.probability:
        return reward, None
    probability = numbers[1]
    is_valid = (probability > 0) & (probability <= _MAX_PROBABILITY)
    fault = "but the probability of an action that was taken is above 0 and at most 1"
    refuse_cells(table, ~is_valid, columns.probability[0], fault)
    return reward, np.minimum(probability, 1, out=probability)
