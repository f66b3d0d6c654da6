"""Monte Carlo prediction, on-policy and off-policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.importance_sampling import new_policies
from sterling.agents.returns import Returns, log_ratio, weight_of
from sterling.agents.settings import Prediction
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Function, offline
from sterling.policies.exploration import State
from sterling.policies.given import Policies
from sterling.policies.schedules import Visits
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(Prediction):
    """Monte Carlo prediction: learns a policy's values as the mean of its returns.

    When an episode ends, each state moves toward the return G that followed it:

        V(S) ← V(S) + α [G − V(S)]

    On a table, α is 1 / N(S) unless a `step_size` is given. With a `behavior`, it learns off-policy
    by importance sampling. An episode that is cut off ends with the value of its last state.

    On continuous states, every visit counts. With a step size or features, "weighted" importance
    sampling scales each update by its weight.

    References
    ----------
    Sutton and Barto (2018), sections 5.1, 5.5, 5.6 and 5.9. Silver, lectures 4 and 5.
    """

    first_visit: bool = setting(
        True, "True counts only the first visit to a state in each episode, and False every visit."
    )
    weighting: str = setting(
        "weighted", "The kind of importance sampling: 'weighted', 'ordinary' or 'per_decision'."
    )
    online: bool = setting(True, "False adds up an episode's updates before it makes them.")

    linear_step: ClassVar[Visits] = Visits(scale=5_000, per="step", start=0.02)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("weighting", self.weighting, ("weighted", "ordinary", "per_decision"))
        if not self.online and self.step_size is None:
            raise SterlingError(
                "online=False needs a step_size: a sample mean is the same either way."
            )

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.behavior is None and not task.is_logged:
            because = "it follows the policy that it evaluates, so every weight is 1"
            fix = "Give behavior=, or leave it out."
            yield from if_changed(self, "weighting", because=because, fix=fix)

    def time_limit(self, source: Source, discount: float) -> None:
        """It sets no time limit, and so refuses a model whose episodes never end."""
        if isinstance(source, ModelSource) and not source.model.transitions.traits.ends:
            raise SterlingError(
                "Monte Carlo learns when an episode ends, and here none does. Give "
                "max_episode_steps=."
            )

    def build(self, task: Task) -> "MonteCarloRule":
        values = self.new_v(task)
        sample_mean = self.step_size is None and self.is_tabular(task)
        return MonteCarloRule(
            v=values if self.online else offline(values),
            returns=Returns.of(task, 1, self.first_visit, sample_mean),
            policies=new_policies(task, self.policy, self.behavior),
            weighted=self.weighting == "weighted",
            per_decision=self.weighting == "per_decision",
        )


@part
class MonteCarloRule(NamedTuple):
    v: Function
    policies: Policies
    returns: Returns
    weighted: bool
    per_decision: bool

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """When the episode ends, V(S_t) moves toward its return G_t. With W = ρ_t ⋯ ρ_{T−1}:

        - weighted importance sampling takes the mean of G_t, weighted by W;
        - ordinary importance sampling takes the plain mean of W G_t;
        - per-decision importance sampling takes the plain mean of G_t = ρ_t (R_{t+1} + γ G_{t+1}).
        """
        episode = self.returns.episode
        episode.add(step, 0, self.policies.ratio())
        if not step.last:
            return
        G = self.v.value(step.next_state, 0)
        log_weight = 0.0
        for t in range(episode.length() - 1, -1, -1):
            visit = episode.visit(t)
            G = visit.reward + visit.discount * G
            if self.per_decision:
                G *= visit.ratio
                episode.note(t, G, 0.0)
            elif self.weighted:
                log_weight += log_ratio(visit.ratio)
                episode.note(t, G, log_weight)
            else:
                log_weight += log_ratio(visit.ratio)
                episode.note(t, G * weight_of(log_weight), 0.0)
        self.returns.average_into(self.v)
        self.v.end_episode()
