"""Networks with memory, and all that must carry their state through an episode."""

import copy
import dataclasses
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import sterling as sl
from sterling.agents import AGENTS
from sterling.agents.policy_gradient.on_rollouts import RolloutAgent

pytestmark = pytest.mark.usefixtures("interpreted")

UNITS = 5
NETWORK = sl.Network(6, activation="tanh", memory=UNITS)


class Noise(gymnasium.Env):
    """Episodes of a few random observations, which end in either way."""

    observation_space = Box(-1, 1, (2,), np.float64)

    def __init__(self, action_space=None):
        self.action_space = action_space or Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2), {}

    def step(self, action):
        ending = self.np_random.integers(10)
        reward = self.np_random.normal() + float(np.sum(action))
        return self.np_random.uniform(-1, 1, 2), reward, ending == 0, ending == 1, {}


def cue(discount=1.0):
    """The first state says which action pays two steps later. The step between has no choice."""

    def outcomes(state, action):
        side, step = state
        if step < 2:
            return [(1, (side, step + 1), 0)]
        return [(1, state, float(action == side), True)]

    def actions(state):
        return [0] if state[1] == 1 else [0, 1]

    return sl.MDP.from_function(outcomes, actions, {(0, 0): 0.5, (1, 0): 0.5}, discount)


def scrambled(agent, problem):
    """A learner whose weights are large enough for every input to matter."""
    learner = sl.train(agent, problem, 0, seed=0)
    rng = np.random.default_rng(0)
    for network in (learner._run.rule.policy.network, learner._run.rule.v):
        network.optimizer.weights[:] = rng.normal(0, 0.7, len(network.optimizer.weights))
    return learner


def outputs_through(weights, episode):
    """The equations of the manual, for one episode."""
    h = np.zeros(len(weights["memory.weight"]))
    outputs = []
    for observation in episode:
        units = np.tanh(observation @ weights["0.weight"] + weights["0.bias"])
        x = np.split(units @ weights["memory.input_weight"] + weights["memory.input_bias"], 3)
        u = np.split(h @ weights["memory.weight"] + weights["memory.bias"], 3)
        r, z = (1 / (1 + np.exp(-x[gate] - u[gate])) for gate in (0, 1))
        h = (1 - z) * np.tanh(x[2] + r * u[2]) + z * h
        outputs.append(h @ weights["head.weight"] + weights["head.bias"])
    return np.array(outputs)


def softmax(preferences):
    return np.exp(preferences) / np.exp(preferences).sum(axis=-1, keepdims=True)


def fixed(**settings):
    """An agent whose networks and whose scaling of inputs stay as they are."""
    network = dataclasses.replace(NETWORK, normalize=False)
    return sl.A2C(function=network, step_size=1e-30, critic_step_size=1e-30, **settings)


def test_outputs_and_gradients_are_those_of_pytorch():
    torch = pytest.importorskip("torch")
    envs, length = 3, 30
    learner = scrambled(fixed(envs=envs, rollout=length), Noise)
    network = learner._run.rule.policy.network
    rng = np.random.default_rng(1)
    states = rng.uniform(-1, 1, (envs * length, 2))
    network.memory.states[:] = rng.normal(size=network.memory.states.shape)
    network.memory.first[:] = rng.random(len(network.memory.first)) < 0.15
    entries = rng.permutation(envs * length)[:80]  # In any order, and with gaps.
    upstream = rng.normal(size=(len(entries), 3))
    network.evaluate(states, entries)
    outputs = network.scratch_outputs[: len(entries)].copy()
    network.scratch_output_gradients[: len(entries)] = upstream
    network.backward(len(entries))

    w = {
        name: torch.tensor(array, dtype=torch.float64, requires_grad=True)
        for name, array in learner.weights.items()
    }
    cell = torch.nn.GRUCell(6, UNITS)
    parameters = {
        "weight_ih": w["memory.input_weight"].T,
        "bias_ih": w["memory.input_bias"],
        "weight_hh": w["memory.weight"].T,
        "bias_hh": w["memory.bias"],
    }
    after = {}
    for entry in sorted(entries):
        h = torch.tensor(network.memory.states[entry], dtype=torch.float64)
        if not network.memory.first[entry]:
            h = after.get(entry - envs, h)
        units = torch.tanh(torch.tensor(states[entry]) @ w["0.weight"] + w["0.bias"])
        after[entry] = torch.func.functional_call(cell, parameters, (units, h))
    expected = torch.stack([after[entry] for entry in entries]) @ w["head.weight"] + w["head.bias"]
    (expected * torch.tensor(upstream)).sum(dim=1).mean().backward()
    gradient = np.concatenate([tensor.grad.numpy().ravel() for tensor in w.values()])
    np.testing.assert_allclose(outputs, expected.detach(), atol=2e-5)
    np.testing.assert_allclose(network.optimizer.scratch_gradient, gradient, atol=2e-6)


def next_step_envs():
    return gymnasium.vector.SyncVectorEnv([Noise] * 2)


@pytest.mark.parametrize("problem", [Noise, next_step_envs])
def test_training_carries_both_states_across_rollouts_and_resets_them(problem):
    length = 4
    learner = scrambled(fixed(envs=2, rollout=length), problem)
    run = learner._run
    rollout = run.rule.rollout
    episodes = [[], []]
    checked = []
    for _ in range(10 * length):
        start = int(rollout.size[0])
        run.episode_stats.until[:] = run.steps + 1, 2**60
        run.interact()
        steps_taken = (int(rollout.size[0]) - start) % rollout.capacity() // 2
        critic = run.task.snapshot(run.rule.v).arrays()
        for entry in np.arange(start, start + 2 * steps_taken) % rollout.capacity():
            env = entry % 2
            if rollout.idle[entry]:
                continue
            if rollout.first[entry]:
                episodes[env] = []
            episodes[env].append(rollout.states[entry].copy())
            chances = softmax(outputs_through(learner.weights, episodes[env])[-1])
            taken = chances[rollout.actions[entry]]
            assert np.exp(rollout.log_probability[entry]) == pytest.approx(taken, abs=1e-4)
            if rollout.last[entry] and rollout.discount[entry] and steps_taken == 1:
                following = run.source.steps.next_state[env]
                *_, [now], [ahead] = outputs_through(critic, [*episodes[env], following])
                assert rollout.bootstrap_value[entry] == pytest.approx(ahead, abs=1e-4)
                if rollout.size[0] == 0:
                    assert rollout.scratch_value[entry] == pytest.approx(now, abs=1e-4)
                checked.append(len(episodes[env]))
    assert max(checked) > length


def test_ppo_shuffles_whole_episodes():
    rule = sl.train(sl.PPO(function=NETWORK, envs=2, rollout=12), Noise, 22, seed=0)._run.rule
    given = np.delete(np.arange(22), 7)
    entries = given.copy()
    rule.order.shuffle(entries, np.random.default_rng(0))
    assert sorted(entries) == list(given)
    place = {entry: i for i, entry in enumerate(entries)}
    goes_on = [entry for entry in given if entry - 2 in place and not rule.rollout.first[entry]]
    assert all(place[entry] == place[entry - 2] + 1 for entry in goes_on)
    starts = [entry for entry in entries if entry not in goes_on]
    assert starts != sorted(starts)


def test_a_policy_remembers_until_it_is_reset():
    policy = scrambled(fixed(), Noise).policy
    episode = np.random.default_rng(0).uniform(-1, 1, (12, 2))
    expected = outputs_through(policy.weights, episode)
    greedy = policy.greedy()
    for _ in range(2):
        for observation, preferences in zip(episode, expected, strict=True):
            chances = policy.probabilities(observation)
            np.testing.assert_allclose(chances, softmax(preferences), atol=1e-5)
            policy(observation)
            assert greedy(observation) == preferences.argmax()
        for twin in (pickle.loads(pickle.dumps(policy)), copy.copy(policy)):
            assert (twin.probabilities(episode[0]) == policy.probabilities(episode[0])).all()
        policy.reset()
        greedy.reset()


def test_batch_advances_the_states_that_it_is_given():
    policy = scrambled(fixed(), Noise).policy.greedy()
    episodes = np.random.default_rng(0).uniform(-1, 1, (70, 3, 2))
    memory = np.zeros((70, UNITS))
    actions = [policy.batch(episodes[:, step], memory=memory) for step in range(3)]
    expected = [outputs_through(policy.weights, episode).argmax(axis=1) for episode in episodes]
    assert (np.transpose(actions) == expected).all()
    assert not policy.memory.any()
    for wrong in (None, memory[:3], memory.astype(int), memory.tolist(), np.nan * memory):
        with pytest.raises(sl.SterlingError, match=r"memory=np.zeros\(\(70, 5\)\)"):
            policy.batch(episodes[:, 0], memory=wrong)


@pytest.mark.parametrize("actions", [Discrete(3), Box(-9, 9, (2,)), MultiDiscrete([5] * 6)])
def test_evaluate_and_collect_follow_a_policy_as_one_would_by_hand(actions):
    def problem():
        return Noise(actions)

    policy = scrambled(fixed(), problem).train(40).policy.greedy()
    policy(np.ones(2))
    held = policy.memory.copy()
    log = sl.collect(policy, problem, 6, seed=1)
    estimate = sl.evaluate(policy, problem, 6, seed=1)
    assert (policy.memory == held).all()
    episodes = np.split(np.arange(len(log)), np.cumsum(log.lengths)[:-1])
    for rows, total in zip(episodes, estimate.returns, strict=True):
        assert log.rows.reward[rows].sum() == pytest.approx(total, abs=1e-4)
        policy.reset()
        by_hand = [policy(log.rows.state[row]) for row in rows]
        np.testing.assert_allclose(by_hand, log.rows.action[rows], atol=1e-5)


def test_on_a_model_it_is_simulated_and_sees_the_steps_with_no_choice():
    model = cue(0.5)
    policy = scrambled(fixed(), model).policy
    chances = {}
    for side in (0, 1):
        policy.reset()
        policy((side, 0)), policy((side, 1))
        chances[side] = policy.probabilities((side, 2))
    log = sl.collect(policy, model, 10, seed=0)
    for row in range(2, len(log), 3):
        side, _ = log.states[log.rows.state[row]]
        assert log.rows.probability[row] == pytest.approx(chances[side][log.rows.action[row]])
    estimate = sl.evaluate(policy, model, 300, seed=0, baseline=sl.solve(model))
    assert estimate.low < 0.25 * (chances[0][0] + chances[1][1]) / 2 < estimate.high
    assert estimate.baseline.value == 0.25


def test_it_learns_what_no_policy_without_memory_can():
    """The sign is seen once, two steps before it matters."""
    learner = sl.Learner(
        sl.PPO(function=sl.Network(hidden=(), memory=8), rollout=30, minibatches=1, step_size=0.02),
        ["left", "right", "dark"],
        ["left", "right"],
        seed=0,
    )
    for sign in ["left", "right"] * 150:
        for seen in (sign, "dark"):
            learner.act(seen)
            learner.observe(0, "dark")
        learner.observe(float(learner.act("dark") == sign), "dark", terminated=True)
    policy = learner.policy
    for position, sign in enumerate(["left", "right"]):
        policy.reset()
        policy(sign), policy("dark")
        assert policy.probabilities("dark")[position] > 0.9


def test_acting_twice_in_a_live_step_remembers_it_once():
    once, twice = (sl.Learner(fixed(), 3, 2, seed=0) for _ in range(2))
    for learner, repeats in [(once, 1), (twice, 2)]:
        for state in range(3):
            for _ in range(repeats):
                learner.act(state)
            learner.observe(0, (state + 1) % 3)
    states = [learner._run.rule.policy.network.memory.states for learner in (once, twice)]
    assert states[0].any()
    assert (states[0] == states[1]).all()


@pytest.mark.parametrize(
    "functions", [{"function": NETWORK}, {"function": sl.Table(), "critic_function": NETWORK}]
)
def test_resuming_within_an_episode_is_exact(functions, tmp_path):
    agent = sl.PPO(**functions, envs=2, rollout=4, minibatches=2, epochs=1)
    whole = sl.train(agent, cue(), 14, seed=0)
    whole.save(tmp_path / "learner.sterling")
    resumed = sl.load(tmp_path / "learner.sterling").train(20)
    whole.train(20)
    np.testing.assert_equal(resumed.weights, whole.weights)
    np.testing.assert_equal(*(one._run.rule.v.optimizer.weights for one in (resumed, whole)))
    live = sl.load(tmp_path / "learner.sterling", problem="live")
    assert live.act((0, 0)) in (0, 1)


def test_keep_best_simulates_the_policy_on_a_model(tmp_path):
    learner = sl.train(sl.A3C(function=NETWORK, threads=1), cue(0.5), 20, seed=0, keep_best=10)
    assert all(0 < value < 0.25 for value in learner.evaluations.values())
    learner.save(tmp_path / "learner.sterling")
    policy = sl.load(tmp_path / "learner.sterling").policy
    assert isinstance(policy, sl.RecurrentPolicy)
    np.testing.assert_equal(policy.weights, learner.policy.weights)


def test_every_other_agent_refuses_memory():
    refused = []
    for kind in AGENTS.values():
        names = {field.name for field in dataclasses.fields(kind)} & {"function", "critic_function"}
        for name in () if issubclass(kind, RolloutAgent) else sorted(names):
            problem = Noise(Box(-1, 1)) if kind.needs_continuous_actions else cue(0.9)
            if kind.fits_at_once:
                problem = sl.collect("random", problem, 5, seed=0)
            with pytest.raises(sl.SterlingError) as error:
                sl.train(kind(**{name: NETWORK}), problem, 0, discount=0.9, seed=0)
            if "only PPO, A2C and A3C" in str(error.value):
                refused.append(kind)
    assert {sl.DQN, sl.QLearning, sl.SAC, sl.TD3, sl.ActorCritic, sl.FittedQ} <= set(refused)


def test_what_cannot_carry_a_state_says_so():
    model = cue(0.9)
    learner = sl.train(sl.PPO(function=NETWORK), model, 0, seed=0)
    policy = learner.policy
    log = sl.collect("random", model, 20, seed=0)
    for call in [
        lambda: sl.evaluate(policy, log, discount=0.9),
        lambda: sl.evaluate(policy, model, criterion="total"),
        lambda: model.under(policy),
        lambda: sl.train(sl.TD(policy=policy), model, 1),
        lambda: sl.train(sl.PPO(function=NETWORK), "tic-tac-toe", 0),
        lambda: sl.play("tic-tac-toe", policy, "random"),
        lambda: sl.compare([learner.agent], model, steps=8, seeds=2, metric="gap"),
        lambda: policy.decide((0, 0), None),
        lambda: policy.decide((0, 0), None, 2),
        lambda: learner.values,
        lambda: learner.value((0, 0)),
        lambda: sl.Network(memory=0),
        lambda: sl.Network(memory=True),
    ]:
        with pytest.raises(sl.SterlingError, match="memory"):
            call()
    assert "PPO" in repr(learner)


def test_a_module_takes_memory_and_its_own_recurrent_layers_can_learn_without_dropout():
    torch = pytest.importorskip("torch")
    modes = []

    class Reader(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = torch.nn.LSTM(1, 4, num_layers=2, dropout=0.5, batch_first=True)
            self.dropout = torch.nn.Dropout()

        def forward(self, x):
            modes.append((self.lstm.training, self.dropout.training))
            return self.dropout(self.lstm(x[:, :, None])[0][:, -1])

    agent = sl.A2C(function=sl.Network(Reader(), memory=3), envs=2, rollout=4)
    learner = sl.train(agent, Noise, 0, seed=0)
    before = learner.weights["module.lstm.weight_hh_l0"]
    policy = learner.train(8).policy
    assert (policy.weights["module.lstm.weight_hh_l0"] != before).any()
    assert (policy.probabilities(np.ones(2)) == policy.probabilities(np.ones(2))).all()
    assert modes[-1] == (True, False)
