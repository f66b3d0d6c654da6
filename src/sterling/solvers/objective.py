"""What is being maximized, from the arguments that `solve` and `evaluate` share."""

from dataclasses import dataclass

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.measures import per_state
from sterling.text import plural

_LARGEST_DISCOUNT = 1 - 1e-13
"""Between this and 1, the rounding of 1 − γ leaves nothing to prove."""


@dataclass(frozen=True)
class Objective:
    criterion: str
    """One of "discounted", "total", "horizon" and "average"."""
    discount: float
    horizon: int = 0
    final: Floats | None = None
    """The reward for being in each state when the horizon is reached, and 0 for the end."""

    @classmethod
    def of(
        cls,
        model: MDP,
        discount: float | None,
        criterion: str | None,
        horizon: int | None,
        terminal_values: object,
    ) -> "Objective":
        if criterion is not None:
            checks.choice("criterion", criterion, ("discounted", "total", "average"))
        discount = _discount_of(model, discount, criterion)
        if horizon is not None:
            if criterion == "average":
                raise SterlingError("Give either a horizon or criterion='average', not both.")
            _check_discounted(criterion, discount)
            final = np.append(model.sign * _terminal_values(model, terminal_values), 0.0)
            if discount is None:
                discount = 1.0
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
        _check_discounted(criterion, discount)
        if _LARGEST_DISCOUNT < discount < 1:
            raise SterlingError(f"The discount {discount!r} is too near 1 for float64. Use 1.")
        if criterion is None:
            criterion = "total" if discount == 1 else "discounted"
        return cls(criterion, discount)

    def essentials(self, minimize: bool) -> dict[str, object]:
        """What a saved table says of itself."""
        discount = None if self.criterion == "average" else self.discount
        return {"criterion": self._in_words(minimize), "discount": discount}

    def describe(self, minimize: bool) -> dict[str, object]:
        """The lines of a summary."""
        discount = None if self.criterion == "average" else f"{self.discount:.15g}"
        return {"criterion": self._in_words(minimize), "discount": discount}

    def _in_words(self, minimize: bool) -> str:
        noun = "cost" if minimize else "reward"
        match self.criterion:
            case "average":
                return f"average {noun} per step"
            case "horizon":
                return f"{noun} over {plural(self.horizon, 'step')}"
            case _:
                return f"{self.criterion} {noun}"


def _discount_of(model: MDP, given: float | None, criterion: str | None) -> float | None:
    if given is not None:
        given = checks.discount(given)
    if criterion in ("total", "average"):
        if given not in (None, 1):
            raise SterlingError(f"criterion={criterion!r} is undiscounted. Leave out the discount.")
        return 1.0
    return model.discount if given is None else given


def _check_discounted(criterion: str | None, discount: float | None) -> None:
    if criterion == "discounted" and discount in (None, 1):
        raise SterlingError("criterion='discounted' needs a discount below 1.")


def _terminal_values(model: MDP, given: object) -> Floats:
    if given is None:
        return np.zeros(len(model.states))
    final = per_state("terminal_values", given, model.states)
    unpaid = np.flatnonzero(model.terminal & (final != 0))
    if len(unpaid):
        raise SterlingError(
            f"terminal_values gives {final[unpaid[0]]:g} to state {model.states[unpaid[0]]!r}, "
            "where episodes end before the horizon. Give it 0, and put the amount in the reward "
            "of entering it."
        )
    return final
