"""The agents against their equations and against exact optima."""

import gymnasium
import numpy as np
import pytest
from envs import ONE_STEP_CONTROL
from hypothesis import given, strategies as st

import sterling as sl
from sterling.agents import AGENTS
from sterling.policies.schedules import rate_of

ALL = pytest.mark.parametrize("agent", ONE_STEP_CONTROL)


@pytest.mark.parametrize("agent", [agent for agent in AGENTS.values() if not agent.fits_at_once])
def test_the_contract(agent):
    quick = {"train_every": 50} if agent.needs_continuous_actions else {}
    if agent is sl.AlphaZero:
        quick = {"function": sl.Network(16), "simulations": 3, "envs": 40, "batch_size": 32}
    sl.check_agent(agent(threads=1) if agent is sl.A3C else agent(**quick))


@ALL
def test_the_contract_with_softmax(agent):
    sl.check_agent(agent(temperature=0.5, step_size=0.1))


@pytest.mark.parametrize(
    ("env", "steps"), [("Taxi-v4", 1e6), ("CliffWalking-v1", 1e6), ("FrozenLake8x8-v1", 1e7)]
)
def test_default_q_learning_comes_within_one_percent(env, steps):
    model = sl.MDP.from_gymnasium(env, 0.99)
    best = sl.solve(model).start_value
    values = [
        sl.evaluate(sl.train(sl.QLearning(), env, steps, seed=s), model).value for s in range(10)
    ]
    assert sum(best - value <= 0.01 * abs(best) for value in values) >= 9


@ALL
def test_every_default_learns(agent):
    for name in ("machine-replacement", "student", "gridworld"):
        model = sl.problems.CATALOG[name]()
        learner = sl.train(agent(), model, 1e6, seed=0, max_episode_steps=200)
        gap = sl.evaluate(learner, model, baseline=sl.solve(model)).difference
        assert gap == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("agent", [sl.QLearning, sl.Sarsa, sl.ExpectedSarsa])
@given(seed=st.integers(0, 2**32), softmax=st.booleans())
def test_updates_match_the_textbook(agent, seed, softmax):
    alpha, gamma, epsilon, temperature = 0.3, 0.9, 0.2, 0.7
    rng = np.random.default_rng(seed)
    q = rng.normal(size=(4, 3))
    exploring = {"temperature": temperature} if softmax else {"epsilon": epsilon}
    live = sl.Learner(
        agent(step_size=alpha, initial_value=q, **exploring), 4, 3, discount=gamma, seed=seed
    )

    def update(state, action, reward, next_value):
        q[state, action] += alpha * (reward + gamma * next_value - q[state, action])

    def expectation(values):
        if softmax:
            return np.average(values, weights=np.exp(values / temperature))
        return epsilon * values.mean() + (1 - epsilon) * values.max()

    state = 0
    mask = np.ones(3, bool)
    awaiting_next_action = None
    for step in range(40):
        action = live.act(state, mask)
        assert mask[action]
        reward = rng.normal()
        next_state = rng.integers(4)
        terminated = rng.random() < 0.2 or step == 39
        mask = (rng.random(3) < 0.5) | (np.arange(3) == rng.integers(3))
        live.observe(reward, next_state, terminated, next_mask=mask)

        if awaiting_next_action:
            update(*awaiting_next_action, q[state, action])
            awaiting_next_action = None
        if terminated:
            update(state, action, reward, 0)
        elif agent is sl.Sarsa:
            awaiting_next_action = state, action, reward
        elif agent is sl.QLearning:
            update(state, action, reward, q[next_state, mask].max())
        else:
            update(state, action, reward, expectation(q[next_state, mask]))
        state = next_state
    assert live.weights == pytest.approx(q, abs=1e-12)


def test_greedy_expected_sarsa_is_q_learning():
    one, other = (
        sl.train(a(epsilon=0), "Taxi-v4", 20_000, seed=3) for a in (sl.ExpectedSarsa, sl.QLearning)
    )
    assert (one.q == other.q).all()


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"epsilon": 0}, [0, 0.5, 0.5, 0]),
        ({"epsilon": 0.3}, [0.1, 0.45, 0.45, 0]),
        ({"temperature": 2}, np.array([np.exp(-0.5), 1, 1, 0]) / (2 + np.exp(-0.5))),
        ({"temperature": 1e-300}, [0, 0.5, 0.5, 0]),
    ],
)
def test_exploration(settings, shares):
    live = sl.Learner(sl.QLearning(initial_value=[[0, 1, 1, 9]], **settings), 1, 4, seed=0)
    actions = [live.act(0, [1, 1, 1, 0]) for _ in range(5_000)]
    assert np.bincount(actions, minlength=4) / 5_000 == pytest.approx(shares, abs=0.025)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (0.3, [0.3] * 4),
        (sl.Decay(1, 0.2, steps=2), [1, 0.6, 0.2, 0.2]),
        (sl.Decay(1, 0.25, steps=2, shape="exponential"), [1, 0.5, 0.25, 0.25]),
        (sl.Decay(1, 0, episodes=2), [1, 1, 0.5, 0.5]),
        (sl.Visits(), [1, 1, 1 / 2, 1 / 2]),
        (sl.Visits(per="state", scale=100), [1, 100 / 101, 100 / 102, 100 / 103]),
        (sl.Visits(per="episode"), [1, 1, 1 / 2, 1 / 2]),
        (
            sl.Visits(per="step", power=0.5, start=0.6, end=0.1),
            [0.1 + 0.5 / n**0.5 for n in (1, 2, 3, 4)],
        ),
    ],
)
def test_schedules(schedule, rates):
    clock = np.zeros(2, np.int64)
    rate = rate_of(schedule, 2, 2, clock)
    found = []
    for step in range(4):
        clock[:] = step, step // 2
        found.append(rate.visit(1, step % 2))
    assert found == pytest.approx(rates)


def test_one_over_n_is_the_sample_mean():
    model = sl.MDP.from_function(lambda s, a: [(0.5, s, 1, True), (0.5, s, 5, True)], [0], 0, 1)
    learner = sl.train(sl.QLearning(step_size=sl.Visits()), model, episodes=101, seed=0)
    assert learner.value(0) == pytest.approx(learner.returns.mean())


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: sl.QLearning(step_size=0), "step_size"),
        (lambda: sl.QLearning(step_size=sl.Decay(2, 0.1, 10)), "step_size"),
        (lambda: sl.Sarsa(epsilon=1.5), "epsilon"),
        (lambda: sl.Sarsa(epsilon=sl.Visits()), "per='state'"),
        (lambda: sl.Sarsa(epsilon=0.1, temperature=1), "not both"),
        (lambda: sl.QLearning(initial_value=np.nan), "initial_value"),
        (lambda: sl.train(sl.QLearning(initial_value=[1, 2]), "Taxi-v4", 1), "initial_value"),
        (lambda: sl.Decay(1, 0.1), "steps= or episodes="),
        (lambda: sl.Visits(per="day"), "per"),
        (lambda: sl.train(sl.QLearning, "Taxi-v4", 1), "such as QLearning"),
        (lambda: sl.train(sl.QLearning(), "Taxi-v4"), "steps= or episodes="),
        (lambda: sl.train(sl.QLearning(), "Taxi-v4", 1.5), "steps"),
        (lambda: sl.train(sl.QLearning(), "Taxi-v4", 1, seed=-1), "seed"),
        (lambda: sl.train(sl.QLearning(), "Taxy-v4", 1), "Taxi"),
        (lambda: sl.train(sl.QLearning(), "gamble", 1), "gambler"),
        (lambda: sl.train(sl.QLearning(), gymnasium.make_vec("Taxi-v4", 2), 1), "single"),
    ],
)
def test_bad_settings(make, name):
    with pytest.raises(sl.SterlingError, match=name):
        make()
