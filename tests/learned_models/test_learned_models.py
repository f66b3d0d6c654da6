"""Learned models, the agents that plan with them, and exploration."""

from typing import NamedTuple

import gymnasium
import numpy as np
import pytest

import sterling as sl


def test_planning_shortens_the_dyna_maze():
    assert sl.solve("dyna-maze").start_value == pytest.approx(0.513342)
    agents = {n: sl.Dyna(planning_steps=n) for n in (0, 5, 50)}
    curves = sl.compare(agents, "dyna-maze", episodes=50, seeds=100, metric="length").curves
    firsts = curves[curves["mean"] < 25].groupby("agent")["episodes"].min()
    assert (firsts["0"], firsts["5"], firsts["50"]) == pytest.approx((25, 5, 3), rel=0.2)
    assert curves.groupby("agent")["mean"].last().to_numpy() == pytest.approx(17, abs=1.5)


@pytest.mark.parametrize(
    ("maze", "steps", "bonus", "goals", "deviation"),
    [
        ("blocking-maze", 3_000, 1e-3, 161, 8),
        ("blocking-maze", 3_000, 0, 82, 44),
        ("shortcut-maze", 6_000, 1e-3, 366, 9),
        ("shortcut-maze", 6_000, 0, 291, 26),
    ],
)
def test_mazes_that_change(maze, steps, bonus, goals, deviation):
    inner = sl.QLearning(step_size=1, epsilon=0.1)
    model = sl.TableLookup(forgetting=1)
    agent = sl.Dyna(agent=inner, model=model, planning_steps=50, bonus=bonus)
    runs = [sl.train(agent, maze, steps, seed=seed) for seed in range(40)]
    assert np.mean([run.episodes for run in runs]) == pytest.approx(goals, abs=0.93 * deviation)
    assert all(np.isfinite(run.q).all() for run in runs)
    if maze == "shortcut-maze":
        late = [(np.cumsum(run.lengths) > 5_000).sum() > 63 for run in runs]
        assert late == [bonus > 0] * 40


def test_dyna_without_planning_is_q_learning():
    inner = sl.QLearning(step_size=0.1, epsilon=0.1)
    one, other = (
        sl.train(a, "Taxi-v4", 30_000, seed=0) for a in (inner, sl.Dyna(planning_steps=0))
    )
    assert (one.q == other.q).all()


def test_dyna_predicts_the_values_of_a_policy():
    policy = np.tile([0.9, 0.1], (3, 1))
    learner = sl.train(sl.Dyna(agent=sl.TD(policy=policy)), "forest", 100_000, seed=0)
    assert learner.values == pytest.approx(sl.evaluate(policy, "forest").values, rel=0.03)


def test_dyna_over_a_regression():
    agent = sl.Dyna(agent=sl.Sarsa(), model=sl.LinearExpectation())
    learner = sl.train(agent, "student", 5_000, seed=0)
    assert sl.evaluate(learner, "student").value == pytest.approx(sl.solve("student").start_value)


def test_prioritized_sweeping_reaches_the_values_of_its_counts(tmp_path):
    agent = sl.PrioritizedSweeping(epsilon=1, planning_steps=3)
    model = sl.problems.jacks_car_rental(capacity=8)
    learner = sl.train(agent, model, 20_000, seed=0, checkpoint=tmp_path / "file")
    assert len(learner._run.rule.sweeper.model.links) > 2**12
    assert (sl.load(tmp_path / "file").train(99).q == learner.train(99).q).all()
    maze = sl.train(sl.PrioritizedSweeping(epsilon=1), "dyna-maze", 50_000, seed=0)
    assert maze.values == pytest.approx(sl.solve("dyna-maze").values, abs=1e-6)


@pytest.mark.parametrize("version", ["strehl", "osband"])
def test_deep_exploration_swims_the_river(version):
    model = sl.problems.river_swim(version=version)

    def swims(agent):
        runs = [sl.train(agent, model, 20_000, seed=seed) for seed in range(20)]
        return sum(list(map(run.policy, range(6))) == ["right"] * 6 for run in runs)

    assert min(swims(sl.RMax()), swims(sl.PosteriorSampling())) >= 19
    assert swims(sl.QLearning(epsilon=0.1, step_size=0.1)) <= 4
    # The optimism wears off by α (1 − γ) at each visit, so a small constant α would not do.
    optimism = model.transitions.largest_outcome_reward() / (1 - model.discount)
    assert swims(sl.QLearning(epsilon=0, initial_value=optimism)) >= 10


def test_dyna_2_beats_both_its_halves():
    agents = {
        "both": sl.Dyna2(),
        "learning": sl.Dyna2(simulations=0),
        "search": sl.Dyna2(permanent=False),
    }
    table = sl.compare(agents, "windy-gridworld", episodes=100, seeds=10)
    assert min(table.difference("both", half).low for half in ("learning", "search")) > 0


def test_dyna_2_without_search_is_sarsa():
    shared = {"step_size": 0.2, "epsilon": 0.1, "trace_decay": 0.7}
    agents = sl.Sarsa(**shared), sl.Dyna2(simulations=0, **shared)
    one, other = (sl.train(agent, "windy-gridworld", 5_000, seed=0) for agent in agents)
    assert (one.q == other.q).all()


@pytest.mark.parametrize("kind", [sl.TableLookup(), sl.LinearExpectation()])
def test_a_finite_model_is_solved_as_its_counts_are(kind):
    log = sl.collect("random", "forest", steps=3_000, seed=0)
    fitted, counted = kind.fit(log, discount=0.9), sl.MDP.from_log(log, 0.9)
    assert sl.solve(fitted).values == pytest.approx(sl.solve(counted).values, abs=1e-5)
    assert fitted.predict(1, "wait").next_state == pytest.approx({0: 0.1, 2: 0.9}, abs=0.05)
    assert fitted.sample(2, "cut") == (pytest.approx(2), 0, False)
    fitted.update(2, "cut", 1e6, 0)
    assert sl.search(sl.ForwardSearch(depth=1), fitted, 2).action == "cut"


def test_a_state_that_was_cut_off_does_not_pass_for_terminal():
    log = sl.Log({"s": ["home"] * 2, "a": ["stay", "jump"], "r": [-1, -5], "sp": ["home", "pit"]})
    for model in (sl.TableLookup().fit(log, 0.9), sl.MDP.from_log(log, 0.9)):
        assert sl.solve(model).policy("home") == "stay"
    assert sl.train(sl.FittedQ(), log, discount=0.9).policy("home") == "stay"


def test_a_changing_maze_resumes(tmp_path):
    learner = sl.train(
        sl.Dyna(), sl.problems.blocking_maze(50), 40, seed=0, checkpoint=tmp_path / "f"
    )
    assert (sl.load(tmp_path / "f").train(3_000).q == learner.train(3_000).q).all()


@sl.part
class Drift(NamedTuple):
    noise: float

    def start(self, out, rng):
        out[0] = rng.normal()

    def sample(self, state, action, out, rng):
        out[0] = 0.5 * state[0] + action + self.noise * rng.normal()
        return 3 * state[0], False


@pytest.fixture(scope="module")
def drifting():
    simulator = sl.Simulator(
        Drift(0.2), gymnasium.spaces.Box(-99, 99, (1,)), 2, max_episode_steps=9
    )
    return sl.collect("random", simulator, steps=1_000, seed=0)


@pytest.mark.parametrize(
    "kind", [sl.LinearGaussian(), sl.GaussianProcess(), sl.NeuralModel(hidden=(32,))]
)
def test_a_model_knows_its_noise_and_its_doubt(kind, drifting):
    model = kind.fit(drifting)
    near, far = model.predict([1.0], 1), model.predict([90.0], 1)
    assert (near.reward, near.next_state[0], near.terminated) == pytest.approx(
        (3, 1.5, 0), abs=0.06
    )
    assert near.next_state_std[0] == pytest.approx(0.2, abs=0.025)
    assert far.next_state_std[0] > 1.3 * near.next_state_std[0]
    assert np.std([model.sample([1.0], 1)[1] for _ in range(400)]) == pytest.approx(0.2, abs=0.03)


def test_a_gaussian_process_plans_a_swing_up():
    log = sl.collect("random", "Pendulum-v1", steps=2_000, seed=0)
    learner = sl.train(
        sl.PPO(epochs=10), sl.GaussianProcess().fit(log), 200_000, seed=0, keep_best=20_000
    )
    assert sl.evaluate(learner.policy.greedy(), "Pendulum-v1", 50, seed=0).value > -250


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: sl.GaussianProcess(max_steps=9).fit(sl.collect("random", "forest", steps=10)),
            "max_steps",
        ),
        (lambda: sl.TableLookup().fit([1, 2]), "takes a Log"),
        (lambda: sl.train(sl.Dyna(agent=sl.Sarsa(trace_decay=0.5)), "forest", 1), "one step"),
        (lambda: sl.train(sl.Dyna(agent=sl.RMax()), "forest", 1), "one step"),
        (lambda: sl.train(sl.Dyna(bonus=0.1), "MountainCar-v0", 1), "finite states"),
        (lambda: sl.train(sl.Dyna(), "tic-tac-toe", 1), "one player"),
        (lambda: sl.train(sl.RMax(), "student", 1), "discount below 1"),
        (lambda: sl.train(sl.RMax(), "blocking-maze", 1), "best_reward="),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()


def test_a_fitted_table_draws_the_logged_rewards():
    steps = {"episode": range(7), "state": ["B"] * 7, "action": ["go"] * 7, "cost": [1] * 6 + [0]}
    model = sl.TableLookup().fit(sl.Log(steps, ends="terminated"), 1)
    model.update("B", "go", 0, "B", terminated=True)
    simulated = sl.evaluate("random", model, seed=0).returns
    for costs in simulated, [model.sample("B", "go")[0] for _ in range(2_000)]:
        assert set(costs) == {0, 1}
        assert sum(costs) / len(costs) == pytest.approx(0.75, abs=0.04)
