"""`sterling record`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import check_outputs, show
from sterling.cli.problems import FILE_OPTIONS, ProblemOptions, taking


@taking("start", "rewards", "terminal", "settings", *FILE_OPTIONS)
def record(
    policy: o.Policy,
    problem: o.Problem,
    path: Annotated[Path, Argument(help="The file to write: .gif or .mp4.")],
    episodes: o.Episodes = None,
    max_episode_steps: o.Limit = None,
    fps: Annotated[
        float | None, Option(help="Frames in a second. By default, the env's own rate.")
    ] = None,
    seed: o.Seed = None,
    *,
    reading: ProblemOptions,
    json: o.Json = False,
) -> None:
    """Follow a policy, and write what happens as a GIF or a video."""
    check_outputs(None, None, path)
    count = o.whole("episodes", episodes)
    recording = sl.record(
        policy,
        reading.problem(problem),
        path,
        episodes=1 if count is None else count,
        seed=seed,
        max_episode_steps=o.whole("max_episode_steps", max_episode_steps),
        fps=fps,
    )
    show(recording, asdict(recording) if json else None)
