"""The student's day, from Silver's lecture 2."""

from sterling.models import MDP
from sterling.models.mdp import MRP
from sterling.problems.naming import Outcomes, named

_AFTER_PUB = {"C1": 0.2, "C2": 0.4, "C3": 0.4}


@named
def student(discount: float = 1.0) -> MDP:
    """A student chooses between classes, Facebook, the pub and sleep.

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are names, and it starts in "C1".

    Examples
    --------
    >>> list(sl.problems.student().states)
    ['C1', 'C2', 'C3', 'FB', 'Sleep']
    """
    choices = {
        "C1": {"study": (-2, {"C2": 1.0}), "facebook": (-1, {"FB": 1.0})},
        "C2": {"study": (-2, {"C3": 1.0}), "sleep": (0, {"Sleep": 1.0})},
        "C3": {"study": (10, {"Sleep": 1.0}), "pub": (1, _AFTER_PUB)},
        "FB": {"quit": (0, {"C1": 1.0}), "facebook": (-1, {"FB": 1.0})},
        "Sleep": {},
    }

    def outcomes(state: str, action: str) -> Outcomes[str]:
        reward, moves = choices[state][action]
        return [(probability, to, reward) for to, probability in moves.items()]

    start = {state: float(state == "C1") for state in choices}
    return MDP.from_function(outcomes, choices.__getitem__, start, discount)


@named
def student_mrp(discount: float = 1.0) -> MRP:
    """The student's day with no choices. The reward is paid on leaving a state.

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MRP
        Its states are names, and it starts in "C1".

    Examples
    --------
    >>> len(sl.problems.student_mrp().states)
    7
    """
    days = {
        "C1": (-2, {"C2": 0.5, "Facebook": 0.5}),
        "C2": (-2, {"C3": 0.8, "Sleep": 0.2}),
        "C3": (-2, {"Pass": 0.6, "Pub": 0.4}),
        "Pass": (10, {"Sleep": 1.0}),
        "Pub": (1, _AFTER_PUB),
        "Facebook": (-1, {"Facebook": 0.9, "C1": 0.1}),
        "Sleep": (0, {"Sleep": 1.0}),
    }
    P = [[moves.get(to, 0.0) for to in days] for _, moves in days.values()]
    return MRP(P, [reward for reward, _ in days.values()], discount, states=list(days), start="C1")
