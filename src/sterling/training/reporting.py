"""What a learner shows of its run: the summary, the table of episodes and the learning curve."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.summaries import Summary
from sterling.loop.rules import AverageRewardRule
from sterling.models.using_logs import reading_lines
from sterling.text import figure, plural
from sterling.training.run import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_RECENT_EPISODES = 100
"""How many of the latest episodes the summary averages."""

_IN_REWARDS = ("value",)
"""The diagnostics that are shown as costs on a problem with costs."""


def returns_of(run: Run) -> Floats:
    return run.in_users_terms(run.returns.values())


def lengths_of(run: Run) -> Array:
    """Whole numbers, until some of them are the means of blocks."""
    lengths = run.lengths.values()
    return lengths if len(run.lengths.means) else lengths.astype(np.int64)


def regret_of(run: Run) -> Floats | None:
    if run.source.bandit is None:
        return None
    return np.cumsum(run.gaps.values() * run.gaps.sizes())


def gain_of(run: Run) -> float | None:
    if not run.agent.averages:
        return None
    rule: AverageRewardRule = run.rule
    return run.source.sign * float(rule.gain[0])


def evaluations_of(run: Run) -> dict[int, float]:
    if run.best is None:
        return {}
    evaluations = zip(run.best.steps, run.best.values, strict=True)
    return {steps: run.source.sign * value for steps, value in evaluations}


def episode_table(run: Run) -> dict[str, Array]:
    """Columns with a row for each episode, or for each block of old episodes."""
    sizes = run.returns.sizes()
    columns: dict[str, Array] = {
        "episode": np.cumsum(sizes),
        "return": returns_of(run),
        "length": lengths_of(run),
    }
    regret = regret_of(run)
    if regret is not None and len(regret) == len(sizes):
        columns["regret"] = regret
    if len(run.returns.means):
        columns["episodes_averaged"] = sizes
    return columns


def diagnostics_of(run: Run) -> "pd.DataFrame":
    """A row for each stretch of steps with any report, or for iterations of a fit."""
    import pandas as pd

    if run.task.iterations.columns:
        frame = pd.DataFrame(run.task.iterations.columns).set_index("iteration")
    else:
        with run.lock:
            reported = {name: one.means() for name, one in run.task.diagnostics.items()}
        columns = {name: pd.Series(means, steps) for name, (steps, means) in reported.items()}
        frame = pd.DataFrame(columns).dropna(how="all").rename_axis("step")
    for name in frame.columns.intersection(_IN_REWARDS):
        frame[name] = run.in_users_terms(frame[name].to_numpy())
    return frame


def check_reports(run: Run) -> None:
    """Refuse an agent that has no diagnostics."""
    if not (run.task.diagnostics or run.task.iterations.columns):
        raise SterlingError(
            f"There are no diagnostics, because {type(run.agent).__name__} reports none."
        )


def plot_diagnostics(run: Run, path: PathLike | None) -> "Figure":
    from sterling.plots import diagnostic_panels, saved

    check_reports(run)
    frame = diagnostics_of(run).dropna(axis=1, how="all")
    if frame.empty:
        raise SterlingError(
            f"There are no diagnostics, because {type(run.agent).__name__} has made no update yet."
        )
    columns = {name: frame[name].to_numpy() for name in frame}
    across = str(frame.index.name).title()
    return saved(diagnostic_panels(frame.index.to_numpy(), columns, _title(run), across), path)


def plot(run: Run, path: PathLike | None) -> "Figure":
    """A bandit's regret, or else the learning curve."""
    from sterling.plots import learning_curve, regret_curve, saved

    returns = returns_of(run)
    if not len(returns):
        raise SterlingError(
            "No episode has ended, so there is no curve. Train longer, or give "
            "max_episode_steps= on a problem that never ends."
        )
    regret = regret_of(run)
    if run.source.bandit is not None and regret is not None and len(regret):
        pulls = np.cumsum(run.gaps.sizes())
        return saved(regret_curve(pulls, regret, run.source.bandit.lower_bound, _title(run)), path)
    measure = "Return" if run.source.sign > 0 else "Cost"
    return saved(learning_curve(run.returns.sizes(), returns, _title(run), measure), path)


def summary_of(run: Run) -> Summary:
    facts: dict[str, object] = {
        "trained for": f"{plural(run.steps, 'step')}, {plural(run.episodes, 'episode')}"
    }
    facts["warning"] = warning_of(run)
    if run.opponent is not None:
        facts["opponent"] = f"{run.opponent.name}, from both seats"
    if len(run.returns.latest):
        facts["mean return" if run.source.sign > 0 else "mean cost"] = _recent_mean(run)
    regret = regret_of(run)
    if regret is not None and len(regret):
        facts["regret"] = figure(regret[-1])
    facts["policy"] = _kept_policy(run)
    gain = gain_of(run)
    if gain is not None:
        facts["gain"] = f"{figure(gain)}, as estimated"
    model = run.source.model
    if model is not None and model.measures not in (("reward",), ("cost",)):
        facts["objective"] = model._objective_in_words()
    if run.is_discounted():
        facts["discount"] = run.episode_stats.discount
    if run.time_limit:
        facts["time limit"] = plural(run.time_limit, "step")
    if run.source.model is not None and run.source.model.dead_ends.any():
        facts["dead ends"] = "no action that risks one is taken"
    facts |= _lines_on_data(run)
    facts["seed"] = run.seed
    if uncompiled := run.uncompiled():
        facts["compiled"] = f"no, because {uncompiled} has no @part"
    return Summary(f"Learner: {_title(run)}", facts)


def warning_of(run: Run) -> str | None:
    """That no episode has terminated, unless the problem is known to go on for ever."""
    if run.steps == 0 or run.task.is_logged or run.episode_stats.terminations[0]:
        return None
    model = run.source.model
    if model is not None and not model.transitions.traits.ends:
        return None
    if run.episodes:
        fact = "every episode was cut off, and none has terminated"
    else:
        fact = "no episode has ended"
    if model is None:
        return f"{fact}; if the problem has a goal, it was never reached"
    return f"{fact}, although the problem has terminal states"


def _lines_on_data(run: Run) -> Mapping[str, object]:
    """How the log was read, if the run learns from one, or from a model that was fitted to one."""
    source = run.source
    if source.log is not None:
        return reading_lines(source.log)
    if source.model is not None and source.model.provenance is not None:
        return {"fitted to": source.model.evidence, **source.model.notes}
    return {}


def _title(run: Run) -> str:
    return f"{type(run.agent).__name__} on {run.source.name}"


def _recent_mean(run: Run) -> str:
    recent = run.returns.latest[-_RECENT_EPISODES:].tolist()
    mean = run.source.sign * sum(recent) / len(recent)
    manner = "as logged" if run.task.is_logged else "while exploring"
    return f"{figure(mean)} over the last {plural(len(recent), 'episode')}, {manner}"


def _kept_policy(run: Run) -> str | None:
    """Which policy `keep_best` holds."""
    best = run.best
    if best is None:
        return None
    if not best.values:
        return f"the latest, since keep_best first evaluates at step {best.due():,}"
    steps = best.steps[best.index()]
    among = plural(len(best.values), "evaluation")
    return f"from step {steps:,}, the best of {among}, with {figure(evaluations_of(run)[steps])}"
