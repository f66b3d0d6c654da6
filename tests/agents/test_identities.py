"""Methods that must agree to rounding. A fixed behavior and one seed give all the same steps."""

import itertools

import numpy as np
import pytest

import sterling as sl
from sterling.agents.importance_sampling import new_policies

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(6), (6, 2)), RNG.normal(size=(6, 2, 6))
P[5], R[5] = np.eye(6)[5], 0
MODEL = sl.MDP.from_arrays(P, R, 0.9, axes="sas")
POLICY, BEHAVIOR = RNG.dirichlet([5, 5], (2, 6))
X, W = RNG.normal(size=(6, 3)) / 2, RNG.normal(size=3)
LINEAR = {"function": sl.Linear(X), "initial_value": W, "step_size": 0.1}
TABLE = {"initial_value": RNG.normal(size=6), "step_size": 0.1}
ON, OFF = {"policy": POLICY}, {"policy": POLICY, "behavior": BEHAVIOR}
ACTING = {"behavior": BEHAVIOR}
TINY = 1e-300  # A trace that is there, and too small to matter.


def trained(agent, episodes=30, limit=9, **more):
    return sl.train(agent, MODEL, episodes=episodes, seed=1, max_episode_steps=limit, **more)


def assert_agree(*agents, **options):
    first, *others = (trained(agent, **options).weights for agent in agents)
    assert not np.allclose(first, trained(agents[0], 0).weights)
    for other in others:
        assert other == pytest.approx(first, abs=1e-10)


def recorded(limit=9):
    """The steps that the agents here learn from: (state, action, reward, discount, next, last)."""
    steps = []

    class Recorder(sl.Agent):
        def build(self, task):
            policies = new_policies(task, POLICY, BEHAVIOR)

            class Rule:
                q = np.zeros(task.shape)

                def act(self, state, actions, rng):
                    return policies.act(state, actions, rng)

                def learn(self, s, rng):
                    steps.append((s.state, s.action, s.reward, s.discount, s.next_state, s.last))

            return Rule()

    trained(Recorder(), limit=limit)
    return steps


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("function", [LINEAR, TABLE], ids=["linear", "table"])
class TestEveryFunction:
    def test_true_online_is_the_online_forward_view_after_every_step(self, function):
        for agent, acting in [(sl.TD, ON), (sl.Sarsa, ACTING)]:
            one, other = (
                trained(
                    agent(trace_decay=0.8, **kind, **function | {"step_size": 0.5}, **acting), 0
                )
                for kind in ({"trace": "true_online"}, {"view": "forward"})
            )
            for _ in range(100):
                assert one.train(1).weights == pytest.approx(other.train(1).weights, abs=1e-10)

    @pytest.mark.parametrize("policies", [ON, OFF], ids=["on", "off"])
    def test_the_two_views_agree_offline(self, function, policies):
        views = ("backward", "forward")
        assert_agree(
            *(sl.TD(trace_decay=0.7, view=v, online=False, **function, **policies) for v in views)
        )

    def test_offline_td_1_is_every_visit_monte_carlo(self, function):
        assert_agree(
            sl.MonteCarlo(first_visit=False, online=False, **function, **ON),
            sl.TD(trace_decay=1, online=False, **function, **ON),
            sl.TD(trace_decay=1, view="forward", online=False, **function, **ON),
        )

    def test_no_decay_is_the_one_step_method(self, function):
        traces = [{}, {"trace_decay": TINY}]
        off_policy_kinds = [*traces, {"n": (1, 1)}]
        kinds = [*off_policy_kinds, {"trace": "true_online"}, {"view": "forward"}]
        if function is TABLE:
            kinds.append({"trace_decay": TINY, "trace": "replacing"})
        assert_agree(*(sl.TD(**kind, **function, **ON) for kind in kinds))
        assert_agree(*(sl.Sarsa(**kind, **function, **ACTING) for kind in kinds))
        assert_agree(*(sl.TD(**kind, **function, **OFF) for kind in off_policy_kinds))
        assert_agree(*(sl.QLearning(**kind, **function, **ACTING) for kind in traces), limit=None)

    def test_a_long_n_is_every_visit_monte_carlo(self, function):
        agents = sl.TD(n=500, **function, **ON), sl.MonteCarlo(first_visit=False, **function, **ON)
        assert_agree(*agents, limit=None)

    def test_gradient_methods_without_their_second_weights(self, function):
        for decay in (0, 0.6):
            tdc = sl.GradientTD(second_step_size=0, trace_decay=decay, **function, **OFF)
            assert_agree(tdc, sl.TD(trace_decay=decay, **function, **OFF))
        assert_agree(
            sl.GradientQ(second_step_size=0, **function, **ACTING),
            sl.QLearning(**function, **ACTING),
        )

    def test_emphatic_td_1_is_td_1(self, function):
        assert_agree(*(agent(trace_decay=1, **function, **OFF) for agent in (sl.EmphaticTD, sl.TD)))

    def test_q_learning_toward_its_behavior_is_expected_sarsa(self, function):
        assert_agree(
            sl.QLearning(policy=BEHAVIOR, **function, **ACTING),
            sl.ExpectedSarsa(**function, **ACTING),
        )


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        (sl.TD, {"trace_decay": 0.5, "trace": "replacing", **OFF}),
        (sl.MonteCarlo, OFF),
        (sl.EmphaticTD, OFF),
        (sl.Sarsa, {"n": 3, "epsilon": 0.3}),
        (sl.QLearning, {"trace_decay": 0.5, "epsilon": 0.3}),
        (sl.DoubleQLearning, {"temperature": 1}),
        (sl.MonteCarloControl, {"epsilon": 0.3}),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_one_hot_features_are_the_table(agent, settings):
    functions = sl.Table(), sl.Linear(np.eye(6)), sl.Linear(sl.Aggregate(6))
    assert_agree(*(agent(function=function, **TABLE, **settings) for function in functions))


@pytest.mark.usefixtures("interpreted")
def test_on_policy_importance_sampling_is_the_mean_return():
    weightings = ("weighted", "ordinary", "per_decision")
    sampled = [sl.MonteCarlo(weighting=w, policy=POLICY, behavior=POLICY) for w in weightings]
    assert_agree(sl.MonteCarlo(**ON), *sampled)


def episodes_of(steps):
    ends = [0, *(i + 1 for i, step in enumerate(steps) if step[-1])]
    return [steps[first:stop] for first, stop in itertools.pairwise(ends)]


@pytest.mark.usefixtures("interpreted")
def test_importance_sampling_by_its_definitions():
    samples = [[] for _ in range(5)]
    for episode in episodes_of(recorded(None)):
        ratios = np.array([POLICY[s, a] / BEHAVIOR[s, a] for s, a, *_ in episode])
        rewards = np.array([step[2] for step in episode])
        states = [step[0] for step in episode]
        for state in set(states):
            t = states.index(state)
            paid = rewards[t:] * 0.9 ** np.arange(len(episode) - t)
            samples[state].append((ratios[t:].prod(), paid.sum(), paid @ ratios[t:].cumprod()))
    means = {
        "ordinary": lambda W, G, _: (W * G).mean(),
        "weighted": lambda W, G, _: W @ G / W.sum(),
        "per_decision": lambda W, G, each: each.mean(),
    }
    for weighting, mean in means.items():
        values = trained(sl.MonteCarlo(weighting=weighting, **OFF), limit=None).values[:5]
        assert values == pytest.approx([mean(*np.array(rows).T) for rows in samples], abs=1e-10)


def linear_steps():
    """Each recorded step as (x, ρ, R, γ, x′, whether it is the last of its episode)."""
    for state, action, reward, discount, next_state, last in recorded():
        ratio = POLICY[state, action] / BEHAVIOR[state, action]
        yield X[state], ratio, reward, discount, X[next_state], last


@pytest.mark.usefixtures("interpreted")
def test_gtd2_by_its_equations():
    w = W.copy()
    h = np.zeros(3)
    for x, ratio, reward, discount, next_x, _ in linear_steps():
        error = reward + (discount * next_x - x) @ w
        w += 0.1 * ratio * (x - discount * next_x) * (h @ x)
        h += 0.2 * (ratio * error - h @ x) * x
    agent = sl.GradientTD(variant="gtd2", second_step_size=0.2, **LINEAR, **OFF)
    assert trained(agent).weights == pytest.approx(w, abs=1e-10)


@pytest.mark.usefixtures("interpreted")
def test_tdc_by_its_equations():
    decay = 0.5
    w = W.copy()
    h, z = np.zeros((2, 3))
    for x, ratio, reward, discount, next_x, last in linear_steps():
        error = reward + (discount * next_x - x) @ w
        z = ratio * (0.9 * decay * z + x)
        w += 0.1 * (error * z - discount * (1 - decay) * (h @ z) * next_x)
        h += 0.2 * (error * z - (h @ x) * x)
        if last:
            z = np.zeros(3)
    agent = sl.GradientTD(trace_decay=decay, second_step_size=0.2, **LINEAR, **OFF)
    assert trained(agent).weights == pytest.approx(w, abs=1e-10)


@pytest.mark.usefixtures("interpreted")
def test_emphatic_td_by_its_equations():
    decay = 0.5
    w = W.copy()
    z = np.zeros(3)
    followon = 1
    for x, ratio, reward, discount, next_x, last in linear_steps():
        error = reward + (discount * next_x - x) @ w
        emphasis = decay + (1 - decay) * followon
        z = ratio * (0.9 * decay * z + emphasis * x)
        w += 0.1 * error * z
        followon = 0.9 * ratio * followon + 1
        if last:
            z = np.zeros(3)
            followon = 1
    agent = sl.EmphaticTD(trace_decay=decay, **LINEAR, **OFF)
    assert trained(agent).weights == pytest.approx(w, abs=1e-10)


@pytest.mark.usefixtures("interpreted")
def test_greedy_gq_by_its_equations():
    w = np.column_stack([W, W])
    h = np.zeros((3, 2))
    for state, action, reward, discount, next_state, _ in recorded(None):
        x, next_x = X[state], X[next_state]
        next_q = next_x @ w
        error = reward + discount * next_q.max() - x @ w[:, action]
        w[:, action] += 0.1 * error * x
        w[:, next_q.argmax()] -= 0.1 * discount * (x @ h[:, action]) * next_x
        h[:, action] += 0.2 * (error - x @ h[:, action]) * x
    agent = sl.GradientQ(second_step_size=0.2, **LINEAR, **ACTING)
    assert trained(agent, limit=None).weights == pytest.approx(w, abs=1e-10)


@pytest.mark.usefixtures("interpreted")
def test_watkins_q_lambda_by_its_equations():
    steps = recorded(None)
    actions = [step[1] for step in steps]
    w = np.column_stack([W, W])
    z = np.zeros((3, 2))
    for t, (state, action, reward, discount, next_state, last) in enumerate(steps):
        next_q = X[next_state] @ w
        z[:, action] += X[state]
        w += 0.1 * (reward + discount * next_q.max() - X[state] @ w[:, action]) * z
        if last or next_q[actions[t + 1]] < next_q.max():
            z[:] = 0
        z *= 0.9 * 0.8
    agent = sl.QLearning(trace_decay=0.8, **LINEAR, **ACTING)
    assert trained(agent, limit=None).weights == pytest.approx(w, abs=1e-10)


def test_batch_methods_are_least_squares():
    steps = recorded(None)
    episodes = [
        [item for step in episode for item in (step[0], step[2])] for episode in episodes_of(steps)
    ]
    rows = [(s, 0, to, 1 / sum(s == other[0] for other in steps), r) for s, _, r, _, to, _ in steps]
    frame = dict(zip(["s", "a", "sp", "p", "r"], zip(*rows, strict=True), strict=True))
    counted = sl.solve(sl.MDP.from_table(frame, 0.9), "direct").values
    assert sl.train_batch(sl.TD(), episodes, 0.9, range(6)).values == pytest.approx(
        counted, abs=1e-10
    )
    assert trained(sl.LSTD(policy=BEHAVIOR), limit=None).values == pytest.approx(counted, abs=1e-10)

    linear = {"function": sl.Linear(X)}
    returns = [np.polyval(e[:t:-1][::2], 0.9) for e in episodes for t in range(0, len(e), 2)]
    fit = np.linalg.lstsq(X[[step[0] for step in steps]], returns)[0]
    for decay, agent in [
        (1, sl.MonteCarlo(first_visit=False, **linear)),
        (0.5, sl.TD(trace_decay=0.5, **linear)),
    ]:
        lstd = trained(sl.LSTD(trace_decay=decay, policy=BEHAVIOR, **linear), limit=None).weights
        assert sl.train_batch(agent, episodes, 0.9, range(6)).weights == pytest.approx(
            lstd, abs=1e-10
        )
        if decay == 1:
            assert lstd == pytest.approx(fit, abs=1e-10)


def test_gradient_td_and_lstd_share_a_fixed_point():
    linear = {"function": sl.Linear(X), **OFF}
    point = trained(sl.LSTD(**linear), 500_000, None).weights
    for variant in ("tdc", "gtd2"):
        learner = trained(sl.GradientTD(variant=variant, **linear), 500_000, None)
        assert learner.weights == pytest.approx(point, abs=0.02)
