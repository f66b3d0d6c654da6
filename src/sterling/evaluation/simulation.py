"""Running a fixed policy through the loop."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, offsets_of, owners, signed
from sterling.compiled import Callback, PythonCall, bind, part
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy
from sterling.loop.adapters import EachStep
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, Actor, EpisodeStats, interact
from sterling.loop.runner import EndlessEpisode, Runner, generators, new_episode_stats
from sterling.models import MDP
from sterling.models.following import at_step, depends_on_step, match, takes, undefined_error
from sterling.models.sampling import cumulative, draw
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import BasePolicy, of_choices
from sterling.progress import progress
from sterling.simulators.env import EnvSource
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.spaces import Labels

LONGEST_EPISODE = 1_000_000
"""An episode with no time limit that lasts this long is an error."""

NEGLIGIBLE = 1e-9
"""An episode is cut once the discount has shrunk its rewards by this factor."""


@part
class _Lookup(NamedTuple):
    """A policy on a model: a row of actions for each state, and for each step if `stride` > 0."""

    offsets: Integers
    action: Integers
    cumulative: Floats
    stride: int
    elapsed: Integers
    final: Floats
    """Paid in the state where the time limit falls."""

    def act(self, steps: Steps, rng: Generator) -> bool:
        at = self.elapsed[0] * self.stride + steps.state[0]
        first, stop = signed(self.offsets[at]), signed(self.offsets[at + 1])
        if first < stop:
            steps.action[0] = self.action[draw(self.cumulative, first, stop, rng)]
        return first < stop

    def learn(self, steps: Steps, rng: Generator) -> None:
        if steps.last[0]:
            steps.reward[0] += steps.discount[0] * self.final[steps.next_state[0]]

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


@part
class _Ask(NamedTuple):
    """A policy that Python works out at each step."""

    choose: Callback

    def act(self, steps: Steps, rng: Generator) -> bool:
        return self.choose.call(0)

    def learn(self, steps: Steps, rng: Generator) -> None:
        pass

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


def _fits(policy: LearnedPolicy, source: Source) -> bool:
    """Whether a policy's weights can be used as they are, without going through labels."""
    shapes = [space.buffer(0).shape for space in (policy.states, source.states)]
    alike = policy.states == source.states or not isinstance(policy.states, Labels)
    return alike and shapes[0] == shapes[1] and policy.actions == source.actions


def cutoff(discount: float) -> int | None:
    """The step after which the discounted tail is negligible, if that comes soon enough."""
    if discount == 1:
        return None
    steps = math.ceil(math.log(NEGLIGIBLE) / math.log(discount)) if discount else 1
    return steps if steps <= LONGEST_EPISODE else None


def returns_of(
    policy: BasePolicy,
    source: Source,
    episodes: int,
    discount: float,
    time_limit: int | None,
    seed: int,
    *,
    paired: bool = False,
    lengths: set[int] | None = None,
    final: Floats | None = None,
) -> Floats:
    """Discounted returns. With `paired`, episode i has the same luck whatever the policy does.

    `final` gives a model's terminal values, and says that its policy can be tabulated.
    """
    limit = min(time_limit or NEVER, cutoff(discount) or NEVER)
    episode_stats, (rng, chance, _) = new_episode_stats(discount, limit, discount), generators(seed)
    listed = isinstance(policy, Policy | StagedPolicy | str)
    actor: Actor
    held: Any = nullcontext()
    if isinstance(policy, LearnedPolicy) and _fits(policy, source):
        actor, explain, held = EachStep(policy.rule), lambda: None, policy.snapshot
    elif isinstance(policy, BeliefPolicy) and getattr(
        getattr(source, "problem", None), "view", None
    ):
        actor, explain = EachStep(policy.new_rule()), lambda: None
    elif isinstance(source, ModelSource) and (final is not None or listed):
        actor, explain = _lookup(policy, source, episode_stats, final)
    else:
        call = PythonCall(_Chooser(policy, source, episode_stats, rng).choose)
        actor, explain = _Ask(call.callback), call.reraise
    if isinstance(source, EnvSource):
        source.strict = False
    source.steps.last[:] = True
    source.seed(chance)
    loop = bind(interact, actor, source.simulator, source.steps, episode_stats, rng, source.rng)
    runner, returns = Runner(loop, source, episode_stats), []
    longest = LONGEST_EPISODE if limit == NEVER else NEVER

    def keep(ended: Floats, steps: Integers) -> None:
        returns.append(ended)
        if lengths is not None and len(lengths) < 2:
            lengths.update(np.unique(steps).tolist())

    try:
        with progress("Evaluating") as report, held:
            for until in range(1, episodes + 1) if paired else [episodes]:
                if paired:
                    source.seed(Generator(np.random.SFC64([seed, until])))
                for _ in runner.chunks(NEVER, until, longest, keep, explain):
                    done = episode_stats.clock[EPISODES]
                    report(done / episodes, f"{done:,} episodes")
    except EndlessEpisode as error:
        raise SterlingError(
            f"{error} The policy ends it too seldom to simulate, if ever. Give "
            "max_episode_steps=, or a lower discount."
        ) from None
    return source.sign * np.concatenate(returns) + 0.0


def _lookup(
    policy: BasePolicy, source: ModelSource, episode_stats: EpisodeStats, final: Floats | None
) -> tuple[Actor, Callable[[], None]]:
    model: MDP = source.model
    t, size, staged = model.transitions, len(model.states), depends_on_step(policy)
    stages = min(episode_stats.time_limit, getattr(policy, "horizon", NEVER)) if staged else 1
    counts, actions, chances = [], [], []
    for step in range(stages):
        weights = match(at_step(policy, step), model.states, model.actions, t).weights
        taken = np.flatnonzero(weights)
        counts.append(np.bincount(owners(t.pairs)[taken], minlength=size))
        actions.append(t.action[taken])
        chances.append(weights[taken])
    # One more step with no actions catches an episode that outlasts a policy's horizon.
    offsets = offsets_of(np.concatenate([*counts, np.zeros(size, int)]))
    actor = _Lookup(
        *(
            offsets,
            np.concatenate(actions).astype(INDEX),
            cumulative(offsets, np.concatenate(chances)),
        ),
        *(
            size * staged,
            episode_stats.running_length,
            frozen(np.zeros(size) if final is None else final),
        ),
    )

    def explain() -> None:
        at_step(policy, int(episode_stats.running_length[0]))
        raise undefined_error(model.states, model.actions, t, int(source.steps.state[0]))

    return actor, explain


class _Chooser:
    """Asks a policy for each action. An env's mask guides it, but the env has the last word."""

    def __init__(
        self, policy: BasePolicy, source: Source, episode_stats: EpisodeStats, rng: Generator
    ) -> None:
        self._policy, self._source, self._episode_stats, self._rng = (
            policy,
            source,
            episode_stats,
            rng,
        )
        self._staged, self._takes_mask = depends_on_step(policy), takes(policy, "mask")
        self._matched: tuple[Any, ...] = (None, None)
        if isinstance(policy, str) and not isinstance(source.actions, Labels):
            source.actions.space.seed(int(rng.integers(2**31)))

    def choose(self, _: int) -> None:
        source, steps, policy = self._source, self._source.steps, self._policy
        step = int(self._episode_stats.running_length[0])
        available = steps.choices[steps.span[0, 0] : steps.span[0, 1]]
        if isinstance(policy, Policy | StagedPolicy):
            steps.action[0] = self._listed(at_step(policy, step), int(steps.state[0]), available)
        elif not isinstance(policy, str):
            steps.action[0] = self._called(policy, step, available)
        elif isinstance(source.actions, Labels):
            steps.action[0] = available[self._rng.integers(len(available))]
        else:
            steps.action[0] = source.actions.encode(source.actions.space.sample(), "action")

    def _mask(self, available: Integers) -> Flags | None:
        actions = self._source.actions
        return (
            np.bincount(available, minlength=len(actions)) > 0
            if isinstance(actions, Labels)
            else None
        )

    def _called(self, function: Any, step: int, available: Integers) -> Any:
        states, actions = self._source.states, self._source.actions
        extras = {"step": step} if self._staged else {}
        if self._takes_mask:
            extras["mask"] = self._mask(available)  # type: ignore[assignment]
        action = function(states.decode(self._source.steps.state[0]), **extras)
        if isinstance(action, Mapping) and type(actions) is Labels:
            return self._draw(of_choices(Labels(["this one"]), actions, [action]), 0, available)
        return actions.encode(action, "action from the policy,")

    def _listed(self, policy: Any, state: int, available: Integers) -> int:
        states: Any = self._source.states
        if self._matched[0] is not policy.states:
            self._matched = policy.states, policy.states.match(states)
        own = self._matched[1][state]
        if own >= 0 and (action := self._draw(policy, own, available)) >= 0:
            return action
        if len(available) == 1:
            return int(available[0])
        raise SterlingError(
            f"The policy has no valid action in state {states[state]!r}, which it reached."
        )

    def _draw(self, policy: Policy, state: int, available: Integers) -> int:
        """A position among the source's actions, or -1."""
        actions: Any = self._source.actions
        first, stop = policy.offsets[state : state + 2].tolist()
        if (
            stop - first == 1
            and (action := actions.find(policy.actions[policy.action[first]])) in available.tolist()
        ):
            return action
        positions = actions.match(policy.actions)
        for allowed in (np.isin(positions, available), positions >= 0):
            if (chances := policy.row(state, allowed)).any():
                return int(positions[self._rng.choice(len(chances), p=chances)])
        return -1
