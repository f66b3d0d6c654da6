"""The compiled twins against Gymnasium, and simulators that users write."""

from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import blackjack

import sterling as sl
from sterling.simulators.classic_control import CLASSIC_CONTROL


def seen(twin, state):
    if twin.state_size is None:
        return state
    out = np.zeros(3 if twin.name != "Acrobot-v1" else 6)
    twin.dynamics.observe(state, out)
    return out


@pytest.mark.parametrize("name", CLASSIC_CONTROL)
def test_twins_keep_the_contract(name):
    sl.check_simulator(CLASSIC_CONTROL[name]())


@pytest.mark.parametrize("name", sorted(set(CLASSIC_CONTROL) - {"Blackjack-v1"}))
def test_twins_step_as_gymnasium_does(name):
    twin, env, rng = (
        CLASSIC_CONTROL[name](),
        gymnasium.make(name).unwrapped,
        np.random.default_rng(0),
    )
    env.action_space.seed(0)
    ends = 0
    for episode in range(30):
        env.reset(seed=episode)
        twin.dynamics.start(state := np.zeros(len(env.state)), np.random.default_rng(episode))
        assert state == pytest.approx(np.array(env.state), abs=1e-7)
        for _ in range(300):
            # Pushing along the motion reaches the walls, the speed limits and the goals.
            action = env.action_space.sample()
            if name in ("Acrobot-v1", "MountainCar-v0") and episode % 2:
                action = 2 * int(state[-1] > 0)
            state = np.array(env.state, float)
            reward, terminated = twin.dynamics.sample(state.copy(), 1.0 * action, state, rng)
            observation, *outcome, _, _ = env.step(action)
            assert seen(twin, state) == pytest.approx(observation, abs=2e-6)
            assert [reward, terminated] == pytest.approx(outcome, abs=1e-6)
            if terminated:
                ends += 1
                break
    assert ends or name == "Pendulum-v1"


def test_blackjack_plays_the_same_cards_alike(monkeypatch):
    twin, env, rng = (
        CLASSIC_CONTROL["Blackjack-v1"](),
        gymnasium.make("Blackjack-v1"),
        np.random.default_rng(0),
    )
    ours, theirs = [], []
    monkeypatch.setattr(blackjack, "draw_card", lambda _: blackjack.deck[theirs.pop(0)])

    class Deck:
        def random(self):
            return (ours.pop(0) + 0.5) / 13

    for _ in range(5_000):
        ours[:] = theirs[:] = rng.integers(13, size=40).tolist()
        hidden = ours.pop(1)  # The twin draws the dealer's second card when the player sticks.
        twin.dynamics.start(state := np.zeros(4), Deck())
        assert tuple(seen(twin, state)) == env.reset()[0]
        terminated = False
        while not terminated:
            action = int(rng.random() < 0.4)
            ours[:0] = [] if action else [hidden]
            reward, terminated = twin.dynamics.sample(state.copy(), action, state, Deck())
            assert (tuple(seen(twin, state)), reward, terminated) == env.step(action)[:3]


@pytest.mark.parametrize("name", CLASSIC_CONTROL)
def test_compiled_twins_give_the_envs_returns(name):
    twin, env = (
        sl.evaluate("random", name, 500, seed=0),
        sl.evaluate("random", gymnasium.make(name), 60, seed=0),
    )
    assert abs(twin.value - env.value) <= 2 * env.interval.margin + 3
    assert twin.facts["time limit"] == env.facts["time limit"]


def corridor(fault=None, compiled=False):
    """Walk from 0 to 3, where the action -1 or 1 works nine times in ten."""
    wall, prize = (-9 if fault == "space" else 0), (np.nan if fault == "reward" else -1.0)

    class Corridor(NamedTuple):
        success: float

        def start(self, out, rng):
            out[0] = 0

        def sample(self, state, action, out, rng):
            out[0] = max(state[0] + action * (rng.random() < self.success), wall)
            return prize, out[0] == 3

    class Faulty(Corridor):
        def start(self, out, rng):
            out[0] *= 0

        def sample(self, state, action, out, rng):
            result = super().sample(
                state, action, out, np.random.default_rng() if fault == "luck" else rng
            )
            state[0] += fault == "state"
            return result

    if fault in ("luck", "state"):
        del Faulty.start
    kind = (
        Faulty
        if fault in ("luck", "state", "start")
        else sl.part(Corridor)
        if compiled
        else Corridor
    )
    return sl.Simulator(kind(0.9), 4, spaces.Discrete(3, start=-1), discount=1)


def test_a_users_simulator(tmp_path):
    sl.check_simulator(simulator := corridor(compiled=True))
    plain, whole = (sl.train(sl.QLearning(), s, 20_000, seed=0) for s in (corridor(), simulator))
    assert (plain.q == whole.q).all()
    assert (whole.policy(0), whole.value(0)) == pytest.approx((1, -3 / 0.9), abs=0.2)
    sl.train(sl.QLearning(), simulator, 7, seed=0, checkpoint=tmp_path / "learner")
    assert (sl.load(tmp_path / "learner", problem=simulator).train(19_993).q == whole.q).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("start", "a start depends"),
        ("luck", "a step depends"),
        ("state", "changed `state`"),
        ("space", r"observation \[-1.0\]"),
        ("reward", "nan"),
    ],
)
def test_check_simulator_finds_each_mistake(fault, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.check_simulator(corridor(fault))


def test_a_pomdp_whose_actions_are_a_range_with_gaps():
    """The actions 1, 3 and 5 go by position, and pay 0, 10 and 20."""
    P, O = np.ones((3, 1, 1)), np.ones((3, 1, 1))  # noqa: E741
    model = sl.POMDP.from_arrays(P, O, [[0, 10, 20]], 0.9, axes="ass", actions=range(1, 6, 2))
    assert sl.evaluate(lambda _: 3, model, episodes=2, horizon=1, seed=0).value == 10
