"""The verb `record`."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from sterling import checks
from sterling.api.policy_files import loaded
from sterling.errors import SterlingError
from sterling.evaluation.filming import Recording, film_env, film_grid
from sterling.files import PathLike, check_not_an_input, check_writable, files_among
from sterling.formats.animations import LEAST_FPS, animation_for, writing
from sterling.inputs.problems import EnvMaker, EnvObject, Problem, ProblemLike, as_problem
from sterling.models import MDP
from sterling.models.from_gymnasium import Env, env_name, make_env
from sterling.policies.forms import PolicyLike
from sterling.simulators.env import EnvId
from sterling.simulators.env_factory import EnvFactory
from sterling.tree_search.planner import Planner

_FPS_OF_A_GRID = 4
_FPS_OF_AN_ENV = 30
"""For one that declares none."""


def record(
    policy: "PolicyLike | Planner",
    problem: ProblemLike,
    path: PathLike,
    *,
    episodes: int = 1,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    fps: float | None = None,
) -> Recording:
    """Follow a policy, and write what happens as a GIF or a video.

    Parameters
    ----------
    policy : policy or planner
        Any form that `evaluate` takes.
    problem : env, model or str
        A Gymnasium id; an env with `render_mode="rgb_array"`, or a function that makes one; or a
        model whose states have a `row` and a `column`, as the catalog's gridworlds do. A
        grid has walls in gray, terminal cells in blue and the agent in orange. An id's env is
        itself stepped, and never a compiled copy, so a seed may give other episodes than in
        `evaluate`. An env that you made stays open.
    path : str or path
        A .gif or an .mp4 file, which is replaced whole or not at all. The second needs the extra
        `video`, and is far smaller where much of the picture moves. There is a frame for the start
        and for each step. Frames are written as they are drawn, so a long video needs no more
        memory than a short one.
    episodes : int
        How many episodes to show, one after another.
    seed : int, optional
        Repeats the episodes. By default a new one is drawn, and shown in the summary.
    max_episode_steps : int, optional
        Cut each episode off after this many steps. By default it is the policy's horizon or the
        problem's time limit, and 1,000 if there is neither.
    fps : float, optional
        The number of frames in a second, which is at most 50 in a GIF. By default it is the env's
        `render_fps`, or 4 for a model. A GIF shows a faster env in slow motion.

    Returns
    -------
    Recording
        With the episodes' `returns`, the number of `frames` and the `seed`.

    Examples
    --------
    >>> sl.record(sl.solve("cliff-walking"), "cliff-walking", "cliff.gif").frames
    14
    """
    check_writable(path)
    most_fps = animation_for(path).most_fps
    if fps is not None:
        fps = checks.number(f"fps, for {path},", fps, LEAST_FPS, most_fps)
    episodes = checks.count("episodes", episodes)
    if max_episode_steps is not None:
        max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
    seed = checks.seed(seed)
    check_not_an_input(path, files_among(policy))
    given = loaded(policy)

    with (
        _opened(as_problem(problem), max_episode_steps) as shown,
        writing(path, fps or min(_own_fps(shown), most_fps)) as animation,
    ):
        arguments = animation, episodes, max_episode_steps, seed
        if isinstance(shown, MDP):
            name = shown.name
            returns, limit = film_grid(given, shown, *arguments)
        else:
            name = env_name(shown)
            returns, limit = film_env(given, shown, *arguments)
    return Recording(os.fspath(path), name, returns, animation.frames, animation.fps, limit, seed)


def _own_fps(shown: "MDP | Env") -> float:
    if isinstance(shown, MDP):
        return _FPS_OF_A_GRID
    declared = shown.metadata.get("render_fps") or _FPS_OF_AN_ENV
    return checks.number(f"The render_fps of {env_name(shown)}", declared, LEAST_FPS)


@contextmanager
def _opened(problem: Problem, max_episode_steps: int | None) -> "Iterator[MDP | Env]":
    """What draws the frames. An env that is made here is closed. An id is never its twin."""
    match problem:
        case EnvId():
            options = {"max_episode_steps": max_episode_steps, "render_mode": "rgb_array"}
            factory = EnvFactory(partial(make_env, problem.id, **options | problem.options))
        case EnvMaker():
            factory = EnvFactory(problem.make)
        case _:
            yield _drawable(problem.env if isinstance(problem, EnvObject) else problem)
            return
    with closing(factory):
        yield _drawable(factory.make())


def _drawable(problem: object) -> "MDP | Env":
    import gymnasium

    if isinstance(problem, MDP):
        return problem
    if isinstance(problem, gymnasium.vector.VectorEnv):
        raise SterlingError("record takes a single env, not a vector env.")
    if not isinstance(problem, gymnasium.Env):
        raise SterlingError(
            f"A problem of the kind {type(problem).__name__} has no picture to record. Give a "
            'Gymnasium id, an env with render_mode="rgb_array", or a model of a grid.'
        )
    name = env_name(problem)
    if problem.render_mode not in ("rgb_array", "rgb_array_list"):
        raise SterlingError(
            f"{name} has render_mode={problem.render_mode!r}, which gives no pictures. Make it "
            'with render_mode="rgb_array", in which its render() must return an image.'
        )
    return problem
