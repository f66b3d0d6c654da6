"""An env's mask is obeyed in each of its usual forms, by every verb."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import sterling as sl
from sterling.policies.fixed import allowed_by
from sterling.spaces import space_of

pytestmark = pytest.mark.usefixtures("interpreted")

FORMS = ["info", "method", "wrapped method", "observation", "parts", "flat parts"]


class Doors(gymnasium.Env):
    """Three rooms in a row. In room r, door r is barred, and to take it fails the test."""

    def __init__(self, form, as_vector=False):
        self.form, self.as_vector = form, as_vector
        self.observation_space = spaces.Box(0, 3, (1,)) if as_vector else spaces.Discrete(4)
        if form == "observation":
            self.observation_space = spaces.Dict(
                room=self.observation_space, action_mask=spaces.MultiBinary(3)
            )
        self.action_space = spaces.MultiDiscrete([2, 3]) if "parts" in form else spaces.Discrete(3)

    def mask(self):
        return np.int8(np.arange(3) != self.room)

    def shown(self):
        room = np.float32([self.room]) if self.as_vector else self.room
        if self.form == "observation":
            return {"room": room, "action_mask": self.mask()}, {}
        masks = {"info": self.mask(), "parts": (np.ones(2, np.int8), self.mask())}
        return room, {"action_mask": masks[self.form]} if self.form in masks else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 0
        return self.shown()

    def step(self, action):
        door = np.ravel(action)[-1]
        if door == self.room:
            pytest.fail(f"The barred door {door} was taken.")
        self.room += 1
        observation, info = self.shown()
        return observation, -1.0, self.room == 3, False, info


class DoorsWithMethod(Doors):
    def action_masks(self):
        return [True, True, *self.mask()] if self.form == "flat parts" else self.mask() > 0


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return self.unwrapped.mask()


def doors(form, as_vector=False):
    if form in ("method", "flat parts"):
        return gymnasium.Wrapper(DoorsWithMethod(form, as_vector))
    env = Doors(form, as_vector)
    return gymnasium.Wrapper(Masker(env)) if form == "wrapped method" else env


@pytest.mark.parametrize("form", FORMS)
def test_no_verb_takes_a_barred_action(form):
    learner = sl.train(sl.QLearning(), doors(form), steps=60, seed=0)
    for policy in ("random", learner.policy, sl.MCTS(simulations=4)):
        assert sl.evaluate(policy, doors(form), episodes=3, seed=0).value == -3
        assert len(sl.collect(policy, doors(form), episodes=3, seed=0)) == 9
    choice = sl.search(sl.MCTS(simulations=10), lambda: doors(form), seed=0)
    assert np.isinf(choice.q).sum() == len(choice.q) // 3


@pytest.mark.parametrize("form", ["method", "observation"])
def test_a_search_finds_the_mask_of_an_env_that_is_under_way(form):
    env = doors(form)
    env.reset(seed=0)
    observation, *_ = env.step(2)
    choice = sl.search(sl.MCTS(simulations=10), env, observation, seed=0, mask=[0, 1, 1])
    assert np.isinf(choice.q).tolist() == [True, True, False]


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("form", ["info", "wrapped method", "observation", "parts"])
def test_a_vector_env_has_its_own_masks_and_its_own_autoreset_mode(form, mode, as_list):
    envs = SyncVectorEnv([lambda: doors(form)] * 2, autoreset_mode=mode)
    other_mode = next(other for other in AutoresetMode if other is not mode)
    SyncVectorEnv([lambda: doors(form)], autoreset_mode=other_mode)  # It overwrites the metadata.
    if as_list:
        envs = gymnasium.wrappers.vector.DictInfoToList(envs)
    learner = sl.train(sl.A2C(), envs, steps=30, seed=0)
    assert set(learner.lengths) == {3}


@pytest.mark.parametrize("as_vector", [False, True])
@pytest.mark.parametrize("agent", [sl.QLearning(), sl.A2C(function=sl.Network(4))])
def test_a_policy_obeys_the_mask_in_an_observation_that_it_never_met(agent, as_vector):
    policy = sl.train(agent, doors("observation", as_vector), steps=10, seed=0).policy
    room = np.float32([0]) if as_vector else 0
    observations = [{"room": room, "action_mask": mask} for mask in np.eye(3, dtype=np.int8)]
    assert list(map(policy, observations)) == [0, 1, 2]
    assert policy.batch(observations).tolist() == [0, 1, 2]
    assert policy.probabilities(observations[2]).tolist() == [0, 0, 1]
    assert policy({"room": room, "action_mask": np.int8([0, 1, 1])}, mask=[1, 0, 1]) == 2


A, B = np.int8([1, 0]), np.int8([0, 1, 1])


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), (A, B)),
        (spaces.MultiDiscrete([2, 2]), (A, A[::-1])),
        (spaces.MultiDiscrete([[2, 3], [3, 2]]), ((A, B), (B, A))),
        (spaces.MultiBinary(3), np.int8([0, 2, 1])),
        (spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([3, 2])]), (None, (B, A))),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)), {"b": B, "a": A}),
    ],
)
def test_a_mask_for_each_part_allows_what_gymnasium_samples(space, mask):
    actions = space_of(space, "action_space")
    space.seed(0)
    sampled = {actions.find(space.sample(mask)) for _ in range(50)}
    assert set(np.flatnonzero(allowed_by(mask, actions))) == sampled
    assert allowed_by([mask, mask], actions, 2).sum() == 2 * len(sampled)


def test_a_method_gives_the_parts_end_to_end_even_if_the_combinations_are_as_many():
    class Switches(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([2, 2])

        def action_masks(self):
            return np.array([False, True, True, True])

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float(2 * action[0] + action[1]), True, False, {}

    assert set(sl.evaluate("random", Switches, episodes=30, seed=0).returns) == {2, 3}


@pytest.mark.parametrize("form", ["method", "observation"])
def test_masks_are_obeyed_where_each_part_has_a_distribution(form):
    class Dials(gymnasium.Env):
        """Each dial may only show the number of steps so far."""

        action_space = spaces.MultiDiscrete([4] * 12)
        observation_space = spaces.Box(0, 3, (1,))
        if form == "observation":
            observation_space = spaces.Dict(
                age=observation_space, action_mask=spaces.MultiBinary(48)
            )

        def action_masks(self):
            return self.mask() if form == "method" else None

        def mask(self):
            return np.tile(np.int8(np.arange(4) == self.age), 12)

        def shown(self):
            age = np.float32([self.age])
            return {"age": age, "action_mask": self.mask()} if form == "observation" else age

        def reset(self, *, seed=None, options=None):
            self.age = 0
            return self.shown(), {}

        def step(self, action):
            assert set(action) == {self.age}
            self.age += 1
            return self.shown(), 1.0, self.age == 3, False, {}

    for problem in (Dials, SyncVectorEnv([Dials] * 2)):
        policy = sl.train(sl.A2C(function=sl.Network(2)), problem, steps=12, seed=0).policy
    for followed in (policy, "random"):
        assert sl.evaluate(followed, Dials, episodes=2, seed=0).value == 3
        assert len(sl.collect(followed, Dials, episodes=2, seed=0)) == 6
    if form == "observation":
        first, _ = Dials().reset()
        assert not policy(first).any()
        assert not policy.batch([first, first]).any()


def test_a_mask_that_does_not_fit_is_refused():
    class Wrong(Masker):
        def action_masks(self):
            return (A, A)

    with pytest.raises(sl.SterlingError, match=r"action_masks\(\) does not fit.* sizes 2, 3"):
        sl.evaluate("random", Wrong(Doors("flat parts")), episodes=2)
    with pytest.raises(sl.SterlingError, match=r"env 1 has no action_masks\(\)"):
        sl.train(sl.A2C(), SyncVectorEnv([lambda: doors("method"), lambda: doors("info")]), steps=5)
