"""Nothing that the user gave is ignored: it is used as it was meant, or the call says why not."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import sterling as sl
from sterling import problems
from sterling.inputs.problems import source_of
from sterling.training.run import Run

FIXTURES = Path(__file__).parents[1] / "fixtures"
BOX, HALF_OPEN = spaces.Box(0.0, 1.0, (2,)), spaces.Box(0.0, np.inf, (2,))
STEPS = {"episode": [0, 0, 1, 1], "state": [0, 1, 0, 1], "action": [0, 0, 1, 1]}
LOG = sl.Log(STEPS | {"reward": [0, 1, 2, 3]}, ends="terminated")
PULLS = sl.Log({"action": ["a", "b", "a", "b"], "reward": [0, 1, 1, 1]})
BY_EPISODE = sl.Decay(1, 0.1, episodes=10)


def start(agent, problem="forest", **options):
    return sl.train(agent, problem, 0, **options)


def on_log(agent, **options):
    return start(agent, LOG, discount=0.9, **options)


def live(agent, observations=2, actions=2, **options):
    return sl.Learner(agent, observations, actions, **options)


class Pile(NamedTuple):
    """Take 1 or 2 from a pile of 3. Taking more than there is would be a fault of the caller's."""

    def start(self, out, rng):
        out[0] = 3

    def actions(self, state, out):
        out[0], out[1] = 0, 1
        return min(int(state[0]), 2)

    def sample(self, state, action, out, rng):
        taken = (1, 2)[action]
        assert taken <= state[0]
        out[0] = state[0] - taken
        return float(taken), out[0] == 0


@dataclass(frozen=True, kw_only=True)
class Patient(sl.Sarsa):
    epsilon: sl.Decay = BY_EPISODE


class Drift(NamedTuple):
    noise: float = 0.0

    def start(self, out, rng):
        out[0] = 0.5

    def sample(self, state, action, out, rng):
        out[0] = min(state[0] + (self.noise and self.noise * rng.random()), 1)
        return 1.0, False


def drift(noise=0.0, **options):
    return sl.Simulator(Drift(noise), spaces.Box(0.0, 1.0, (1,)), 1, **options)


REFUSED = [
    (lambda: start(sl.DQN(replay=False, buffer_size=9)), "buffer_size=9, because replay=False"),
    (lambda: start(sl.DQN(replay=False, batch_size=9)), "batch_size=9, because replay=False"),
    (lambda: start(sl.DQN(replay=False, learning_starts=0)), "learning_starts=0, because replay"),
    (lambda: start(sl.DQN(fixed_targets=False, target_every=9)), "target_every=9, because fixed"),
    (lambda: start(sl.DQN(fixed_targets=False, double=True)), "double=True, because fixed"),
    (lambda: start(sl.DQN(priority_exponent=0.9)), "priority_exponent=0.9.*prioritized=True"),
    (lambda: start(sl.DQN(correction=1)), "correction=1.*prioritized=True"),
    (lambda: start(sl.DQN(n=9, buffer_size=5)), "n=9.*only 5 steps"),
    (lambda: start(sl.MonteCarlo(weighting="ordinary"), "student"), "weighting.*Give behavior="),
    (lambda: start(sl.Dyna2(permanent=False, step_size=0.3)), "step_size.*transient_step_size"),
    (lambda: start(sl.PrioritizedSweeping(epsilon=sl.Visits())), "epsilon=.*per='state'"),
    (lambda: start(sl.Reinforce(std=0.1)), "std=0.1, because finite actions"),
    (lambda: start(sl.PPO(learn_std=False)), "learn_std=False, because finite actions"),
    (lambda: start(sl.ActorCritic(gain_step_size=0.1)), "gain_step_size.*'average_reward'"),
    (lambda: start(sl.NaturalActorCritic(step_size=sl.Visits())), "step_size=.*per='step'"),
    (lambda: start(sl.FiniteDifference(step_size=sl.Visits())), "step_size=.*per='step'"),
    (
        lambda: start(
            sl.NaturalActorCritic(
                function=sl.Network(optimizer="rmsprop"), critic_function=sl.Table()
            )
        ),
        "optimizer='rmsprop', because its policy moves by plain SGD",
    ),
    (lambda: start(sl.PPO(envs=2, rollout=4, minibatches=9)), "minibatches=9.*only 8 steps"),
    (lambda: live(sl.A2C(learn_std=False, entropy=0.1), BOX, BOX), "entropy=0.1.*learn_std"),
    (lambda: live(sl.PPO(envs=4)), "envs=4, because a live learner is one env"),
    (lambda: live(sl.A3C(threads=2)), "threads=2, because a live learner is one env"),
    (lambda: start(sl.Sarsa(epsilon=BY_EPISODE)), "epsilon=Decay.*no episode of forest ends"),
    (lambda: start(sl.TD(step_size=sl.Visits(per="episode"))), "no episode of forest ends"),
    (lambda: start(sl.Dyna(agent=sl.QLearning(epsilon=BY_EPISODE))), "QLearning cannot use eps"),
    (lambda: on_log(sl.QLearning(behavior="random")), "behavior='random'.*its own behavior"),
    (lambda: on_log(sl.FittedQ(regularization=1)), "regularization=1.*function=Linear"),
    (lambda: on_log(sl.LSPI(regularization=1)), "regularization=1.*function=Linear"),
    (lambda: on_log(sl.FittedQ(), max_episode_steps=1), "max_episode_steps=1.*every step"),
    (lambda: start(sl.QLearning(), PULLS, discount=0.9), "discount=0.9.*episode column"),
    (lambda: sl.improve(PULLS, discount=0.9), "improve cannot use discount=0.9.*episode column"),
    (lambda: sl.evaluate("random", PULLS, discount=0.9), "discount=0.9.*episode column"),
    (lambda: sl.evaluate("logged", PULLS, method="direct"), "method='direct'.*'logged'"),
    (lambda: start(sl.Sarsa(function=sl.Network(low=0))), "low=0, because a finite state"),
    (lambda: live(sl.Sarsa(function=sl.Network(low=-1)), HALF_OPEN), r"low=-1.*\[0, 1\]"),
    (lambda: sl.Network(32, hidden=(16,)), "only one of the layers' sizes, hidden="),
    (lambda: sl.search(sl.ForwardSearch(depth=2, samples=3), "forest"), "samples=3.*every outcome"),
    (lambda: sl.search(sl.MCTS(), "forest", mask=[0, 0]), "mask allows no action"),
    (lambda: live(sl.Reinforce(function=sl.Table()), 2, BOX).act(0, [1]), "mask is for finite"),
    (
        lambda: live(sl.Reinforce(function=sl.Table()), 2, BOX).observe(0, 0, next_mask=[1]),
        "next_mask is for finite",
    ),
    (lambda: live(sl.Reinforce(), 2, BOX).policy(0, mask=[1]), "mask is for finite"),
    (lambda: live(sl.Reinforce(), 2, BOX).policy.batch([0], masks=[[1]]), "masks is for finite"),
    (lambda: live(sl.Sarsa()).save("returns.csv"), "returns.csv: a saved learner is no table"),
    (lambda: start(sl.Sarsa(), checkpoint="run.XLSX"), "a saved learner is no table"),
    (lambda: sl.load(FIXTURES / "sarsa-1.sterling", agent=0), "trained by Sarsa, not 0"),
    (lambda: sl.train_batch(sl.TD(policy={"A": 1}), [["A", 1]], 1), "policy=.*no actions"),
    (
        lambda: sl.train_batch(
            sl.TD(trace_decay=0.5, view="forward", online=False, summed=False), [["A", 1]], 1
        ),
        "summed=False, because batch updating",
    ),
    (lambda: sl.train_batch(sl.TD(function=sl.Network()), [["A", 1]], 1), "not for a network"),
    (lambda: sl.train_batch(sl.TD(), [["A", 1]], None), "discount must be"),
    (lambda: sl.compare(sl.TD(), "forest", 1, settings=0), "settings must map"),
    (
        lambda: sl.compare(sl.DQN(), "forest", 1, settings={"correction": [0.5, 1]}),
        "DQN cannot use correction=1",
    ),
    (
        lambda: sl.compare([sl.QLearning(), sl.Reinforce(std=0.1), sl.PPO()], "forest", 1),
        "Reinforce cannot use std=0.1",
    ),
    (lambda: drift(minimize="no"), "minimize must be True or False"),
    (lambda: drift(discount=90), "discount must be"),
    (lambda: sl.discretize(drift(discount=None)), "has no discount"),
    (lambda: start(sl.PPO(), sl.Simulator(Pile(), 4, BOX)), r"actions\(\) lists finite actions"),
    (lambda: problems.windy_gridworld(king="no"), "king must be True or False"),
    (lambda: problems.windy_gridworld(stay=None), "stay must be True or False"),
    (lambda: problems.blackjack(naturals="false"), "naturals must be True or False"),
    (lambda: problems.chain_walk(paying=(10.5,)), "paying must be a whole number"),
    (lambda: problems.gridworld("S.G", endings={"Goal": 1}), "one character.*'Goal'"),
    (lambda: problems.gridworld("S#.", endings={"#": 1}), "other than '#'"),
    (lambda: problems.jacks_car_rental(requests={4, 3}), "requests must list.*in order"),
]


@pytest.mark.parametrize(("make", "message"), REFUSED)
def test_an_argument_with_no_effect_is_refused(make, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sl.SterlingError, match=message):
        make()


def test_a_module_takes_no_settings_of_the_perceptron():
    import torch

    module = torch.nn.Linear(2, 2)
    for make in (lambda: sl.Network(module, hidden=(9,)), lambda: sl.Network(9, module=module)):
        with pytest.raises(sl.SterlingError, match="only one of"):
            make()
    with pytest.raises(sl.SterlingError, match="activation='tanh', because a module"):
        live(sl.Sarsa(function=sl.Network(module, activation="tanh")), BOX)


def unused_by(agent, problem="forest", discount=0.9, limit=None):
    """What a run would say of its arguments. It stops before the agent is built."""

    def stop(found):
        raise StopIteration(found)

    with pytest.raises(StopIteration) as stopped:
        Run(agent, source_of(problem), discount, 0, limit, review=stop)
    return stopped.value.value


@pytest.mark.parametrize(
    ("agent", "problem", "names"),
    [
        (sl.Sarsa(trace="replacing"), "forest", ["trace"]),
        (sl.QLearning(trace="replacing"), "forest", ["trace"]),
        (sl.TD(view="forward"), "forest", ["view"]),
        (sl.GradientTD(trace_decay=1, second_step_size=0.1), "forest", ["second_step_size"]),
        (sl.DQN(target_every=1, double=True), "forest", ["double"]),
        (sl.DQN(prioritized=True, priority_exponent=0, correction=1), "forest", ["correction"]),
        (sl.Dyna(planning_steps=0, bonus=1, model=sl.TableLookup()), "forest", ["model", "bonus"]),
        (sl.Dyna2(simulations=0, depth=3), "forest", ["depth"]),
        (sl.PPO(epochs=1, minibatches=1, clip=0.1), "forest", ["clip"]),
        (sl.TD(function=sl.Network(hidden=(), activation="tanh")), "forest", ["activation"]),
        (sl.QLearning(epsilon=0.3), LOG, ["epsilon"]),
        (sl.DQN(temperature=1), LOG, ["temperature"]),
        (sl.PrioritizedSweeping(epsilon=0.3), LOG, ["epsilon"]),
        (sl.EpsilonGreedy(epsilon=0.3), PULLS, ["epsilon"]),
        (sl.UCB(variant="kl", exploration=2), PULLS, ["variant", "exploration"]),
        (sl.LinUCB(exploration=2), PULLS, ["exploration"]),
        (sl.UCB(), sl.Bandit.contextual(np.eye(2)), ["context"]),
    ],
)
def test_what_a_sound_program_may_give_is_not_refused(agent, problem, names):
    found = unused_by(agent, problem, None if agent.for_bandits else 0.9)
    assert [(one.name, one.refused) for one in found] == [(name, False) for name in names]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: start(sl.Reinforce(baseline=False, critic_step_size=0.1)), "critic_step_size=0.1"),
        (
            lambda: start(sl.Reinforce(baseline=False, critic_function=sl.Table())),
            "critic_function=",
        ),
        (
            lambda: live(sl.Sarsa(trace="replacing")),
            "Sarsa does not use trace='replacing', because trace_decay is 0",
        ),
        (lambda: live(sl.UCB(), discount=0.9), "UCB does not use discount=0.9"),
        (
            lambda: sl.Searcher(sl.MCTS(rollout=["cut"] * 3, rollout_steps=0), "forest"),
            "MCTS does not use rollout=",
        ),
        (
            lambda: sl.Searcher(sl.MCTS(priors=["cut"] * 3, exploration=0), "forest"),
            "MCTS does not use priors=",
        ),
        (
            lambda: start(sl.Sarsa(), gymnasium.make("Taxi-v4"), max_episode_steps=900),
            "max_episode_steps=900, because the env cuts episodes off by itself after 200 steps",
        ),
    ],
)
def test_it_gets_one_warning(make, message, caplog):
    make()
    [record] = caplog.records
    assert record.levelname == "WARNING"
    assert message in record.getMessage()


@pytest.mark.parametrize(
    ("agent", "problem", "limit"),
    [
        (
            sl.DQN(replay=False, fixed_targets=False, batch_size=64.0, correction=0.5),
            "forest",
            None,
        ),
        (sl.DQN(prioritized=True, priority_exponent=0.9, correction=1), "forest", None),
        (sl.Reinforce(baseline=False, std=np.float64(0.5)), "forest", None),
        (sl.Sarsa(epsilon=BY_EPISODE), "forest", 10),
        (sl.Sarsa(epsilon=BY_EPISODE), "student", None),
        (sl.Sarsa(trace="replacing", trace_decay=0.5), "forest", None),
        (sl.Sarsa(view="forward", online=False), "student", None),
        (sl.PPO(rollout=2, envs=1), "forest", None),
        (sl.PPO(learn_std=False, std=0.1, entropy=0), "Pendulum-v1", None),
        (sl.DQN(function=sl.Network(low=[-1, -np.inf, -1, -np.inf])), "CartPole-v1", None),
        (sl.DQN(function=sl.Network(low=[-1, None, -1, None])), "CartPole-v1", None),
        (Patient(epsilon=sl.Decay(1, 0.1, episodes=10)), "forest", None),
        (sl.MonteCarlo(weighting="ordinary"), LOG, None),
        (sl.ExpectedSarsa(epsilon=0.3), LOG, None),
        (sl.FittedQ(function=sl.Linear(np.eye(2)), regularization=1), LOG, None),
        (sl.Gittins(), PULLS, None),
    ],
)
def test_defaults_and_settings_with_an_effect_pass(agent, problem, limit):
    assert unused_by(agent, problem, limit=limit) == []


def test_a_comparison_needs_only_one_agent_that_uses_a_setting(caplog):
    agent, settings = sl.MonteCarlo(weighting="ordinary"), {"behavior": [None, "random"]}
    table = sl.compare(agent, "student", episodes=2, seeds=1, settings=settings)
    assert len(table.labels) == 2
    agent, settings = sl.TD(trace="true_online"), {"trace_decay": [0, 0.5]}
    sl.compare(agent, "student", episodes=2, seeds=1, settings=settings)
    assert not caplog.records


def test_what_was_saved_with_a_setting_that_is_refused_goes_on(tmp_path, monkeypatch):
    agent = sl.MonteCarlo(weighting="ordinary")
    with monkeypatch.context() as unchecked:
        unchecked.setattr(sl.MonteCarlo, "unused_settings", lambda *_: [])
        sl.train(agent, "student", 100, seed=0, checkpoint=tmp_path / "run")
        sl.compare(agent, "student", 100, seeds=1, out=tmp_path / "runs")
    assert len(sl.compare(agent, "student", 100, seeds=2, out=tmp_path / "runs").runs) == 2
    resumed = sl.load(tmp_path / "run").train(100)
    assert resumed.agent == agent
    assert resumed.values == pytest.approx(sl.train(sl.MonteCarlo(), "student", 200, seed=0).values)


def test_the_contract_takes_settings_that_its_own_problems_do_not_use():
    sl.check_agent(sl.MonteCarlo(weighting="ordinary"))


def test_a_list_of_n_survives_saving(tmp_path):
    live(sl.TD(n=[2, 4])).save(tmp_path / "run")
    assert list(sl.load(tmp_path / "run").agent.n) == [2, 4]
    learner = sl.train(sl.TD(n=[2, 4]), "random-walk", steps=100, seed=0)
    learner.save(tmp_path / "walk")
    assert (sl.load(tmp_path / "walk").train(100).values == learner.train(100).values).all()


def test_a_step_size_that_has_decayed_to_0_changes_nothing():
    learner = live(sl.EpsilonGreedy(step_size=sl.Decay(1, 0, steps=1)), 1, 1)
    for reward in (5, 100, 100):
        learner.record(None, 0, reward)
    assert learner.q.item() == 5


def test_a_summary_says_how_the_arguments_were_read():
    assert "time limit   900 steps" in repr(
        start(sl.Sarsa(), drift(max_episode_steps=50), max_episode_steps=900)
    )
    assert "first evaluates at step 5,000" in repr(start(sl.Sarsa(), keep_best=True))
    assert "0.8" in repr(start(sl.Gittins(), sl.Bandit.bernoulli([0.5]), discount=0.8, seed=0))
    assert "discount" not in repr(live(sl.UCB()))
    assert "drift  0.25" in repr(sl.Bandit.drifting([0, 1], drift=0.25))
    better = sl.improve(PULLS, seed=None)
    assert f" {better.seed}" in repr(better)
    plan = repr(sl.discretize(drift(), 3, samples=50, high=0.75, discount=0.5))
    assert "from [0.0] to [0.75]" in plan
    assert "the simulator is deterministic" in plan
    assert "2 of each step" in repr(sl.discretize(drift(0.1), 3, samples=2, discount=0.5))


def test_a_comparison_drops_no_variant(tmp_path):
    agents, settings = [sl.EpsilonGreedy(), sl.UCB()], {"epsilon": [0.1, 0.5, 0.5]}
    table = sl.compare(agents, sl.Bandit.gaussian([0, 1]), 20, seeds=2, settings=settings)
    assert table.labels[1:3] == ["EpsilonGreedy, epsilon=0.5", "EpsilonGreedy, epsilon=0.5 (2)"]
    assert len(table.plot().axes[0].lines) == 4
    level = table.plot(against="epsilon").axes[0].lines[1]
    assert level.get_xdata().tolist() == [0.1, 0.5]
    assert level.get_ydata().tolist() == [table.to_frame()["mean"].iloc[-1]] * 2
    with pytest.raises(sl.SterlingError, match="final must be True or False"):
        table.difference("UCB", "UCB", final="no")


def test_the_returns_of_a_log_are_named_as_logged():
    assert sl.compare(sl.QLearning(), LOG, 4, seeds=1, discount=1).metric.endswith("as logged")


@pytest.mark.parametrize("planner", [sl.ForwardSearch(depth=2), sl.MCTS(), sl.TDSearch()])
def test_a_search_keeps_to_its_mask_at_the_first_step_only(planner):
    model = sl.MDP.from_function(
        lambda step, pay: [(1, step + 1, pay)], lambda step: [1, 2, 3] * (step < 2), 0, 1
    )
    searcher = sl.Searcher(planner, model, seed=0)
    for mask, best in [([1, 1, 0], 2), (None, 3), ([1, 0, 0], 1), ([1, 1, 1], 3)]:
        choice = searcher.search(0, mask)
        assert (choice.action, choice.value) == (best, pytest.approx(best + 3, abs=0.6))
        assert choice.q[best:].tolist() == [-np.inf] * (3 - best)
        assert not choice.visits[best:].any()


def test_a_mask_holds_in_a_game_from_a_belief_and_among_listed_actions():
    game = problems.tic_tac_toe()
    choice = sl.search(sl.AlphaBeta(), game, game.after([0]), mask=np.arange(9) != 4)
    assert choice.value == -1  # Only the center holds the draw.
    sure = [0.999, 0.001]
    assert sl.search(sl.MCTS(), problems.tiger(), sure, 0, mask=[1, 1, 0]).action == "listen"
    options = {"actions": [-2, 0, 2], "mask": [0, 1, 1]}
    assert sl.search(sl.ForwardSearch(depth=3), "Pendulum-v1", [0.2, 0], **options).action == 0


def test_check_simulator_gives_sample_the_actions_that_the_loop_would():
    sl.check_simulator(sl.Simulator(Pile(), 4, ["one", "two"]))


@pytest.mark.parametrize("form", [pd.Series, dict])
@pytest.mark.parametrize("make", [sl.Bandit.gaussian, sl.Bandit.bernoulli, sl.Bandit.drifting])
def test_labels_name_the_arms(make, form, tmp_path):
    bandit = make(form({2: 1.0, 0: 0.0, "new": 0.0}))
    learner = sl.train(sl.UCB(), bandit, 300, seed=0, checkpoint=tmp_path / "run")
    for one in (learner, sl.load(tmp_path / "run").train(1)):
        assert (one.actions, one.policy(0)) == ([2, 0, "new"], 2)
    assert "2, 0, 'new'" in repr(bandit)


def test_a_frame_names_the_arms_and_the_context():
    weights = pd.DataFrame({"age": [1.0, 0.0], "income": [0.0, 1.0]}, index=["red", "blue"])
    bandit = sl.Bandit.contextual(weights, std=0)
    assert sl.train(sl.LinUCB(), bandit, 200, seed=0).policy([0, 1]) == "blue"
    assert "'age', 'income'" in repr(bandit)
    assert sl.Bandit.gaussian(pd.Series([0.0, 1.0])).arms is None
    with pytest.raises(sl.SterlingError, match="labels of means must all be different"):
        sl.Bandit.gaussian(pd.Series([0, 1], ["a", "a"]))


STATES, CONTROLS = ["place", "speed"], ["push", "pull"]
MATRICES = {
    "A": pd.DataFrame([[1.0, 1.0], [0.0, 0.9]], STATES, STATES),
    "B": pd.DataFrame([[0.0, 0.2], [1.0, -0.5]], STATES, CONTROLS),
    "Q": pd.DataFrame([[3.0, 0.5], [0.5, 1.0]], STATES, STATES),
    "R": pd.DataFrame([[1.0, 0.0], [0.0, 7.0]], CONTROLS, CONTROLS),
    "noise": pd.DataFrame([[0.1, 0.0], [0.0, 0.4]], STATES, STATES),
    "start": pd.DataFrame([[2.0, 0.0], [0.0, 5.0]], STATES, STATES),
}


@pytest.mark.parametrize(
    ("name", "shuffled"),
    [
        ("A", MATRICES["A"].iloc[:, ::-1]),
        ("B", MATRICES["B"].iloc[::-1]),
        *((name, MATRICES[name].iloc[::-1, ::-1]) for name in ("Q", "R", "noise", "start")),
        ("Q", MATRICES["Q"].iloc[::-1, ::-1].reset_index(drop=True)),
        ("Q", pd.DataFrame(MATRICES["Q"].to_numpy()).iloc[::-1, ::-1]),
        ("Q", pd.DataFrame(MATRICES["Q"].to_numpy()).iloc[::-1]),
    ],
)
def test_the_matrices_of_a_linear_quadratic_problem_are_matched_by_label(name, shuffled):
    problem = sl.LinearQuadratic(**MATRICES | {name: shuffled})
    for own, frame in MATRICES.items():
        assert getattr(problem, own).tolist() == frame.to_numpy().tolist()


def test_other_labels_in_a_linear_quadratic_problem():
    push = pd.Series({"speed": 1.0, "place": 0.0})
    assert sl.LinearQuadratic(MATRICES["A"], push).B.tolist() == [[0], [1]]
    with pytest.raises(sl.SterlingError, match=r"B labels the states \['speed', 'x'\], and A"):
        sl.LinearQuadratic(MATRICES["A"], push.rename({"place": "x"}))


def test_problems_share_no_memory_with_the_callers_arrays():
    means, square = np.array([0.25, 0.5]), np.eye(2)
    held = [sl.Bandit.gaussian(means).means, sl.Bandit(means, 1.0, "mine").means]
    held += [sl.Bandit.bernoulli(pd.Series(means, copy=False)).means]
    held += [sl.Bandit.contextual(square).weights]
    for given in (square, pd.DataFrame(square, copy=False)):
        problem = sl.LinearQuadratic(**dict.fromkeys(MATRICES, given))
        held += [getattr(problem, name) for name in MATRICES]
    assert not any(np.shares_memory(own, given) for own in held for given in (means, square))


def test_the_catalog_reads_collections_by_their_values():
    paying = problems.chain_walk(5, pd.Series([4])).to_frame()
    assert set(paying.state[paying.reward == 1]) == {4}
    queue = problems.access_control(servers=1, priorities=(1, 1, 2))
    assert queue.start[queue.states.index((1, 1))] == pytest.approx(2 / 3)


def test_the_seed_of_an_estimate_from_a_log_chooses_its_folds():
    rewards = np.random.default_rng(0).lognormal(size=60)
    log = sl.Log({"action": [0, 1] * 30, "reward": rewards, "probability": 0.5})
    default, same, other = (sl.evaluate([1], log, seed=seed) for seed in (None, 0, 1))
    assert default.value == same.value != other.value
