"""The value of a policy by Monte Carlo simulation."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import bind
from sterling.errors import SterlingError
from sterling.evaluation.actors import PolicyActor, actor_following
from sterling.evaluation.estimate import Estimate
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, EpisodeStats, interact
from sterling.loop.restarts import NO_RESTARTS
from sterling.loop.runner import EndlessEpisode, Runner, new_episode_stats
from sterling.loop.seeding import generators
from sterling.models.objectives import default_name
from sterling.policies.base import BasePolicy
from sterling.probabilities import effective_horizon
from sterling.progress import progress
from sterling.simulators.env import EnvSource
from sterling.simulators.source import Source
from sterling.solvers.interval import Interval
from sterling.text import plural

LONGEST_EPISODE = 1_000_000
"""An episode with no time limit that lasts this long is an error."""

NEGLIGIBLE = 1e-9
"""An episode is cut once the discount has shrunk its rewards by this factor."""


class SimulatedEpisodes(NamedTuple):
    """What simulated episodes came to."""

    returns: Floats
    lengths_vary: bool


def cutoff(discount: float) -> int | None:
    """The step after which the discounted tail is negligible, if that comes soon enough."""
    if discount == 1:
        return None
    steps = effective_horizon(discount, NEGLIGIBLE)
    return steps if steps <= LONGEST_EPISODE else None


def evaluate_by_simulation(
    policy: BasePolicy,
    source: Source,
    episodes: int,
    discount: float,
    horizon: int | None,
    seed: int,
    *,
    paired: bool,
) -> Estimate:
    """The mean return of so many episodes, with a 95% interval."""
    limit = min(filter(None, [horizon, source.time_limit]), default=None)
    covered = policy.steps_covered
    if source.pomdp is not None and covered and limit and limit > covered:
        raise SterlingError(f"The policy is for {plural(covered, 'step')}, not {limit}.")
    returns, lengths_vary = simulate(policy, source, episodes, discount, limit, seed, paired=paired)

    basis = plural(episodes, "episode")
    if not np.ptp(returns):
        basis += ", all with the same return; a rare one may have been missed"
    # Episodes that differ in length have some chance in them, even if no return shows it yet.
    unseen = max(abs(returns[0]), 1.0) if lengths_vary else 0.0
    cut = cutoff(discount)
    is_cut = cut is not None and cut < (limit or NEVER)
    facts: dict[str, object] = {
        "from": basis,
        "discount": f"{discount:.15g}",
        "time limit": plural(limit, "step") if limit else None,
        "cut off": f"after {cut:,} steps, where the tail is negligible" if is_cut else None,
        "seed": seed,
    }
    return Estimate(
        interval=Interval.of_mean(returns, unseen),
        problem=source.name,
        discount=discount,
        seed=seed,
        episodes=episodes,
        facts=facts,
        sample=lambda: returns,
        objective=default_name(minimize=source.sign < 0),
    )


def simulate(
    policy: BasePolicy,
    source: Source,
    episodes: int,
    discount: float,
    time_limit: int | None,
    seed: int,
    *,
    paired: bool = False,
    terminal_values: Floats | None = None,
) -> SimulatedEpisodes:
    """Follow a policy for so many episodes, and return their discounted returns.

    With `paired`, episode i has the same luck whatever the policy does. `terminal_values` are paid
    on a model at the time limit. Giving them also says that the policy can be tabulated.
    """
    limit = min(time_limit or NEVER, cutoff(discount) or NEVER)
    stats = new_episode_stats(discount, limit, discount)
    policy_rng, _, _ = generators(seed)
    actor = actor_following(policy, source, stats, policy_rng, terminal_values)
    return run_episodes(actor, source, stats, episodes, policy_rng, seed, paired=paired)


def run_episodes(
    actor: PolicyActor,
    source: Source,
    stats: EpisodeStats,
    episodes: int,
    policy_rng: Generator,
    seed: int,
    *,
    paired: bool = False,
) -> SimulatedEpisodes:
    """Run the loop with an actor that learns nothing. `seed` is for the source."""
    if isinstance(source, EnvSource):
        source.strict = False
    source.steps.last[:] = True
    _, source_rng, _ = generators(seed)
    source.seed(source_rng)
    rngs = policy_rng, source.rng
    loop = bind(interact, actor.part, source.simulator, source.steps, stats, *rngs, NO_RESTARTS)
    runner = Runner(loop, source, stats)
    longest = LONGEST_EPISODE if stats.time_limit == NEVER else NEVER
    returns: list[Floats] = []
    lengths: set[int] = set()

    def keep(ended_returns: Floats, ended_lengths: Integers) -> None:
        returns.append(ended_returns)
        if len(lengths) < 2 and len(ended_lengths):
            lengths.update([int(ended_lengths.min()), int(ended_lengths.max())])

    try:
        with progress("Evaluating") as report, actor.lock:
            for until in range(1, episodes + 1) if paired else [episodes]:
                if paired:
                    source.seed(Generator(np.random.SFC64([seed, until])))
                for _chunk in runner.chunks(NEVER, until, longest, keep, actor.raise_failure):
                    done = stats.clock[EPISODES]
                    report(done / episodes, f"{done:,} episodes")
    except EndlessEpisode as error:
        raise SterlingError(
            f"{error} The policy ends it too seldom to simulate, if ever. Give "
            "max_episode_steps=, or a lower discount."
        ) from None
    return SimulatedEpisodes(source.sign * np.concatenate(returns) + 0.0, len(lengths) > 1)
