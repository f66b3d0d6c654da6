"""Actions with several parts, each of which has its own softmax."""

import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import sterling as sl
from sterling.policies.distributions import SoftmaxByPart
from sterling.spaces import Parts
from sterling.spaces.part_masks import allowed_options
from sterling.spaces.parts import action_space_of, parts_of

pytestmark = pytest.mark.usefixtures("interpreted")

DIALS = spaces.MultiDiscrete([[6, 7], [5, 8]], start=[[-3, 0], [10, 1]])
BEST = np.array([[-1, 6], [10, 4]])
DIAL_MASK = tuple(
    tuple(np.int8(np.arange(count) % 3 != 1) for count in row) for row in DIALS.nvec.tolist()
)


class Dials(gymnasium.Env):
    """Each part that is right pays 1. A barred action fails the test."""

    observation_space = spaces.Discrete(1)

    def __init__(self, space=DIALS, mask=None):
        self.action_space = space
        self.mask = mask

    def reset(self, *, seed=None, options=None):
        return 0, {} if self.mask is None else {"action_mask": self.mask}

    def step(self, action):
        assert action in self.action_space
        assert self.mask is None or ((action - DIALS.start) % 3 != 1).all()
        reward = np.sum(action == BEST) if self.action_space == DIALS else 0
        return 0, float(reward), True, False, {}


def parts(space):
    actions = action_space_of(space, "actions")
    return parts_of(actions) or actions


def test_the_score_and_the_entropy_are_those_of_the_joint_softmax():
    actions = Parts([range(-1, 2), range(5, 7)], {"array": [2], "dtype": "int64"})
    distribution = SoftmaxByPart.over(actions)
    available = np.array([0, 2, 3, 4])
    pairs = list(itertools.product([0, 2], [3, 4]))

    def objective(outputs):
        joint = np.exp([outputs[i] + outputs[j] for i, j in pairs])
        joint /= joint.sum()
        return np.log(joint[pairs.index((2, 3))]), -joint @ np.log(joint)

    outputs = np.random.default_rng(0).normal(size=5)
    slopes = [
        np.subtract(objective(outputs + h), objective(outputs - h)) / 2e-6 for h in 1e-6 * np.eye(5)
    ]
    score, entropy = np.ones(5), np.zeros(5)
    log_probability = distribution.score(outputs, available, (np.array([1.0, 5.0]),), score)
    distribution.add_entropy_gradient(outputs, available, 1.0, entropy)
    assert log_probability == pytest.approx(objective(outputs)[0])
    assert np.column_stack([score, entropy]) == pytest.approx(np.array(slopes), abs=1e-6)


@pytest.mark.parametrize(
    "agent",
    [
        sl.PPO(rollout=8),
        sl.A2C(rollout=2),
        sl.A3C(rollout=8, threads=1),
        sl.Reinforce(),
        sl.ActorCritic(),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_each_part_is_learned_under_its_mask(agent):
    learner = sl.train(agent, lambda: Dials(mask=DIAL_MASK), steps=800, seed=0)
    assert learner.weights.shape == (1, DIALS.nvec.sum())
    assert np.array_equal(learner.policy.greedy()(0, DIAL_MASK), BEST)


def test_a_policy_is_used_in_every_way(tmp_path):
    def make():
        return Dials(mask=DIAL_MASK)

    learner = sl.train(sl.A2C(envs=2), make, steps=300, seed=0, keep_best=150)
    learner.save(tmp_path / "dials.sterling")
    live = sl.load(tmp_path / "dials.sterling", problem="live")
    assert sl.load(tmp_path / "dials.sterling", problem=make).train(20).steps == 320
    make().step(live.act(0, DIAL_MASK))

    policy = pickle.loads(pickle.dumps(learner.policy))
    each = policy.probabilities(0, DIAL_MASK)
    assert [len(own) for own in each] == [6, 7, 5, 8]
    assert [(own.sum(), own[1]) for own in each] == [(pytest.approx(1), 0)] * 4
    likeliest = [own.argmax() for own in each] + DIALS.start.ravel()
    batch = policy.greedy().batch([0, 0], [DIAL_MASK] * 2)
    assert np.array_equal(batch, [likeliest.reshape(2, 2)] * 2)

    mean = sum(own[best] for own, best in zip(each, (BEST - DIALS.start).flat, strict=True))
    assert sl.evaluate(policy, make, episodes=300, seed=0).value == pytest.approx(mean, abs=0.2)
    assert len(sl.collect(policy, make, steps=20, seed=0).to_frame().filter(like="action").T) == 4


def test_a_vector_env_has_a_mask_in_each_env():
    envs = gymnasium.vector.SyncVectorEnv([lambda: Dials(mask=DIAL_MASK), Dials])
    assert sl.train(sl.A2C(), envs, steps=100, seed=0).weights.shape == (1, 26)


MANY = spaces.MultiDiscrete([10] * 9, start=[-4] * 9, dtype=np.int8)
NESTED = spaces.Dict(a=spaces.Discrete(3, start=2), b=spaces.Tuple([spaces.MultiBinary((4, 5))]))
HALF = np.int8([1, 0] * 5)
FIXED = np.int8([[0, 1, 2, 2, 2]] * 4)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (MANY, (HALF,) * 9),
        (DIALS, DIAL_MASK),
        (spaces.MultiBinary((4, 5)), FIXED),
        (NESTED, {"a": None, "b": (FIXED,)}),
    ],
)
def test_a_mask_allows_what_gymnasium_samples(space, mask):
    actions = parts(space)
    space.seed(0)
    sampled = np.zeros(actions.options, bool)
    for _ in range(100):
        sampled[actions.options_of(actions.encode(space.sample(mask), "action"))] = True
    for form in (mask, sampled, actions.by_part(sampled)):
        assert np.array_equal(allowed_options(form, actions), sampled)
    learner = sl.Learner(sl.Reinforce(), 1, space, seed=0)
    action = learner.act(0, mask)
    assert action in space
    assert sampled[actions.options_of(actions.encode(action, "action"))].all()


def test_random_policies_and_functions_get_the_mask():
    class Even(Dials):
        def step(self, action):
            return 0, float((action % 2 == 0).sum()), True, False, {}

    def lowest(observation, mask):
        return np.array([own.argmax() - 4 for own in mask])

    env = Even(MANY, (1 - HALF,) * 9)
    for policy in ("random", lowest):
        assert sl.evaluate(policy, env, episodes=5, seed=0).value == 0
        assert not sl.collect(policy, env, steps=5, seed=0).to_frame()["reward"].any()
    with pytest.raises(sl.SterlingError, match="not available"):
        sl.collect(lambda _: np.zeros(9, int), env, steps=5)


def test_a_mask_that_cannot_be_obeyed_is_refused():
    learner = sl.Learner(sl.Reinforce(), 1, spaces.MultiDiscrete([40, 40]), seed=0)
    assert list(learner.act(0, np.arange(1_600) == 45)) == [1, 5]
    for mask, message in [
        (np.eye(40).ravel(), "bars combinations"),
        ((np.ones(40), np.zeros(40)), "allows no action"),
        ((np.ones(40),), "a mask for each part"),
        (np.ones(2), "a mask for each part"),
        ("all", "a mask for each part"),
    ]:
        for act in (learner.act, learner.policy):
            with pytest.raises(sl.SterlingError, match=message):
                act(0, mask)


@pytest.mark.parametrize("agent", [sl.QLearning(), sl.DQN(), sl.ActorCritic(critic="q")])
def test_agents_that_list_actions_name_the_size_and_the_fix(agent):
    with pytest.raises(sl.SterlingError, match=r"1,000,000,000 joint actions.*Use PPO"):
        sl.train(agent, Dials(MANY), steps=1)


def test_joint_actions_stay_labels_where_they_are_few_or_must_be_listed():
    small = sl.Learner(sl.PPO(), 1, spaces.MultiDiscrete([10] * 3))
    assert small.policy.probabilities(0) == pytest.approx(np.full(1_000, 1e-3))
    assert sl.Learner(sl.QLearning(), 1, DIALS).q.shape == (1, DIALS.nvec.prod())


def test_a_learner_that_was_saved_with_joint_actions_keeps_them(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sterling.spaces.parts.MOST_JOINT", 10_000)
        sl.train(sl.Reinforce(), Dials(), steps=2, seed=0).save(tmp_path / "joint")
    for problem in (None, Dials):
        assert sl.load(tmp_path / "joint", problem=problem).weights.shape == (1, DIALS.nvec.prod())
