"""A policy that is drawn from several, once for each episode."""

from dataclasses import dataclass

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy
from sterling.text import listing

NUMBER_COLUMN = "lottery"
PROBABILITY_COLUMN = "lottery_probability"


@dataclass(frozen=True, eq=False, repr=False)
class Lottery(Tabular, BasePolicy):
    """Policies of which one is drawn at the start, and is then followed for ever.

    Under limits, that can be better than any policy that decides afresh in each state: it may be
    best to maintain a tenth of the machines, and to give up the others. `evaluate` takes a lottery
    on a model. Anywhere else, use the policy that `draw` gives.

    Attributes
    ----------
    policies : tuple of Policy
        The policies to draw from.
    chances : ndarray
        The probability of drawing each.
    """

    policies: tuple[Policy, ...]
    chances: Floats

    def draw(self, seed: int | None = None) -> Policy:
        """One of the policies, at random.

        Parameters
        ----------
        seed : int, optional
            Repeats the draw.

        Returns
        -------
        Policy
        """
        rng = np.random.default_rng(checks.seed(seed))
        return self.policies[rng.choice(len(self.policies), p=self.chances)]

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        raise _must_be_drawn()

    def __call__(self, observation: object) -> object:
        raise _must_be_drawn()

    def _inputs(self) -> tuple[str, ...]:
        return self.policies[0].files

    def _columns(self) -> dict[str, Array]:
        return self.joined([policy._columns() for policy in self.policies])

    def joined(self, tables: list[dict[str, Array]]) -> dict[str, Array]:
        """One table of the `tables` of the policies, whose rows say which policy they are of."""
        sizes = [len(table["action"]) for table in tables]
        return {
            NUMBER_COLUMN: np.repeat(np.arange(len(tables)), sizes),
            PROBABILITY_COLUMN: np.repeat(self.chances, sizes),
            **{name: np.concatenate([table[name] for table in tables]) for name in tables[0]},
        }

    def _preview(self) -> TableSection:
        """The first rows of each policy."""
        tables = [policy._preview() for policy in self.policies]
        columns = self.joined([dict(table.columns) for table in tables])
        return TableSection(columns, omitted=sum(table.omitted for table in tables))

    def _summary(self) -> Summary:
        facts = {
            "chances": ", ".join(f"{chance:.6g}" for chance in self.chances),
            "actions": listing(self.policies[0].actions),
        }
        return Summary(f"Lottery of {len(self.policies)} policies, drawn once at the start", facts)


def _must_be_drawn() -> SterlingError:
    return SterlingError(
        "This policy is a lottery: one of its policies is drawn at the start, and then kept. Call "
        "its draw() for each episode, or evaluate it on a model."
    )
