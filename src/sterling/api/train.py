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

        The ids of Taxi, FrozenLake and CliffWalking run from the environment's own transition
        table, with its time limit. Taxi's action mask is not used then, since it hides only actions
        that change no state. CartPole, MountainCar, Acrobot, Pendulum and Blackjack run from a
        compiled copy of their equations, which draws other random numbers than Gymnasium does.

        A Gymnasium vector environment may have any autoreset mode. No transition crosses a reset,
        and a step that is spent on a reset is not counted. Each call of `train` begins new episodes
        in it. To run several threads, `A3C` needs a function that makes one.
    steps, episodes : int, optional
        How long to train. With both, training stops at whichever comes first. On a log, neither is
        needed: it is replayed ten times and for at least 200,000 steps. A bandit agent learns from
        each row once, in order, and stops at the last row however many steps are asked for.

        `steps` is the total over all the environments of an agent such as `PPO`. They step
        together, so training can run a few steps past it, and those count toward any further
        training. If only `episodes` could stop training, an episode of 10,000,000 steps is an
        error.
    discount : float, optional
        The discount γ. By default it is the model's, and 0.99 on an env.
    seed : int, optional
        The same seed gives the same result. By default, a fresh one is drawn. An environment is
        seeded once, at its first reset. If something else has stepped or seeded it between two
        calls of `train`, it is seeded again for a new episode.
    max_episode_steps : int, optional
        A time limit for each episode. It replaces that of an id, and can only shorten that of an
        env object. A longer one gets a warning, and the learner's summary shows the limit that
        holds. In a game, it counts the moves of both players.

        A discounted model may have an absorbing state that is not terminal, because it still pays
        rewards. Its episodes are then cut off by default once γᵗ is 0.001, but not before 100
        steps. On a model whose episodes never end, a schedule that counts episodes needs a time
        limit.
    opponent : planner, learner, policy or path, optional
        On a game, a fixed player to learn against, in place of self-play. It is any player that
        `play` takes, such as "random" or `MCTS()`. The learner changes seats with each episode. A
        step is its move and the replies, and `returns` are its own. The discount applies once to
        each step, and a game that ends before the learner's first turn is skipped.

        The opponent does not learn. "random", tables and learned functions run compiled. A planner
        searches from the whole position at each move. A Python function gets the observation, and
        the `mask` if it takes one. `AlphaZero` and `TreeStrap` still search the moves of both
        players and expect the best reply, so they do not learn to set traps for the opponent.

        The tree that an `MCTS` opponent keeps between moves is not saved, so a resumed run against
        it can differ from an uninterrupted one.
    checkpoint : path, optional
        Where the learner is saved, every few seconds and when training stops for any reason. A
        longer run that was saved there is kept beside it. It gets a name such as
        `taxi.200000-steps.sterling`, with a further number if that is taken, and the logger
        "sterling" warns of it. A file that a newer Sterling wrote is kept likewise, as
        `taxi.format-2.sterling`. If a save fails, as on a full disk, the learner is the error's
        `learner` attribute. The endings of tables, such as .csv, are refused.

        To resume on a registered id that does not run compiled, `load` makes the environment again
        and replays its current episode. If that does not lead to the saved state, or takes over
        100,000 steps, a new episode starts. Whatever the environment carries from one episode to
        the next is lost. A learner cannot be loaded with `problem="live"` if it took a setting from
        its problem, which is so for `best_reward` and for the model of `Dyna2`.
    keep_best : bool or int, default False
        Evaluate the policy every 5,000 steps, or every so many. `learner.policy` is then the best
        one so far. On a game it is judged against the `opponent`, or else against random moves.

        The score in a game is the mean of 500 games from each seat. It is 50 games if either side
        searches, or if the opponent runs as Python. A model gives the exact value at the learner's
        discount. Any other problem gives the mean undiscounted return of the same 30 episodes,
        which are cut off at 10,000 steps if they have no time limit.

        Of two policies with the same score, the later one is kept. The last step is evaluated only
        if it falls on a multiple of the interval. The best policy is saved with the learner, but
        loading with `problem="live"` discards it.
    callback : callable, optional
        It is called with the learner about ten times a second, and after the last step. If it
        returns True, training stops. It does not change what is learned, unless it steps the
        environment that is being trained on.

    Returns
    -------
    Learner
        It has the `policy`, the `values` and the `returns`, and can be saved or trained further.

    Raises
    ------
    Diverged
        If the values are no longer finite. The last checkpoint is kept.
    SterlingError
        If an observation or a reward is not finite, in which case it names the step. A table, a
        network or a buffer that cannot fit in memory is refused before it is allocated.
    Interrupted
        On Ctrl-C. Its `learner` can go on.

    Notes
    -----
    In `learner.diagnostics`, the agents that learn values one step at a time are measured on a
    sample of their steps, 2√n of the first n. Their `value_loss` is half the squared one-step TD
    error before the update, even if they learn from longer returns. `Reinforce`, `ActorCritic`,
    `NaturalActorCritic` and `FiniteDifference` report on one step in 61. `FittedQ` has a row for
    each iteration, and for fewer of them as they go on. `LSTD`, `LSPI` and the bandit agents report
    nothing.

    PPO's `kl` is measured during the last epoch, so with few `epochs` it misses part of the
    policy's change. The `entropy` of continuous actions is that of the actions scaled to -1..1, and
    can be negative.

    The step size of state values or of a policy serves all of a state's actions. There, a `Visits`
    schedule that counts per "pair" counts the visits to the state.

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
