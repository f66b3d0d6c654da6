"""The verb `search`."""

from collections.abc import Collection
from contextlib import closing

from numpy.typing import ArrayLike

from sterling.inputs.problems import ProblemLike
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Choice, Searcher


def search(
    planner: Planner,
    problem: ProblemLike,
    state: object = None,
    seed: int | None = None,
    *,
    discount: float | None = None,
    actions: Collection[object] | None = None,
    mask: ArrayLike | None = None,
) -> Choice:
    """Find the best action from one state, by looking ahead from it.

    Parameters
    ----------
    planner : planner
        `MCTS()`, `MonteCarloSearch()`, `ForwardSearch()`, `AlphaBeta()` or `TDSearch()`.
    problem : model, simulator, game, POMDP, env or str
        What to search in. A string is a name in the catalog or a Gymnasium id.

        A Gymnasium environment object is searched through copies, in plain Python, and does not
        change. The copies draw other random numbers than the environment will. One whose copy
        starts afresh, as those of Box2D, MuJoCo and Atari do, is refused.
    state : optional
        A model's label, a simulator's state, a game's position, a POMDP's belief, or the latest
        observation of an env object. By default it is a start. Only TD search and `priors` need the
        observation of an env object.

        A search sees a simulator's whole state, whatever the observation hides. For the ids that
        run compiled, the state is the observation, with three exceptions. Pendulum's is the angle
        and the speed. Acrobot's is two angles and two speeds. Blackjack's is the sum with aces as
        1, whether there is an ace, whether the player has hit, and the dealer's card.
    seed : int, optional
        Repeats the search. By default a new one is drawn, and shown in the result.
    discount : float, optional
        By default it is the problem's own: 1 in a game, and 0.99 on other simulators.
    actions : list, optional
        The actions to try, where they are continuous.
    mask : array, optional
        Holds 1 for each action that may be taken from `state`. Later steps have all the actions
        that the problem offers.

    Returns
    -------
    Choice
        The best `action` and its `value`, and each action's `q` and `visits`.

    Notes
    -----
    A `Searcher` keeps its tree from one search to the next. It starts a new one in an environment
    object, under a mask that bars an action, and where simulations were cut off at a depth that
    matters.

    Examples
    --------
    >>> sl.search(sl.MCTS(), "student", state="C3", seed=0).action
    'study'
    """
    searcher = Searcher(planner, problem, seed, discount=discount, actions=actions)
    with closing(searcher.source):
        return searcher.search(state, mask)
