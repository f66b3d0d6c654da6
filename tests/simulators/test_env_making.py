"""Envs that Sterling makes follow the registry and are closed. Tables and spaces may be unusual."""

import dataclasses
import functools
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import sterling as sl
from sterling.inputs.problems import source_maker, source_of
from sterling.simulators.classic_control import CLASSIC_CONTROL
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.env import EnvSource

pytestmark = pytest.mark.usefixtures("interpreted")


class Tracked(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, made):
        made().append(self)
        self.closings = 0
        self.P = {0: {action: [(1.0, 0, action, True)] for action in (0, 1)}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        assert not self.closings
        return 0, float(action), True, False, {}

    def close(self):
        self.closings += 1


@pytest.fixture
def made(monkeypatch):
    """The envs of the id Tracked-v0. No cycle is collected meanwhile, so that closing is prompt."""
    envs = []
    spec = gymnasium.envs.registration.EnvSpec("Tracked-v0", lambda: Tracked(lambda: envs))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    gc.disable()
    yield envs
    gc.enable()


def compare(problem):
    with ThreadPoolExecutor(1) as executor:
        sl.compare([sl.QLearning(), sl.A2C(envs=2)], problem, steps=4, seeds=2, executor=executor)


def refused(verb):
    def call(problem):
        with pytest.raises(sl.SterlingError):
            verb(problem)

    return call


VERBS = {
    "train": lambda env: sl.train(sl.A2C(envs=2), env, steps=10, seed=0).policy,
    "evaluate": lambda env: sl.evaluate("random", env, episodes=2, baseline=lambda _: 0),
    "collect": lambda env: sl.collect("random", env, episodes=2),
    "search": lambda env: sl.search(sl.MCTS(simulations=2), env),
    "compare": compare,
    "train, refused": refused(lambda env: sl.train(sl.SAC(), env, steps=2)),
    "evaluate, refused": refused(lambda env: sl.evaluate(lambda _: 7, env, episodes=2)),
    "search, refused": refused(lambda env: sl.search(sl.MCTS(), env, actions=[0])),
    "discretize, refused": refused(lambda env: sl.discretize(env)),
}


@pytest.mark.parametrize("problem", ["Tracked-v0", lambda: gymnasium.make("Tracked-v0")])
@pytest.mark.parametrize("verb", VERBS)
def test_each_env_that_a_verb_makes_is_closed_once(made, verb, problem):
    VERBS[verb](problem)
    assert {env.closings for env in made} == {1}


def test_the_env_behind_a_model_is_closed(made):
    sl.MDP.from_gymnasium("Tracked-v0")
    assert [env.closings for env in made] == [1]


def test_a_learners_envs_are_open_for_as_long_as_it_lives(made, tmp_path):
    sl.train(sl.QLearning(), "Tracked-v0", steps=2, checkpoint=tmp_path / "saved")
    learner = sl.load(tmp_path / "saved").train(2).train(2)
    assert [env.closings for env in made] == [1, 0]
    del learner
    assert [env.closings for env in made] == [1, 1]


def test_the_users_env_is_never_closed(made):
    env = gymnasium.make("Tracked-v0")
    for problem in (env, lambda: env, functools.partial(gymnasium.Wrapper, env)):
        sl.evaluate("random", problem, episodes=2)
        sl.collect("random", problem, episodes=2)
    sl.train(sl.A2C(), lambda: gymnasium.make("Tracked-v0") if not made else made[0], steps=2)
    kept = [Tracked(lambda: made)]
    sl.train(sl.A2C(), lambda: kept[0], steps=2)
    gc.collect(1)
    assert [env.closings for env in made] == [0, 0]


def test_an_env_that_fails_to_close_costs_no_result(caplog):
    class Stuck(Tracked):
        def close(self):
            raise OSError("stuck")

    assert sl.evaluate(lambda _: 1, lambda: Stuck(list), episodes=2).value == 1
    assert "could not be closed: OSError('stuck')" in caplog.text


@pytest.mark.parametrize("name", CLASSIC_CONTROL)
def test_a_twin_stands_only_for_the_registration_that_it_follows(name, monkeypatch):
    def source_with(**changes):
        monkeypatch.setitem(gymnasium.registry, name, dataclasses.replace(original, **changes))
        return source_of(name)

    original = gymnasium.spec(name)
    assert isinstance(source_with(), DynamicsSource)
    shorter = source_with(max_episode_steps=7)
    assert (type(shorter), shorter.time_limit) == (DynamicsSource, 7)
    wrapper = gymnasium.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=0.5)
    assert isinstance(source_with(additional_wrappers=(wrapper,)), EnvSource)
    assert isinstance(source_with(kwargs={"render_mode": None}), EnvSource)
    assert isinstance(source_with(entry_point=lambda **_: Tracked(list)), EnvSource)


def test_a_comparison_keeps_the_time_limit_that_a_twin_was_registered_with(monkeypatch, tmp_path):
    name = "MountainCar-v0"

    def run():
        with ThreadPoolExecutor(1) as executor:
            sl.compare(sl.Sarsa(), name, steps=4, seeds=2, executor=executor, out=tmp_path)

    with monkeypatch.context() as patch:
        patch.setattr(gymnasium.spec(name), "max_episode_steps", 3)
        sent_to_workers = pickle.dumps(source_maker(name, None))
        run()
    assert pickle.loads(sent_to_workers)().time_limit == 3
    with pytest.raises(sl.SterlingError, match="problem"):
        run()


@pytest.mark.filterwarnings("ignore:.*unversioned")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake"])
def test_a_model_follows_a_registration_that_is_changed_in_place(name, monkeypatch):
    assert len(source_of(name).states) == 16
    monkeypatch.setitem(gymnasium.spec("FrozenLake-v1").kwargs, "map_name", "8x8")
    assert len(source_of(name).states) == 64


class Mirrored(gymnasium.ObservationWrapper):
    """FrozenLake with its states numbered from the end."""

    def __init__(self, env):
        super().__init__(env)
        self.P = {
            15 - state: {a: [(p, 15 - s, r, end) for p, s, r, end in row[a]] for a in row}
            for state, row in env.unwrapped.P.items()
        }

    def observation(self, observation):
        return 15 - observation


def test_the_outermost_table_is_used_with_no_start_from_within():
    lake = gymnasium.make("FrozenLake-v1")
    mirrored = gymnasium.wrappers.TimeLimit(Mirrored(lake), 50)
    model = sl.MDP.from_gymnasium(mirrored)
    own = sl.MDP.from_gymnasium(lake)
    assert np.allclose(sl.solve(model).values, sl.solve(own).values[::-1], atol=1e-5)
    assert model.start[15] > 0
    with pytest.raises(sl.SterlingError, match="knows nothing of the wrapper ClipReward"):
        sl.MDP.from_gymnasium(gymnasium.wrappers.ClipReward(mirrored, 0, 0.5))


class Sentence(spaces.Space):
    def contains(self, x):
        return isinstance(x, str)


class Told(gymnasium.ObservationWrapper):
    observation_space = spaces.Dict(cell=spaces.Discrete(1), mission=Sentence())

    def observation(self, observation):
        return {"cell": observation, "mission": "go"}


def test_a_custom_entry_is_named_with_a_wrapper_that_works():
    env = Told(Tracked(list))
    advice = r"\['mission'\] is a Sentence.*gymnasium.wrappers.FilterObservation\(env, \['cell'\]\)"
    with pytest.raises(sl.SterlingError, match=advice):
        sl.train(sl.QLearning(), env, steps=2)
    filtered = gymnasium.wrappers.FilterObservation(env, ["cell"])
    assert sl.train(sl.QLearning(), filtered, steps=2).steps == 2


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (Sentence(), 2, "observation_space is a Sentence.*TransformObservation"),
        (2, spaces.Tuple([spaces.Discrete(2), Sentence()]), r"space\[1\] is.*TransformAction"),
        (
            spaces.Dict(a=spaces.Dict(b=spaces.Sequence(spaces.Discrete(2)))),
            2,
            r"\['a'\]\['b'\] is a Sequence",
        ),
    ],
)
def test_a_space_with_no_fixed_size_is_named(observations, actions, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.Learner(sl.QLearning(), observations, actions)
