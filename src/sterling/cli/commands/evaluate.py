"""`sterling evaluate`."""

from typing import Annotated

from typer import Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import (
    check_outputs,
    check_traces,
    estimate_fields,
    show,
    write,
    write_traces,
)
from sterling.cli.problems import (
    FILE_OPTIONS,
    LOG_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    states_of,
    taking,
    undiscounted_if_env,
)
from sterling.cli.settings import parse_range
from sterling.errors import SterlingError


@taking(*MODEL_OPTIONS, *FILE_OPTIONS, *LOG_OPTIONS, "property")
def evaluate(
    policy: o.Policy,
    problem: o.Problem,
    baseline: Annotated[
        str | None, Option(help="A second policy to compare with, or 'logged'.")
    ] = None,
    discount: o.Discount = None,
    discount_of: o.DiscountOf = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    goal: o.Goal = None,
    avoid: o.Avoid = None,
    reward: Annotated[str | None, Option(help="Another column of the model to add up.")] = None,
    ambiguity: o.Ambiguity = None,
    method: Annotated[
        str, Option(help="On a log, the estimator; on a model, how to solve.")
    ] = "auto",
    return_range: o.Range = None,
    outcome_model: o.OutcomeModel = None,
    behavior_model: o.BehaviorModel = None,
    exact: Annotated[bool, Option("--exact", help="Use a Gymnasium env's model.")] = False,
    episodes: o.Episodes = None,
    max_episode_steps: o.Limit = None,
    seed: o.Seed = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    plot: o.Plot = None,
    trace: o.Traces = None,
    trace_steps: o.TraceSteps = None,
    json: o.Json = False,
) -> None:
    """Find a policy's value: exact on a model, and otherwise with a 95% interval."""
    traces = trace or []
    check_outputs(out, plot, *traces)
    check_traces(traces, trace_steps)
    reading, minimize = reading.apart_from_direction(problem, criterion)
    needs_model = exact or criterion is not None or bool(goal) or ambiguity is not None
    source = reading.problem(problem, as_model=needs_model, may_be_log=True)
    if exact and not isinstance(source, sl.MDP):
        raise SterlingError(f"--exact needs a model, and {problem} can only be simulated.")
    measures = source.measures if isinstance(source, sl.MDP) else ()
    estimate = sl.evaluate(
        policy,
        undiscounted_if_env(source, problem, horizon),
        discount=o.discounts(measures, discount, discount_of),
        seed=seed,
        baseline=baseline,
        horizon=horizon,
        criterion=criterion,
        goal=states_of(source, goal),
        avoid=states_of(source, avoid),
        minimize=minimize,
        reward=reward,
        ambiguity=o.number_or_name(ambiguity),
        method=method,
        return_range=parse_range(return_range),
        outcome_model=outcome_model,
        behavior_model=behavior_model,
        episodes=o.whole("episodes", episodes),
        max_episode_steps=o.whole("max_episode_steps", max_episode_steps),
    )
    if exact and not isinstance(estimate, sl.ExactEstimate):
        raise SterlingError(f"{policy} has memory, and can only be simulated. Leave out --exact.")
    write_traces(estimate, traces, trace_steps)
    write(estimate, out, plot)
    stated = {} if ambiguity is None else {"ambiguity": o.number_or_name(ambiguity)}
    show(estimate, estimate_fields(estimate) | stated if json else None)
