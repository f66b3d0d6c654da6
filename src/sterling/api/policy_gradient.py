"""The exact value of a softmax policy on a model, and its exact gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.agents.policy_gradient.settings import OBJECTIVES
from sterling.api.evaluate import evaluate
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.functions.learned_policy import action_probabilities
from sterling.models import MDP
from sterling.policies.distributions import Softmax
from sterling.policies.fixed import Policy
from sterling.problems import as_model
from sterling.solvers.problem import BellmanSystem
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame, labels_of
from sterling.text import figure


@dataclass(frozen=True, eq=False, repr=False)
class PolicyGradient(Tabular):
    """The exact value of a softmax policy, and its gradient, as `policy_gradient` returns them.

    Attributes
    ----------
    objective : str
        What `value` is.
    value : float
        J, the policy's value by that objective.
    gradient : ndarray
        ∇J, shaped like the weights.
    update : ndarray
        The mean update of a policy-gradient agent with an exact critic and α = 1: for an episode
        with the value of the start, and for a step with an average. Among costs it points down.
    policy : Policy
        The softmax policy itself.
    """

    objective: str
    value: float
    gradient: Floats
    update: Floats
    policy: Policy

    def _columns(self) -> dict[str, Array]:
        feature, action = np.divmod(np.arange(self.gradient.size), self.gradient.shape[1])
        slopes = {"gradient": self.gradient.ravel(), "update": self.update.ravel()}
        return {"feature": feature, "action": self.policy.actions.take(action), **slopes}

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def _summary(self) -> Summary:
        length = figure(float(np.linalg.norm(self.gradient)))
        facts = {self.objective.replace("_", " "): figure(self.value), "gradient's length": length}
        return Summary("Exact policy gradient", facts)


def policy_gradient(
    model: MDP | str,
    weights: ArrayLike = 0.0,
    *,
    features: ArrayLike | None = None,
    objective: str = "start_value",
    discount: float | None = None,
) -> PolicyGradient:
    """The exact gradient of the softmax policy π(a | s) ∝ exp(x(s) · weights[:, a]).

    By the policy gradient theorem, ∇J = Σ_s d(s) Σ_a π(a | s) ψ(s, a) Q(s, a), where ψ is the score
    function, and the objective says what d and Q are.

    The result's `update` is the mean of an agent's updates when its critic is exact. That equals
    the gradient, with two exceptions. For "average_value" it only approximates the gradient, and in
    a problem with costs it has the opposite sign. The two average objectives need a model that
    never ends.

    Parameters
    ----------
    model : MDP or str
        A model, a name from the catalog, or the id of a Gymnasium env that has a table.
    weights : float, array or frame
        A row for each feature and a column for each action. One number stands for all.
    features : array or frame, optional
        x(s), with a row for each state. By default they are the model's own, or else one-hot.
    objective : str
        "start_value", "average_value" or "average_reward".
    discount : float, optional
        It replaces the model's own.

    Returns
    -------
    PolicyGradient
        With the `value`, its `gradient` and the `policy`.

    Examples
    --------
    >>> sl.policy_gradient("forest").gradient.shape
    (3, 2)
    """
    mdp = as_model(model).without_dead_ends()
    mdp._check_counts_steps("policy_gradient")
    if discount is not None:
        mdp = mdp.replace(discount=discount)
    X, theta = _features_and_weights(mdp, mdp.features if features is None else features, weights)
    averaged = checks.choice("objective", objective, OBJECTIVES) != "start_value"
    if averaged and (mdp.transitions.traits.ends or mdp.terminal.any()):
        raise SterlingError(f"The {objective} is for models that never end. Use start_value.")

    preferences = np.ascontiguousarray(X @ theta)
    pi = action_probabilities(Softmax(np.zeros(len(mdp.actions))), preferences, mdp.available)
    policy = Policy.stochastic(mdp.states, mdp.actions, pi)

    def gradient_from(visits: Floats, values: Floats, discount: float) -> Floats:
        q = _one_step(mdp, np.nan_to_num(values), discount)
        advantage = q - (pi * q).sum(axis=1, keepdims=True)
        return X.T @ (visits[:, None] * pi * advantage)

    exact = evaluate(policy, mdp, criterion="average" if averaged else None)
    value = exact.value
    update = gradient = gradient_from(exact.visits, exact.values, exact.discount)
    if exact.gain is not None:
        spread = np.nanmax(exact.gain) - np.nanmin(exact.gain)
        if spread > 1e-6 * (1 + abs(value)):
            raise SterlingError(
                f"The {objective} differs between this model's states. Use start_value."
            )
    if objective == "average_value":
        if mdp.discount in (None, 1):
            raise SterlingError("The average_value needs a discount below 1.")
        discounted = evaluate(policy, mdp)
        update = gradient_from(exact.visits, discounted.values, discounted.discount)
        value = value / (1 - discounted.discount)
        gradient = gradient / (1 - discounted.discount)
    return PolicyGradient(objective, value, gradient, mdp.sign * update, policy)


def _features_and_weights(model: MDP, features: Any, weights: ArrayLike) -> tuple[Floats, Floats]:
    """Both as checked arrays, in the model's order. One-hot features are a sparse matrix."""
    from scipy import sparse

    if features is None:
        X = sparse.eye_array(len(model.states))
        names = model.states
    else:
        X = np.atleast_1d(checks.finite("features", aligned("features", features, model.states)))
        names = Labels(range(X.shape[-1]))
        if is_frame(features):
            names = labels_of("features", features.columns)
    theta = checks.finite("weights", aligned("weights", weights, names, model.actions))
    shape = X.shape[-1], len(model.actions)
    if X.ndim != 2 or X.shape[0] != len(model.states) or theta.shape not in [(), shape]:
        raise SterlingError(
            f"features must have a row for each of the {len(model.states):,} states, and weights "
            f"the shape {shape}: a row for each feature, and a column for each action."
        )
    return X, np.broadcast_to(theta, shape)


def _one_step(model: MDP, values: Floats, discount: float) -> Floats:
    """Q(s, a) = r(s, a) + γ Σ p(s′ | s, a) v(s′)"""
    problem = BellmanSystem.of(model.transitions, discount)
    q = model.sign * problem.action_values(model.sign * np.append(values, 0.0))
    return model.by_state_and_action(q, 0.0)
