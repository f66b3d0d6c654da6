"""What `solve` returns with `ambiguity` or `temperature`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.policies.fixed import Policy
from sterling.solvers.backups.logit import softmax
from sterling.solvers.backups.system import idle_entropy
from sterling.solvers.backups.worst_model import worst_case_model
from sterling.solvers.followed import FollowedPolicy
from sterling.solvers.interval import Interval
from sterling.solvers.solution import Solution
from sterling.solvers.stage import Stage
from sterling.text import figure


@dataclass(eq=False, kw_only=True)
class LogitStage(Stage):
    """A stage whose policy is the softmax of q. Its `pairs` are the likeliest."""

    temperature: float

    @cached_property
    def q(self) -> Floats:
        q = self.problem.action_values(self.next_values)
        entropy = idle_entropy(self.model.transitions, self.temperature)
        return q if entropy is None else q + entropy[: len(q)]

    @cached_property
    def probability(self) -> Floats:
        """That of each pair."""
        return softmax(self.problem, self.q, self.temperature)

    @property
    def weights(self) -> Floats:
        return self.probability

    def by_row(self, visits: Floats) -> Floats:
        """Each action has its share of its state's visits."""
        shares = visits[self.problem.state] * self.probability
        first_pair = self.problem.equations.pairs[:-1].astype(np.int64)
        return np.insert(shares, first_pair[~self.problem.has_action()], 0.0)

    @cached_property
    def policy(self) -> Policy:
        transitions = self.model.transitions
        taken = np.flatnonzero(self.probability)
        return replace(
            super().policy,
            offsets=transitions.pair_offsets(taken),
            action=transitions.action[taken].astype(np.int64),
            probability=self.probability[taken],
        )

    def columns(self, values: Floats, rows: int | None = None) -> dict[str, Array]:
        """A row for each action of each state, or of the first `rows` states."""
        model, pairs = self.model, self.problem.equations.pairs
        counts = np.diff(pairs)[:rows]
        state = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
        acting = counts[state] > 0
        shown = slice(int(counts.sum()))
        action = np.full(len(state), -1)
        action[acting] = model.transitions.narrow_action[shown]
        probability = np.ones(len(state))
        probability[acting] = self.probability[shown]
        q = np.full(len(state), np.nan)
        q[acting] = model.sign * self.q[shown] + 0.0
        return model.states.columns(state) | {
            "value": values[state],
            "action": model.actions.take(action),
            "probability": probability,
            "q": q,
        }


class RegularizedSolution(Solution):
    """The `Solution` of a model with `ambiguity`, with a `temperature`, or with both.

    With ambiguity, `values` and `q` are those of the worst case. With a temperature, they include
    the entropy of the choices to come, `policy` is the softmax of `q`, and `choices` has its
    likeliest actions.

    Attributes
    ----------
    ambiguity : float, ndarray or None
        The L1 distance, or that of each state and action.
    temperature : float
        That of logit choice. It is 0 if the best action is always taken.
    probabilities : ndarray
        The probability with which `policy` takes each action in each state.
    nominal_value : float
        What `policy` earns from the start if the model is right, without any entropy.
    worst_case : MDP
        With ambiguity, the model with the probabilities that are worst for `policy`. Over a
        horizon, it depends on the step, and may have up to 5,000 steps and 10 million outcomes in
        all. Other measures and `trace()` need this model, while values and visits do not.

    Examples
    --------
    >>> solution = sl.solve("forest", ambiguity=0.2)
    >>> round(solution.start_value, 2), round(solution.nominal_value, 2)
    (23.99, 29.74)
    """

    @property
    def ambiguity(self) -> float | Floats | None:
        """The L1 distance, or that of each state and action, (S, A)."""
        distances = self._objective.ambiguity
        return None if distances is None else distances.as_given(self.model)

    @property
    def temperature(self) -> float:
        """That of logit choice. It is 0 if the best action is always taken."""
        return self._objective.temperature

    @cached_property
    def probabilities(self) -> Floats:
        """The probability with which `policy` takes each action in each state, (S, A)."""
        return self._table("probabilities", self._weights, 0.0)

    def _new_stage(self, step: int) -> Stage:
        stage = super()._new_stage(step)
        if not self.temperature:
            return stage
        known = stage.model, stage.problem, stage.error_bound, stage.next_values, stage.pairs
        return LogitStage(*known, temperature=self.temperature)

    def _weights(self, step: int) -> Floats:
        """The probability with which the policy takes each pair."""
        return self._stage(step).weights

    @cached_property
    def nominal_value(self) -> float:
        """What `policy` earns from the start if the model is right, without any entropy."""
        if np.isinf(self.start_value):  # It risks a dead end, which no probabilities change.
            return self.start_value
        return self._in_the_model.value(self.model.measures[0]).value

    @cached_property
    def _in_the_model(self) -> FollowedPolicy:
        return FollowedPolicy(self.model, self._objective.nominal, self._weights)

    @cached_property
    def worst_case(self) -> MDP:
        """The model with the probabilities that are worst for `policy`, which is optimal there."""
        if self._objective.ambiguity is None:
            raise SterlingError("worst_case needs a solution that was found with ambiguity=.")
        return worst_case_model(self.model, self._objective, self._values)

    @cached_property
    def _followed(self) -> FollowedPolicy:
        """With ambiguity, every measure is that of the objective's worst case."""
        if self._objective.ambiguity is None:
            return self._in_the_model
        return replace(self._in_the_model, model=self.worst_case)

    def _value_of_objective(self) -> Interval | None:
        return None if self.temperature else super()._value_of_objective()

    def _title(self) -> str:
        settings = []
        if self._objective.ambiguity is not None:
            distances = self._objective.ambiguity.of_pairs
            up_to = "up to " if len(distances) > 1 else ""
            settings.append(f"ambiguity {up_to}{distances.max(initial=0):.3g}")
        if self.temperature:
            settings.append(f"temperature {self.temperature:.3g}")
        return f"Policy at {', '.join(settings)} for {self.model.name}"

    def _inputs(self) -> tuple[str, ...]:
        return super()._inputs() + self._objective.files

    def _facts(self) -> dict[str, object]:
        facts = super()._facts()
        start_value = facts.pop("start value")
        conditions = []
        if self._objective.ambiguity is not None:
            start_value = f"{start_value} in the worst case"
            conditions.append("if the model is right")
            for name in self._reported_measures():
                if self.measures._known(name) is not None:
                    facts[repr(name)] = f"{facts[repr(name)]} in that case"
        if self.temperature:
            start_value = f"{start_value}, with the entropy of the choices"
            conditions.append("without the entropy")
        nominal = f"{figure(self.nominal_value)} by this policy {', '.join(conditions)}"
        return {"start value": start_value, "nominal value": nominal} | facts
