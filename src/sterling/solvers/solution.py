"""What `solve` returns."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models import MDP
from sterling.models.dead_ends import doomed_states
from sterling.policies.fixed import Policy, StagedPolicy, by_step
from sterling.solvers.criteria.average import keeps_gain
from sterling.solvers.method_runner import BoundedValues
from sterling.solvers.objective import Objective
from sterling.solvers.problem import NO_PAIR, Problem, magnitude
from sterling.text import figure, listing, plural, rounded_up, summary, tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Ties(tuple[Any, ...]):
    """Equally good actions. In a file they are written with " | " between them."""

    def __str__(self) -> str:
        return " | ".join(map(str, self))


def actions_of(model: MDP, pairs: Integers) -> Integers:
    """The action of each pair, or -1."""
    action = model.transitions.action
    return np.append(action.astype(np.int64), -1)[np.minimum(pairs, len(action))]


def at_start(model: MDP, values: Floats) -> float:
    """The mean over the start, whatever the values of other states are."""
    starts = np.flatnonzero(model.start)
    return float(model.start[starts] @ values[starts]) + 0.0


class Solution(Tabular):
    """Both `values` and the true value of `policy` are within `error_bound` of the optimum.

    Arrays follow the order of `model.states` and `model.actions`. With a horizon, they have a
    first axis for the steps gone by. For the average reward, the bound covers `gain`, and `values`
    is the policy's bias.
    """

    def __init__(
        self,
        model: MDP,
        objective: Objective,
        method: str,
        residuals: list[float],
        answer: BoundedValues,
        bias: Floats | None,
    ) -> None:
        self.model, self.method, self._objective, self._answer = model, method, objective, answer
        self.criterion, self.discount = objective.criterion, objective.discount
        self.horizon = objective.horizon or None
        self.error_bound = float(answer.bound)
        self.residuals = np.array(residuals)
        """The largest Bellman error before the first iteration, and after each."""
        self.iterations = (
            self.horizon if len(residuals) == self.horizon else max(len(residuals) - 1, 0)
        )
        self._values = answer.values if bias is None else bias
        self.values = self._in_users_terms(self._values[..., :-1])
        self.gain = None if bias is None else self._in_users_terms(answer.values[:-1])

    def _in_users_terms(self, rewards: Floats) -> Floats:
        return 0.0 - rewards if self.model.minimize else rewards + 0.0

    @property
    def start_value(self) -> float:
        """The mean of `values` over the start, or of `gain` for the average reward."""
        values = self.values[0] if self.horizon else self.values
        return at_start(self.model, values if self.gain is None else self.gain)

    def value(self, state: Any, step: int = 0) -> float:
        values = self.values[self._step(step, self.horizon)] if self.horizon else self.values
        return float(values[self.model.states.encode(state, "state")])

    def _step(self, step: int, last: int) -> int:
        if checks.count("step", step, 0) > last:
            raise SterlingError(f"step must be from 0 to {last}, not {step}.")
        return int(step)

    @cached_property
    def _problem(self) -> Problem:
        return Problem.of(self.model.transitions, self.discount)

    @cached_property
    def _stage(self) -> Callable[[int], "_Stage"]:
        @functools.lru_cache(2)
        def stage(step: int) -> _Stage:
            if not self.horizon:
                gain = None if self.gain is None else self._answer.values
                return _Stage(self, self._values, self._answer.policy, gain)
            step = self._step(step, self.horizon - 1)
            return _Stage(self, self._values[step + 1], self._answer.policy[step], None)

        return stage

    @cached_property
    def policy(self) -> Policy | StagedPolicy:
        if self.horizon:
            return StagedPolicy(self.horizon, lambda step: self._stage(step).policy)
        return self._stage(0).policy

    @property
    def choices(self) -> Array:
        """The policy as an array of action labels, with None where a state has no action."""
        return self.model.actions.take(actions_of(self.model, self._answer.policy))

    @cached_property
    def q(self) -> Floats:
        """The value of each action, (S, A). An unavailable one has -inf, or +inf among costs."""
        cells = len(self.model.states) * len(self.model.actions) * (self.horizon or 1)
        checks.fits_in_memory("q", 24 * cells, "Use to_frame() or best_actions().")
        stages = map(self._stage, range(self.horizon or 1))
        tables = [self.model.by_state_and_action(stage.q, -np.inf) for stage in stages]
        return self._in_users_terms(np.array(tables) if self.horizon else tables[0])

    def best_actions(self, state: Any, step: int = 0) -> list[Any]:
        """Every action that the error bound cannot tell from the best."""
        return self._stage(step).best_actions(self.model.states.encode(state, "state"))

    def _columns(self) -> dict[str, Array]:
        if self.horizon:
            return by_step([self._stage(t).columns(self.values[t]) for t in range(self.horizon)])
        return self._stage(0).columns(self.values) | (
            {} if self.gain is None else {"gain": self.gain}
        )

    def preview(self, rows: int = 12) -> str:
        """The first rows of `to_frame()`, as text."""
        values, size = self.values[0] if self.horizon else self.values, len(self.model.states)
        shown = rows if size > 2 * rows else size
        text = tabulated(self._stage(0).columns(values, shown))
        return text + f"\n... and {size - shown:,} more states" * (shown < size)

    def plot(self, path: PathLike | None = None, *, step: int = 0) -> "Figure":
        """The values and the policy: a grid, a heat map or a curve, as suits the states."""
        from sterling.plots import saved
        from sterling.solvers.plotting import picture

        stage = self._stage(step)
        values = self.values[step] if self.horizon else self.values
        title = f"Optimal policy for {self.model.name}" + f", at step {step}" * bool(self.horizon)
        measure = "Cost" if self.model.minimize else "Value"
        measure += ", beyond the average" * (self.gain is not None)
        taken = self._problem.flags_of(stage.pairs)
        return saved(picture(self.model, values, title, measure, taken, stage.is_best), path)

    def plot_residuals(self, path: PathLike | None = None) -> "Figure":
        """The largest Bellman error at each iteration."""
        from sterling.plots import contraction, saved

        return saved(contraction(self.residuals, f"{self.method} on {self.model.name}"), path)

    @cached_property
    def value_within_time_limit(self) -> float | None:
        """What the policy earns before the env of a Gymnasium id cuts the episode off.

        It is None unless the model has a time limit and was solved for its total reward. An
        undiscounted policy has no reason to hurry, so this can be far from `start_value`.
        """
        model, limit = self.model, self.model.time_limit
        if self.criterion != "total" or limit is None:
            return None
        pairs = self._answer.policy
        chain = self._problem.under(pairs)
        values: Floats = np.zeros(len(pairs) + 1)
        for _ in range(limit):
            values = chain.best_of(chain.action_values(values))
            values[:-1][model.dead_ends] = -np.inf
        return at_start(model, self._in_users_terms(values[:-1]))

    def _bound(self) -> str:
        bound = rounded_up(self.error_bound)
        if self.model.evidence is not None:
            return f"{bound} within the fitted model; that model's own error is not included"
        covered = ~np.isnan(self.values)
        if covered.all():
            return f"{bound}, proven for every state"
        states = "states" if self.horizon else plural(int(covered.sum()), "state")
        return f"{bound}, proven for the {states} that the policy reaches"

    def _inputs(self) -> tuple[str, ...]:
        return self.model.files

    def _essentials(self) -> dict[str, object]:
        return self._objective.essentials(self.model.minimize) | {"error_bound": self.error_bound}

    def _facts(self) -> dict[str, object]:
        model, earned = self.model, self.value_within_time_limit
        values = self.values[0] if self.horizon else self.values
        endless = int((np.isinf(values) & ~doomed_states(model.transitions)).sum())
        facts: dict[str, object] = {}
        facts["start value" if self.gain is None else "gain"] = figure(self.start_value)
        if earned is not None:
            facts["in the env"] = (
                f"{figure(earned)}, which this policy earns within the time limit of "
                f"{plural(model.time_limit or 0, 'step')}"
            )
        facts["error bound"] = self._bound()
        if endless:
            facts["unbounded"] = f"{plural(endless, 'state')}, where no policy surely ends"
        facts |= self._objective.describe(model.minimize)
        facts |= model.assumptions(self._objective.horizon)
        facts["other measures"] = listing(list(model.transitions.measures)) or None
        facts["method"] = f"{self.method}, {plural(self.iterations, 'iteration')}"
        return facts

    def __repr__(self) -> str:
        return summary(f"Solution of {self.model.name}: {self.model.size()}", self._facts())


class _Stage:
    """The choices at one step: the chosen pairs, and how the others compare with them."""

    def __init__(
        self, solution: Solution, ahead: Floats, pairs: Integers, gain: Floats | None
    ) -> None:
        self._model, self._problem, self._bound = (
            solution.model,
            solution._problem,
            solution.error_bound,
        )
        self._ahead, self.pairs, self._gain = ahead, pairs, gain

    @cached_property
    def q(self) -> Floats:
        """For each pair. Under the average reward, losing gain is an endless loss."""
        problem, q = self._problem, self._problem.action_values(self._ahead)
        if self._gain is None:
            return q
        gain = np.nan_to_num(self._gain, neginf=0)  # Where that is -inf, so is q.
        kept = keeps_gain(problem, gain, self._bound) | problem.flags_of(self.pairs)
        return np.where(kept, q - gain[problem.state], -np.inf)

    @cached_property
    def _chosen_q(self) -> Floats:
        return np.append(self.q, np.nan)[np.minimum(self.pairs, len(self.q))]

    @cached_property
    def is_best(self) -> Array:
        finite = np.nan_to_num(self._ahead, posinf=0, neginf=0)
        slack = 2 * self._bound + 2 * self._problem.rounding(magnitude(finite))
        return self.q >= self._chosen_q[self._problem.state] - slack

    @cached_property
    def policy(self) -> Policy:
        model = self._model
        choices = actions_of(model, self.pairs)
        policy = Policy.deterministic(model.states, model.actions, choices, self._row)
        return replace(policy, files=model.files)

    def _row(self, state: int) -> Floats:
        t, row = self._model.transitions, np.full(len(self._model.actions), -np.inf)
        pairs = slice(t.pairs[state], t.pairs[state + 1])
        row[t.action[pairs]] = np.nan_to_num(self.q[pairs], nan=-np.inf, neginf=-np.inf)
        return row

    def best_actions(self, state: int) -> list[Any]:
        t = self._model.transitions
        pairs = slice(t.pairs[state], t.pairs[state + 1])
        return [self._model.actions[action] for action in t.action[pairs][self.is_best[pairs]]]

    def columns(self, values: Floats, rows: int | None = None) -> dict[str, Array]:
        model, problem = self._model, self._problem
        tied = np.bincount(problem.state[self.is_best], minlength=problem.size) > 1
        ties = np.empty(problem.size, object)
        ties.fill(Ties())
        for state in np.flatnonzero(tied[:rows]).tolist():
            ties[state] = Ties(self.best_actions(state))
        others = np.where(problem.flags_of(self.pairs), -np.inf, self.q)
        with np.errstate(invalid="ignore"):
            margin = np.where(tied, 0.0, self._chosen_q - problem.best_of(others)[:-1])
        columns = model.states.columns(np.arange(problem.size)) | {
            "value": values,
            "action": model.actions.take(actions_of(model, self.pairs)),
            "tied_actions": ties,
            "margin": np.where(self.pairs == NO_PAIR, np.nan, margin),
        }
        return {name: column[:rows] for name, column in columns.items()}
