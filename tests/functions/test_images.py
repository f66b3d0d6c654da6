"""Observations that mix images and vectors."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from saved_learners import FIXTURES

import sterling as sl
from sterling.functions.networks.normalization import FIXED
from sterling.spaces import Vector

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("interpreted")

PIXELS = spaces.Box(0, 255, (3, 4, 1), np.uint8)
LEVEL = spaces.Box(-np.inf, np.inf, (1,))


class Agree(gymnasium.Env):
    """Action 1 pays if just one of a lamp and a level is high, and otherwise action 0 does."""

    observation_space = spaces.Dict(lamp=PIXELS, level=LEVEL)
    action_space = spaces.Discrete(2)

    @staticmethod
    def shown(lamp, level):
        return {
            "lamp": np.full((3, 4, 1), 255 * lamp, np.uint8),
            "level": np.float32([900 + level]),
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = self.np_random.integers(2, size=2)
        return self.shown(*self.bits), {}

    def step(self, action):
        return self.shown(*self.bits), float(action == self.bits.sum() % 2), True, False, {}


CASES = [Agree.shown(lamp, level) for lamp in (0, 1) for level in (0, 1)]


def test_the_default_network_learns_what_depends_on_an_image_and_a_vector_together(tmp_path):
    agent = sl.DQN(learning_starts=40, batch_size=8, train_every=2, epsilon=1, buffer_size=200)
    learner = sl.train(agent, Agree, steps=200, seed=0, checkpoint=tmp_path / "saved")
    assert learner.weights["module.images.0.1.weight"].shape == (16, 1, 3, 3)
    assert sl.load(tmp_path / "saved").policy.batch(CASES).tolist() == [0, 1, 1, 0]


def test_each_image_has_a_branch_and_the_rest_is_standardized():
    depth = spaces.Box(0, 9, (2, 2, 2))
    states = Vector(spaces.Tuple([LEVEL, spaces.Dict(a=depth, b=PIXELS), spaces.Discrete(2)]))
    network = sl.Convolutional()
    assert network.input_groups(states).tolist() == [0, *[3] * 8, *[FIXED] * 12, 1, 2]
    architecture = network.architecture(states)
    assert len(architecture.module.images) == 2
    assert architecture.inputs.factor.tolist() == [1, *[1] * 8, *[1 / 255] * 12, 2, 2]
    assert set(sl.Convolutional(normalize=False).input_groups(states)) == {FIXED}


@pytest.mark.parametrize(
    ("other", "dtype"),
    [
        (spaces.Discrete(1_000), np.uint8),
        (spaces.MultiBinary(3), np.uint8),
        (LEVEL, np.float32),
        (spaces.Box(0, 1, (1,), np.float64), np.float64),
    ],
)
def test_a_buffer_takes_the_narrowest_type_that_loses_nothing(other, dtype):
    states = Vector(spaces.Dict(image=PIXELS, other=other))
    [sample] = states.encode_all(states.samples(1), "observation")
    assert states.storage(1).dtype == dtype
    assert (sample.astype(dtype) == sample).all()


def test_a_learner_of_format_1_keeps_its_perceptron(tmp_path):
    learner = sl.load(FIXTURES / "dqn-mixed-1.sterling", problem=Agree)
    as_released = [25.92738, 25.95614, 25.84659, 25.87535]
    assert [learner.value(case) for case in CASES] == pytest.approx(as_released, abs=1e-3)
    learner.train(10).save(tmp_path / "saved")
    assert sl.load(tmp_path / "saved").value(CASES[0]) == learner.value(CASES[0])
