"""An agent at work on one problem. `Learner` is the public face of a `Run`."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike, check_writable
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary
from sterling.loop.runner import EndlessEpisode, Runner
from sterling.models.log import Log
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.policies.base import BasePolicy
from sterling.simulators.live import LiveSource
from sterling.spaces import Space, space_of
from sterling.spaces.parts import action_space_of
from sterling.spaces.plotted import PlottedByState
from sterling.training import checkpoints, live, live_bandits, reporting
from sterling.training.agent import Agent
from sterling.training.live_bandits import Decision
from sterling.training.run import Run
from sterling.training.run_training import budget_for, run_training, runner_for

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from sterling.spaces.state_plot import StatePlot


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training, at the end of a step.

    Attributes
    ----------
    learner : Learner
        The learner, which is whole. It can be used, saved or trained further.
    """

    def __init__(self, learner: "Learner") -> None:
        super().__init__(f"stopped after {learner.steps:,} steps; see this exception's .learner")
        self.learner = learner


class Learner(PlottedByState, Tabular):
    """An agent at work on one problem: what it has learned, and all that it needs to go on.

    `train` and `load` return one. Make one yourself to learn live, when your code owns the loop:
    through `act` and `observe`, or on a bandit through `decide` and `record`.

    Parameters
    ----------
    agent : Agent
        The algorithm and its settings, such as `QLearning()`.
    observation_space, action_space : gymnasium.Space, int or list
        A Gymnasium space, a number of values, or a list of labels.
    discount : float, optional
        The discount γ, which is 0.99 by default.
    seed : int, optional
        The seed of the agent's random choices. By default, a fresh one is drawn.

    Examples
    --------
    >>> learner = sl.Learner(sl.QLearning(step_size=0.5), ["home"], ["rest"], seed=0)
    >>> learner.act("home")
    'rest'
    >>> learner.observe(10, "home", terminated=True)
    >>> learner.value("home")
    5.0
    """

    def __init__(
        self,
        agent: Agent,
        observation_space: object,
        action_space: object,
        *,
        discount: float | None = None,
        seed: int | None = None,
    ) -> None:
        states = space_of(observation_space, "observation_space")
        actions = action_space_of(action_space, "action_space")
        source = LiveSource(states, actions)
        source.discount = SIMULATOR_DISCOUNT
        self._run = Run(agent, source, discount, seed, None)

    @classmethod
    def of(cls, run: Run) -> "Learner":
        """Wrap a run. This is for Sterling's own verbs."""
        learner = cls.__new__(cls)
        learner._run = run
        run.source.close_with(run)
        return learner

    # What was assumed.

    @property
    def agent(self) -> Agent:
        """The algorithm and its settings."""
        return self._run.agent

    @property
    def discount(self) -> float:
        """The discount γ."""
        return self._run.episode_stats.discount

    @property
    def seed(self) -> int:
        """The seed that was given or drawn. With it, the run can be repeated."""
        return self._run.seed

    @property
    def states(self) -> Space:
        """The observation space. Where it is finite, these are the labels of the rows of `q`."""
        return self._run.source.states

    @property
    def actions(self) -> Space:
        """The action space. Where it is finite, these are the labels of the columns of `q`."""
        return self._run.actions

    # What has happened.

    @property
    def steps(self) -> int:
        """The number of steps so far."""
        return self._run.steps

    @property
    def episodes(self) -> int:
        """The number of episodes that have ended."""
        return self._run.episodes

    @property
    def returns(self) -> Floats:
        """The undiscounted return of each episode that has ended.

        Past a million episodes, the older entries are the means of 1,000 episodes each. `to_frame`
        says which.
        """
        return reporting.returns_of(self._run)

    @property
    def lengths(self) -> Array:
        """The number of steps in each of the episodes of `returns`."""
        return reporting.lengths_of(self._run)

    @property
    def regret(self) -> Floats | None:
        """On a bandit, the mean reward lost so far to the best arm, at each entry of `returns`."""
        return reporting.regret_of(self._run)

    @property
    def evaluations(self) -> dict[int, float]:
        """With `keep_best`, the policy's value after each number of steps."""
        return reporting.evaluations_of(self._run)

    @property
    def diagnostics(self) -> "pd.DataFrame":
        """What the agent has reported as it learned, such as its losses, its entropy and KL.

        There are up to 256 rows. Each is the mean over a stretch of steps, and has the last of them
        as its index. `FittedQ` has iterations in the place of steps. The frame is empty for an
        agent that reports nothing.
        """
        return reporting.diagnostics_of(self._run)

    @property
    def warning(self) -> str | None:
        """The summary's line that no episode has terminated, or else None.

        A learner that has never seen an episode terminate may have settled for wandering. A model
        that has no terminal state gets no warning.
        """
        return reporting.warning_of(self._run)

    # What has been learned.

    @property
    def policy(self) -> Any:
        """The best policy that `keep_best` has found, and otherwise `latest_policy`.

        It is a `Policy` on finite spaces, and a `LearnedPolicy` on any others. For an agent that
        learns about a policy that was given as a function, it may be that function.
        """
        return self._run.kept_or_latest().policy

    @property
    def latest_policy(self) -> BasePolicy:
        """The agent's own `policy=`; the distribution that it learned; or else the greedy one."""
        return self._run.learned().policy

    @property
    def q(self) -> Floats:
        """The action values, (S, A). An unavailable action has -inf, or +inf among costs."""
        return self._run.in_users_terms(self._run.learned().q)

    @property
    def values(self) -> Floats:
        """Each state's value under `latest_policy`, where the states are finite."""
        return self._run.in_users_terms(self._run.learned().values)

    def value(self, observation: object) -> float:
        """The value of one state under `latest_policy`, on any space.

        Parameters
        ----------
        observation : object
            The state's label, or the env's observation.

        Returns
        -------
        float
            The agent's estimate of the return, or of the cost.
        """
        return self._run.source.sign * self._run.learned().value(observation) + 0.0

    @property
    def weights(self) -> Any:
        """A copy of the weights: a row per state or feature, and a column per action if any.

        A network's are a dict of arrays. A policy-gradient agent's are those of its policy.
        """
        learned = self._run.learned()
        weights = learned.policy_function.arrays()
        if learned.distribution is not None or isinstance(weights, dict):
            return weights
        return self._run.in_users_terms(weights if learned.by_action else weights[:, 0])

    @property
    def gain(self) -> float | None:
        """The estimate of the reward per step, by an agent that maximizes it."""
        return reporting.gain_of(self._run)

    # Training on a problem.

    def train(
        self,
        steps: int | None = None,
        episodes: int | None = None,
        *,
        checkpoint: PathLike | None = None,
        callback: Callable[["Learner"], object] | None = None,
    ) -> "Learner":
        """Train further, exactly as one longer run would have.

        Parameters
        ----------
        steps, episodes : int, optional
            How many more steps or episodes to train for. Training stops at whichever comes first.
        checkpoint : path, optional
            Where the learner is saved, every few seconds and when training stops.
        callback : callable, optional
            It is called with the learner about ten times a second, and after the last step. If it
            returns True, training stops.

        Returns
        -------
        Learner
            This learner.
        """
        if callback is not None and not callable(callback):
            raise SterlingError(f"callback must be a function of the learner, not {callback!r}.")
        if self.agent.fits_at_once:
            self._finish_fit(steps, episodes, checkpoint, callback)
            return self

        run = self._run
        budget = budget_for(run, steps, episodes)
        if checkpoint is not None:
            check_writable(checkpoint)
            checkpoints.check_savable(run, checkpoint)
        runner = self._runner
        guarded = _GuardedCallback(callback, self)
        try:
            with run.lock, runner.stopping_on_ctrl_c():
                run_training(run, runner, budget, checkpoint, guarded.should_stop)
        except KeyboardInterrupt:
            raise Interrupted(self) from None
        except EndlessEpisode as error:
            raise SterlingError(f"{error} Give steps= or max_episode_steps=.") from None
        except SterlingError as error:
            if checkpoint is not None:
                error.learner = self
            raise
        if guarded.error is not None:
            raise guarded.error
        return self

    @cached_property
    def _runner(self) -> Runner:
        return runner_for(self._run)

    def _finish_fit(
        self,
        steps: int | None,
        episodes: int | None,
        checkpoint: PathLike | None,
        callback: Callable[["Learner"], object] | None,
    ) -> None:
        """A batch agent fitted the whole log when it was built, so it has no steps to take."""
        if steps or episodes:
            name = type(self.agent).__name__
            raise SterlingError(f"{name} fits a whole log at once. Leave out steps= and episodes=.")
        log = self._run.source.log
        if log is not None:
            self._run.episode_stats.clock[:] = len(log), log.episodes
        if checkpoint is not None:
            self.save(checkpoint)
        if callback is not None:
            callback(self)

    # Learning live.

    @cached_property
    def _live(self) -> LiveSource:
        return live.live_source(self._run)

    def act(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """Choose an action, exploring. Report its outcome with `observe`.

        Parameters
        ----------
        observation : object
            The current state. One that does not follow on from the last step starts a new episode.
        mask : array_like, optional
            It holds 1 for each action that is allowed, and 0 for the others.

        Returns
        -------
        object
            The action. It replaces any earlier one whose outcome was not reported.
        """
        return live.act(self._run, self._live, observation, mask)

    def observe(
        self,
        reward: float,
        next_observation: object,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: ArrayLike | None = None,
    ) -> None:
        """Learn from what the last action led to.

        Parameters
        ----------
        reward : float
            The reward, or the cost if the learner was trained on costs.
        next_observation : object
            The state that was reached.
        terminated : bool, default False
            Whether the episode has ended, so that no further reward follows.
        truncated : bool, default False
            Whether the episode was cut off, as by a time limit. The target still looks ahead.
        next_mask : array_like, optional
            The actions allowed in the next state. By default, those that it has offered before.
        """
        live.observe(
            self._run, self._live, reward, next_observation, terminated, truncated, next_mask
        )

    def decide(self, context: object = None, mask: ArrayLike | None = None) -> Decision:
        """Choose an arm of a bandit. Report its reward with `record`, at any later time.

        Parameters
        ----------
        context : object, optional
            The observation, if the bandit has more than one.
        mask : array_like, optional
            It holds 1 for each arm that is on offer, and 0 for the others.

        Returns
        -------
        Decision
            Its `action` is the arm, and its `probability` is what a log needs.
        """
        return live_bandits.decide(self._run, self._live, context, mask)

    def record(
        self, context: object, action: object, reward: float, mask: ArrayLike | None = None
    ) -> None:
        """Learn from one reward of a bandit, whenever it arrives.

        Parameters
        ----------
        context : object
            The observation that the arm was chosen for, or None if the bandit has only one.
        action : object
            The arm.
        reward : float
            What it paid.
        mask : array_like, optional
            The arms that were on offer.
        """
        live_bandits.record(self._run, self._live, context, action, reward, mask)

    def warm_start(self, log: Log) -> "Learner":
        """Let a live bandit learn from past pulls, as if each were given to `record`.

        Parameters
        ----------
        log : Log
            The pulls.

        Returns
        -------
        Learner
            This learner.
        """
        live_bandits.warm_start(self._run, log)
        return self

    # Saving and showing.

    def save(self, path: PathLike) -> None:
        """Write everything that `load` needs to go on.

        Parameters
        ----------
        path : path
            The file, which is replaced whole or not at all. If it holds a learner with more steps,
            that one is first kept beside it.
        """
        with self._run.lock:
            checkpoints.save(self._run, path)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the learning curve, or a bandit's regret.

        Parameters
        ----------
        path : path, optional
            An image file to write.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        return reporting.plot(self._run, path)

    def plot_diagnostics(self, path: PathLike | None = None) -> "Figure":
        """Draw each column of `diagnostics` against the steps.

        Parameters
        ----------
        path : path, optional
            An image file to write.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.
        """
        return reporting.plot_diagnostics(self._run, path)

    def _state_plot(self, step: int | None) -> "StatePlot":
        from sterling.training.plotting import state_plot

        return state_plot(self._run, step)

    def _inputs(self) -> tuple[str, ...]:
        return self._run.inputs()

    def _columns(self) -> dict[str, Array]:
        return reporting.episode_table(self._run)

    def _summary(self) -> Summary:
        return reporting.summary_of(self._run)


class _GuardedCallback:
    """A user's callback. Its error is kept until training has stopped in good order.

    Raised at once, it could be taken for the learner's own, such as divergence.
    """

    def __init__(self, callback: Callable[[Learner], object] | None, learner: Learner) -> None:
        self._callback = callback
        self._learner = learner
        self.error: Exception | None = None

    def should_stop(self) -> bool:
        if self._callback is None:
            return False
        try:
            answer = self._callback(self._learner)
        except Exception as error:
            self.error = error
            return True
        return isinstance(answer, bool | np.bool_) and bool(answer)
