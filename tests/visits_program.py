"""Random models with several measures, and the plain linear program over their visits."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

import sterling as sl

NAMES = "reward", "a", "b", "c"
HORIZON = 4
ARGUMENTS = {
    "discounted": {"discount": 0.9},
    "total": {"discount": 1},
    "horizon": {"discount": 0.95, "horizon": HORIZON},
    "average": {"criterion": "average"},
}


class Case(NamedTuple):
    criterion: str
    moves: np.ndarray
    """(S, A, S). What a row lacks of 1 is the chance that the episode ends."""
    amounts: np.ndarray
    """(measure, S, A)"""
    start: np.ndarray

    def model(self):
        size, actions, _ = self.moves.shape

        def outcomes(state, action):
            amounts = dict(zip(NAMES, self.amounts[:, state, action].tolist(), strict=True))
            row = self.moves[state, action]
            for next_state in np.flatnonzero(row).tolist():
                yield row[next_state], next_state, amounts
            if row.sum() < 0.99:
                yield 1 - row.sum(), "end", amounts, True

        start = {state: self.start[state] for state in range(size) if self.start[state]}
        return sl.MDP.from_function(
            outcomes, lambda state: () if state == "end" else range(actions), start
        )


def random_case(seed, criterion, size=None):
    """Half of them have small whole amounts and few outcomes, and so ties and several chains."""
    rng = np.random.default_rng(seed)
    size = size or rng.integers(2, 8)
    actions = rng.integers(2, 4)
    is_tied = seed % 2
    moves = np.zeros((size, actions, size))
    for row in moves.reshape(-1, size):
        successors = rng.choice(size, rng.integers(1, 3 if is_tied else 4))
        weights = np.ones(len(successors)) if is_tied else rng.uniform(0.1, 1, len(successors))
        np.add.at(row, successors, weights / weights.sum())
    shape = len(NAMES), size, actions
    amounts = rng.integers(-1, 3, shape).astype(float) if is_tied else rng.normal(size=shape)
    if criterion == "total":
        moves *= rng.choice([1, 1, 0.5, 0], (size, actions, 1))
        moves[:, 0] *= 0.5
        amounts[0] = -np.abs(amounts[0]) + (seed % 4 > 1) * 0.5
    start = np.eye(size)[0] if seed % 3 else np.full(size, 1 / size)
    return Case(criterion, moves, amounts, start)


def flow_equations(case):
    """A and b of A x = b, and what each variable yields of each measure."""
    size, actions, _ = case.moves.shape
    leaving = np.repeat(np.eye(size), actions, axis=1)
    arriving = case.moves.reshape(-1, size).T
    amounts = case.amounts.reshape(len(NAMES), -1)
    is_reached = np.linalg.matrix_power(np.eye(size) + case.moves.sum(1).T, size) @ case.start > 0
    amounts = amounts * np.repeat(is_reached, actions)
    discount = ARGUMENTS[case.criterion].get("discount")
    if case.criterion == "horizon":
        matrix = np.kron(np.eye(HORIZON), leaving)
        matrix -= discount * np.kron(np.eye(HORIZON, k=-1), arriving)
        return (
            matrix,
            np.append(case.start, np.zeros(size * (HORIZON - 1))),
            np.tile(amounts, HORIZON),
        )
    if case.criterion == "average":  # The program of Hordijk and Kallenberg (1984).
        balance = leaving - arriving
        matrix = np.block([[balance, 0 * balance], [leaving, balance]])
        return matrix, np.append(np.zeros(size), case.start), np.hstack([amounts, 0 * amounts])
    return leaving - discount * arriving, case.start, amounts


def optimum(case, weights, at_most=(), at_least=()):
    """The result of maximizing a weighted sum of the measures, within limits."""
    matrix, right, amounts = flow_equations(case)
    limits = [(1, *item) for item in dict(at_most).items()]
    limits += [(-1, *item) for item in dict(at_least).items()]
    rows = np.array([sign * amounts[NAMES.index(name)] for sign, name, _ in limits])
    bounds = [sign * bound for sign, _, bound in limits]
    cost = -np.array([weights.get(name, 0) for name in NAMES]) @ amounts
    options = {"presolve": False}
    return linprog(cost, rows.reshape(-1, len(cost)), bounds, matrix, right, options=options)


def worn_machine(unit=1, other=1):
    """Running costs the square of the wear, and a repair costs 5. The measures have these units."""

    def period(wear, action):
        if action == "repair":
            yield 1, 0, {"cost": 5 * unit, "repairs": other}
        else:
            yield 0.6, wear, {"cost": wear**2 * unit, "repairs": 0}
            yield 0.4, min(wear + 1, 9), {"cost": wear**2 * unit, "repairs": 0}

    return sl.MDP.from_function(period, ["run", "repair"], start=0)
