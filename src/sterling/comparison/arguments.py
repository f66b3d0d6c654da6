"""The problems and the metrics of a comparison, as the user gave them: one, or several by name."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from sterling.comparison.experiment import ComparedProblem
from sterling.comparison.metrics import MetricLike, MetricsLike, named_metrics
from sterling.errors import SterlingError, unknown
from sterling.inputs.problems import ProblemLike, source_maker

ProblemsLike: TypeAlias = "ProblemLike | Mapping[str, ProblemLike]"
TimeLimits: TypeAlias = int | Mapping[str, int | None] | None


class Arguments(NamedTuple):
    """The names are None where a single problem or metric was given as it is."""

    problems: list[object]
    problem_names: list[str] | None
    time_limits: list[int | None]
    metrics: dict[str, MetricLike]
    metric_names: list[str] | None

    @classmethod
    def of(cls, problem: ProblemsLike, limits: TimeLimits, metric: MetricsLike) -> "Arguments":
        metrics = named_metrics(metric)
        metric_names = list(metrics) if isinstance(metric, Mapping | list | tuple) else None
        if isinstance(problem, Mapping):
            if not problem:
                raise SterlingError("compare needs at least one problem.")
            names = list(map(str, problem))
            return cls(list(problem.values()), names, _limits(limits, names), metrics, metric_names)
        if type(problem) in (list, tuple):
            raise SterlingError("Several problems need names. Give a dict from names to problems.")
        if isinstance(limits, Mapping):
            raise SterlingError("With one problem, max_episode_steps is a number, not a dict.")
        return cls([problem], None, [limits], metrics, metric_names)

    def compared_problems(self) -> list[ComparedProblem]:
        pairs = zip(self.problems, self.time_limits, strict=True)
        return [ComparedProblem(source_maker(problem, limit), limit) for problem, limit in pairs]


def _limits(given: TimeLimits, problems: list[str]) -> list[int | None]:
    if not isinstance(given, Mapping):
        return [given] * len(problems)
    by_name = {str(name): limit for name, limit in given.items()}
    for name in by_name:
        if name not in problems:
            raise unknown("problem in max_episode_steps", name, problems)
    return [by_name.get(name) for name in problems]
