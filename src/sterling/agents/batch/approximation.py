"""The result of approximate dynamic programming."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sterling.agents.batch.sampled_backups import MOST_SAMPLES, BackupSampler
from sterling.arrays import Array, Floats
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models import MDP
from sterling.policies.function import FunctionPolicy
from sterling.text import figure, listing, plural

_FRESH_STATES = 2_000


class Approximation(Tabular):
    """Approximate values of continuous states, from `fitted_value_iteration` or `discretize`.

    The values have no proven bound. Use `evaluate` to see what `policy` really earns. `to_frame()`
    has a row for each of the states on which the residuals were measured.

    Attributes
    ----------
    residuals : ndarray
        The Bellman residual |Tv − v| at each of 2,000 states that the fit did not see. With a
        stochastic simulator, it includes the noise of the samples.
    residual : float
        Their root mean square.
    model : MDP or None
        For `discretize`, the model on the grid.
    method : str
        What was done.
    discount : float
        The discount that was used.
    """

    def __init__(
        self,
        sampler: BackupSampler,
        values: Callable[[Floats], Floats],
        samples: int,
        method: str,
        model: MDP | None = None,
    ) -> None:
        self.method = method
        self.model = model
        self.discount = sampler.discount
        self._sampler = sampler
        self._values = values
        self._samples = samples
        self._fresh_states = sampler.draw_states(_FRESH_STATES)
        backups = sampler.backups(self._fresh_states)
        targets = backups.targets(self._values_at(backups.next_state))
        self.residuals: Floats = np.abs(targets - self._values_at(self._fresh_states))

    def _values_at(self, states: Floats) -> Floats:
        """As rewards, even where the problem has costs."""
        return self._values(states)[:, 0]

    @property
    def residual(self) -> float:
        """The root mean square of `residuals`."""
        return float(np.sqrt(np.mean(self.residuals**2)))

    def value(self, observation: object) -> float:
        """The approximate optimal value of a state.

        Parameters
        ----------
        observation : array
            The state, as the simulator shows it.

        Returns
        -------
        float
        """
        state = self._sampler.locate(observation)
        return self._sampler.source.sign * float(self._values_at(state[None])[0])

    @property
    def policy(self) -> FunctionPolicy:
        """Called with a state, it gives the greedy action by one step of the simulator.

        That is one of the problem's actions or, if they are continuous, of those that were listed.
        """
        source = self._sampler.source
        policy = FunctionPolicy(self._greedy_action, source.actions)
        policy.provenance = source.provenance
        return policy

    def _greedy_action(self, observation: object) -> Any:
        state = self._sampler.locate(observation)
        backups = self._sampler.backups(state[None], fewest_samples=MOST_SAMPLES)
        q = backups.q(self._values_at(backups.next_state))
        return self._sampler.decode_action(int(q.argmax()))

    def _columns(self) -> dict[str, Array]:
        return self._leading_columns(len(self.residuals))

    def _leading_columns(self, rows: int) -> dict[str, Array]:
        states = self._fresh_states[:rows]
        columns = {f"state_{i}": column for i, column in enumerate(states.T)}
        columns["value"] = self._sampler.source.sign * self._values_at(states)
        columns["residual"] = self.residuals[:rows]
        return columns

    def _preview(self) -> TableSection:
        return TableSection.first_rows_from(self._leading_columns, len(self.residuals))

    def _summary(self) -> Summary:
        sampler = self._sampler
        if sampler.is_stochastic:
            samples = f"{self._samples:,} of each step"
        else:
            samples = "one of each step, since the simulator is deterministic"
        residuals = f"{figure(self.residual)} typical, {figure(self.residuals.max())} at most"
        facts = {
            "method": self.method,
            "states": f"from [{_corner(sampler.low)}] to [{_corner(sampler.high)}]",
            "samples": samples,
            "error bound": "none is proved; evaluate the policy",
            "Bellman residual": residuals,
            "measured on": plural(len(self.residuals), "fresh state"),
            "discount": self.discount,
            "seed": sampler.seed,
        }
        return Summary(f"Approximate solution of {sampler.source.name}", facts)


def _corner(bounds: Floats) -> str:
    return listing([float(f"{bound:.5g}") for bound in bounds], 12)
