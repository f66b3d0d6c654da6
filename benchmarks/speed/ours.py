"""Sterling's side of each workload, through its public interface."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np

import sterling as sl
from benchmarks import models, qvbs
from benchmarks.timing import best_of, mean_return, stopwatch


def learn(steps, on_env):
    """The whole call is timed. The first loads compiled code, and builds the id's model."""
    agent = sl.QLearning(step_size=0.1, epsilon=0.1)

    def run(steps):
        return sl.train(agent, gymnasium.make("Taxi-v4") if on_env else "Taxi-v4", steps, seed=0)

    run(1)
    seconds, learner = best_of(lambda: run(steps), least=1 if on_env else 3)
    taxi = sl.MDP.from_gymnasium("Taxi-v4", discount=1)
    return {
        "seconds": seconds / steps,
        "return": sl.evaluate(learner.policy, taxi, horizon=200).value,
    }


def linear(steps, seeds):
    tiles = sl.Linear(sl.Tiles(8, 8))
    agent = sl.Sarsa(
        step_size=0.5 / 8, epsilon=0, trace_decay=0.9, trace="replacing", function=tiles
    )

    def run(seed):
        return sl.train(agent, "MountainCar-v0", steps, discount=1, seed=seed)

    env = gymnasium.make("MountainCar-v0")
    returns = [mean_return(env, run(seed).policy) for seed in range(seeds)]
    return {"seconds": best_of(lambda: run(0))[0] / steps, "return": np.mean(returns)}


def deep(name, steps, seeds, buffer=None):
    """The fastest seed's time, and the mean return of the last greedy policies."""
    if name == "dqn":
        agent = sl.DQN(
            function=sl.Network(64, 64),
            step_size=5e-4,
            batch_size=64,
            buffer_size=buffer,
            epsilon=sl.Decay(1, 0.05, steps // 10),
        )
    else:
        agent = sl.PPO(
            function=sl.Network(64, 64, activation="tanh", clip=0.5),
            step_size=1e-3,
            critic_step_size=1e-3,
            envs=8,
            rollout=128,
            epochs=4,
            minibatches=4,
            trace_decay=0.95,
        )
    sl.train(agent, "CartPole-v1", 1)
    env, times, returns = gymnasium.make("CartPole-v1"), [], []
    for seed in range(seeds):
        with stopwatch() as run:
            learner = sl.train(agent, "CartPole-v1", steps, seed=seed)
        times.append(run.seconds / steps)
        returns.append(mean_return(env, learner.policy.greedy(), 20))
    return {"seconds": min(times), "return": np.mean(returns)}


def asynchronous(steps, threads):
    def run():
        return sl.train(sl.A3C(threads=threads), "CartPole-v1", steps, seed=0)

    return {"seconds": best_of(run)[0] / steps}


def seeds(steps, count):
    agent = sl.QLearning(step_size=0.1, epsilon=0.1)
    seconds, _ = best_of(lambda: sl.compare(agent, "Taxi-v4", steps, seeds=count).to_frame())
    return learn(steps, False) | {"seconds": seconds / steps / count}


def search(name, searches=100):
    game, planner = getattr(sl.problems, name)(), sl.MCTS(simulations=10_000)
    seconds, _ = best_of(lambda: [sl.search(planner, game, seed=n) for n in range(searches)])
    return {"seconds": seconds / searches / 10_000}


def _bandit_agent(rule):
    return sl.EpsilonGreedy(epsilon=0.1) if rule == "epsilon" else sl.UCB(exploration=2)


def long_bandit(rule, pulls):
    seconds, _ = best_of(lambda: sl.train(_bandit_agent(rule), "testbed", pulls, seed=0))
    return {"seconds": seconds / pulls}


def many_bandits(rule, runs):
    seconds, table = best_of(
        lambda: sl.compare(_bandit_agent(rule), "testbed", 1_000, seeds=runs, points=10)
    )
    return {"seconds": seconds / runs / 1_000, "return": table.runs["final"].mean()}


def short_runs(name, runs, by_compare):
    agent, cliff = getattr(sl, name)(), sl.problems.cliff_walking()

    def together():
        sl.compare(agent, cliff, 1_000, seeds=runs, max_episode_steps=100)

    def in_a_loop():
        for seed in range(runs):
            sl.train(agent, cliff, 1_000, seed=seed, max_episode_steps=100).returns.mean()

    return {"seconds": best_of(together if by_compare else in_a_loop, least=2, seconds=1)[0] / runs}


def live_bandit(rule, pulls):
    live, rng = sl.Learner(_bandit_agent(rule), 1, 10, seed=0), np.random.default_rng(0)
    means, noise = rng.normal(size=10), rng.normal(size=pulls)

    def run():
        for luck in noise:
            arm = live.decide().action
            live.record(None, arm, means[arm] + luck)

    return {"seconds": best_of(run)[0] / pulls}


def command(line, calls):
    """The shortest of several whole processes. The first finds no compiled code in the cache."""
    words = [Path(sys.executable).with_name("sterling"), *line.split()]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"STERLING_CACHE_DIR": cache}

        def run():
            subprocess.run(words, env=environment, check=True, capture_output=True)

        return {"seconds": best_of(run, least=calls, seconds=0)[0]}


def _as_mdp(given):
    return sl.MDP.from_pairs(
        given.states, given.actions, given.transitions, given.rewards, given.discount
    )


def solve_with(name, size, pairs):
    """A standard model, with its own size if `size` is None, and further arguments of `solve`."""
    arguments = dict(pairs)
    model = _as_mdp(models.MODELS[name]() if size is None else models.MODELS[name](size))
    sl.solve("forest", **arguments)
    seconds, solution = best_of(lambda: sl.solve(model, **arguments), least=2)
    return {"seconds": seconds, "bound": solution.error_bound}


def solve(name, truth_file):
    """Also writes more exact values, which the peers' side checks and is then judged by."""
    given = models.build(name)
    model = _as_mdp(given)
    seconds, solution = best_of(lambda: sl.solve(model, tolerance=1e-6), least=2)
    tracemalloc.start()
    sl.solve(model, tolerance=1e-6)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    truth = sl.solve(model, tolerance=1e-7, initial_values=solution).values
    if np.abs(solution.values - truth).max() > 1e-6:
        raise SystemExit(f"{name}: Sterling's values are not accurate")
    np.save(truth_file, truth)
    matrix = given.transitions
    size = sum(a.nbytes for a in (matrix.data, matrix.indices, matrix.indptr, given.rewards))
    return {"seconds": seconds, "memory": extra / size}


def reach_goal(name):
    """The model is read once, and only solving is timed. A wrong answer ends the benchmark."""
    instance = qvbs.instances()[name]
    constants = qvbs.constants_of(instance)
    path = qvbs.FOLDER / instance["file"]
    model = sl.read_model(path, constants=constants, property=instance["property"])
    seconds, solution = best_of(lambda: sl.solve(model))
    reference = instance["reference"]
    error = abs(solution.start_value - reference)
    allowed = min(solution.error_bound, qvbs.RELATIVE_ERROR * reference)
    if not error <= allowed + np.spacing(float(reference)):
        raise SystemExit(f"{name}: {solution.start_value} is not {reference}")
    return {"seconds": seconds}


def read(path):
    return {"seconds": best_of(lambda: sl.read_model(path))[0]}


def write_log(path, rows):
    """A policy near the optimum on the windy gridworld, with its probabilities."""
    model = sl.problems.windy_gridworld()
    best = sl.solve(model).policy
    chances = np.array([0.8 * best.probabilities(state) + 0.05 for state in model.states])
    frame = sl.collect(
        chances / chances.sum(axis=1, keepdims=True), model, steps=rows, seed=0
    ).to_frame()
    cells = {"state": 10 * frame.pop("row") + frame.pop("column")}
    cells["next_state"] = 10 * frame.pop("next_row") + frame.pop("next_column")
    sl.Log(frame.assign(**cells)).save(path)


def estimate(path):
    def policy(cell):
        return {"up": 0.05, "down": 0.1, "left": 0.05, "right": 0.8}

    return {"seconds": best_of(lambda: sl.evaluate(policy, sl.read_log(path), discount=0.99), 2)[0]}


def explore():
    return {
        "seconds": best_of(lambda: sl.MDP.from_function(models.stock_outcomes, models.ORDERS, 0))[0]
    }
