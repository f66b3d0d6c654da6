"""What `solve` returns for a finite model."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import sterling as sl
from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import PREVIEW_ROWS, Summary, TableSection, rows_to_show
from sterling.models import MDP
from sterling.models.goals import Target
from sterling.policies.fixed import Policy, StagedPolicy, by_step
from sterling.policies.provenance import with_provenance
from sterling.solvers.formulation import Formulation
from sterling.solvers.goal_solving import problem_until
from sterling.solvers.goal_stage import GoalStage
from sterling.solvers.interval import Interval
from sterling.solvers.measured import Measured
from sterling.solvers.method_runner import BoundedValues
from sterling.solvers.objective import Objective
from sterling.solvers.problem import BellmanSystem
from sterling.solvers.stage import Stage, actions_of, checked_step
from sterling.spaces.plotted import PlottedByState
from sterling.text import figure, plural, probability, rounded_up, tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sterling.plots.policies import Choices
    from sterling.solvers.followed import FollowedPolicy
    from sterling.spaces.state_plot import StatePlot

_BYTES_PER_Q = 24


def at_start(model: MDP, values: Floats) -> float:
    """The mean over the start, whatever the values of other states are."""
    starts = np.flatnonzero(model.start)
    return float(model.start[starts] @ values[starts]) + 0.0


class Solution(Measured, PlottedByState, Tabular):
    """The optimal values of a model and a policy that attains them, as `solve` returns them.

    Both `values` and the true value of `policy` are within `error_bound` of the optimum. Arrays
    follow the order of `model.states` and `model.actions`. With a horizon, they have a first axis
    for the number of steps gone by.

    Attributes
    ----------
    values : ndarray
        The optimal value of each state. For the average reward, it is the policy's bias.
    start_value : float
        The mean of `values` over the start, or of `gain` for the average reward.
    q : ndarray
        The value of each action in each state.
    policy : Policy
        An optimal policy, which is called with a state. With a horizon it also takes `step`.
    choices : ndarray
        The policy's action in each state.
    visits : ndarray
        How often the policy acts in each state, from the start, discounted as rewards are.
    measures : Measures
        What the policy yields of each of the model's measures from the start, by name.
    error_bound : float
        The proven bound. For the average reward, it covers `gain`.
    relative_bound : float or None
        For a probability, the proven bound as a share of each state's own value. It is inf if some
        probability cannot be told from 0.
    gain : ndarray or None
        For the average reward, the optimal reward per step, or per unit of time, from each state.
    model : MDP
        The model that was solved.
    criterion : str
        "discounted", "total", "horizon", "average" or "probability".
    minimize : bool
        Whether the values are the lowest that a policy can have, rather than the highest.
    goal, avoid : ndarray of bool, or None
        If there is a goal, whether each state is one to reach, or to avoid. Those have no action.
    discount : float
        The discount that was used. It is 1 for a probability, and the total and average reward.
    horizon : int or None
        The number of steps, if it is limited.
    method : str
        The method, and whether "auto" had to finish for it.
    iterations : int
        How many iterations the method made.
    residuals : ndarray
        The largest Bellman error before the first iteration, and after each.

    Examples
    --------
    >>> solution = sl.solve("forest")
    >>> round(solution.value(0), 3), solution.policy(0), solution.best_actions(2)
    (26.244, 'wait', ['wait'])
    """

    def __init__(
        self,
        model: MDP,
        objective: Objective,
        method: str,
        residuals: list[float],
        result: BoundedValues,
        bias: Floats | None,
    ) -> None:
        self.model = model
        self.method = method
        self.criterion = objective.criterion
        self.discount = objective.discount
        self.horizon = objective.horizon or None
        self.error_bound = float(result.bound)
        self.relative_bound = None
        if objective.criterion == "probability" and result.relative_bound is not None:
            self.relative_bound = float(result.relative_bound)
        self.minimize = objective.sign(model) < 0
        target = objective.target
        self.goal = None if target is None else target.goal.flags
        self.avoid = None if target is None else target.avoid.flags
        self.residuals = np.array(residuals)
        if len(residuals) == self.horizon:  # Backward induction has no residual before its steps.
            self.iterations = len(residuals)
        else:
            self.iterations = max(len(residuals) - 1, 0)
        self._objective = objective
        self._result = result
        self._values = result.values if bias is None else bias
        self.values = self._in_users_terms(self._values[..., :-1])
        self.values = model._where_listed(self.values, None if target is None else target.decided)
        self.gain = None if bias is None else self._in_users_terms(result.values[:-1])

    def _in_users_terms(self, rewards: Floats) -> Floats:
        """A new array, negated if lower is better. Adding to 0.0 leaves no -0.0 in it."""
        return 0.0 - rewards if self.minimize else rewards + 0.0

    @property
    def _first_values(self) -> Floats:
        return self.values[0] if self.horizon else self.values

    @property
    def start_value(self) -> float:
        """The mean of `values` over the start, or of `gain` for the average reward."""
        value = at_start(self.model, self._first_values if self.gain is None else self.gain)
        return min(value, 1.0) if self.criterion == "probability" else value

    def value(self, state: object, step: int = 0) -> float:
        """The optimal value of one state.

        Parameters
        ----------
        state : label
            One of `model.states`.
        step : int
            With a horizon, the number of steps gone by.

        Returns
        -------
        float
        """
        values = self.values[checked_step(step, self.horizon)] if self.horizon else self.values
        return float(values[self.model.states.encode(state, "state")])

    @cached_property
    def _formulation(self) -> Formulation:
        return Formulation(self.model, self._objective)

    @cached_property
    def _problem_until_goal(self) -> Callable[[MDP], BellmanSystem]:
        return functools.lru_cache(1)(self._new_problem_until_goal)

    def _new_problem_until_goal(self, model: MDP) -> BellmanSystem:
        assert self._objective.target is not None
        problem = problem_until(model, self._objective.target)
        if self.criterion == "probability":
            return problem.with_reward(np.zeros(problem.num_pairs))
        return problem

    def _problem(self, step: int = 0) -> BellmanSystem:
        """The equations that give the q of a step."""
        if self._objective.target is not None:
            return self._problem_until_goal(self.model._at(step))
        if self.gain is not None:
            return self._formulation.comparing(self._result.values)
        return self._formulation.system(step)

    @cached_property
    def _stage(self) -> Callable[[int], Stage]:
        """The stage of a step. Only the latest two are kept, since each holds every pair's q."""
        return functools.lru_cache(2)(self._new_stage)

    def _new_stage(self, step: int) -> Stage:
        next_values = self._values
        pairs = self._result.policy
        if self.horizon:
            step = checked_step(step, self.horizon - 1)
            next_values = next_values[step + 1]
            pairs = pairs[step]
        if self._objective.target is not None:
            return self._goal_stage(self._objective.target, step, next_values, pairs)
        gain = None if self.gain is None else self._result.values
        model = self.model._at(step)
        return Stage(model, self._problem(step), self.error_bound, next_values, pairs, gain)

    def _goal_stage(
        self, target: Target, step: int, next_values: Floats, pairs: Integers
    ) -> GoalStage:
        if self.criterion == "total":
            must_progress = np.isfinite(self.values)
            next_values = np.append(next_values[:-1], -np.inf)  # Ending elsewhere misses the goal.
        elif self.minimize or self.horizon:
            must_progress = np.zeros(len(pairs), bool)
        else:
            must_progress = self.values > 0
        return GoalStage(
            self.model._at(step),
            self._problem(step),
            self.error_bound,
            next_values,
            pairs,
            decided=target.decided,
            relative_bound=self.relative_bound,
            must_progress=must_progress,
        )

    @cached_property
    def policy(self) -> Policy | StagedPolicy:
        """An optimal policy. With a horizon, it depends on the step."""
        if self.horizon:
            return StagedPolicy(
                self.horizon, lambda step: self._stage(step).policy, self.model.provenance
            )
        return self._stage(0).policy

    @property
    def choices(self) -> Array:
        """The policy as an array of action labels, with None where a state has no action."""
        model, pairs = self.model, self._result.policy
        if model.horizon:
            return model.actions.take(np.array(list(map(actions_of, model._steps, pairs))))
        return model.actions.take(actions_of(model, pairs))

    @cached_property
    def q(self) -> Floats:
        """The value of each action, (S, A). An unavailable one has -inf, or +inf if minimizing."""
        return self._in_users_terms(self._table("q", lambda step: self._stage(step).q, -np.inf))

    def _table(self, name: str, per_pair: Callable[[int], Floats], unavailable: float) -> Floats:
        """An array by state and action, and by step if there is a horizon."""
        model = self.model
        steps = self.horizon or 1
        cells = len(model.states) * len(model.actions) * steps
        checks.fits_in_memory(name, _BYTES_PER_Q * cells, "Use to_frame() or best_actions().")
        tables = [model._at(t).by_state_and_action(per_pair(t), unavailable) for t in range(steps)]
        return np.array(tables) if self.horizon else tables[0]

    def best_actions(self, state: object, step: int = 0) -> list[Any]:
        """Every action that the error bound cannot tell from the best.

        With a goal, a tied action is left out if it could keep a policy from ever arriving.

        Parameters
        ----------
        state : label
            One of `model.states`.
        step : int
            With a horizon, the number of steps gone by.

        Returns
        -------
        list
            The actions, in the order of `model.actions`.
        """
        return self._stage(step).best_actions(self.model.states.encode(state, "state"))

    @cached_property
    def visits(self) -> Floats:
        """How often the policy acts in each state, from the start, discounted as rewards are.

        For the average reward it is the long-run share of the time. Without a discount, it is inf
        in a state to which the policy returns for ever. With ambiguity, it is of the worst case.
        """
        return self._visits_under(lambda step: self._stage(step).weights)

    def _visits_under(self, weights: Callable[[int], Floats]) -> Floats:
        """Those of any policy, given its probability for each pair at each step."""
        from sterling.solvers.visits import Following, visits_by_state

        def following(step: int) -> Following:
            if self.gain is not None:
                return Following(self._formulation.system(), weights(step))
            stage = self._stage(step)
            return Following(stage.problem.at(stage.next_values), weights(step))

        return visits_by_state(self._formulation, following)

    @cached_property
    def _followed(self) -> "FollowedPolicy":
        from sterling.solvers.followed import FollowedPolicy

        return FollowedPolicy(self.model, self._objective, lambda step: self._stage(step).weights)

    def _value_of_objective(self) -> Interval | None:
        if self.criterion == "probability":
            return None
        # The values and the policy's own are both within the bound of the optimum.
        return Interval.around(self.start_value, 2 * self.error_bound)

    def _reported_measures(self) -> tuple[str, ...]:
        """Those that the summary lists. Beside a probability, they may take far longer than it."""
        return () if self.criterion == "probability" else self.model._other_measures

    def rules(self, max_rules: int = 5, *, sums: bool = True) -> "sl.SimpleRules":
        """A few if-then rules that come close to the optimal policy, and what they lose.

        Parameters
        ----------
        max_rules : int
            The most rules, up to 100. There are fewer if more would not cut the loss by 1%.
        sums : bool
            Whether a condition may add and subtract fields, and an action that is a number may be
            a formula, such as `14 - stock`.

        Returns
        -------
        SimpleRules
            A policy that prints as its rules. Its `loss` is exact.
        """
        if self._objective.temperature:
            raise SterlingError(
                "Rules do not randomize, as logit choice does. Solve without temperature=."
            )
        # The search evaluates policies, which takes this class, so it is found by its public name.
        return sl.SimpleRules._of(self, max_rules, sums)

    def _visits_if_known(self) -> Floats:
        """A table or a plot is still of use where the visits cannot be counted."""
        try:
            return self.visits
        except SterlingError as error:
            logging.getLogger("sterling").warning("The visits are left out. %s", error)
            return np.full(self._result.policy.shape, np.nan)

    def _columns(self) -> dict[str, Array]:
        visits = np.atleast_2d(self._visits_if_known())
        tables = []
        for step in range(self.horizon or 1):
            stage = self._stage(step)
            columns = stage.columns(np.atleast_2d(self.values)[step])
            if self.gain is not None:
                columns["gain"] = self.gain
            tables.append(columns | {"visits": stage.by_row(visits[step])})
        return by_step(tables) if self.horizon else tables[0]

    def _saved_columns(self) -> dict[str, Array]:
        return with_provenance(self._columns(), self.model.provenance)

    def preview(self, rows: int = 12) -> str:
        """The first rows of `to_frame()` as text, without the visits, which take time to count.

        Parameters
        ----------
        rows : int
            How many states to show. A model with at most twice as many is shown whole.

        Returns
        -------
        str
        """
        table = self._first_states(rows)
        text = tabulated(table.columns)
        if table.omitted:
            text += f"\n... and {table.omitted:,} more states"
        return text

    def _first_states(self, rows: int) -> TableSection:
        size = len(self.model.states)
        shown = rows_to_show(size, rows)
        columns = self._stage(0).leading(shown).columns(self._first_values, shown)
        return TableSection(columns, omitted=size - shown, unit="state")

    def plot(
        self,
        path: PathLike | None = None,
        *,
        step: int | None = None,
        fields: Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
    ) -> "Figure":
        """Draw the values and the policy: as a grid, a heat map or a curve, as suits the states.

        States of many fields are drawn over the two that say most about the action. Each cell then
        sums up its states in proportion to their visits. `plot_values` and `plot_policy` draw one
        half each.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        step : int, optional
            With a horizon, the one step to draw, from 0. By default the policy is drawn over time.
        fields : pair of str, optional
            The fields for the vertical and the horizontal axis. With a horizon, "step" is one too.
        at : dict, optional
            A value for each of some fields. Only the states that have them are drawn.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import saved
        from sterling.spaces.state_plot import Look

        return saved(self._state_plot(step).figure(Look(), fields, at), path)

    def _state_plot(self, step: int | None) -> "StatePlot":
        from sterling.solvers.plotting import choices_among_pairs, state_plot

        def choices(step: int) -> "Choices":
            stage = self._stage(step)
            return choices_among_pairs(self.model._at(step), stage.weights, stage.is_best)

        return state_plot(
            self.model,
            self._objective,
            step,
            policy_title=self._title(),
            values_title=f"Optimal values for {self.model.name}",
            name="optimal",
            choices=choices,
            values=self.values,
            visits=self._visits_if_known,
        )

    def _title(self) -> str:
        return f"Optimal policy for {self.model.name}"

    def plot_residuals(self, path: PathLike | None = None) -> "Figure":
        """Draw the largest Bellman error at each iteration.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import contraction, saved

        return saved(contraction(self.residuals, f"{self.method} on {self.model.name}"), path)

    @cached_property
    def value_within_time_limit(self) -> float | None:
        """What the policy earns before the env of a Gymnasium id cuts the episode off.

        It is None unless the model has a time limit and was solved for its total reward, with no
        goal. An undiscounted policy has no reason to hurry, so this can be far from `start_value`.
        """
        model = self.model
        if self.criterion != "total" or self.goal is not None or model.time_limit is None:
            return None
        chain = self._problem().under(self._result.policy)
        values: Floats = np.zeros(chain.size + 1)
        for _ in range(model.time_limit):
            values = chain.best_of(chain.action_values(values))
            values[:-1][model.dead_ends] = -np.inf
        return at_start(model, self._in_users_terms(values[:-1]))

    def _bound_in_words(self) -> str:
        bound = rounded_up(self.error_bound)
        if self.model.evidence is not None:
            return f"{bound} within the fitted model; that model's own error is not included"
        covered = ~np.isnan(self.values)
        if covered.all():
            return f"{bound}, proven for every state"
        if self.model.horizon:
            return f"{bound}, proven for the states that can occur at each step"
        states = "states" if self.horizon else plural(int(covered.sum()), "state")
        return f"{bound}, proven for the {states} that the policy reaches"

    def _doomed(self) -> Flags:
        lifetimes = self._formulation.lifetimes()
        return self.model.dead_ends if lifetimes is None else lifetimes.doomed

    def _infinite_in_words(self) -> str | None:
        is_infinite = np.isinf(self._first_values)
        if self.avoid is None:
            count = int((is_infinite & ~self._doomed()).sum())
            cause = "ends"
        else:
            count = int((is_infinite & ~self.avoid).sum())
            cause = "reaches the goal"
        return f"{plural(count, 'state')}, where no policy surely {cause}" if count else None

    def _inputs(self) -> tuple[str, ...]:
        return self.model.files

    def _essentials(self) -> dict[str, object]:
        bounds = {"error_bound": self.error_bound, "relative_bound": self.relative_bound}
        return self._objective.essentials(self.model, optimal=True) | bounds

    def _facts(self) -> dict[str, object]:
        model = self.model
        facts: dict[str, object] = {}
        show = probability if self.criterion == "probability" else figure
        facts["start value" if self.gain is None else "gain"] = show(self.start_value)
        if self.goal is not None and np.isinf(self.start_value):
            facts["start value"] = (
                f"{self.start_value}, since no policy surely reaches the goal; "
                "criterion='probability' gives the chance"
            )
        if self.value_within_time_limit is not None:
            facts["in the env"] = (
                f"{figure(self.value_within_time_limit)}, which this policy earns within the time "
                f"limit of {plural(model.time_limit or 0, 'step')}"
            )
        facts["error bound"] = self._bound_in_words()
        if self.relative_bound is not None:
            facts["relative bound"] = f"{rounded_up(self.relative_bound)} of each probability"
        facts["unbounded"] = self._infinite_in_words()
        facts |= {repr(name): self.measures._in_words(name) for name in self._reported_measures()}
        facts |= self._objective.describe(model, optimal=True)
        facts |= model.assumptions(self._objective.horizon)
        facts["method"] = f"{self.method}, {plural(self.iterations, 'iteration')}"
        return facts

    def _preview(self) -> TableSection:
        return self._first_states(PREVIEW_ROWS).at_first_step(self.horizon)

    def _summary(self) -> Summary:
        return Summary(f"Solution of {self.model.name}: {self.model.size()}", self._facts())
