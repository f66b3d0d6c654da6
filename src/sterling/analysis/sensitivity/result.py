"""What `sensitivity` returns."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.analysis.sensitivity.batches import Evaluation
from sterling.analysis.sensitivity.choice import Choice, standard_error
from sterling.analysis.sensitivity.cost_effectiveness import CostEffectiveness
from sterling.analysis.sensitivity.one_way import OneWay, Sweep, Switch
from sterling.analysis.sensitivity.parameters import Scenario, in_words
from sterling.analysis.sensitivity.setting import Setting
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection, TextSection
from sterling.text import figure, plural, shortened, tabulated

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_SHOWN = 12
"""The most parameters, bars of the tornado or switches that a summary lists."""


class StandardErrors(NamedTuple):
    """The Monte Carlo errors of a sensitivity analysis. Four times the draws halve them.

    Attributes
    ----------
    means, acceptability : dict
        By the policy's name.
    value_of_information : float
    """

    means: dict[str, float]
    acceptability: dict[str, float]
    value_of_information: float


class Sensitivity(Tabular):
    """How the value of some policies, and the choice among them, depend on uncertain parameters.

    Without `policies`, the names are "base", for the policy that is optimal in the base case, and
    "optimal", for each draw's own optimum.

    Attributes
    ----------
    values : DataFrame
        The value of each policy, with a column for each name and a row for each draw.
    measures : dict
        A frame like `values` for each of the model's measures. A further measure is NaN where it
        has no bound, or where the value is infinite.
    parameters : DataFrame
        The draws, with a column for each parameter or each entry of one.
    means : dict
        The mean value of each policy.
    best : str
        The policy with the best mean, which is the one to choose on present knowledge.
    policy : policy
        That policy.
    acceptability : dict
        The share of draws in which each policy is the best. Policies that tie share a draw equally.
        For "base", it is the share in which it is optimal.
    value_of_information : float
        The expected value of perfect information: the mean gain from choosing anew in each draw,
        rather than keeping to `best`. It is never negative, for costs either.
    standard_errors : named tuple
        The Monte Carlo errors of `means`, `acceptability` and `value_of_information`.
    tornado : DataFrame
        A row for each parameter, the most influential first. It moves from `low` to `high`, while
        the others stay at their `base`. `at_low` and `at_high` are the lead of `best` over the best
        of the other policies, which is negative where one of them is better. With one policy they
        are its value, and with none the optimal value. `swing` is the range of that on the way.
    switches : list
        Where the best policy changes along each of those ranges. Each has a `parameter`, its
        `value`, and the names of the best policies `below` and `above` it.
    one_way : DataFrame
        The value of every policy at about ten points of each of those ranges.
    base_case : dict
        The mean of each parameter.
    base_values : dict
        The value of each policy in the base case.
    error_bound : float
        The proven bound on the error of every entry of `values`.
    draws, seed : int
        The number of draws, and the seed that repeats them.
    """

    def __init__(
        self, setting: Setting, base: Evaluation, found: Evaluation, one_way: OneWay | None
    ) -> None:
        self._setting = setting
        self._found = found
        self._one_way = one_way
        self._names = setting.names
        self._choice = choice = setting.choice(found)
        self.draws = len(found.values)
        self.seed = setting.seed
        self.base_case: Scenario = setting.parameters.base_case()
        self.base_values = self._by_name(base.values[0, :, 0])
        self.error_bound = float(choice.margins.max())
        self.means = self._by_name(found.values[..., 0].mean(axis=0))
        self.best = self._names[choice.best]
        self.policy = setting.policies[self.best]
        credit = choice.credit[:, : len(setting.policies)]
        self.acceptability = self._by_name(credit.mean(axis=0))
        regret = choice.regret[:, choice.best]
        self.value_of_information = float(regret.mean())
        self.standard_errors = StandardErrors(
            self._by_name(standard_error(choice.values)),
            self._by_name(standard_error(credit)),
            float(standard_error(regret)),
        )

    def _by_name(self, numbers: Floats) -> dict[str, float]:
        return dict(zip(self._names, numbers.tolist(), strict=False))

    @cached_property
    def measures(self) -> "dict[str, pd.DataFrame]":
        import pandas as pd

        return {
            measure: pd.DataFrame(self._found.values[..., number], columns=self._names, copy=True)
            for number, measure in enumerate(self._setting.measures)
        }

    @property
    def values(self) -> "pd.DataFrame":
        return self.measures[self._setting.measures[0]]

    @cached_property
    def parameters(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._setting.parameters.columns())

    @property
    def _analysis(self) -> OneWay:
        if self._one_way is None:
            raise SterlingError("The one-way analysis was left out. Give one_way=True.")
        return self._one_way

    @property
    def switches(self) -> list[Switch]:
        return self._analysis.switches

    @cached_property
    def tornado(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._tornado_columns).set_index("parameter")

    @cached_property
    def one_way(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            (sweep.heading, point, *(self._setting.sign * values + 0.0))
            for sweep in self._analysis.sweeps
            for point, values in zip(sweep.points, sweep.choice.values, strict=True)
        ]
        return pd.DataFrame(rows, columns=["parameter", "at", *self._names])

    @property
    def _has_rivals(self) -> bool:
        return len(self._setting.policies) > 1

    def _followed(self, choice: Choice) -> Floats:
        """The quantity that the tornado shows."""
        if self._has_rivals:
            return choice.lead(self._choice.best)
        return self._setting.sign * choice.values[:, -1] + 0.0

    @property
    def _followed_in_words(self) -> str:
        measure = self._setting.measures[0]
        if not self._has_rivals:
            return f"optimal {measure}" if self._setting.with_optimum else measure
        others = [name for name in self._names if name != self.best]
        return f"lead of {self.best} over {others[0] if len(others) == 1 else 'the best other'}"

    @cached_property
    def _tornado_columns(self) -> dict[str, Array]:
        def row(sweep: Sweep) -> tuple[float, ...]:
            along = self._followed(sweep.choice)
            swing = along.max() - along.min() if along.max() > along.min() else 0.0
            return sweep.points[0], sweep.base, sweep.points[-1], along[0], along[-1], swing

        sweeps = self._analysis.sweeps
        rows = np.array(list(map(row, sweeps)), float).reshape(-1, 6)
        order = np.argsort(-rows[:, -1], kind="stable")
        headings = np.array([sweep.heading for sweep in sweeps], object)
        names = "low", "base", "high", "at_low", "at_high", "swing"
        return {"parameter": headings[order], **dict(zip(names, rows[order].T, strict=True))}

    def cost_effectiveness(
        self, cost: str, effect: str, willingness: ArrayLike | None = None
    ) -> CostEffectiveness:
        """The choice among the policies for each willingness to pay, from the same draws.

        Parameters
        ----------
        cost, effect : str
            Two of the model's measures. The net benefit is willingness · effect − cost, so more
            of the effect must be better.
        willingness : number or array, optional
            What a unit of the effect is worth. By default there are 101 amounts, from 0 to about
            three times the largest incremental ratio among the efficient policies.

        Returns
        -------
        CostEffectiveness
            With the acceptability curves, and a plot of them beside the cost-effectiveness plane.
        """
        if not self._has_rivals:
            raise SterlingError(
                "Cost-effectiveness compares policies. Give sensitivity at least two, as policies=."
            )
        measures = self._setting.measures
        chosen = [measures.index(checks.choice("measure", one, measures)) for one in (cost, effect)]
        if cost == effect:
            raise SterlingError(f"The cost and the effect are both {cost!r}. Name two measures.")
        criterion = str(self._setting.facts["criterion"]).replace(measures[0], "net benefit", 1)
        facts = {
            **self._setting.facts,
            "objective": None,
            "criterion": criterion,
            "seed": self.seed,
        }
        return CostEffectiveness(
            self._names,
            (cost, effect),
            self._found.values[..., chosen],
            self._found.margins[..., chosen],
            willingness,
            facts,
        ).computed_from(*self._files)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the tornado, beside how much each policy loses in the draws.

        Parameters
        ----------
        path : str or Path, optional
            Where to save the figure: a .png, .pdf or .svg file.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import saved
        from sterling.plots.sensitivity import Spread, Tornado, sensitivity

        measure = self._setting.measures[0]
        if self._has_rivals:
            shares = {name: f"best in {share:.0%}" for name, share in self.acceptability.items()}
            spread = Spread(self._followed(self._choice), self._followed_in_words, shares, True)
        elif self._setting.with_optimum:
            shares = {"base": f"optimal in {self.acceptability['base']:.0%}"}
            label = f"loss of the base policy, in {measure}"
            spread = Spread(self._choice.regret[:, 0], label, shares, False)
        else:
            spread = Spread(self._found.values[:, 0, 0], measure, {}, False)
        tornado = None
        if self._one_way is not None and self._one_way.sweeps:
            at_base = self._followed(self._base_choice)[0]
            columns = self._tornado_columns
            tornado = Tornado(columns, at_base, self._followed_in_words, self._has_rivals)
        return saved(sensitivity(self._title, spread, tornado), path)

    @property
    def _base_choice(self) -> Choice:
        values = self._setting.sign * np.array([list(self.base_values.values())])
        return Choice(values, np.zeros(values.shape), self._setting.with_optimum)

    def _columns(self) -> dict[str, Array]:
        columns = {"draw": np.arange(self.draws)}
        measures = self._setting.measures
        results = {
            f"{name}: {measure}": self._found.values[:, column, number]
            for column, name in enumerate(self._names)
            for number, measure in enumerate(measures)
        }
        if len(self._names) > 1:
            names = np.array(self._names, object)
            best = [" | ".join(names[is_best]) for is_best in self._choice.is_best]
            results["best"] = np.array(best, object)
        for heading, draws in self._setting.parameters.columns().items():
            is_taken = heading == "draw" or heading in results
            columns[f"parameter {heading}" if is_taken else heading] = draws
        return columns | results

    def _essentials(self) -> dict[str, object]:
        return {**self._setting.essentials, "seed": self.seed}

    def _facts(self) -> dict[str, object]:
        errors = self.standard_errors
        worth = f"{figure(self.value_of_information)} ± {_roughly(errors.value_of_information)}"
        if self._setting.with_optimum:
            worth += " at most, since another policy may lose less than the base policy"
        new_states = None
        if count := int(self._found.has_new_states.sum()):
            new_states = (
                f"in {plural(count, 'draw')}; there the base policy takes the draw's optimal action"
            )
        infinite = int(np.isinf(self._choice.values).any(axis=1).sum())
        fixed = self._setting.parameters.fixed
        return {
            "best on average": self._verdict() if self._has_rivals else None,
            "base policy": self._optimality() if self._setting.with_optimum else None,
            "value of information": worth if len(self._names) > 1 else None,
            "new states": new_states,
            "infinite values": f"in {plural(infinite, 'draw')}" if infinite else None,
            **self._setting.facts,
            "fixed": ", ".join(f"{name}={in_words(one)}" for name, one in fixed.items()) or None,
            "seed": self.seed,
            "±": "one standard error, from the number of draws",
        }

    def _verdict(self) -> str:
        """The best policy, and whether the draws are enough to tell it from the next."""
        choice = self._choice
        regrets = choice.regret.mean(axis=0)
        regrets[choice.best] = np.nan
        second = int(np.nanargmin(regrets))
        if np.array_equal(choice.regret[:, second], choice.regret[:, choice.best]):
            return f"{self.best}, tied with {self._names[second]}"
        if np.isinf(regrets[second]):
            return self.best
        leads = choice.regret[:, second] - choice.regret[:, choice.best]
        lead, error = float(leads.mean()), float(standard_error(leads))
        doubt = ", which more draws could reverse" if lead < 2 * error else ""
        return (
            f"{self.best}, by {figure(lead)} ± {_roughly(error)} over {self._names[second]}{doubt}"
        )

    def _optimality(self) -> str:
        share, error = self.acceptability["base"], self.standard_errors.acceptability["base"]
        return f"optimal in the base case, and in {share:.1%} ± {error:.1%} of the draws"

    @property
    def _title(self) -> str:
        count = len(self._setting.parameters.uncertain)
        return f"Sensitivity: {plural(self.draws, 'draw')} of {plural(count, 'parameter')}"

    def _table_of_policies(self) -> TableSection:
        values = self._found.values
        low, high = np.quantile(values[..., 0], [0.025, 0.975], axis=0, method="inverted_cdf")
        errors = self.standard_errors
        columns = {
            "policy": self._names,
            "mean": list(self.means.values()),
            "±": list(map(_roughly, errors.means.values())),
            "2.5%": low,
            "97.5%": high,
        }
        if self._has_rivals:
            shares = zip(self.acceptability.values(), errors.acceptability.values(), strict=True)
            columns["best in"] = [f"{share:.1%} ± {error:.1%}" for share, error in shares]
        for number, measure in enumerate(self._setting.measures[1:], 1):
            columns[f"mean {measure}"] = values[..., number].mean(axis=0)
        return TableSection({name: np.array(column) for name, column in columns.items()})

    def _lines_of_parameters(self) -> list[str]:
        bases = {name: shortened(in_words(base), 60) for name, base in self.base_case.items()}
        return [
            f"{one.name}: {one.reading}, with the base {bases[one.name]}"
            for one in self._setting.parameters.uncertain
        ]

    def _lines_of_switches(self) -> list[str]:
        lines = []
        for parameter, value, below, above in self.switches:
            place = f"{parameter} = {value:,.5g}"
            if self._setting.with_optimum:
                side = "below" if below == "base" else "above"
                lines.append(f"{place}: the base policy is optimal just {side}")
            else:
                lines.append(f"{place}: from {below} to {above}")
        return lines or ["nowhere among the points that were tried, about ten in each range"]

    def _summary(self) -> Summary:
        parts: list[TableSection | TextSection] = [self._table_of_policies()]
        parts.append(_section("Parameters", self._lines_of_parameters()))
        if self._one_way is not None and self._one_way.sweeps:
            rows = tabulated(self._tornado_columns).splitlines()
            parts.append(_section(f"One at a time: the {self._followed_in_words}", rows))
            if len(self._names) > 1:
                parts.append(_section("The best policy switches", self._lines_of_switches()))
        return Summary(self._title, self._facts(), parts)


def _roughly(error: float) -> str:
    """Two significant digits, with no exponent for hundreds or thousands."""
    return f"{float(f'{error:.2g}'):,.10g}"


def _section(title: str, lines: list[str]) -> TextSection:
    if len(lines) > _MOST_SHOWN + 1:
        lines = [*lines[:_MOST_SHOWN], f"... and {len(lines) - _MOST_SHOWN:,} more"]
    return TextSection(lines, title, follows_blank_line=True)
