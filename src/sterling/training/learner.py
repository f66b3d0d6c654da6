"""An agent at work on one problem."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike, check_writable
from sterling.formats.results import Tabular
from sterling.functions.learned_policy import check_maskable
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, STEPS
from sterling.loop.runner import EndlessEpisode, Runner
from sterling.models.log import Log, check_log
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.live import LiveSource
from sterling.spaces import Space, space_of
from sterling.text import figure, plural, summary
from sterling.training import checkpoints, live_bandits
from sterling.training.agent import Agent
from sterling.training.hogwild import HogwildWorkers
from sterling.training.live_bandits import Decision
from sterling.training.run import Run
from sterling.training.run_training import run_training

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPLAYS, LEAST_REPLAYED = 10, 200_000
"""By default, a log is replayed so many times, and for at least so many steps."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `learner` is whole, and can be saved or trained further."""

    def __init__(self, learner: "Learner") -> None:
        super().__init__(f"stopped after {learner.steps:,} steps; see this exception's .learner")
        self.learner = learner


class Learner(Tabular):
    """What `train` returns. Made directly, it learns live through `act` and `observe`.

    A space is a Gymnasium space, a number of values, or a list of labels.
    """

    def __init__(
        self,
        agent: Agent,
        observation_space: Any,
        action_space: Any,
        *,
        discount: float | None = None,
        seed: int | None = None,
    ) -> None:
        states = space_of(observation_space, "observation_space")
        source = LiveSource(states, space_of(action_space, "action_space"))
        source.discount = SIMULATOR_DISCOUNT
        self._run = Run(agent, source, discount, seed, None)

    @classmethod
    def of(cls, run: Run) -> "Learner":
        learner = cls.__new__(cls)
        learner._run = run
        return learner

    @property
    def agent(self) -> Agent:
        return self._run.agent

    @property
    def discount(self) -> float:
        return self._run.episode_stats.discount

    @property
    def seed(self) -> int:
        return self._run.seed

    @property
    def states(self) -> Space:
        """The labels of the rows of `q`, where the space is finite."""
        return self._run.source.states

    @property
    def actions(self) -> Space:
        return self._run.actions

    @property
    def steps(self) -> int:
        return int(self._run.episode_stats.clock[STEPS])

    @property
    def episodes(self) -> int:
        return int(self._run.episode_stats.clock[EPISODES])

    @property
    def returns(self) -> Floats:
        """The undiscounted return of each finished episode; see `to_frame` past a million."""
        return self._in_users_terms(self._run.returns.values())

    @property
    def lengths(self) -> Array:
        lengths = self._run.lengths
        return lengths.values() if len(lengths.means) else lengths.values().astype(np.int64)

    @property
    def regret(self) -> Floats | None:
        """On a bandit: the mean reward lost so far to the best arm, at each entry of `returns`."""
        gaps = self._run.gaps
        return np.cumsum(gaps.values() * gaps.sizes()) if self._bandit else None

    @property
    def _bandit(self) -> Any:
        return getattr(self._run.source, "bandit", None)

    @property
    def weights(self) -> Any:
        """A copy of the weights: a row per state or feature, and a column per action if any.

        A network's are a dict of arrays. A policy-gradient agent's are those of its policy.
        """
        learned = self._run.learned()
        weights = learned.deciding.arrays()
        if learned.distribution is not None or isinstance(weights, dict):
            return weights
        return self._in_users_terms(weights if learned.by_action else weights[:, 0])

    @property
    def q(self) -> Floats:
        """The action values, (S, A). An unavailable action has -inf, or +inf among costs."""
        return self._in_users_terms(self._run.learned().q)

    @property
    def values(self) -> Floats:
        """Each state's value under `latest_policy`."""
        return self._in_users_terms(self._run.learned().values)

    def value(self, observation: Any) -> float:
        return self._run.source.sign * self._run.learned().value(observation) + 0.0

    @property
    def policy(self) -> Any:
        """The best that `keep_best` has found, and otherwise `latest_policy`."""
        best = self._run.best
        return best.kept.policy if best and best.kept else self.latest_policy

    @property
    def latest_policy(self) -> Any:
        """The agent's own `policy=`; the distribution that it learned; or else the greedy one."""
        return self._run.learned().policy

    @property
    def evaluations(self) -> dict[int, float]:
        """With `keep_best`, the policy's value after each number of steps."""
        best, sign = self._run.best, self._run.source.sign
        return {n: sign * v for n, v in zip(best.steps, best.values, strict=True)} if best else {}

    @property
    def gain(self) -> float | None:
        """The estimate of the reward per step, by an agent that maximizes it."""
        return (
            self._run.source.sign * float(self._run.rule.gain[0]) if self.agent.averages else None
        )

    def _in_users_terms(self, rewards: Floats) -> Floats:
        return self._run.source.sign * rewards + 0.0

    def train(
        self,
        steps: int | None = None,
        episodes: int | None = None,
        *,
        checkpoint: PathLike | None = None,
        callback: Callable[["Learner"], Any] | None = None,
    ) -> "Learner":
        """Train for this many more steps or episodes, exactly as one longer run would have."""
        if not (callback is None or callable(callback)):
            raise SterlingError(f"callback must be a function of the learner, not {callback!r}.")

        failures: list[Exception] = []

        def stop() -> bool:
            try:
                answer = callback and callback(self)
            except Exception as error:  # It waits, so as not to be taken for the learner's own.
                failures.append(error)
                return True
            return isinstance(answer, bool | np.bool_) and bool(answer)

        log = getattr(self._run.source, "log", None)
        if self.agent.fits_at_once:
            if steps or episodes:
                name = type(self.agent).__name__
                raise SterlingError(
                    f"{name} fits a whole log at once. Leave out steps= and episodes=."
                )
            if log is not None:
                self._run.episode_stats.clock[:] = len(log), log.episodes
            if checkpoint is not None:
                self.save(checkpoint)
            if callback is not None:
                callback(self)
            return self
        if steps is None and episodes is None and log is not None:
            steps = len(log) if self.agent.for_bandits else max(REPLAYS * len(log), LEAST_REPLAYED)
        if steps is None and episodes is None:
            raise SterlingError("Say how long to train, with steps= or episodes=.")
        more = [
            NEVER if n is None else checks.count(name, n, 0)
            for name, n in [("steps", steps), ("episodes", episodes)]
        ]
        if checkpoint is not None:
            check_writable(checkpoint)
            checkpoints.check_savable(self._run, checkpoint)
        runner = self._runner
        try:
            with self._run.lock, runner.stopping_on_ctrl_c():
                run_training(self._run, runner, more, checkpoint, stop)
        except KeyboardInterrupt:
            raise Interrupted(self) from None
        except EndlessEpisode as error:
            raise SterlingError(f"{error} Give steps= or max_episode_steps=.") from None
        except SterlingError as error:
            if checkpoint is not None:
                vars(error)["learner"] = self
            raise
        if failures:
            raise failures[0]
        return self

    @cached_property
    def _runner(self) -> Runner:
        run = self._run
        if run.source.simulator is None:
            raise SterlingError(
                f"This learner has no simulator of {run.source.name}. Use act and observe, or "
                "save it and give it one with load(path, problem=env)."
            )
        # The crew compiles now, while Ctrl-C still stops the compiler at once.
        return Runner(HogwildWorkers(run).interact, run.source, run.episode_stats, run.make_room)

    @cached_property
    def _live(self) -> LiveSource:
        source = self._run.source
        if type(source) is not LiveSource:
            raise SterlingError(
                f"This learner trains on {source.name}. Call its policy for an action, or load "
                "it with problem='live' to go on learning through act and observe."
            )
        return source

    def act(self, observation: Any, mask: Any = None) -> Any:
        """Choose an action, exploring. `mask` holds 1 for each action that is allowed.

        An observation that does not follow on from the last step starts a new episode.
        """
        source, run, steps = self._live, self._run, self._live.steps
        check_maskable("mask", mask, self.actions)
        with run:
            source.arrive(observation, mask, acting=True)
            if not steps.last[0] and steps.next_state.tobytes() != steps.state.tobytes():
                run.make_room()
                run.compiled("abandon")()
            run.compiled("act")()
            source.check_action()
            run.acted = True
            return self.actions.decode(steps.action[0])

    def observe(
        self,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: Any = None,
    ) -> None:
        """Learn from what the last action led to."""
        source, run = self._live, self._run
        check_maskable("next_mask", next_mask, self.actions)
        with run:
            if not run.acted:
                raise SterlingError("observe reports the outcome of an action. Call act first.")
            ended = source.record(reward, terminated, truncated)
            source.arrive(next_observation, next_mask, acting=False)
            source.steps.last[0] = ended
            run.make_room()
            run.compiled("observe")()
            run.acted = False
            if source.steps.last[0]:
                run.record(run.episode_stats.running_return, run.episode_stats.running_length)

    def decide(self, context: Any = None, mask: Any = None) -> Decision:
        """Choose an arm of a bandit. `mask` holds 1 for each arm that is on offer."""
        return live_bandits.decide(self._run, self._live, context, mask)

    def record(self, context: Any, action: Any, reward: float, mask: Any = None) -> None:
        """Learn from one reward, whenever it arrives."""
        live_bandits.record(self._run, self._live, context, action, reward, mask)

    def warm_start(self, log: Log) -> "Learner":
        """Record each row of a log."""
        check_log(log, "warm_start")
        if log.sign != self._run.source.sign:
            raise SterlingError("One of the log and the learner has costs, and the other rewards.")
        if self.agent.actor(self._run.rule):
            raise SterlingError(f"{type(self.agent).__name__} learns only from its own decisions.")
        for state, action, reward in zip(
            *log.in_terms_of(self.states, self.actions).rows[:3], strict=True
        ):
            self.record(self.states.decode(state), self.actions.decode(action), log.sign * reward)
        return self

    def save(self, path: PathLike) -> None:
        """Write everything that `load` needs to go on, replacing the file whole or not at all.

        If the file holds a learner with more steps, that one is first kept beside it.
        """
        with self._run.lock:
            checkpoints.save(self._run, path)

    def _inputs(self) -> tuple[str, ...]:
        return self._run.inputs()

    def _columns(self) -> dict[str, Array]:
        sizes = self._run.returns.sizes()
        return {
            "episode": np.cumsum(sizes),
            "return": self.returns,
            "length": self.lengths,
            **(
                {}
                if (regret := self.regret) is None or len(regret) != len(sizes)
                else {"regret": regret}
            ),
            **({"episodes_averaged": sizes} if len(self._run.returns.means) else {}),
        }

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The learning curve, or a bandit's regret, also written to `path` if that is given."""
        from sterling.plots import learning_curve, regret_curve, saved

        if not len(self.returns):
            raise SterlingError(
                "No episode has ended, so there is no curve. Train longer, or give "
                "max_episode_steps= on a problem that never ends."
            )
        title = f"{type(self.agent).__name__} on {self._run.source.name}"
        if (regret := self.regret) is not None and len(regret):
            pulls = np.cumsum(self._run.gaps.sizes())
            return saved(regret_curve(pulls, regret, self._bandit.lower_bound, title), path)
        measure = "Return" if self._run.source.sign > 0 else "Cost"
        return saved(learning_curve(self._run.returns.sizes(), self.returns, title, measure), path)

    def _kept(self) -> str | None:
        if not (best := self._run.best):
            return None
        if not best.values:
            return f"the latest, since keep_best first evaluates at step {best.due():,}"
        steps = best.steps[best.index()]
        among = plural(len(best.values), "evaluation")
        return f"from step {steps:,}, the best of {among}, with {figure(self.evaluations[steps])}"

    def __repr__(self) -> str:
        source, recent = self._run.source, self._run.returns.latest[-100:].tolist()
        limit, model = self._run.time_limit, self._run.task.model
        has_dead_ends = model is not None and model.dead_ends.any()
        manner = "as logged" if hasattr(source, "log") else "while exploring"
        mean = source.sign * sum(recent) / max(len(recent), 1)
        facts = {
            "trained for": f"{plural(self.steps, 'step')}, {plural(self.episodes, 'episode')}",
            "mean return" if source.sign > 0 else "mean cost": (
                f"{figure(mean)} over the last {plural(len(recent), 'episode')}, {manner}"
                if recent
                else None
            ),
            "regret": figure(regret[-1])
            if (regret := self.regret) is not None and len(regret)
            else None,
            "policy": self._kept(),
            "gain": None if self.gain is None else f"{figure(self.gain)}, as estimated",
            "discount": self.discount if self._run.is_discounted() else None,
            "time limit": plural(limit, "step") if limit else None,
            "dead ends": "no action that risks one is taken" if has_dead_ends else None,
            "seed": self.seed,
            "compiled": (plain := self._run.uncompiled()) and f"no, because {plain} has no @part",
        }
        return summary(f"Learner: {type(self.agent).__name__} on {source.name}", facts)
