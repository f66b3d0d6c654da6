"""The exact value of a softmax policy on a model, and its exact gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.agents.policy_gradient.settings import OBJECTIVES
from sterling.api.evaluate import evaluate
from sterling.arrays import Array, Floats, owners
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.functions.learned_policy import chances_of
from sterling.models import MDP
from sterling.policies.distributions import Softmax
from sterling.policies.fixed import Policy
from sterling.problems import as_model
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame, labels_of
from sterling.text import figure, summary


@dataclass(frozen=True, eq=False, repr=False)
class PolicyGradient(Tabular):
    """`gradient` and `update` are shaped like the weights. Among costs, `update` points down."""

    objective: str
    value: float
    gradient: Floats
    update: Floats
    """The mean update of a policy-gradient agent with an exact critic and α = 1: for an episode
    with the value of the start, and for a step with an average."""
    policy: Policy

    def _columns(self) -> dict[str, Array]:
        feature, action = np.divmod(np.arange(self.gradient.size), self.gradient.shape[1])
        slopes = {"gradient": self.gradient.ravel(), "update": self.update.ravel()}
        return {"feature": feature, "action": self.policy.actions.take(action), **slopes}

    def __repr__(self) -> str:
        length = figure(float(np.linalg.norm(self.gradient)))
        facts = {self.objective.replace("_", " "): figure(self.value), "gradient's length": length}
        return summary("Exact policy gradient", facts)


def policy_gradient(
    model: Any,
    weights: Any = 0.0,
    *,
    features: Any = None,
    objective: str = "start_value",
    discount: float | None = None,
) -> PolicyGradient:
    """For π(a | s) ∝ exp(x(s) · weights[:, a]). `features` is (S, features), or else a table's.

    ∇J = Σ_s d(s) Σ_a π(a | s) ψ(s, a) Q(s, a), where the objective says what d and Q are.
    """
    from scipy import sparse

    model = as_model(model).without_dead_ends()
    model = model if discount is None else model.replace(discount=discount)
    given = model.features if features is None else features
    if given is None:
        X, rows = sparse.eye_array(len(model.states)), model.states
    else:
        X = np.atleast_1d(checks.finite("features", aligned("features", given, model.states)))
        rows = (
            labels_of("features", given.columns) if is_frame(given) else Labels(range(X.shape[-1]))
        )
    theta = checks.finite("weights", aligned("weights", weights, rows, model.actions))
    shape = X.shape[-1], len(model.actions)
    if X.ndim != 2 or X.shape[0] != len(model.states) or theta.shape not in [(), shape]:
        raise SterlingError(
            f"features must have a row for each of the {len(model.states):,} states, and weights "
            f"the shape {shape}: a row for each feature, and a column for each action."
        )
    averaged = checks.choice("objective", objective, OBJECTIVES) != "start_value"
    if averaged and (model.transitions.traits.ends or model.terminal.any()):
        raise SterlingError(f"The {objective} is for models that never end. Use start_value.")
    preferences = np.ascontiguousarray(X @ np.broadcast_to(theta, shape))
    chances = chances_of(Softmax(np.zeros(shape[1])), preferences, model.available)
    policy = Policy.stochastic(model.states, model.actions, chances)

    def climb(visits: Floats, values: Floats, discount: float) -> Floats:
        q = _one_step(model, np.nan_to_num(values), discount)
        return X.T @ (visits[:, None] * chances * (q - (chances * q).sum(axis=1, keepdims=True)))

    exact: Any = evaluate(policy, model, criterion="average" if averaged else None)
    value, gradient = exact.value, climb(exact.visits, exact.values, exact.discount)
    update = gradient
    if averaged and np.nanmax(exact.gain) - np.nanmin(exact.gain) > 1e-6 * (1 + abs(value)):
        raise SterlingError(
            f"The {objective} differs between this model's states. Use start_value."
        )
    if objective == "average_value":
        if model.discount in (None, 1):
            raise SterlingError("The average_value needs a discount below 1.")
        discounted: Any = evaluate(policy, model)
        update = climb(exact.visits, discounted.values, discounted.discount)
        value, gradient = value / (1 - discounted.discount), gradient / (1 - discounted.discount)
    return PolicyGradient(objective, value, gradient, model.sign * update, policy)


def _one_step(model: MDP, values: Floats, discount: float) -> Floats:
    """Q(s, a) = r(s, a) + γ Σ p(s′ | s, a) v(s′)"""
    t = model.transitions
    ahead = t.probability * np.append(values, 0)[t.successor]
    q = model.sign * t.reward + discount * np.bincount(owners(t.outcomes), ahead, len(t.action))
    return model.by_state_and_action(q, 0.0)
