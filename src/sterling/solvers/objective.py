"""What is being maximized, from the arguments that `solve` and `evaluate` share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.measures import per_state
from sterling.text import plural


@dataclass(frozen=True)
class Objective:
    criterion: str
    """"discounted", "total", "horizon" or "average"."""
    discount: float
    horizon: int = 0
    final: Floats | None = None
    """The reward for being in each state when the horizon is reached, and 0 for the end."""

    @classmethod
    def of(
        cls, model: MDP, discount: Any, criterion: Any, horizon: Any, terminal_values: Any
    ) -> "Objective":
        if criterion is not None:
            checks.choice("criterion", criterion, ("discounted", "total", "average"))
        given = None if discount is None else checks.discount(discount)
        if criterion in ("total", "average") and given not in (None, 1):
            raise SterlingError(f"criterion={criterion!r} is undiscounted. Leave out the discount.")
        discount = model.discount if given is None else given
        discount = 1.0 if criterion in ("total", "average") else discount
        if horizon is not None:
            if criterion == "average":
                raise SterlingError("Give either a horizon or criterion='average', not both.")
            if criterion == "discounted" and discount in (None, 1):
                raise SterlingError("criterion='discounted' needs a discount below 1.")
            final = np.append(model.sign * _terminal_values(model, terminal_values), 0.0)
            discount = 1.0 if discount is None else discount
            return cls("horizon", discount, checks.count("horizon", horizon), final)
        if terminal_values is not None:
            raise SterlingError(
                "terminal_values are paid when a horizon is reached. Give horizon=."
            )
        if discount is None:
            raise SterlingError(
                "The model has no discount. Give discount= (--discount), with 1 for the total "
                "reward; or a horizon; or criterion='average'."
            )
        if criterion == "discounted" and discount == 1:
            raise SterlingError("criterion='discounted' needs a discount below 1.")
        if 1 - 1e-13 < discount < 1:
            raise SterlingError(f"The discount {discount!r} is too near 1 for float64. Use 1.")
        return cls(criterion or ("total" if discount == 1 else "discounted"), discount)

    def essentials(self, minimize: bool) -> dict[str, object]:
        """What a saved table says of itself."""
        criterion, discount = self.describe(minimize).values()
        return {"criterion": criterion, "discount": discount and self.discount}

    def describe(self, minimize: bool) -> dict[str, object]:
        noun = "cost" if minimize else "reward"
        criterion = {
            "discounted": f"discounted {noun}",
            "total": f"total {noun}",
            "average": f"average {noun} per step",
            "horizon": f"{noun} over {plural(self.horizon, 'step')}",
        }[self.criterion]
        return {
            "criterion": criterion,
            "discount": None if self.criterion == "average" else f"{self.discount:.15g}",
        }


def _terminal_values(model: MDP, values: Any) -> Floats:
    if values is None:
        return np.zeros(len(model.states))
    final = per_state("terminal_values", values, model.states)
    unpaid = np.flatnonzero(model.terminal & (final != 0))
    if len(unpaid):
        raise SterlingError(
            f"terminal_values gives {final[unpaid[0]]:g} to state {model.states[unpaid[0]]!r}, "
            "where episodes end before the horizon. Give it 0, and put the amount in the reward "
            "of entering it."
        )
    return final
