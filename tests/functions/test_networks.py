"""Networks against PyTorch, and the agents that learn values with them."""

import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from envs import Scripted
from gymnasium import spaces
from hypothesis import given, strategies as st

import sterling as sl
from sterling.functions.networks.optimizers import ascend
from sterling.simulators.steps import Transition

BOX = spaces.Box(np.float32([-1, 0, -np.inf]), np.float32([3, 1, np.inf]))


def task_on(space=BOX, actions=2):
    return sl.Learner(sl.QLearning(function=sl.Network(1)), space, actions, seed=0)._run.task


def forward(batch, states):
    for row, state in enumerate(states):
        batch.load(row, state)
    batch.forward(len(states))
    return batch.scratch_outputs[: len(states), : batch.width()].copy()


@given(
    hidden=st.lists(st.integers(1, 40), max_size=3),
    activation=st.sampled_from(["relu", "tanh"]),
    rows=st.sampled_from([1, 5, 64, 70]),
    dueling=st.booleans(),
)
def test_outputs_and_gradients_match_pytorch(hidden, activation, rows, dueling):
    rng = np.random.default_rng(rows)
    function = sl.Network(hidden=hidden, activation=activation, normalize=False)
    batch = task_on().batch(function, 3, rows, 0.1, 0.0, dueling=dueling)
    batch.optimizer.weights[:] = rng.normal(0, 0.5, len(batch.optimizer.weights))
    states, errors = rng.normal(size=(rows, 3)), rng.normal(size=(rows, 3))
    outputs = forward(batch, states)
    batch.scratch_output_gradients[:, :3] = errors
    batch.backward(rows)

    weights = torch.tensor(batch.optimizer.weights, dtype=float, requires_grad=True)
    units, start = torch.tensor((states - [1, 0.5, 0]) / [2, 0.5, 1]), 0
    for layer, size in enumerate([*hidden, 3 + dueling]):
        units = getattr(torch, activation)(units) if layer else units
        matrix = weights[start : (start := start + (units.shape[1] + 1) * size)].view(-1, size)
        units = units @ matrix[:-1] + matrix[-1]
    if dueling:
        units = units[:, :3] - units[:, :3].mean(1, keepdim=True) + units[:, 3:]
    (units * torch.tensor(errors)).sum(1).mean().backward()
    for ours, theirs in [
        (outputs, units.detach()),
        (batch.optimizer.scratch_gradient, weights.grad),
    ]:
        assert ours == pytest.approx(theirs.numpy(), abs=1e-4 * (1 + theirs.abs().max().item()))


@pytest.mark.parametrize("clip", [None, 0.5])
@pytest.mark.parametrize("name", ["SGD", "RMSprop", "Adam"])
def test_optimizers_match_pytorch(name, clip):
    optimizer = (
        task_on().batch(sl.Network(4, optimizer=name.lower(), clip=clip), 2, 1, 0.1, 0).optimizer
    )
    weights, rng = torch.tensor(optimizer.weights, requires_grad=True), np.random.default_rng(0)
    theirs = getattr(torch.optim, name)([weights], lr=0.01, maximize=True)
    for _ in range(30):
        optimizer.scratch_gradient[:] = rng.normal(size=len(weights))
        weights.grad = torch.tensor(optimizer.scratch_gradient)
        torch.nn.utils.clip_grad_norm_(weights, clip or np.inf)
        theirs.step()
        ascend(optimizer, 0.01)
    assert optimizer.weights == pytest.approx(weights.detach().numpy(), abs=1e-5)


def test_adam_takes_no_leap_when_a_thread_has_lost_the_second_moment():
    optimizer = task_on().batch(sl.Network(4), 2, 1, 0.1, 0).optimizer
    before = optimizer.weights.copy()
    optimizer.updates[0] = 10_000
    optimizer.moments[0] = 0.01
    ascend(optimizer, 0.01)
    assert optimizer.weights - before == pytest.approx(0.01 * 128**0.5, rel=1e-3)


def test_a_module_is_the_same_function_as_the_perceptron():
    module = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Tanh())
    before, task = module[0].weight.detach().clone(), task_on(spaces.Box(-1, 1, (3,)))
    theirs = task.batch(sl.Network(module), 2, 4, 0.01, 0)
    ours = task.batch(sl.Network(5, activation="tanh", normalize=False), 2, 4, 0.01, 0)
    ours.optimizer.weights[:] = theirs.optimizer.weights
    ours.optimizer.weights[:15] = before.T.ravel()
    states = np.random.default_rng(0).normal(size=(4, 3))
    for _ in range(20):
        assert forward(theirs, states) == pytest.approx(forward(ours, states), abs=1e-5)
        for batch in (ours, theirs):
            batch.scratch_output_gradients[:] = states[:, :2]
            batch.learn(4)
    assert module[0].weight.equal(before)


def module_with_fixed_state(seed):
    torch.manual_seed(seed)
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 16), torch.nn.Tanh())
    module[0].running_mean.normal_()
    module[0].num_batches_tracked += 2**40 + seed
    module[1].requires_grad_(False)
    return module


def test_frozen_parameters_and_buffers_are_saved_and_restored(tmp_path):
    def agent(module):
        return sl.DQN(function=sl.Network(module), learning_starts=20, batch_size=8)

    saved, other = module_with_fixed_state(0), module_with_fixed_state(1)
    learner = sl.train(agent(saved), "CartPole-v1", steps=60, seed=0, keep_best=50)
    learner.save(tmp_path / "file")
    loaded = sl.load(tmp_path / "file", agent=agent(other))
    for name in ("0.running_mean", "0.num_batches_tracked", "1.weight"):
        assert (loaded.policy.weights[f"module.{name}"] == saved.state_dict()[name].numpy()).all()
    assert other[1].weight.equal(module_with_fixed_state(1)[1].weight)

    observations = np.random.default_rng(0).normal(0, 0.1, (5, 4))
    for more_steps in (0, 20):
        expected = list(map(learner.train(more_steps).value, observations))
        assert list(map(loaded.train(more_steps).value, observations)) == expected


def test_an_action_with_several_outputs_is_worth_their_mean():
    task, state = task_on(), np.array([0.5, 0.2, 1.0])
    network = task.batch(sl.Network(4), 6, 1, 0.1, 0.0).grouped(3)
    network.optimizer.weights[:] = np.random.default_rng(0).normal(size=16 + 30)
    means = forward(network, [state]).reshape(2, 3).mean(axis=1)
    assert network.best_action(0, np.arange(2)) == means.argmax()
    assert network.at(state, np.arange(2)).values[:2] == pytest.approx(means, rel=1e-5)
    assert task.snapshot(network).table(state[None])[0] == pytest.approx(means, rel=1e-5)
    with pytest.raises(sl.SterlingError, match="6 outputs cannot have 4"):
        network.grouped(4)


@pytest.mark.parametrize("agent", [sl.MonteCarlo, lambda **given: sl.TD(trace_decay=0.8, **given)])
def test_prediction_with_a_network(agent):
    learner = sl.train(agent(function=sl.Network(16)), "random-walk", 300_000, seed=0)
    assert learner.values == pytest.approx(np.arange(1, 6) / 6, abs=0.06)


@pytest.mark.parametrize("agent", [sl.QLearning, sl.Sarsa])
def test_control_with_a_network(agent):
    model = sl.problems.student()
    learner = sl.train(agent(function=sl.Network(16), epsilon=0.2), model, 100_000, seed=0)
    assert sl.evaluate(learner, model).value == pytest.approx(sl.solve(model).start_value)


def test_dqn_without_replay_or_fixed_targets_is_q_learning():
    shared = {"step_size": 0.3, "behavior": [[0.5, 0.5]] * 3}
    dqn = sl.Learner(sl.DQN(replay=False, fixed_targets=False, **shared), 3, 2, discount=0.9)
    q, rng, state = np.zeros((3, 2)), np.random.default_rng(0), 0
    for _ in range(200):
        action, after, ends = dqn.act(state), rng.integers(3), rng.random() < 0.2
        dqn.observe(reward := rng.normal(), after, ends, rng.random() < 0.1)
        q[state, action] += 0.3 * (reward + 0.9 * q[after].max() * (not ends) - q[state, action])
        state = after
    assert dqn.q == pytest.approx(q, abs=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"double": True}, {"dueling": True}, {"prioritized": True, "correction": 1}]
)
def test_dqn_finds_the_optimal_values(settings):
    model = sl.problems.forest()
    learner = sl.train(sl.DQN(target_every=100, **settings), model, 50_000, seed=0)
    assert learner.q == pytest.approx(sl.solve(model).q, rel=0.04)


def test_double_dqn_has_less_maximization_bias():
    def bias(double):
        agent = sl.DQN(double=double, epsilon=1, step_size=1, batch_size=1, target_every=200)
        runs = [sl.train(agent, "maximization-bias", 5_000, seed=seed) for seed in range(30)]
        return np.mean([run.q[0].max() for run in runs])

    assert bias(True) < 0.6 * bias(False)


@given(seed=st.integers(0, 99), size=st.integers(1, 12), n=st.integers(1, 4), ranked=st.booleans())
def test_replay_never_crosses_an_episode(seed, size, n, ranked):
    replay, rng = (
        sl.ReplayBuffer.of(task_on(1_000), size, 8, n, 0.6 * ranked),
        np.random.default_rng(seed),
    )
    state, first, steps = 0, True, {}
    for _ in range(30):
        ends, last = rng.random() < 0.15, rng.random() < 0.15
        steps[state] = rng.normal(), 0.9 * (not ends)
        replay.add(Transition(state, 0, *steps[state], state + 1, [0], first, ends or last))
        first = ends or last
        state += 1 + first
        for start, _, reward, discount, end, _ in zip(*replay.sample(0.5, rng), strict=True):
            at, total, weight = replay.states[start], 0, 1
            for _ in range(n):
                if at in steps:
                    at, total, weight = at + 1, total + weight * steps[at][0], weight * steps[at][1]
            assert replay.states[start] in steps
            assert (replay.states[end], reward, discount) == pytest.approx((at, total, weight))


def test_an_empty_buffer_cannot_be_sampled():
    with pytest.raises(ValueError, match="empty"):
        sl.ReplayBuffer.of(task_on(), 10, 2).sample(0.0, np.random.default_rng(0))


def test_priorities_set_the_probabilities_and_the_weights():
    replay, rng = sl.ReplayBuffer.of(task_on(9), 3, 6_000, 1, 0.5), np.random.default_rng(0)
    for state, error in enumerate([1, -4, 9]):
        replay.add(Transition(state, 0, 0, 1, state + 1, [0], state == 0, False))
        replay.update_priority(state, error)
    sample = replay.sample(1.0, rng)
    assert np.bincount(sample.slots) == pytest.approx([1_000, 2_000, 3_000], abs=2)
    assert sample.weights == pytest.approx(1 / (sample.slots + 1), rel=1e-4)


@pytest.fixture(scope="module")
def balancing():
    agent = sl.DQN(n=3, prioritized=True, dueling=True, double=True, buffer_size=5_000)
    return sl.train(agent, "CartPole-v1", 30_000, seed=0, keep_best=2_500)


def test_dqn_balances_the_pole(balancing):
    assert list(balancing.evaluations) == list(range(2_500, 30_001, 2_500))
    assert sl.evaluate(balancing, "CartPole-v1", 50, seed=0).value > 400
    assert f"{max(balancing.evaluations.values()):.4f}" in repr(balancing)


def test_dqn_resumes_bit_for_bit(balancing, tmp_path):
    path = tmp_path / "learner"
    sl.train(balancing.agent, "CartPole-v1", 27_001, seed=0, keep_best=2_500, checkpoint=path)
    resumed = sl.load(path).train(2_999)
    assert resumed.evaluations == balancing.evaluations
    for name, array in balancing.weights.items():
        assert (resumed.weights[name] == array).all()
        assert (resumed.policy.weights[name] == balancing.policy.weights[name]).all()


def test_a_policy_works_without_the_trainer(balancing, tmp_path):
    seen = np.random.default_rng(0).normal(0, 0.1, (200, 4)).astype(np.float32)
    policy = pickle.loads(pickle.dumps(balancing.latest_policy))
    policy.save(tmp_path / "weights.npz")
    units, weights = seen, np.load(tmp_path / "weights.npz")
    for layer in range(3):
        units = (np.maximum(units, 0) if layer else units) @ weights[f"{layer}.weight"]
        units += weights[f"{layer}.bias"]
    assert units.max(axis=1) == pytest.approx(list(map(balancing.value, seen)), abs=1e-3)
    assert policy.batch(seen).tolist() == list(map(policy, seen))
    assert (policy.batch(seen) == units.argmax(axis=1)).mean() > 0.98
    assert policy.batch(seen, [[0, 1]] * 200).all()


def pictures():
    """The action to take is the side on which a pixel is lit."""

    def answer(env, action):
        right = len(env.taken) > 1 and action == env.side
        env.side, image = env.np_random.integers(2), np.zeros((4, 4, 1), np.uint8)
        image[env.np_random.integers(4), 3 * env.side] = 255
        return image, float(right), False, False, {}

    return Scripted(answer, np.zeros((4, 4, 1), np.uint8), spaces.Box(0, 255, (4, 4, 1), np.uint8))


def test_images_get_a_convolutional_network_and_are_stored_as_bytes(tmp_path):
    agent = sl.DQN(learning_starts=100, batch_size=16, train_every=2, epsilon=0.5, buffer_size=999)
    learner = sl.train(agent, pictures(), 700, discount=0, seed=0, checkpoint=tmp_path / "file")
    assert learner._run.rule.replay.states.nbytes == 16_000
    images = 255 * np.eye(16, dtype=np.uint8)[[0, 3, 8, 15]].reshape(-1, 4, 4, 1)
    assert sl.load(tmp_path / "file").policy.batch(images).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("observation", "reward"), [(np.nan, 0), (0, np.nan)])
def test_nan_names_its_step_and_leaves_the_checkpoint(observation, reward, tmp_path):
    def answer(env, action):
        seen, paid = (observation, reward) if len(env.taken) == 77 else (0, 0)
        return np.full(3, seen, np.float32), paid, False, False, {}

    env = Scripted(answer, np.zeros(3, np.float32), BOX)
    with pytest.raises(sl.SterlingError, match=r"nan.* step 77\."):
        sl.train(sl.DQN(learning_starts=5), env, 99, checkpoint=tmp_path / "file")
    assert sl.load(tmp_path / "file").steps == 76


def test_diverging_weights_leave_the_last_checkpoint(tmp_path):
    agent = sl.DQN(function=sl.Network(8, optimizer="sgd", clip=None), step_size=1e3)
    learner = sl.train(agent, "CartPole-v1", 900, seed=0, checkpoint=tmp_path / "file")
    with pytest.raises(sl.Diverged, match=r"after 1,0\d\d steps.*step size"):
        learner.train(9_000, checkpoint=tmp_path / "file")
    assert sl.load(tmp_path / "file").steps == 900


def test_the_package_works_without_torch():
    program = (
        "import sys, gymnasium; sys.modules['torch'] = None; import sterling as sl;"
        "sl.Learner(sl.DQN(), gymnasium.spaces.Box(0, 1, (2,)), 2); print('built');"
        "sl.Learner(sl.DQN(), gymnasium.spaces.Box(0, 1, (9, 9, 3)), 2)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "built\n"
    assert "pip install '.[torch]'" in result.stderr


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.train(sl.DQN(buffer_size=1e13), "CartPole-v1", 1), "Lower buffer_size"),
        (
            lambda: sl.train(sl.DQN(function=sl.Network(1e6, 1e6)), "CartPole-v1", 1),
            "network needs",
        ),
        (lambda: sl.train(sl.DQN(), "Pendulum-v1", 1), "finite action space"),
        (lambda: sl.train(sl.DQN(step_size=sl.Visits()), "forest", 1), "per='step'"),
        (lambda: sl.train(sl.DQN(), gymnasium.make("CartPole-v1"), 1, keep_best=True), "an id"),
        (lambda: sl.train(sl.DQN(function=sl.Convolutional()), "CartPole-v1", 1), "images"),
        (lambda: sl.Learner(sl.DQN(function=sl.Network(torch.nn.Linear(9, 2))), BOX, 2), "'N', 3"),
        (lambda: sl.DQN(replay=False, n=3), "replay=True"),
        (lambda: sl.Network(0), "layer"),
        (lambda: sl.Network(8, optimizer="adamw"), "optimizer"),
        (lambda: sl.TD(function=sl.Network(), trace="true_online"), "not for a network"),
        (lambda: sl.GradientTD(function=sl.Network()), "not for a network"),
        (lambda: sl.LSTD(function=sl.Network()), "not for a network"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()
