"""Problems whose states lie along a line."""

from typing import TypeAlias

from sterling import checks
from sterling.models import MDP
from sterling.problems.naming import check_size, named

Outcomes: TypeAlias = list[tuple[float, int, float]]


@named
def gambler(win: float = 0.4, goal: int = 100, discount: float = 1.0) -> MDP:
    """Stake on coin flips to reach the goal, which pays 1 (Sutton and Barto, example 4.3)."""
    win, goal = checks.number("win", win, 0, 1), checks.count("goal", goal, 2)
    check_size(goal + 1, goal**2 / 2, "Lower goal.")

    def outcomes(capital: int, stake: int) -> Outcomes:
        return [(win, capital + stake, capital + stake == goal), (1 - win, capital - stake, 0)]

    def stakes(capital: int) -> range:
        return range(1, min(capital, goal - capital) + 1)

    return MDP.from_function(outcomes, stakes, range(1, goal), discount)


@named
def forest(
    ages: int = 3, fire: float = 0.1, old: float = 4, timber: float = 2, discount: float = 0.9
) -> MDP:
    """Cut a forest or let it age at the risk of fire (Chadès et al. 2014).

    At the greatest age, waiting pays `old` and cutting pays `timber`. At others above 0, cutting
    pays 1.
    """
    oldest, fire = checks.count("ages", ages, 2) - 1, checks.number("fire", fire, 0, 1)
    check_size(oldest + 1, 3 * ages, "Lower ages.")

    def outcomes(age: int, action: str) -> Outcomes:
        if action == "cut":
            return [(1.0, 0, timber if age == oldest else min(age, 1))]
        reward = old if age == oldest else 0
        return [(fire, 0, reward), (1 - fire, min(age + 1, oldest), reward)]

    return MDP.from_function(outcomes, ["wait", "cut"], range(oldest + 1), discount)


@named
def chain_walk(
    length: int = 50,
    paying: tuple[int, ...] = (10, 41),
    success: float = 0.9,
    discount: float = 0.8,
) -> MDP:
    """Walk a slippery chain toward the states that pay (Lagoudakis and Parr 2003)."""
    length, success = checks.count("length", length), checks.number("success", success, 0, 1)
    paying = tuple(checks.count("Each state of paying", state) for state in paying)
    checks.number("Each state of paying", max(paying), 1, length)
    check_size(length, 4 * length, "Lower length.")

    def outcomes(state: int, action: str) -> Outcomes:
        step = 1 if action == "right" else -1
        moves = [(success, state + step), (1 - success, state - step)]
        return [(chance, min(max(to, 1), length), state in paying) for chance, to in moves]

    return MDP.from_function(outcomes, ["left", "right"], range(1, length + 1), discount)


@named
def river_swim(length: int = 6, version: str = "strehl", discount: float = 0.95) -> MDP:
    """Swim against a current for a large reward, or drift back for a small one.

    `version` is "strehl" (Strehl and Littman 2008) or "osband" (Osband, Russo and Van Roy 2013).
    """
    last = checks.count("length", length, 3) - 1
    check_size(last + 1, 4 * length, "Lower length.")
    strehl = checks.choice("version", version, ("strehl", "osband")) == "strehl"
    back, on, off_bank, holding = (0.1, 0.3, 0.3, 0.3) if strehl else (0.05, 0.35, 0.6, 0.6)

    def outcomes(state: int, action: str) -> Outcomes:
        if action == "left":
            return [(1.0, max(state - 1, 0), (5 if strehl else 0.005) * (state == 0))]
        if state == 0:
            return [(1 - off_bank, 0, 0), (off_bank, 1, 0)]
        if state == last:
            swept, held = (0, 10_000) if strehl else (1, 1)
            return [(1 - holding, last - 1, swept), (holding, last, held)]
        return [(back, state - 1, 0), (0.6, state, 0), (on, state + 1, 0)]

    return MDP.from_function(outcomes, ["left", "right"], [1, 2] if strehl else 0, discount)
