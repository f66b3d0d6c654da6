"""AlphaZero: a search teaches a network, which then guides the search (Silver et al. 2018)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.on_rollouts import MOST_ENVS
from sterling.agents.self_play.positions import OpenGames, ReplayedPositions
from sterling.agents.self_play.threads import GROUP_SIZE, Job, Roots, SelfPlayThreads
from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import Callback, kernel, part
from sterling.errors import SterlingError
from sterling.functions.networks.kinds import Network, Neural
from sterling.functions.networks.optimizers import STEPS_TAKEN
from sterling.functions.networks.two_heads import PolicyValueNetwork
from sterling.loop.diagnostics import Diagnostic
from sterling.policies.distributions import Argmax
from sterling.policies.exploration import random_action
from sterling.policies.schedules import Rate, Schedule, Visits, check_rate
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.opponent import without_opponent
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.training.agent import Agent, setting
from sterling.training.problem_info import finite_actions
from sterling.training.snapshots import SomeOutputs
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.batched import UNAVAILABLE, BatchedSearch, Findings, search_all
from sterling.tree_search.compiled_models import generative_model_of
from sterling.tree_search.generative import ROOT
from sterling.tree_search.value_search import searched_source

# The defaults are ours, and were chosen on connect four and tic-tac-toe.
_DEFAULT_NETWORK = Network(256, 128, 64)
_STEP_SIZE = Visits(2_000_000, "step", start=2e-3, end=1e-4)
_AVERAGED_UPDATES = 200
_AVERAGED_SHARE = 0.05
"""Searches use the mean weights of about so many updates, or of this share of all, if less."""
_MOST_SIMULATIONS = 100_000


@dataclass(frozen=True, kw_only=True)
class AlphaZero(Agent):
    """AlphaZero: self-play by tree search, guided by a network that learns from those searches.

    One network has a policy head p and a value head v. Each move is chosen by a PUCT search with p
    as its priors and v at its leaves. The network then learns to predict the search's policy π′
    and the game's outcome z, by the loss

        (z − v(s))² − Σ π′(a) log p(a | s)

    It needs the rules: a game, a simulator or a model. It uses every core, and the result does not
    depend on their number. `learner.policy` is the network's likeliest move, with no search, and
    `MCTS(priors=learner, value=learner)` is the full player. One forward pass serves both.

    Notes
    -----
    The value target is z = (1 − λ) V + λ (R + γ z′). V is the search's value, and z′ is the next
    position's target, whose sign changes if the turn passes. After a random move, z is V.

    The Gumbel root samples up to 16 moves without replacement, and halves them until one is left.
    Its π′ is the priors, tilted toward the moves with higher values. The nearest settings to the
    paper's are variant="dirichlet", simulations=800, trace_decay=1, opening=0 and epsilon=0. Even
    then, the value head is linear, there is no weight decay, and the searches use a moving average
    of the weights.

    Only the latest 40% of all positions are replayed. Each forward pass evaluates one leaf from
    each of 32 games. All games move together, so training can pass `steps` by up to `envs` − 1.

    The updates use one core, so with the defaults more than about three cores gain little. Rules
    that are plain Python, or that hold a writable array, are searched on one core, since they may
    keep scratch space. For a fixed table, set `table.flags.writeable = False`.

    References
    ----------
    Silver et al. (2018). Danihelka, Guez, Schrittwieser and Silver (2022). Silver, lecture 10.

    Examples
    --------
    >>> agent = sl.AlphaZero(simulations=64, function=sl.Network(512, 512))
    """

    function: Neural | None = setting(None, "The network. By default Network(256, 128, 64).")
    simulations: int = setting(16, "The number of simulations before each move of self-play.")
    variant: str = setting(
        "gumbel",
        "How the root explores. 'gumbel' halves a sample of the actions, and improves the policy "
        "by their values. 'dirichlet' adds noise to the priors, and learns from the visit counts.",
    )
    exploration: float = setting(math.sqrt(2), "c of PUCT, in units of the returns' spread.")
    epsilon: Schedule = setting(0.1, "The probability of a random move in place of the search's.")
    opening: float = setting(5.0, "The mean number of random moves that begin a game.")
    trace_decay: float = setting(
        0.8, "λ: at 1 the value's target is the outcome, and at 0 it is the search's own value."
    )
    step_size: Schedule = setting(_STEP_SIZE, "The learning rate.")
    buffer_size: int = setting(500_000, "The most positions that the replay buffer keeps.")
    batch_size: int = setting(256, "The number of positions in each minibatch.")
    train_every: int = setting(64, "The number of new positions for each update.")
    envs: int = setting(256, "How many games are played side by side.")

    steps_all_envs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.function, Neural | None):
            raise SterlingError(
                f"function must be a network, such as Network(256, 256), not {self.function!r:.80}."
            )
        simulations = checks.count("simulations", self.simulations)
        checks.number("simulations", simulations, 2, _MOST_SIMULATIONS)
        checks.choice("variant", self.variant, ("gumbel", "dirichlet"))
        checks.number("exploration", self.exploration, 0, above=True)
        check_rate("epsilon", self.epsilon, 1, timed=True)
        checks.number("opening", self.opening, 0)
        checks.number("trace_decay", self.trace_decay, 0, 1)
        check_rate("step_size", self.step_size, math.inf, above=True, timed=True)
        checks.count("buffer_size", self.buffer_size)
        checks.count("batch_size", self.batch_size)
        checks.count("train_every", self.train_every)
        checks.number("envs", checks.count("envs", self.envs), 1, MOST_ENVS)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.simulations == 2 and self.variant == "gumbel":
            because = "two simulations only try two moves at the root"
            fix = "Raise simulations, or leave it out."
            yield from if_changed(self, "exploration", because=because, fix=fix, refused=False)

    def to_run_on(self, source: Source) -> Source:
        if source.simulator is None:
            return source
        finite_actions(source)
        if searched_source(source) is None:
            raise SterlingError(
                f"AlphaZero searches, so it needs a game, a simulator or a model whose state it "
                f"can see, and {source.name} is none. Write a Simulator, or use PPO or DQN."
            )
        return source.another(int(self.envs)) or source

    def build(self, task: Task) -> "AlphaZeroRule":
        batch_size = int(self.batch_size)
        learning = self._new_network(task, batch_size)
        playing = self._new_network(task, 1)
        np.copyto(playing.network.optimizer.weights, learning.network.optimizer.weights)
        trainer = Trainer(
            net=learning,
            positions=ReplayedPositions.of(
                task, without_opponent(task.source), int(self.buffer_size)
            ),
            train_every=int(self.train_every),
            policy_loss=task.diagnostic("policy_loss"),
            value_loss=task.diagnostic("value_loss"),
            entropy=task.diagnostic("entropy"),
            scratch_policies=np.zeros((batch_size, len(task.actions))),
            scratch_values=np.zeros(batch_size),
            scratch_actions=np.zeros(len(task.actions), INDEX),
        )
        found = Findings.empty(task.source.rows, len(task.actions))
        jobs = [Job(train, trainer)]
        roots = []
        if task.source.simulator is not None:
            for first in range(0, task.source.rows, GROUP_SIZE):
                job, own = self._new_search(task, playing, found, slice(first, first + GROUP_SIZE))
                jobs.append(job)
                roots.append(own)
        threads = SelfPlayThreads(jobs, roots, task.callbacks, task.source.shares_state())
        return AlphaZeroRule(
            trainer=trainer,
            playing=playing,
            games=OpenGames.of(task, float(self.trace_decay)),
            epsilon=task.rate(self.epsilon),
            opening=float(self.opening),
            search_and_train=task.callbacks.add(threads),
            scratch_found=found,
        )

    def _new_network(self, task: Task, rows: int) -> PolicyValueNetwork:
        function = self.function or _DEFAULT_NETWORK
        outputs = len(task.actions) + 1
        network = task.batch(function, outputs, rows, self.step_size, 0.0, preferences=True)
        network.scratch_head[:, -1] = 0  # The values' unit is not known yet.
        return PolicyValueNetwork.of(network, np.ones(1))

    def _new_search(
        self, task: Task, playing: PolicyValueNetwork, found: Findings, rows: slice
    ) -> tuple[Job, Roots]:
        """The search of some of the games, with all that it writes to itself."""
        rules = without_opponent(task.source)
        real = rules.simulator.state if isinstance(rules, DynamicsSource) else rules.steps.state
        count = len(real[rows])
        model = generative_model_of(rules.another() or rules, ROOT + count)
        network = task.functions.another_engine(playing.network, count)
        batch = BatchedSearch.of(
            simulations=int(self.simulations),
            exploration=self.exploration,
            discount=task.discount,
            gumbel=self.variant == "gumbel",
            model=model,
            net=PolicyValueNetwork.of(network, playing.value_unit),
            found=found.only(rows),
        )
        return Job(search_all, batch), Roots(real[rows], model.slots[ROOT:])

    def learned(self, rule: "AlphaZeroRule") -> SomeOutputs:
        return SomeOutputs(rule.playing.network, slice(-1, None), rule.playing.value_unit[0])

    def learns_q(self, rule: "AlphaZeroRule") -> bool:
        return False

    def actor(self, rule: "AlphaZeroRule") -> tuple[SomeOutputs, Argmax]:
        return SomeOutputs(rule.playing.network, slice(-1)), Argmax(0)


@part
class Trainer(NamedTuple):
    net: PolicyValueNetwork
    positions: ReplayedPositions
    train_every: int
    policy_loss: Diagnostic
    value_loss: Diagnostic
    entropy: Diagnostic
    scratch_policies: Floats
    scratch_values: Floats
    scratch_actions: Integers

    def updates(self) -> int:
        return self.net.network.optimizer.updates[STEPS_TAKEN]

    def update(self, rng: Generator) -> None:
        """One step down the mean of (z − v(s))² − Σ π′(a) log p(a | s) over a minibatch."""
        net, pi, z = self.net, self.scratch_policies, self.scratch_values
        for row in range(len(z)):
            z[row] = self.positions.draw(net.network, row, pi, rng)
        net.network.forward(len(z))
        policy_loss = value_loss = entropy = 0.0
        for row in range(len(z)):
            actions = self.scratch_actions[: self.list_actions(row)]
            p = net.policy(row, actions)[0]
            for action in actions:
                net.network.set_output_gradient(row, action, pi[row, action] - p[action])
                log_p = math.log(p[action] + 1e-30)
                policy_loss -= pi[row, action] * log_p
                entropy -= p[action] * log_p
            error = z[row] - net.value(row)
            net.set_value_gradient(row, error)
            value_loss += error**2 / 2
        net.network.learn(len(z))
        self.policy_loss.add(policy_loss / len(z))
        self.value_loss.add(value_loss / len(z))
        self.entropy.add(entropy / len(z))

    def list_actions(self, row: int) -> int:
        """Write the actions that are available in a row's position, and return their number."""
        count = 0
        for action in range(len(self.scratch_actions)):
            self.scratch_actions[count] = action
            count += self.scratch_policies[row, action] != UNAVAILABLE
        return count


@kernel
def train(trainer: Trainer, rng: Generator) -> None:
    """Make the updates that are due."""
    for _ in range(trainer.positions.total() // trainer.train_every - trainer.updates()):
        trainer.update(rng)


@part
class AlphaZeroRule(NamedTuple):
    trainer: Trainer
    playing: PolicyValueNetwork
    """The network of the searches, whose weights are a moving average of the trainer's."""
    games: OpenGames
    epsilon: Rate
    opening: float
    search_and_train: Callback
    """It takes a seed. It searches every game into `scratch_found`, while the trainer learns."""
    scratch_found: Findings

    def act(self, steps: Steps, rng: Generator) -> bool:
        earlier_updates = self.trainer.updates()
        self.search_and_train.run_with(int(rng.random() * 2**53))
        self.average_weights(self.trainer.updates() - earlier_updates)
        for row in range(len(steps.rows)):
            steps.action[row] = self.scratch_found.actions[row]
            if self.is_random(steps, row, rng):
                actions = steps.choices[steps.span[row, 0] : steps.span[row, 1]]
                steps.action[row] = random_action(actions, rng)
        return True

    def learn(self, steps: Steps, rng: Generator) -> None:
        games, positions = self.games, self.trainer.positions
        had_unit = positions.value_rms.is_known()
        for row in range(len(steps.rows)):
            games.add(steps, row, self.scratch_found)
            if steps.last[row] or games.is_full(row):
                value = self.playing.value_of(steps.next_state[row]) if steps.discount[row] else 0.0
                count = games.counts[row] if steps.last[row] else games.length // 2
                games.release(row, count, value, positions)
        if positions.value_rms.is_known():
            self.trainer.net.follow_unit(positions.value_rms.value(), not had_unit)
            self.playing.follow_unit(positions.value_rms.value(), not had_unit)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        """The positions of a game that is abandoned are dropped when the next one begins."""

    def is_random(self, steps: Steps, row: int, rng: Generator) -> bool:
        """Random moves vary the games, which would otherwise follow a few lines."""
        in_opening = self.games.in_opening
        goes_on = rng.random() * (1 + self.opening) < self.opening
        in_opening[row] = goes_on and (steps.first[row] or in_opening[row])
        return in_opening[row] or rng.random() < self.epsilon.at(0, 0)

    def average_weights(self, new_updates: int) -> None:
        if new_updates:
            window = min(_AVERAGED_SHARE * self.trainer.updates(), _AVERAGED_UPDATES)
            share = new_updates / (new_updates + window)
            self.playing.network.move_toward(self.trainer.net.network, share)
