"""A size that cannot fit is refused at once, before anything large is allocated."""

import itertools
import math
import time
import tracemalloc
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import sterling as sl
from sterling import problems

BOX, IMAGES = spaces.Box(0.0, 1.0, (2,)), spaces.Box(0, 255, (4, 84, 84), np.uint8)
COINS = sl.Bandit.bernoulli([0.4, 0.6])


@pytest.fixture(autouse=True)
def _with_8_gib(monkeypatch):
    """So that the same sizes are refused on every machine."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**33))


class Still(NamedTuple):
    def start(self, out, rng):
        out[:] = 0

    def sample(self, state, action, out, rng):
        return 0.0, False


class Observed(Still):
    def observe(self, state, out):
        out[0] = 0


def live(agent, observations=BOX, actions=2):
    return sl.Learner(agent, observations, actions)


def on_features(features, observations=BOX):
    return live(sl.Sarsa(function=sl.Linear(features)), observations)


def still(dimensions):
    return sl.Simulator(Still(), spaces.Box(0.0, 1.0, (dimensions,)), 2)


def compare(**options):
    return sl.compare(sl.QLearning(), "forest", **{"steps": 100} | options)


TOO_LARGE = [
    (lambda: problems.gambler(goal=10**6), "Lower goal"),
    (lambda: problems.forest(ages=10**10), "Lower ages"),
    (lambda: problems.forest(ages=10**7 + 1), "at most 10,000,000. Lower ages"),
    (lambda: problems.chain_walk(length=10**10), "Lower length"),
    (lambda: problems.river_swim(length=10**10), "Lower length"),
    (lambda: problems.random_walk(length=10**10), "Lower length or jump"),
    (lambda: problems.random_walk(jump=10**10), "Lower length or jump"),
    (lambda: problems.maximization_bias(gambles=10**7), "Lower gambles"),
    (lambda: problems.machine_replacement(levels=10**10), "Lower levels"),
    (lambda: problems.access_control(servers=10**5), "Lower servers"),
    (lambda: problems.access_control(priorities=range(1, 5_000)), "fewer priorities"),
    (lambda: problems.racetrack(top_speed=400), "Lower top_speed"),
    (lambda: problems.gridworld(("." * 3_500 + "\n") * 3_500), "smaller map"),
    (lambda: problems.inventory(capacity=10**5), "Lower the capacity"),
    (lambda: problems.jacks_car_rental(capacity=10**3), "Lower the capacity"),
    (lambda: problems.jacks_car_rental(most_moved=10**10), "most_moved"),
    (lambda: problems.testbed(arms=10**10), "arms must be"),
    (lambda: compare(seeds=10**9), "1,000,000,000 runs"),
    (lambda: compare(seeds=range(10**9)), "1,000,000,000 runs"),
    (lambda: compare(seeds=range(10**30)), "number of seeds"),
    (lambda: compare(seeds=10**8, points=1), "fewer seeds"),
    (lambda: compare(steps=1e12, points=10**10), "10,000,000,000 points"),
    (lambda: compare(settings={"initial_value": range(10**9)}), "Vary fewer"),
    (lambda: compare(settings=dict.fromkeys(["epsilon", "step_size"], (0.1,) * 10**4)), "Vary"),
    (lambda: sl.collect("random", "forest", steps=10**12), "Collect fewer"),
    (lambda: sl.collect("random", "student", episodes=10**12), "Collect fewer"),
    (lambda: sl.play("tic-tac-toe", "random", "random", games=10**12), "Lower games"),
    (lambda: sl.train_batch(sl.TD(), [[0, 1]], 1, states=10**9), "Use coarser spaces"),
    (lambda: sl.fitted_value_iteration(still(2), states=10**12), "fewer states"),
    (lambda: sl.discretize(still(2), points=10**6), "at most 20,000,000 points"),
    (lambda: sl.discretize(still(2), points=4_000), "fewer states, points"),
    (lambda: sl.discretize(still(12), points=3), "fewer states, points"),
    (lambda: live(sl.QLearning(), 10**9, 10), "Use coarser spaces"),
    (lambda: live(sl.QLearning(), 2, 10**9), "Use smaller spaces"),
    (lambda: live(sl.QLearning(), spaces.Discrete(10**12)), "Use smaller spaces"),
    (lambda: live(sl.UCB(), 10**9, 10), "Use coarser spaces"),
    (lambda: live(sl.TD(policy=lambda state: 0), 10**6, 100), "A policy over"),
    (lambda: live(sl.TD(n=100_000, function=sl.Linear(sl.Tiles())), IMAGES), "Lower n"),
    (lambda: live(sl.DQN(buffer_size=10**10)), "Lower buffer_size"),
    (lambda: live(sl.DQN(batch_size=10**10)), "Lower batch_size"),
    (lambda: live(sl.DQN(function=sl.Network(10**5, 10**5))), "This network"),
    (lambda: live(sl.Sarsa(function=sl.Network(10**5)), BOX, 10**5), "This network"),
    (lambda: live(sl.PPO(rollout=10**10)), "Lower rollout"),
    (lambda: sl.PPO(envs=10**9), "envs must be"),
    (lambda: sl.A3C(threads=10**9), "threads must be"),
    (lambda: sl.TD(n=10**9), "n must be"),
    (lambda: live(sl.PosteriorSampling(best_reward=1), 10**5), "Use RMax"),
    (lambda: live(sl.LSTD(), 10**6), "at most 5,000 features"),
    (lambda: live(sl.LinUCB(), 10**6), "fewer features"),
    (lambda: live(sl.Dyna(model=sl.NeuralModel(hidden=(10**5, 10**5)))), "Lower hidden"),
    (lambda: live(sl.Dyna(model=sl.NeuralModel(max_steps=10**10))), "Lower max_steps"),
    (lambda: sl.GaussianProcess(max_steps=10**6), "Lower max_steps"),
    (lambda: on_features(sl.Tiles(tilings=10**9)), "tilings must be"),
    (lambda: on_features(sl.Tiles(), 10**9), "Listing the features"),
    (lambda: on_features(lambda state: [1.0], 10**9), "Listing the features"),
    (lambda: on_features(sl.Grid(), IMAGES), "or more in 28224"),
    (lambda: on_features(sl.Fourier(10**9)), "Ask for fewer"),
    (lambda: on_features(sl.Fourier(), IMAGES), "or more features"),
    (lambda: on_features(sl.Polynomial(10**9)), "Ask for fewer"),
    (lambda: on_features(sl.Polynomial(1), IMAGES), "28,224 dimensions"),
    (lambda: on_features(sl.RadialBasis(10**9)), "Ask for fewer"),
    (lambda: sl.MCTS(depth=10**9), "depth must be"),
    (lambda: sl.train(sl.Sarsa(), sl.Simulator(Still(), BOX, 10**9), 1), "Use smaller spaces"),
    (lambda: sl.train(sl.Sarsa(), sl.Simulator(Observed(), 1, 2, 10**12), 1), "Lower state_size"),
    (lambda: sl.LinearQuadratic(1, np.ones((1, 10**5))), "fewer rows or columns"),
]


@pytest.mark.parametrize(("make", "message"), TOO_LARGE)
def test_what_cannot_fit_is_refused_at_once(make, message):
    tracemalloc.start()
    try:
        began = time.process_time()
        with pytest.raises(sl.SterlingError, match=message):
            make()
        seconds, peak = time.process_time() - began, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**27
    assert seconds < 5  # Tracing is slow, and a first call also imports modules.


def test_too_many_dense_features_are_refused_before_they_are_computed():
    with pytest.raises(sl.SterlingError, match="least-squares fit"):
        sl.fitted_value_iteration(still(2), sl.Linear(sl.Fourier(300)), states=100)


def test_images_too_large_for_the_convolutional_network():
    images = spaces.Box(0.0, 1.0, (1, 1_000, 1_000))
    with pytest.raises(sl.SterlingError, match="Shrink the images"):
        live(sl.DQN(buffer_size=10), images)


def test_a_tree_with_countless_lines():
    searcher = sl.Searcher(sl.MCTS(simulations=20_000), "gridworld-5x5", seed=0)
    searcher.search()
    lines = searcher.tree(depth=2).line.tolist()
    moves = list(searcher.actions)
    assert lines[:6] == [(moves[0],), *((moves[0], move) for move in moves), (moves[1],)]
    with pytest.raises(sl.SterlingError, match="Lower depth"):
        searcher.tree(depth=10**9)


def test_parts_that_fit_only_one_at_a_time():
    class Greedy(sl.Agent):
        def build(self, task):
            raise MemoryError

    with pytest.raises(sl.SterlingError, match="Greedy on forest does not fit"):
        sl.train(Greedy(), "forest", 1)


def test_sizes_that_fit_still_work():
    assert len(problems.gambler(goal=1_000).states) == 1_001
    assert len(problems.forest(ages=100_000).states) == 100_000
    assert live(sl.QLearning(), 10**6, 4).weights.shape == (10**6, 4)
    assert len(sl.collect("random", "student", episodes=1, steps=10**15, seed=0).lengths) == 1
    assert compare(seeds=range(9, 0, -4), steps=5).seeds == [9, 5, 1]


def test_more_servers_than_a_binomial_coefficient_can_count():
    frame = problems.access_control(servers=1_040, priorities=(1,)).to_frame()
    full = frame[frame.free == 0]
    assert full.probability @ full.next_free == pytest.approx(1_040 * 0.06)


def test_a_polynomial_of_a_high_degree_keeps_its_order_of_terms():
    def powers(degree, dimensions):
        features = sl.Polynomial(degree)
        return features.coding(
            features.scaling(np.zeros(dimensions), np.ones(dimensions))
        ).coder.terms

    factors = itertools.combinations_with_replacement(range(4), 3)
    assert powers(3, 3).tolist() == [[chosen.count(i) for i in (1, 2, 3)] for chosen in factors]
    assert powers(50_000, 1).ravel().tolist() == list(range(50_001))


def test_a_long_curve_has_the_same_intervals_in_pieces(monkeypatch):
    def curves():
        return sl.compare(sl.UCB(), COINS, 100, seeds=3, points=30).curves

    whole = curves()
    assert whole.steps.tolist() == [math.ceil(i * 100 / 30) for i in range(1, 31)]
    monkeypatch.setattr("sterling.comparison.result._POINTS_AT_ONCE", 7)
    for column in ("mean", "low", "high"):
        assert curves()[column].tolist() == pytest.approx(whole[column].tolist())
