"""An agent at work on one problem."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.compiled import bind
from sterling.errors import SterlingError
from sterling.files import PathLike, check_writable
from sterling.formats.results import Tabular
from sterling.loop import checkpoints
from sterling.loop.agent import Agent
from sterling.loop.interaction import EPISODES, STEPS, act_live, observe_live
from sterling.loop.run import Run
from sterling.loop.runner import NEVER, EndlessEpisode, Runner
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.policies.fixed import Policy
from sterling.progress import progress
from sterling.simulators.live import LiveSource
from sterling.spaces import Labels, space_of
from sterling.text import figure, plural, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_EPISODE = 10_000_000
"""Where only `episodes=` would end training, an episode this long is an error."""

CHECKPOINT_SECONDS = 2.0


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `learner` is whole, and can be saved or trained further."""

    def __init__(self, learner: "Learner") -> None:
        super().__init__(f"stopped after {learner.steps:,} steps; see this exception's .learner")
        self.learner = learner


class Diverged(SterlingError):
    def __init__(self, steps: int) -> None:
        super().__init__(
            f"The values were no longer finite after {steps:,} steps. The likely cause is a step "
            "size that is too large, or off-policy bootstrapping with features."
        )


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
        discount: float = SIMULATOR_DISCOUNT,
        seed: int | None = None,
    ) -> None:
        states = space_of(observation_space, "observation_space")
        source = LiveSource(states, space_of(action_space, "action_space"))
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
        return self._run.tally.discount

    @property
    def seed(self) -> int:
        return self._run.seed

    @property
    def states(self) -> Labels:
        """The labels of the rows of `q`."""
        return self._run.states

    @property
    def actions(self) -> Labels:
        return self._run.actions

    @property
    def steps(self) -> int:
        return int(self._run.tally.clock[STEPS])

    @property
    def episodes(self) -> int:
        return int(self._run.tally.clock[EPISODES])

    @property
    def returns(self) -> Floats:
        """The undiscounted return of each finished episode; see `to_frame` past a million."""
        return self._in_users_terms(self._run.returns.values())

    @property
    def lengths(self) -> Array:
        lengths = self._run.lengths
        return lengths.values() if lengths.means else lengths.values().astype(np.int64)

    @property
    def weights(self) -> Floats:
        """A copy of the function's weights: for a table, `q` before any action is ruled out."""
        return self._in_users_terms(self._run.action_values())

    @property
    def q(self) -> Floats:
        """The action values, (S, A). An unavailable action has -inf, or +inf among costs."""
        return self._in_users_terms(self._preferences())

    @property
    def values(self) -> Floats:
        """The value of each state's best action, and 0 where there is none."""
        return self._in_users_terms(
            np.nan_to_num(self._preferences().max(axis=1), nan=np.nan, neginf=0)
        )

    def value(self, observation: Any) -> float:
        best = self._preferences()[self.states.encode(observation, "observation")].max()
        return float(self._in_users_terms(np.nan_to_num(best, nan=np.nan, neginf=0)))

    @property
    def policy(self) -> Policy:
        """The greedy policy as of now. Of equal actions it takes the first."""
        return self._run.remember("policy", self._greedy)

    def _greedy(self) -> Policy:
        q = self._preferences()
        choices = np.where(q.max(axis=1) > -np.inf, q.argmax(axis=1), -1)
        return Policy.deterministic(self.states, self.actions, choices, q.__getitem__)

    def _preferences(self) -> Floats:
        run = self._run
        return run.remember(
            "q", lambda: np.where(run.source.available(), run.action_values(), -np.inf)
        )

    def _in_users_terms(self, rewards: Floats) -> Floats:
        return self._run.source.sign * rewards + 0.0

    def train(
        self,
        steps: int | None = None,
        episodes: int | None = None,
        *,
        checkpoint: PathLike | None = None,
    ) -> "Learner":
        """Train for this many more steps or episodes, exactly as one longer run would have."""
        if steps is None and episodes is None:
            raise SterlingError("Say how long to train, with steps= or episodes=.")
        more = [
            NEVER if n is None else checks.count(name, n, 0)
            for name, n in [("steps", steps), ("episodes", episodes)]
        ]
        if checkpoint is not None:
            check_writable(checkpoint)
            checkpoints.check_savable(self._run)
        runner = self._runner
        try:
            with self._run.lock, runner.stopping_on_ctrl_c():
                self._train(runner, more[STEPS], more[EPISODES], checkpoint)
        except KeyboardInterrupt:
            raise Interrupted(self) from None
        except EndlessEpisode as error:
            raise SterlingError(f"{error} Give steps= or max_episode_steps=.") from None
        return self

    def _train(self, runner: Runner, steps: int, episodes: int, path: PathLike | None) -> None:
        run, before = self._run, (self.steps, self.episodes)
        due = time.monotonic() + CHECKPOINT_SECONDS

        def after_chunk(returns: Floats, lengths: Array) -> None:
            nonlocal due
            run.record(returns, lengths)
            share = max((self.steps - before[0]) / steps, (self.episodes - before[1]) / episodes)
            report(share, f"{self.steps:,} steps, {self.episodes:,} episodes")
            if path is not None and (began := time.monotonic()) >= due:
                self.save(path)
                due = time.monotonic() + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - began))

        longest = LONGEST_EPISODE if steps == run.tally.time_limit == NEVER else NEVER
        if run.source.was_disturbed():
            run.abandon()
        try:
            with progress("Training") as report:
                runner.run(before[0] + steps, before[1] + episodes, longest, after_chunk)
            if not np.isfinite(run.action_values()).all():
                raise FloatingPointError
        except FloatingPointError:
            path = None  # The last checkpoint is worth more than these weights.
            raise Diverged(self.steps) from None
        finally:
            run.source.leave()
            if path is not None:
                self.save(path)

    @cached_property
    def _runner(self) -> Runner:
        run = self._run
        if run.source.simulator is None:
            raise SterlingError(
                f"This learner has no simulator of {run.source.name}. Use act and observe, or "
                "save it and give it one with load(path, problem=env)."
            )
        return Runner(run.actor, run.source, run.tally, run.rng)

    @cached_property
    def _live(self) -> tuple[LiveSource, Callable[[], None], Callable[[], None]]:
        run, source = self._run, self._run.source
        if type(source) is not LiveSource:
            raise SterlingError(
                f"This learner trains on {source.name}. Call its policy for an action, or load "
                "it with problem='live' to go on learning through act and observe."
            )
        arguments = run.actor, source.steps, run.tally, run.rng
        return source, bind(act_live, *arguments), bind(observe_live, *arguments)

    def act(self, observation: Any, mask: Any = None) -> Any:
        """Choose an action, exploring. `mask` holds 1 for each action that is allowed.

        An observation that does not follow on from the last step starts a new episode.
        """
        source, act, _ = self._live
        with self._run.lock:
            source.arrive(observation, mask, acting=True)
            if source.steps.next_state[0] != source.steps.state[0] and not source.steps.last[0]:
                self._run.abandon()
            act()
            source.check_action()
            self._run.acted = True
            return self.actions.decode(source.steps.action[0])

    def observe(
        self,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: Any = None,
    ) -> None:
        """Learn from what the last action led to."""
        (source, _, observe), run = self._live, self._run
        with run.lock:
            if not run.acted:
                raise SterlingError("observe reports the outcome of an action. Call act first.")
            ended = source.record(reward, terminated, truncated)
            source.arrive(next_observation, next_mask, acting=False)
            source.steps.last[0] = ended
            try:
                observe()
            except FloatingPointError:
                raise Diverged(self.steps) from None
            run.acted = False
            if source.steps.last[0]:
                run.record(run.tally.running_return, run.tally.running_length)

    def save(self, path: PathLike) -> None:
        """Write everything that `load` needs to go on, replacing the file whole or not at all."""
        with self._run.lock:
            checkpoints.save(self._run, path)

    def _columns(self) -> dict[str, Array]:
        sizes = self._run.returns.sizes()
        return {
            "episode": np.cumsum(sizes),
            "return": self.returns,
            "length": self.lengths,
            **({"episodes_averaged": sizes} if self._run.returns.means else {}),
        }

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The learning curve, also written to `path` if that is given."""
        from sterling.plots import learning_curve, saved

        if not self.episodes:
            raise SterlingError(
                "No episode has ended, so there is no curve. Train longer, or give "
                "max_episode_steps= on a problem that never ends."
            )
        title = f"{type(self.agent).__name__} on {self._run.source.name}"
        measure = "Return" if self._run.source.sign > 0 else "Cost"
        return saved(learning_curve(self._run.returns.sizes(), self.returns, title, measure), path)

    def __repr__(self) -> str:
        source, recent = self._run.source, self._run.returns.latest[-100:]
        limit = min(self._run.tally.time_limit, source.time_limit or NEVER)
        mean = source.sign * sum(recent) / max(len(recent), 1)
        facts = {
            "trained for": f"{plural(self.steps, 'step')}, {plural(self.episodes, 'episode')}",
            "mean return" if source.sign > 0 else "mean cost": (
                f"{figure(mean)} over the last {plural(len(recent), 'episode')}, while exploring"
                if recent
                else None
            ),
            "discount": self.discount,
            "time limit": plural(limit, "step") if limit < NEVER else None,
            "seed": self.seed,
        }
        return summary(f"Learner: {type(self.agent).__name__} on {source.name}", facts)
