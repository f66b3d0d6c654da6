"""Reading the prizes, cliffs, jumps and winds of a gridworld from its transitions."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags
from sterling.models.finite_model import FiniteModel
from sterling.models.outcome_lists import Outcome
from sterling.plots.canvas import amount_text
from sterling.plots.gridworlds import Cell
from sterling.plots.maps import Terrain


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
    shape: tuple[int, ...],
) -> Terrain:
    """`cells` has the cell of each state, and `directions` the move of each action."""

    def cells_where(flags: Flags) -> list[Cell]:
        return [cells[state] for state in np.flatnonzero(flags).tolist()]

    by_cell = {
        cell: [_move(cell, outcome, cells, directions) for outcome in own]
        for cell, own in zip(cells, outcomes, strict=True)
        if own
    }
    starts = cells_where(model.start > 0)
    if len(starts) == len(by_cell) > 1:
        starts = []

    # A cell in which every move has one result is an exit, or the start of a jump.
    forced = {
        cell: moves[0]
        for cell, moves in by_cell.items()
        if _has_one_result(moves) and (moves[0].leaves or moves[0].arrival != cell)
    }
    moves = [move for cell, own in by_cell.items() if cell not in forced for move in own]
    paid = Counter(move.reward for move in moves)
    usual = max(paid, key=paid.__getitem__, default=0.0)
    entering = _grouped(
        [move for move in moves if move.arrival != move.cell], lambda move: move.arrival
    )
    sending = {
        aim: own[0]
        for aim, own in _grouped(moves, lambda move: move.aim).items()
        if _is_inside(aim, shape) and _is_hazard(aim, own)
    }
    # A wind also sends every move toward a cell to one place, but it does so at the usual reward.
    costly = {aim for aim, move in sending.items() if move.reward != usual}
    drifts = _drifts(by_cell, set(cells) - costly, shape)
    hazards = {aim: move for aim, move in sending.items() if move.cell not in drifts}

    rewards = {
        cell: own[0].reward
        for cell, own in entering.items()
        if len({move.reward for move in own}) == 1
    }
    rewards |= {cell: move.reward for cell, move in (hazards | forced).items()}
    jumps = {cell: move.arrival for cell, move in forced.items() if not move.leaves}
    jumps |= {cell: move.arrival for cell, move in hazards.items() if [move.arrival] != starts}
    ends = cells_where(model.terminal) + [cell for cell, move in forced.items() if move.leaves]
    ends += [cell for cell, own in entering.items() if all(move.leaves for move in own)]

    plain = [
        move
        for move in moves
        if not (move.cell in drifts or move.cell in hazards or move.aim in hazards)
    ]
    blocked = [move for move in plain if move.arrival == move.cell and move.is_sure]
    open_cells = set(cells)
    return Terrain(
        starts=starts,
        ends=ends,
        dead_ends=cells_where(model.dead_ends),
        hazards=list(hazards),
        rewards={cell: reward for cell, reward in rewards.items() if reward != usual},
        are_costs=model.minimize,
        jumps=jumps,
        drifts=drifts,
        fences=[
            (move.cell, move.aim)
            for move in blocked
            if move.aim in open_cells and math.dist(move.cell, move.aim) == 1
        ],
        note="\n".join(_notes(model, plain, rewards, usual, open_cells, shape)),
    )


def _move(cell: Cell, outcome: Outcome, cells: Sequence[Cell], directions: Sequence[Cell]) -> _Move:
    return _Move(
        cell,
        aim=_plus(cell, directions[outcome.action]),
        arrival=cells[outcome.target],
        leaves=outcome.leaves,
        reward=outcome.reward,
        is_sure=outcome.probability == 1,
    )


def _grouped(moves: Sequence[_Move], by: Callable[[_Move], Cell]) -> dict[Cell, list[_Move]]:
    groups = defaultdict(list)
    for move in moves:
        groups[by(move)].append(move)
    return groups


def _has_one_result(moves: Sequence[_Move]) -> bool:
    return len(moves) > 1 and len({(one.arrival, one.reward, one.leaves) for one in moves}) == 1


def _is_hazard(aim: Cell, moves: Sequence[_Move]) -> bool:
    """Whether every move toward a cell has one result, which is no mere bump."""
    first = moves[0]
    if len({(move.arrival, move.reward) for move in moves}) > 1 or first.arrival == aim:
        return False
    return any(move.arrival != move.cell for move in moves) and not first.leaves


def _notes(
    model: FiniteModel,
    moves: Sequence[_Move],
    rewards: Mapping[Cell, float],
    usual: float,
    open_cells: set[Cell],
    shape: tuple[int, ...],
) -> Iterator[str]:
    """What the `moves` pay that nothing on the map accounts for, and whether they go as aimed."""
    pays = "costs" if model.minimize else "pays"
    unmarked = [move for move in moves if move.arrival == move.cell or move.arrival not in rewards]
    at_edge = {move.reward for move in unmarked if not _is_inside(move.aim, shape)}
    others = {move.reward for move in unmarked if _is_inside(move.aim, shape)}
    is_edge_plain = len(at_edge) != 1 or usual in at_edge
    if is_edge_plain:
        others |= at_edge
    yield f"{'The commonest' if others - {usual} else 'A plain'} move {pays} {amount_text(usual)}."
    if not is_edge_plain:
        yield f"A move off the edge {pays} {amount_text(min(at_edge))}."
    if not all(move.is_sure or move.arrival == _expected(move, open_cells) for move in moves):
        yield "Moves may go astray by chance."
    elif any(move.arrival not in (move.aim, move.cell) for move in moves):
        yield "Some moves do not lead to the next cell."


def _expected(move: _Move, open_cells: set[Cell]) -> Cell:
    return move.aim if move.aim in open_cells else move.cell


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

    # At the edge, a weak push does the same as a strong one, or as a wall. The cell upwind tells.
    found = {cell: min(pushes) for cell, pushes in candidates.items() if pushes}
    drifts = {}
    for cell, push in found.items():
        down, right = np.sign(push).tolist()
        upwind = found.get(_plus(cell, (-down, -right)))
        if upwind is not None and accounts_for(upwind, by_cell[cell]):
            drifts[cell] = upwind
        elif any(move.arrival not in (move.aim, cell) for move in by_cell[cell]):
            drifts[cell] = push
    return drifts


def _plus(cell: Cell, change: Cell) -> Cell:
    return cell[0] + change[0], cell[1] + change[1]


def _clipped(cell: Cell, shape: tuple[int, ...]) -> Cell:
    return min(max(cell[0], 0), shape[0] - 1), min(max(cell[1], 0), shape[1] - 1)


def _is_inside(cell: Cell, shape: tuple[int, ...]) -> bool:
    return _clipped(cell, shape) == cell
