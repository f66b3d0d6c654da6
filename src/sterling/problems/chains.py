"""Problems whose states lie along a line."""

from typing import NamedTuple

from sterling import checks
from sterling.models import MDP
from sterling.problems.naming import Outcomes, check_size, named


@named
def gambler(win: float = 0.4, goal: int = 100, discount: float = 1.0) -> MDP:
    """Stake on coin flips to reach the goal, which pays 1 (Sutton and Barto, example 4.3).

    Parameters
    ----------
    win : float
        The probability that a flip wins.
    goal : int
        The capital at which the gambler stops.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are the capital, and its actions the stake.

    Examples
    --------
    >>> len(sl.problems.gambler(goal=10).states)
    11
    """
    win = checks.number("win", win, 0, 1)
    goal = checks.count("goal", goal, 2)
    check_size(goal + 1, goal**2 / 2, "Lower goal.")

    def outcomes(capital: int, stake: int) -> Outcomes[int]:
        return [(win, capital + stake, capital + stake == goal), (1 - win, capital - stake, 0)]

    def stakes(capital: int) -> range:
        return range(1, min(capital, goal - capital) + 1)

    return MDP.from_function(outcomes, stakes, range(1, goal), discount)


@named
def forest(
    ages: int = 3, fire: float = 0.1, old: float = 4, timber: float = 2, discount: float = 0.9
) -> MDP:
    """Cut a forest or let it age at the risk of fire (Chadès et al. 2014).

    Parameters
    ----------
    ages : int
        The number of age classes.
    fire : float
        The probability that a fire sets the age back to 0 in a step of waiting.
    old : float
        What waiting pays at the greatest age.
    timber : float
        What cutting pays at the greatest age. At the other ages above 0, it pays 1.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are the age, from 0.

    Examples
    --------
    >>> list(sl.problems.forest(ages=4).states)
    [0, 1, 2, 3]
    """
    oldest = checks.count("ages", ages, 2) - 1
    fire = checks.number("fire", fire, 0, 1)
    check_size(oldest + 1, 3 * ages, "Lower ages.")

    def outcomes(age: int, action: str) -> Outcomes[int]:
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
    """Walk a slippery chain toward the states that pay (Lagoudakis and Parr 2003).

    Parameters
    ----------
    length : int
        The number of states.
    paying : tuple of int
        The states in which a step pays 1.
    success : float
        The probability of moving the way that was chosen, and not the other way.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are 1 to `length`.

    Examples
    --------
    >>> list(sl.problems.chain_walk(4, paying=(2, 3)).states)
    [1, 2, 3, 4]
    """
    length = checks.count("length", length)
    success = checks.number("success", success, 0, 1)
    paying = tuple(checks.count("Each state of paying", state) for state in paying)
    checks.number("Each state of paying", max(paying), 1, length)
    check_size(length, 4 * length, "Lower length.")

    def outcomes(state: int, action: str) -> Outcomes[int]:
        step = 1 if action == "right" else -1
        moves = [(success, state + step), (1 - success, state - step)]
        return [
            (probability, min(max(to, 1), length), state in paying) for probability, to in moves
        ]

    return MDP.from_function(outcomes, ["left", "right"], range(1, length + 1), discount)


class _River(NamedTuple):
    """The probabilities of swimming right, the rewards, and the start."""

    leaves_bank: float
    swept_back: float
    advances: float
    holds_far_end: float
    bank_reward: float
    swept_from_end_reward: float
    far_end_reward: float
    start: list[int] | int


_RIVERS = {
    "strehl": _River(
        leaves_bank=0.3,
        swept_back=0.1,
        advances=0.3,
        holds_far_end=0.3,
        bank_reward=5,
        swept_from_end_reward=0,
        far_end_reward=10_000,
        start=[1, 2],
    ),
    "osband": _River(
        leaves_bank=0.6,
        swept_back=0.05,
        advances=0.35,
        holds_far_end=0.6,
        bank_reward=0.005,
        swept_from_end_reward=1,
        far_end_reward=1,
        start=0,
    ),
}


@named
def river_swim(length: int = 6, version: str = "strehl", discount: float = 0.95) -> MDP:
    """Swim against a current for a large reward, or drift back for a small one.

    Parameters
    ----------
    length : int
        The number of states.
    version : str
        Whose numbers to use: "strehl" (Strehl and Littman 2008) or "osband" (Osband, Russo and Van
        Roy 2013).
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states count from 0 at the bank.

    Examples
    --------
    >>> len(sl.problems.river_swim(version="osband").states)
    6
    """
    last = checks.count("length", length, 3) - 1
    check_size(last + 1, 4 * length, "Lower length.")
    river = _RIVERS[checks.choice("version", version, _RIVERS)]

    def outcomes(state: int, action: str) -> Outcomes[int]:
        if action == "left":
            return [(1.0, max(state - 1, 0), river.bank_reward if state == 0 else 0)]
        if state == 0:
            return [(1 - river.leaves_bank, 0, 0), (river.leaves_bank, 1, 0)]
        if state == last:
            return [
                (1 - river.holds_far_end, last - 1, river.swept_from_end_reward),
                (river.holds_far_end, last, river.far_end_reward),
            ]
        return [(river.swept_back, state - 1, 0), (0.6, state, 0), (river.advances, state + 1, 0)]

    return MDP.from_function(outcomes, ["left", "right"], river.start, discount)
