"""What `solve` returns with `at_most` or `at_least`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from sterling.analysis.constrained.limits import Limit
from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.evaluation.estimate import ExactEstimate
from sterling.evaluation.exact import evaluate_exactly
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection, rows_to_show
from sterling.policies.fixed import Policy, StagedPolicy, by_step
from sterling.policies.lottery import Lottery
from sterling.policies.provenance import with_provenance
from sterling.solvers.interval import Interval
from sterling.solvers.measured import Measured
from sterling.solvers.trace import Trace
from sterling.solvers.visits import Following, visits_by_state
from sterling.solvers.weighted import Blend
from sterling.spaces.plotted import PlottedByState
from sterling.text import figure, listing, plural, rounded_up, tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sterling.plots.policies import Choices
    from sterling.spaces.state_plot import StatePlot


class Proof(NamedTuple):
    totals: dict[str, Interval]
    """What the policy yields of the objective, and of each measure that has a limit."""
    prices: dict[str, float]
    error_bound: float
    rounds: int


class ConstrainedSolution(Measured, PlottedByState, Tabular):
    """The best policy among those that keep within some limits, as `solve` returns it.

    No policy within the limits beats `start_value` by more than `error_bound`. The limits hold from
    the model's start, so from another start another policy may be best.

    Attributes
    ----------
    policy : Policy, StagedPolicy or Lottery
        It may randomize. It is a `Lottery` only where deciding afresh in each state is worse.
    start_value : float
        What the policy yields of the objective, from the start.
    measures : Measures
        What it yields of each measure, with a proven bound.
    prices : dict
        For each measure that has a limit, how much the objective improves for each unit by which
        the limit is relaxed. It is 0 if the limit does not bind. Larger changes gain no more than
        that rate.
    error_bound : float
        The proven bound, from duality.
    values : ndarray
        The policy's value in each state. For the average reward, it is the bias.
    gain : ndarray or None
        For the average reward, the policy's reward per step from each state.
    visits : ndarray
        How often the policy acts in each state, from the start, discounted as rewards are.
    model : MDP
        The model that was solved.
    criterion : str
        "discounted", "total", "horizon" or "average".
    minimize : bool
        Whether the objective is minimized.
    discount : float
        The discount that was used. It is 1 for the total and the average reward.
    horizon : int or None
        The number of steps, if it is limited.
    iterations : int
        How many times the model was solved, each with other prices.

    Examples
    --------
    >>> press = sl.read_model("examples/press.csv", start=0)
    >>> solution = sl.solve(press, criterion="average", at_most={"hours": 1})
    >>> round(solution.start_value, 2), round(solution.prices["hours"], 2)
    (169.39, 119.22)
    """

    def __init__(
        self, blend: Blend, limits: Sequence[Limit], proof: Proof, is_lottery: bool
    ) -> None:
        self._blend = blend
        self._limits = limits
        self._totals = proof.totals
        self._formulation = blend.subproblem.formulation
        self._objective = objective = self._formulation.objective
        self.model = model = self._formulation.model
        self.criterion = objective.criterion
        self.minimize = model.minimize
        self.discount = objective.discount
        self.horizon = objective.horizon or None
        self.start_value = float(proof.totals[model.measures[0]])
        self.prices = proof.prices
        self.error_bound = proof.error_bound
        self.iterations = proof.rounds
        self._drawn = blend.parts() if is_lottery else [blend]
        """The policies of which one is drawn at the start."""
        self._chances = blend.chances if is_lottery else np.ones(1)

    @cached_property
    def policy(self) -> Policy | StagedPolicy | Lottery:
        """The best policy. With a horizon, it depends on the step."""
        if len(self._drawn) == 1:
            return self._blend.policy()
        return Lottery(tuple(part.stage() for part in self._drawn), self._chances)

    @cached_property
    def _estimate(self) -> ExactEstimate:
        return evaluate_exactly(self.policy, self.model, self._objective, "auto", 1, 0)

    @property
    def values(self) -> Floats:
        """The policy's value in each state, and with a horizon at each step."""
        return self._estimate.values

    @property
    def gain(self) -> Floats | None:
        """For the average reward, the policy's reward per step from each state."""
        return self._estimate.gain

    def _value_of_objective(self) -> Interval:
        return self._totals[self.model.measures[0]]

    def _measure(self, name: str) -> Interval:
        if name in self._totals:
            return self._totals[name]
        return Interval.of_mixture([part.total(name) for part in self._drawn], self._chances)

    def _trace(self, steps: int | None, by: str | Callable[..., Hashable] | None) -> Trace:
        traces = [Trace.of(part.followed, steps, by) for part in self._drawn]
        return Trace.mean(traces, self._chances)

    @cached_property
    def _visits_of_drawn(self) -> list[Floats]:
        def visits(part: Blend) -> Floats:
            system = self._formulation.system
            return visits_by_state(
                self._formulation, lambda step: Following(system(step), part.weights(step))
            )

        return list(map(visits, self._drawn))

    @property
    def visits(self) -> Floats:
        """How often the policy acts in each state, from the start, discounted as rewards are."""
        return np.tensordot(self._chances, np.array(self._visits_of_drawn), 1)

    def rules(self, max_rules: int = 5, *, sums: bool = True) -> NoReturn:
        """Refuse, since rules that come near this policy would not keep within its limits.

        Parameters
        ----------
        max_rules, sums
            As for any other solution.
        """
        raise SterlingError(
            "Simple rules do not randomize, so they would not keep within the limits. Put the "
            "prices into the objective with model.weighted, solve that, and check the measures of "
            "its rules with evaluate."
        )

    def _table(self, policy: Policy, visits: Floats, rows: int | None = None) -> dict[str, Array]:
        """A row for each action that a policy may take in each of the first states."""
        counts = np.diff(policy.offsets)[:rows]
        state = np.repeat(np.arange(len(counts)), counts)
        entries = slice(len(state))
        return self.model.states.columns(state) | {
            "action": self.model.actions.take(policy.action[entries]),
            "probability": policy.probability[entries],
            "visits": visits[state] * policy.probability[entries],
        }

    def _leading_columns(self, rows: int | None, steps: int) -> dict[str, Array]:
        policy = self.policy
        visits = self._visits_of_drawn
        if isinstance(policy, StagedPolicy):
            return by_step([self._table(policy.at(t), visits[0][t], rows) for t in range(steps)])
        if isinstance(policy, Policy):
            return self._table(policy, visits[0], rows)
        parts = zip(policy.policies, policy.chances, visits, strict=True)
        return policy.joined([self._table(one, chance * own, rows) for one, chance, own in parts])

    def _columns(self) -> dict[str, Array]:
        return self._leading_columns(None, self._objective.horizon)

    def _saved_columns(self) -> dict[str, Array]:
        return with_provenance(self._columns(), self.model.provenance)

    def preview(self, rows: int = 12) -> str:
        """The first rows of `to_frame()`, as text.

        Parameters
        ----------
        rows : int
            How many states to show. A model with at most twice as many is shown whole.

        Returns
        -------
        str
        """
        size = len(self.model.states)
        shown = rows_to_show(size, rows)
        text = tabulated(self._leading_columns(shown, steps=1))
        return text if shown == size else f"{text}\n... and {size - shown:,} more states"

    def plot(
        self,
        path: PathLike | None = None,
        *,
        step: int | None = None,
        fields: Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
    ) -> "Figure":
        """Draw the policy and its values. A lottery is drawn as what it does in each state.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        step, fields, at : optional
            As in `Solution.plot`.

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
            weights = self._blend.weights(step)
            return choices_among_pairs(self.model._at(step), weights, weights > 0)

        kind = "Lottery" if len(self._drawn) > 1 else "Best policy"
        title = f"{kind} with {' and '.join(map(str, self._limits))}" if self._limits else kind
        return state_plot(
            self.model,
            self._objective,
            step,
            policy_title=title,
            values_title=title,
            name=kind.lower(),
            choices=choices,
            values=self.values,
            visits=lambda: self.visits,
        )

    def _random_states(self, step: int) -> Integers:
        state = self._formulation.system(step).state[self._blend.weights(step) > 0]
        return np.unique(state[1:][np.diff(state) == 0])

    def _policy_in_words(self) -> str:
        if len(self._drawn) > 1:
            chances = ", ".join(f"{chance:.4g}" for chance in self._chances)
            return f"one of {len(self._drawn)} is drawn at the start, with the chances {chances}"
        if self.horizon:
            steps = [step for step in range(self.horizon) if len(self._random_states(step))]
            places = f"at step{'s' * (len(steps) > 1)} {listing(steps)}" if steps else None
        else:
            states = self.model.states.take(self._random_states(0)).tolist()
            places = f"in state{'s' * (len(states) > 1)} {listing(states)}" if states else None
        return "does not randomize" if places is None else f"randomizes {places}"

    def _limit_in_words(self, name: str) -> str:
        own = [limit for limit in self._limits if limit.measure == name]
        bounds = " and ".join(f"{limit.relation} {limit.bound:.12g}" for limit in own)
        price = self.prices[name]
        worth = f"a price of {figure(price)}" if price else "which does not bind"
        return f"{bounds}, {'at ' if price else ''}{worth}"

    def _inputs(self) -> tuple[str, ...]:
        return self.model.files

    def _essentials(self) -> dict[str, object]:
        return self._objective.essentials(self.model, optimal=True) | {
            "limits": "; ".join(map(str, self._limits)),
            "error_bound": self.error_bound,
        }

    def _facts(self) -> dict[str, object]:
        model = self.model
        facts: dict[str, object] = {}
        facts["gain" if self.criterion == "average" else "start value"] = figure(self.start_value)
        facts["error bound"] = f"{rounded_up(self.error_bound)}, proven from the start by duality"
        if model.evidence is not None:
            facts["error bound"] = f"{facts['error bound']}, within the fitted model"
        for name in model.measures:
            if name in self.prices:
                facts[repr(name)] = f"{self.measures._in_words(name)}; {self._limit_in_words(name)}"
            elif name in model._other_measures:
                facts[repr(name)] = self.measures._in_words(name)
        facts["policy"] = self._policy_in_words()
        facts |= self._objective.describe(model, optimal=True)
        facts |= model.assumptions(self._objective.horizon)
        facts["method"] = f"column generation, {plural(self.iterations, 'round')}"
        return facts

    def _preview(self) -> TableSection:
        return self.policy._preview()

    def _summary(self) -> Summary:
        title = f"Solution of {self.model.name} within limits: {self.model.size()}"
        return Summary(title, self._facts())
