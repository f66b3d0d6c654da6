"""A policy acts the same in onnxruntime, by the manual's NumPy recipe, and when it is loaded."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from envs import Scripted
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import sterling as sl
from sterling.cli.main import main
from sterling.compiled import Callbacks
from sterling.formats import archive
from sterling.functions.kinds import plain_basis
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.kinds import Neural
from sterling.functions.networks.recurrent import Recurrent
from sterling.functions.snapshots import LinearSnapshot, NetworkSnapshot
from sterling.policies.distributions import (
    Argmax,
    Gaussian,
    Softmax,
    SoftmaxByPart,
    SquashedGaussian,
)
from sterling.spaces import Labels, space_of
from sterling.spaces.parts import parts_of

pytestmark = pytest.mark.usefixtures("interpreted")

FIXTURES = Path(__file__).parents[1] / "fixtures"
MANUAL = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text("utf-8")
RECIPE = {"np": np}
exec(re.search(r"^def positions.*?(?=^assert)", MANUAL, re.M | re.S)[0], RECIPE)

PLANE = spaces.Box(np.float32([-1, 10]), np.float32([3, 20]))
FAR = spaces.Box(1e9 - 1, 1e9 + 1, (3,), np.float64)
THREE = spaces.Discrete(3, start=-1)
TORQUES = spaces.Box(np.float32([[-2, 5]]), np.float32([[2, 105]]))
MIXED = spaces.Dict(
    goal=spaces.Discrete(3, start=4),
    arm=spaces.Tuple([PLANE, spaces.MultiDiscrete([2, 3], start=[1, -1])]),
    lit=spaces.MultiBinary(2),
)


def random_policy(function, observations, actions, distribution=Argmax, width=None):
    """Its weights are all far from 0, as those of a short training are not."""
    rng = np.random.default_rng(0)
    states, actions = space_of(observations, "states"), space_of(actions, "actions")
    if distribution is SoftmaxByPart:
        actions = parts_of(actions)
        width, distribution = actions.options, SoftmaxByPart.over(actions)
    elif isinstance(actions, Labels):
        width = len(actions)
        distribution = Argmax(0) if distribution is Argmax else Softmax(np.zeros(width))
    else:
        distribution = distribution.over(actions, 0.5 if width > actions.size else 0.0)
    if isinstance(function, Neural):
        architecture = function.architecture(states)
        if function.memory:
            architecture = Recurrent(architecture, function.memory)
        body, head = architecture.initial(width, 1.0, rng)
        weights = np.concatenate([body, head.ravel()])
        weights = np.float32(weights + rng.normal(0, 0.02, len(weights)))
        snapshot = NetworkSnapshot(architecture, weights, head.shape)
    else:
        callbacks = Callbacks()
        basis = plain_basis(states) if function is None else function.basis(states, callbacks)
        weights = rng.normal(size=(basis.size, width))
        snapshot = LinearSnapshot(basis.encoding, weights, callbacks)
    kind = sl.RecurrentPolicy if snapshot.memory_size else sl.LearnedPolicy
    return kind(snapshot, distribution, states, actions)


def samples(space, count=20):
    space.seed(0)
    return [space.sample() for _ in range(count)]


def named(name, batch):
    """A batch of Gymnasium's, under the names that the manual gives its entries."""
    if isinstance(batch, np.ndarray):
        return {name: batch}
    if isinstance(batch, tuple) and all(np.ndim(one) == 1 for one in batch):
        return {name: np.column_stack(batch)}
    items = batch.items() if isinstance(batch, dict) else enumerate(batch)
    return {k: v for key, inner in items for k, v in named(f"{name}.{key}", inner).items()}


def batch_of(name, space, values):
    return named(name, concatenate(space, values, create_empty_array(space, len(values))))


def run(policy, path, inputs):
    policy.export(path / "policy.onnx", masks="mask" in inputs)
    onnx.checker.check_model(path / "policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession(path / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    assert names[0].startswith("action")
    return dict(zip(names, session.run(None, inputs), strict=True))


def check_all_forms(policy, observations, actions, path, function=None):
    seen = samples(observations)
    greedy = [policy.greedy()(one) for one in seen]
    assert len(set(map(str, greedy))) > 1
    outputs = run(policy, path, batch_of("observation", observations, seen))
    for name, expected in batch_of("action", actions, greedy).items():
        assert (outputs[name].dtype, outputs[name].shape) == (expected.dtype, expected.shape)
        assert outputs[name] == pytest.approx(expected, abs=1e-3)
    if "probabilities" in outputs:
        expected = np.array([np.hstack(policy.probabilities(one)) for one in seen])
        assert outputs["probabilities"] == pytest.approx(expected, abs=1e-5)
    if "values" in outputs:
        expected = policy.snapshot.table(policy.states.encode_all(seen, "state"))
        assert outputs["values"] == pytest.approx(expected, abs=1e-4)

    policy.save(path / "policy.npz")
    loaded = sl.load(path / "policy.npz", function=function)
    assert repr(loaded) == repr(policy)
    policy.rng, loaded.rng = np.random.default_rng(1), np.random.default_rng(1)
    assert [str(loaded(one)) for one in seen] == [str(policy(one)) for one in seen]

    arrays = dict(np.load(path / "policy.npz"))
    weights = policy.weights
    for name, array in (weights if isinstance(weights, dict) else {"weights": weights}).items():
        assert np.array_equal(arrays[name], array)
    if function is None:
        is_finite = isinstance(policy.states, Labels)
        rows = [one if is_finite else spaces.flatten(observations, one) for one in seen]
        found = RECIPE["greedy_actions"](arrays, np.array(rows))
        flat = [
            policy.actions[policy.actions.find(a)] if "actions" in arrays else a for a in greedy
        ]
        assert found.ravel() == pytest.approx(np.ravel(flat), abs=1e-3)
    return outputs


FUNCTIONS = {
    "relu": (sl.Network(8, 5), PLANE),
    "tanh, far from 0": (sl.Network(8, activation="tanh"), FAR),
    "no hidden layer": (sl.Network(hidden=()), FAR),
    "one-hot": (sl.Network(8), spaces.Discrete(9, start=-4)),
    "one-hot groups": (sl.Network(8), spaces.Tuple([THREE, spaces.Discrete(4, start=2)])),
    "a Dict": (sl.Network(8), MIXED),
    "table": (sl.Table(), spaces.MultiDiscrete([[2, 3]], start=[[5, -1]])),
    "listed": (sl.Linear(lambda state: [1, state, 0, np.cos(state)]), spaces.Discrete(9, start=-4)),
    "affine": (None, spaces.Box(-5, 5, (2, 2))),
    "tiles": (sl.Linear(sl.Tiles(4, [3, 5], low=[0, 12], high=[2, 18])), PLANE),
    "tiles, far from 0": (sl.Linear(sl.Tiles(3, 4)), FAR),
    "hashed tiles": (sl.Linear(sl.Tiles(3, 100)), FAR),
    "groups": (sl.Linear(sl.Aggregate(4)), PLANE),
    "grid": (sl.Linear(sl.Grid([3, 4], low=[0, 12], high=[2, 18])), PLANE),
    "cosines": (sl.Linear(sl.Fourier(2)), PLANE),
    "monomials": (sl.Linear(sl.Polynomial(3)), FAR),
    "gaussians": (sl.Linear(sl.RadialBasis([3, 4])), PLANE),
    "images alone": (sl.Convolutional(), spaces.Tuple([spaces.Box(-9, 9, (2, 3, 3))] * 2)),
    "small images": (sl.Convolutional(), spaces.Box(-9, 9, (2, 5, 6))),
    "large images": (sl.Convolutional(), spaces.Box(0, 255, (36, 45, 1), np.uint8)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_kind_of_function(name, tmp_path):
    function, observations = FUNCTIONS[name]
    actions = spaces.Discrete(2 if name == "hashed tiles" else 7, start=-1)
    check_all_forms(random_policy(function, observations, actions), observations, actions, tmp_path)


@pytest.mark.parametrize(
    "actions",
    [
        THREE,
        spaces.Tuple([THREE, THREE]),
        spaces.Box(1, 2, (2, 1), np.int16),
        spaces.Dict(gear=THREE, lights=spaces.MultiBinary(2)),
    ],
    ids=str,
)
def test_a_softmax_over_each_kind_of_finite_action(actions, tmp_path):
    check_all_forms(random_policy(sl.Network(8), FAR, actions, Softmax), FAR, actions, tmp_path)


@pytest.mark.parametrize(
    "actions", [spaces.MultiDiscrete([[9, 30, 4]], start=[[-4, 0, 7]]), spaces.MultiBinary(11)]
)
def test_a_softmax_for_each_part(actions, tmp_path):
    policy = random_policy(sl.Network(8), FAR, actions, SoftmaxByPart)
    check_all_forms(policy, FAR, actions, tmp_path)
    check_all_forms(policy.greedy(), FAR, actions, tmp_path)
    seen = np.array(samples(FAR))
    masks = np.random.default_rng(0).random((len(seen), policy.actions.options)) < 0.5
    masks[:, policy.actions.offsets[:-1]] = True
    outputs = run(policy, tmp_path, {"observation": seen, "mask": masks})
    assert (outputs["action"] == policy.greedy().batch(seen, masks)).all()
    expected = np.array([np.hstack(row) for row in map(policy.probabilities, seen, masks)])
    assert outputs["probabilities"] == pytest.approx(expected, abs=1e-6)
    masks[3, : policy.actions.offsets[1]] = False
    with pytest.raises(Exception, match="allows no action"):
        run(policy, tmp_path, {"observation": seen, "mask": masks})


@pytest.mark.parametrize("kind", [Gaussian, SquashedGaussian])
@pytest.mark.parametrize("width", [2, 4])
def test_continuous_actions_are_scaled_and_bounded(kind, width, tmp_path):
    policy = random_policy(sl.Linear(sl.Fourier(1)), PLANE, TORQUES, kind, width)
    found = check_all_forms(policy, PLANE, TORQUES, tmp_path)
    outputs = policy.snapshot.table(np.array(samples(PLANE), float))
    own = policy.distribution
    stds = [
        [own.sigma(own.squashed(row, i)) if kind is Gaussian else own.sigma(row, i) for i in (0, 1)]
        for row in outputs
    ]
    assert found["mean"][:, 0] == pytest.approx(outputs[:, :2])
    assert found["std"][:, 0] == pytest.approx(np.array(stds))


def drifting(observations, actions):
    def answer(env, action):
        reward = -abs(np.sum(action) - env.seen.sum() % 3)
        env.seen = observations.sample()
        return env.seen, float(reward), env.age == 10, False, {}

    env = Scripted(answer, samples(observations)[0], observations, actions)
    env.seen = env.first
    return env


QUICK = {"learning_starts": 30, "batch_size": 4, "buffer_size": 100}


@pytest.mark.parametrize(
    ("agent", "actions"),
    [
        (sl.DQN(function=sl.Network(8), dueling=True, step_size=0.01, **QUICK), THREE),
        (sl.SAC(function=sl.Network(8), **QUICK), TORQUES),
        (sl.TD3(function=sl.Network(8), **QUICK), TORQUES),
    ],
    ids=["DQN", "SAC", "TD3"],
)
def test_a_trained_network_keeps_the_digits_of_observations_far_from_0(agent, actions, tmp_path):
    policy = sl.train(agent, drifting(FAR, actions), steps=60, seed=0).policy
    assert isinstance(policy.snapshot.architecture.inputs, Scaled)
    check_all_forms(policy, FAR, actions, tmp_path)


def test_an_action_with_several_outputs_is_worth_their_mean(tmp_path):
    task = sl.Learner(sl.DQN(), PLANE, THREE, seed=0)._run.task
    network = task.batch(sl.Network(hidden=(), low=-1, high=1), 6, 1, 0.1, 0.0).grouped(2)
    network.scratch_head[:] = head = np.random.default_rng(0).normal(size=(3, 6))
    policy = sl.LearnedPolicy(task.snapshot(network), Argmax(0), task.states, task.actions)
    seen = np.array(samples(PLANE))
    means = (seen @ head[:-1] + head[-1]).reshape(-1, 3, 2).mean(axis=2)
    assert run(policy, tmp_path, {"observation": seen})["values"] == pytest.approx(means, abs=1e-4)


def module(statistics):
    torch.manual_seed(0)
    layers = torch.nn.Linear(2, 6), torch.nn.BatchNorm1d(6), torch.nn.Dropout(), torch.nn.GELU()
    layers[0].bias.requires_grad_(False)
    layers[1].running_mean.fill_(statistics)
    return sl.Network(torch.nn.Sequential(*layers))


def test_a_module_has_its_weights_and_buffers_from_the_file(tmp_path):
    observations = spaces.Box(-5, 5, (2,))
    policy = random_policy(module(0.5), observations, THREE)
    check_all_forms(policy, observations, THREE, tmp_path, function=module(0.0))
    with pytest.raises(sl.SterlingError, match=r"function=Network\(module\)"):
        sl.load(tmp_path / "policy.npz")
    with pytest.raises(sl.SterlingError, match="not trained with this function"):
        sl.load(tmp_path / "policy.npz", function=sl.Network(torch.nn.Linear(2, 6)))


def test_images_among_other_entries(tmp_path):
    first = spaces.Box(0, 255, (1, 4, 3), np.uint8)
    observations = spaces.Dict(first=first, last=spaces.Box(-3, 3, (3, 4, 2)), place=PLANE)
    policy = random_policy(sl.Convolutional(), observations, THREE)
    check_all_forms(policy, observations, THREE, tmp_path)


@pytest.mark.parametrize("place", [PLANE, THREE])
@pytest.mark.parametrize(
    ("actions", "masks"),
    [
        (THREE, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        (spaces.MultiDiscrete([2, 3]), [[1, 0, 0, 0, 1], [0, 1, 1, 0, 0], [0, 1, 0, 1, 0]]),
    ],
)
def test_the_mask_in_an_observation_is_obeyed(place, actions, masks, tmp_path):
    observations = spaces.Dict(action_mask=spaces.MultiBinary(len(masks[0])), place=place)
    policy = random_policy(sl.Network(4), observations, actions)
    seen = [{"action_mask": np.int8(mask), "place": samples(place)[0]} for mask in masks]
    outputs = run(policy, tmp_path, batch_of("observation", observations, seen))
    only_choices = [-1, 0, 1] if actions is THREE else [[0, 2], [1, 0], [1, 1]]
    assert outputs["action"].tolist() == only_choices


@pytest.mark.parametrize(
    ("function", "observations", "actions"),
    [
        (sl.Network(8, 5, memory=4), FAR, THREE),
        (sl.Network(hidden=(), memory=4), FAR, TORQUES),
        (sl.Network(8, activation="tanh", memory=4), THREE, TORQUES),
        (sl.Convolutional(memory=4), spaces.Box(-1, 1, (2, 3, 3)), TORQUES),
        (sl.Network(torch.nn.PReLU(), memory=4), spaces.Box(-1, 1, (2,)), TORQUES),
    ],
)
def test_memory_is_carried_through_an_episode(function, observations, actions, tmp_path):
    kind = Softmax if actions is THREE else Gaussian
    policy = random_policy(function, observations, actions, kind, 2)
    policy.export(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    policy.save(tmp_path / "policy.npz")
    arrays = dict(np.load(tmp_path / "policy.npz"))
    own_code = function if arrays["function"] == "module" else None
    loaded = sl.load(tmp_path / "policy.npz", function=own_code)
    assert repr(loaded) == repr(policy)

    memory, in_onnx, in_loaded, in_recipe = np.zeros((4, 5, 4), np.float32)
    for seen in np.split(np.array(samples(observations)), 4):
        expected = policy.greedy().batch(seen, memory=memory)
        action, *_, in_onnx = session.run(None, {"observation": seen, "memory": in_onnx})
        assert action == pytest.approx(expected, abs=1e-3)
        assert in_onnx == pytest.approx(memory, abs=1e-5)
        assert np.array_equal(loaded.greedy().batch(seen, memory=in_loaded), expected)
        assert np.array_equal(in_loaded, memory)
        if own_code is None:
            action = RECIPE["greedy_actions"](arrays, seen, in_recipe)
            assert action.ravel() == pytest.approx(expected.ravel(), abs=1e-3)
            assert in_recipe == pytest.approx(memory, abs=1e-5)


class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_code_that_onnx_cannot_hold_is_refused_and_leaves_the_old_file(tmp_path):
    path = tmp_path / "policy.onnx"
    path.write_bytes(b"old")
    with pytest.raises(sl.SterlingError, match="must not branch"):
        random_policy(sl.Network(Branching()), PLANE, THREE).export(path)
    function = sl.Linear(lambda x: [1, x[0], x[0] * x[1]])
    policy = random_policy(function, PLANE, THREE)
    with pytest.raises(sl.SterlingError, match="features are a Python function"):
        policy.export(path)
    with pytest.raises(sl.SterlingError, match=r"policy\.at\(step\)"):
        sl.solve("forest", horizon=3).policy.export(path)
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"old"]

    policy.save(tmp_path / "policy.npz")
    with pytest.raises(sl.SterlingError, match=r"function=Linear\(features\)"):
        sl.load(tmp_path / "policy.npz")
    loaded = sl.load(tmp_path / "policy.npz", function=function)
    assert (loaded.batch(samples(PLANE)) == policy.batch(samples(PLANE))).all()


@pytest.mark.parametrize("kind", [Argmax, Softmax])
def test_masks(kind, tmp_path):
    policy = random_policy(sl.Network(8), PLANE, THREE, kind)
    seen = np.array(samples(PLANE, 21))
    masks = np.unpackbits(np.uint8(np.arange(21) % 7 + 1)[:, None], axis=1)[:, -3:] == 1
    outputs = run(policy, tmp_path, {"observation": seen, "mask": masks})
    assert (outputs["action"] == policy.greedy().batch(seen, masks)).all()
    if kind is Softmax:
        expected = np.array(list(map(policy.probabilities, seen, masks)))
        assert outputs["probabilities"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "states",
    [
        range(10, 22, 3),
        ["new", "worn", "früh", "broken"],
        [7, -2, 2**40, 0],
        [0.5, 0.1, -3.0, 1e-30],
        [(3, 1), (0, 2**60), (3, -(2**60)), (0, 1)],
        [("low", 1), ("low", 2), ("high", 2), ("high", 1)],
    ],
    ids=str,
)
@pytest.mark.parametrize("is_greedy", [False, True])
def test_a_table_of_any_labels_with_and_without_masks(states, is_greedy, tmp_path):
    rows = np.array([[0.2, 0.5, 0.3], [1, 0, 0], [0, 0.25, 0.75], [0.4, 0.4, 0.2]])
    policy = sl.Policy.stochastic(Labels(states), Labels(["wait", "fix", "sell"]), rows)
    policy = policy.greedy() if is_greedy else policy
    policy.save(tmp_path / "policy.npz")
    loaded = sl.load(tmp_path / "policy.npz")
    seen = np.array(states)
    likeliest = ["fix", "wait", "sell", "wait"]
    assert run(policy, tmp_path, {"observation": seen})["action"].tolist() == likeliest
    assert RECIPE["greedy_actions"](np.load(tmp_path / "policy.npz"), seen).tolist() == likeliest
    for mask in [1, 0, 1], [0, 1, 1]:
        outputs = run(policy, tmp_path, {"observation": seen, "mask": np.bool_([mask] * 4)})
        assert outputs["action"].tolist() == [policy.greedy()(state, mask) for state in states]
        expected = np.array([policy.probabilities(state, mask) for state in states])
        assert outputs["probabilities"] == pytest.approx(expected)
        assert np.array_equal([loaded.probabilities(state, mask) for state in states], expected)


def test_a_solution_keeps_its_value_and_never_overwrites_its_model(tmp_path):
    sl.problems.student().save(tmp_path / "model.npz")
    solution = sl.solve(sl.read_model(tmp_path / "model.npz"))
    solution.policy.save(tmp_path / "policy.npz")
    assert sl.evaluate(tmp_path / "policy.npz", "student").value == pytest.approx(6)
    with pytest.raises(sl.SterlingError, match="is an input"):
        solution.policy.save(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("observations", "inputs", "complaint"),
    [
        (THREE, {"observation": np.array([0, -2])}, "outside its space"),
        (THREE, {"observation": np.array([2, 0])}, "outside its space"),
        (["a", "b"], {"observation": np.array(["a", "c"])}, "outside its space"),
        (PLANE, {"observation": np.float32([[0, np.nan]])}, "not finite"),
        (THREE, {"observation": np.array([0]), "mask": np.bool_([[0, 0, 0]])}, "allows no action"),
    ],
)
def test_the_runtime_refuses_what_the_policy_would(observations, inputs, complaint, tmp_path):
    with pytest.raises(Exception, match=complaint):
        run(random_policy(sl.Network(4), observations, THREE), tmp_path, inputs)


def test_mistaken_calls_are_explained(tmp_path):
    policy = random_policy(sl.Network(4), PLANE, TORQUES, Gaussian, 2)
    policy.save(saved := tmp_path / "policy.npz")
    policy.export(tmp_path / "policy.onnx")
    for call, complaint in [
        (lambda: policy.export(tmp_path / "a.npz"), r"ends in \.onnx"),
        (lambda: policy.save(tmp_path / "a.onnx"), "with export"),
        (lambda: policy.export(tmp_path / "a.onnx", masks=True), "for finite actions"),
        (lambda: sl.load(FIXTURES / "sarsa-2.sterling").save(tmp_path / "a.onnx"), "policy.export"),
        (lambda: sl.load(tmp_path / "policy.onnx"), "does not read it"),
        (lambda: sl.load(saved, function=sl.Network(4)), "Leave out function"),
        (lambda: sl.load(saved, agent=sl.PPO()), "only for a learner"),
        (lambda: sl.load(FIXTURES / "sarsa-2.sterling", function=sl.Linear()), "only for one"),
        (lambda: sl.read_model(saved), "holds a policy"),
    ]:
        with pytest.raises(sl.SterlingError, match=complaint):
            call()


def test_a_file_of_each_format():
    """The actions were recorded when the file was saved."""
    expected = json.loads((FIXTURES / "policy-1.json").read_text())
    actions = sl.load(FIXTURES / "policy-1.npz").greedy().batch(expected["observations"])
    assert actions == pytest.approx(np.array(expected["actions"]), abs=1e-5)
    assert archive.FORMATS["policy"] == 1


@pytest.mark.parametrize("name", ["weights", "0.weight", "head.weight"])
def test_weights_alone_are_explained(name, tmp_path):
    np.savez(tmp_path / "old.npz", **{name: np.zeros((4, 2))})
    with pytest.raises(sl.SterlingError, match=r"only a policy's weights.*numpy\.load"):
        sl.evaluate(tmp_path / "old.npz", "CartPole-v1")


@pytest.mark.parametrize("name", ["relu", "listed", "tiles", "grid", "cosines"])
def test_arrays_that_do_not_fit_together_are_refused(name, tmp_path):
    path = tmp_path / "policy.npz"
    policy = random_policy(*FUNCTIONS[name], THREE)
    policy.save(path)
    arrays = archive.read_arrays(path)
    header = archive.unpack(path, "policy", arrays)
    for key in set(policy.description().arrays) - {"0.weight", "0.bias"}:
        edited = arrays | {key: arrays[key][..., :-1] if arrays[key].ndim else np.array(99)}
        archive.write_archive(path, "policy", header, edited)
        with pytest.raises(sl.SterlingError, match="damaged"):
            sl.load(path)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    def status(line):
        monkeypatch.setattr(sys, "argv", ["sterling", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    monkeypatch.chdir(tmp_path)
    assert status("train sarsa MountainCar-v0 --steps 50 --save car --out trained.onnx") == 0
    assert status("export car car.npz") == 0
    assert status("export car.npz car.onnx") == 0
    assert Path("car.onnx").read_bytes() == Path("trained.onnx").read_bytes()
    assert status("export car masked.onnx --masks") == 0
    assert [one.name for one in onnx.load("masked.onnx").graph.input] == ["observation", "mask"]
    assert status("export car.npz car.npz") == 2
    assert status("export car other.npz --masks") == 2
    assert "--masks is for an .onnx file" in capsys.readouterr().err
