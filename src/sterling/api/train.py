"""The verb `train`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sterling.files import PathLike
from sterling.inputs.problems import ProblemLike, for_agent, source_of
from sterling.simulators.source import closed_on_error
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run

if TYPE_CHECKING:
    from sterling.policies.forms import PolicyLike
    from sterling.tree_search.planner import Planner


def train(
    agent: Agent,
    problem: ProblemLike,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    *,
    opponent: "PolicyLike | Planner | None" = None,
    checkpoint: PathLike | None = None,
    keep_best: bool | int = False,
    callback: Callable[[Learner], object] | None = None,
) -> Learner:
    """Train an agent on a problem, until `steps` or `episodes` is reached.

    Parameters
    ----------
    agent : Agent
        The algorithm and its settings, such as `QLearning()` or `PPO()`.
    problem : problem
        A model, a log, a bandit, a `Simulator`, a name from the catalog, a Gymnasium id, an env, or
        a function that makes an env.
    steps, episodes : int, optional
        How long to train. With both, training stops at whichever comes first. On a log, neither is
        needed: it is replayed ten times and for at least 200,000 steps. A bandit agent learns
        from each row once, in order, and stops at the last row however many steps are asked for.
    discount : float, optional
        The discount γ. By default it is the model's, and 0.99 on an env.
    seed : int, optional
        The same seed gives the same result. By default, a fresh one is drawn.
    max_episode_steps : int, optional
        A time limit for each episode. It replaces that of an id, and can only shorten that of an
        env object.
    opponent : planner, learner, policy or path, optional
        On a game, a fixed player to learn against, in place of self-play. It is any player that
        `play` takes, such as "random" or `MCTS()`. The learner changes seats with each episode. A
        step is its move and the replies, and `returns` are its own.
    checkpoint : path, optional
        Where the learner is saved, every few seconds and when training stops for any reason. A
        longer run that was saved there is kept beside it.
    keep_best : bool or int, default False
        Evaluate the policy every 5,000 steps, or every so many. `learner.policy` is then the best
        one so far. On a game it is judged against the `opponent`, or else against random moves.
    callback : callable, optional
        It is called with the learner about ten times a second, and after the last step. If it
        returns True, training stops.

    Returns
    -------
    Learner
        It has the `policy`, the `values` and the `returns`, and can be saved or trained further.

    Raises
    ------
    Diverged
        If the values are no longer finite.
    Interrupted
        On Ctrl-C. Its `learner` can go on.

    Examples
    --------
    >>> learner = sl.train(sl.QLearning(), "forest", steps=10_000, seed=0)
    >>> learner.steps
    10000
    >>> learner.policy(0)
    'wait'
    """
    source = source_of(problem, max_episode_steps)
    with closed_on_error(source):
        if opponent is not None:
            from sterling.api.load import with_opponent  # It imports every agent: slow.

            source = with_opponent(source, opponent, max_episode_steps)
        run = Run(agent, for_agent(agent, source), discount, seed, max_episode_steps)
        if keep_best is not False:
            from sterling.evaluation.keep_best import best_for  # It imports the solvers: slow.

            run.best = best_for(run, keep_best)
    return Learner.of(run).train(steps, episodes, checkpoint=checkpoint, callback=callback)
