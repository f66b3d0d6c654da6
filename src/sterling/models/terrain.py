"""Reading the prizes, cliffs, jumps and winds of a gridworld from its transitions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sterling.models.finite_model import FiniteModel
from sterling.models.outcome_lists import Outcome
from sterling.plots.gridworlds import Cell, Terrain, reward_text


class _Move(NamedTuple):
    """One outcome of a move from a cell."""

    cell: Cell
    aim: Cell
    """The next cell in the direction of the move, which may be a wall or off the grid."""
    arrival: Cell
    leaves: bool
    reward: float
    is_sure: bool


def terrain_of(
    model: FiniteModel,
    outcomes: Sequence[Sequence[Outcome]],
    cells: Sequence[Cell],
    directions: Sequence[Cell],
) -> Terrain:
    """`cells` has the cell of each state, and `directions` the move of each action."""
    is_cell = np.zeros(np.max(cells, axis=0) + 1, bool)
    is_cell[tuple(np.transpose(cells))] = True
    by_cell = {
        cell: [
            _Move(
                cell,
                aim=_plus(cell, directions[outcome.action]),
                arrival=cells[outcome.target],
                leaves=outcome.leaves,
                reward=outcome.reward,
                is_sure=outcome.probability == 1,
            )
            for outcome in own
        ]
        for cell, own in zip(cells, outcomes, strict=True)
        if own
    }
    jumps = dict(_jumps(by_cell))
    moves = [move for cell, own in by_cell.items() if cell not in jumps for move in own]
    rewards = Counter(move.reward for move in moves)
    usual = max(rewards, key=rewards.__getitem__, default=0.0)

    entering: dict[Cell, list[_Move]] = defaultdict(list)
    aiming: dict[Cell, list[_Move]] = defaultdict(list)
    at_edge: set[float] = set()
    for move in moves:
        if move.arrival != move.cell:
            entering[move.arrival].append(move)
        if _is_inside(move.aim, is_cell.shape):
            aiming[move.aim].append(move)
        elif move.arrival == move.cell:
            at_edge.add(move.reward)
    prizes = {
        cell: own[0].reward
        for cell, own in entering.items()
        if _is_special({move.reward for move in own}, usual)
    }
    ends = [cells[state] for state in np.flatnonzero(model.terminal).tolist()]
    ends += [cell for cell, own in entering.items() if all(move.leaves for move in own)]
    hazards = {
        aim: own[0].reward
        for aim, own in aiming.items()
        if _is_special({move.reward for move in own}, usual)
        and all(move.arrival != aim for move in own)
    }

    pays = "costs" if model.minimize else "pays"
    shown = {usual, *prizes.values(), *hazards.values()}
    is_edge_special = _is_special(at_edge, usual)
    has_others = bool(set(rewards) - shown - (at_edge if is_edge_special else set()))
    note = f"{'The commonest' if has_others else 'A plain'} move {pays} {reward_text(usual)}"
    if is_edge_special:
        note += f", and a move off the edge {pays} {reward_text(min(at_edge))}"
    starts = np.flatnonzero(model.start).tolist()
    may_start_anywhere = len(starts) == len(by_cell) > 1
    return Terrain(
        is_cell=is_cell,
        starts=[] if may_start_anywhere else [cells[state] for state in starts],
        ends=ends,
        prizes=prizes,
        hazards=hazards,
        jumps=jumps,
        drifts=_drifts(by_cell, set(cells) - set(hazards), is_cell.shape),
        note=note,
    )


def _is_special(rewards: set[float], usual: float) -> bool:
    return len(rewards) == 1 and usual not in rewards


def _jumps(by_cell: dict[Cell, list[_Move]]) -> Iterator[tuple[Cell, tuple[Cell, float]]]:
    """The cells in which several moves all have the same result, which is another cell."""
    for cell, moves in by_cell.items():
        results = {(move.arrival, move.reward) for move in moves}
        if len(moves) > 1 and len(results) == 1:
            [(arrival, reward)] = results
            if arrival != cell:
                yield cell, (arrival, reward)


def _drifts(
    by_cell: dict[Cell, list[_Move]], open_cells: set[Cell], shape: tuple[int, ...]
) -> dict[Cell, Cell]:
    """The push that accounts for every move from a cell, where the moves need one."""

    def accounts_for(push: Cell, moves: list[_Move]) -> bool:
        return all(move.arrival == _clipped(_plus(move.aim, push), shape) for move in moves)

    candidates: dict[Cell, set[Cell]] = {}
    for cell, moves in by_cell.items():
        strays = any(move.arrival != move.aim for move in moves if move.aim in open_cells)
        if strays and len(moves) > 1 and all(move.is_sure for move in moves):
            pushes = {_plus(move.arrival, (-move.aim[0], -move.aim[1])) for move in moves}
            candidates[cell] = {push for push in pushes if accounts_for(push, moves)}

    # At the edge, a weak push does the same as a strong one. The cell upwind tells which it is.
    drifts = {cell: min(pushes) for cell, pushes in candidates.items() if pushes}
    for cell, push in drifts.items():
        down, right = np.sign(push).tolist()
        upwind = drifts.get(_plus(cell, (-down, -right)))
        if upwind is not None and accounts_for(upwind, by_cell[cell]):
            drifts[cell] = upwind
    return drifts


def _plus(cell: Cell, change: Cell) -> Cell:
    return cell[0] + change[0], cell[1] + change[1]


def _clipped(cell: Cell, shape: tuple[int, ...]) -> Cell:
    return min(max(cell[0], 0), shape[0] - 1), min(max(cell[1], 0), shape[1] - 1)


def _is_inside(cell: Cell, shape: tuple[int, ...]) -> bool:
    return _clipped(cell, shape) == cell
