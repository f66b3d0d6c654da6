"""What a sensitivity analysis was asked, and how it read that."""

from collections.abc import Mapping
from dataclasses import dataclass

from sterling.analysis.sensitivity.batches import Case, Evaluation, Evaluator
from sterling.analysis.sensitivity.choice import Choice
from sterling.analysis.sensitivity.parameters import Parameters
from sterling.models.objectives import default_name
from sterling.policies.base import BasePolicy


@dataclass(frozen=True)
class Setting:
    """The draws and the policies, with the lines that a summary gives to the base case."""

    parameters: Parameters
    seed: int
    policies: Mapping[str, BasePolicy]
    with_optimum: bool
    measures: tuple[str, ...]
    sign: float
    facts: Mapping[str, object]
    essentials: Mapping[str, object]

    @classmethod
    def of(
        cls, parameters: Parameters, seed: int, evaluator: Evaluator, base: Case, found: Evaluation
    ) -> "Setting":
        model, objective, own_objectives = base
        facts = objective.describe(model, optimal=False)
        essentials = objective.essentials(model, optimal=False)
        measures = evaluator.measures
        if found.has_other_objective.any():
            measures = default_name(model.minimize, measures), *measures[1:]
            facts["criterion"] = str(facts["criterion"]).replace(base.measures[0], measures[0], 1)
            aim = f"{facts['objective']}, in the base case; it differs by draw"
            facts["objective"] = essentials["objective"] = aim
        if own_objectives:
            plain = {name: own for name, own in own_objectives.items() if not own.terms}
            discounts = (f"{own.discount:.15g} for {name}" for name, own in plain.items())
            facts["discount"] = essentials["discount"] = ", ".join(discounts)
        facts |= {"base model": model.size(), **model.assumptions(objective.horizon)}
        policies, with_optimum = evaluator.policies, evaluator.with_optimum
        return cls(parameters, seed, policies, with_optimum, measures, base.sign, facts, essentials)

    @property
    def names(self) -> list[str]:
        """Those of the policies, and of each draw's own optimum if that is found."""
        return [*self.policies, "optimal"] if self.with_optimum else list(self.policies)

    def choice(self, found: Evaluation) -> Choice:
        return Choice(self.sign * found.values[..., 0], found.margins[..., 0], self.with_optimum)
