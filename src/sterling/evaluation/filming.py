"""Following a policy, and drawing each state that it reaches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.binding import policy_on_model, policy_on_source
from sterling.evaluation.recording import record
from sterling.evaluation.simulation import simulate
from sterling.formats.animations import Animation
from sterling.formats.summaries import Summarized, Summary
from sterling.models import MDP
from sterling.models.from_gymnasium import Env
from sterling.policies.base import BasePolicy
from sterling.simulators.env import EnvSource
from sterling.simulators.model import ModelSource
from sterling.text import figure, plural

LONGEST_EPISODE = 1_000
"""Ours: where an episode is cut off if nothing else limits it, so that the file stays finite."""


@dataclass(frozen=True, eq=False, repr=False)
class Recording(Summarized):
    """What `record` wrote.

    Attributes
    ----------
    path : str
        The file.
    problem : str
        The problem's name.
    returns : ndarray
        The undiscounted return of each episode.
    frames : int
        The number of frames: one for the start of each episode, and one for each step.
    fps : float
        The number of frames in a second.
    time_limit : int
        The step at which an episode is cut off, if it has not ended.
    seed : int
        The seed that repeats the episodes.
    """

    path: str
    problem: str
    returns: Floats
    frames: int
    fps: float
    time_limit: int
    seed: int

    def _summary(self) -> Summary:
        facts = {
            "file": self.path,
            "frames": f"{self.frames:,}, at {self.fps:g} a second",
            "mean return": figure(self.returns.mean()),
            "time limit": plural(self.time_limit, "step"),
            "seed": self.seed,
        }
        episodes = plural(len(self.returns), "episode")
        return Summary(f"Recording: {episodes} of {self.problem}", facts)


class _FilmedEnv(EnvSource):
    """An env that is drawn after each reset and each step."""

    def __init__(self, env: Env, animation: Animation) -> None:
        super().__init__(env)
        self._animation = animation

    def reset(self, row: int) -> None:
        super().reset(row)
        self._draw()

    def step(self, row: int) -> None:
        super().step(row)
        self._draw()

    def _draw(self) -> None:
        from gymnasium.error import DependencyNotInstalled

        try:
            drawn = self.env.render()
        except (DependencyNotInstalled, ImportError) as error:
            raise SterlingError(f"{self.name} needs a package to draw itself: {error}") from error
        except Exception as error:
            if "OpenGL" not in str(error):
                raise
            raise SterlingError(
                f"{self.name} cannot be drawn: {error}. With no display, MuJoCo needs EGL or "
                "OSMesa, and the environment variable MUJOCO_GL set to egl or osmesa."
            ) from error
        for frame in drawn if self.env.render_mode == "rgb_array_list" else [drawn]:
            self._animation.add(self._checked(frame))

    def _checked(self, frame: Any) -> Array:
        if isinstance(frame, np.ndarray):
            if frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size:
                return frame
            found = f"{frame.dtype} of shape {frame.shape}"
        else:
            found = f"{frame!r:.60}"
        raise SterlingError(
            f"{self.name}: render must return an array of uint8 with the shape (height, width, 3), "
            f"not {found}."
        )


def film_env(
    given: object, env: Env, animation: Animation, episodes: int, limit: int | None, seed: int
) -> tuple[Floats, int]:
    """Add an env's frames. It gives the episodes' returns, and the time limit that held."""
    source = _FilmedEnv(env, animation)
    policy = policy_on_source(given, source, None, seed)
    limit = _time_limit(limit, source.time_limit, policy)
    return simulate(policy, source, episodes, 1.0, limit, seed).returns, limit


def film_grid(
    given: object, model: MDP, animation: Animation, episodes: int, limit: int | None, seed: int
) -> tuple[Floats, int]:
    """As `film_env`, for a model whose states have a row and a column."""
    from sterling.plots.boards import Board
    from sterling.spaces.plot_fields import fields_of

    source = ModelSource(model)
    fields = fields_of(source.model.states, source.model.grid)
    if not {"row", "column"} <= set(fields):
        raise SterlingError(
            f"{model.name} has no picture of a state. A model can be recorded if its states have "
            "the fields row and column. For others, collect logs the steps."
        )
    board = Board(fields["row"].place, fields["column"].place, source.model.terminal)
    policy = policy_on_model(given, source.model, source.discount, seed, in_order=True)
    limit = _time_limit(limit, None if limit else model.time_limit, policy)
    log = record(policy, source, None, episodes, limit, seed)
    starts = log.offsets[:-1]
    for first, stop in zip(starts, log.offsets[1:], strict=True):
        for state in [log.rows.state[first], *log.rows.next_state[first:stop]]:
            animation.add(board.frame(state))
    return model.sign * np.add.reduceat(log.rows.reward, starts) + 0.0, limit


def _time_limit(given: int | None, own: int | None, policy: BasePolicy) -> int:
    return min(filter(None, [given or policy.steps_covered, own]), default=LONGEST_EPISODE)
