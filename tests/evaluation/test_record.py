"""`record`, checked by decoding what it wrote."""

import sys
import tracemalloc

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

import sterling as sl

pytestmark = pytest.mark.usefixtures("interpreted")


def picture(place):
    frame = np.full((21, 45, 3), (250, 200, 10), np.uint8)
    frame[5:15, 10 * place : 10 * place + 10] = 0, 0, 200
    frame[0, :, 0] = np.arange(211, 256)
    return frame


class Corridor(gymnasium.Env):
    """Action 1 moves on, and the third move ends the episode. Each step costs 1."""

    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode="rgb_array", draw=picture):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 30}
        self.render_mode = render_mode
        self.draw = draw
        self.closed = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += action
        return self.place, -1.0, self.place == 3, False, {}

    def render(self):
        return self.draw(self.place)

    def close(self):
        self.closed += 1


def decoded(path):
    """The frames of a GIF, and its length in milliseconds."""
    with Image.open(path) as gif:
        each = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]
    return np.array([frame for frame, _ in each]), sum(duration for _, duration in each)


def test_a_gif_has_every_frame_at_the_envs_rate(tmp_path):
    env = Corridor()
    recording = sl.record(lambda _, step: int(step != 1), env, tmp_path / "a.gif", episodes=3)
    frames, milliseconds = decoded(tmp_path / "a.gif")
    assert np.array_equal(frames, [picture(place) for place in [0, 1, 1, 2, 3] * 3])
    assert (milliseconds, recording.frames, list(recording.returns)) == (500, 15, [-4] * 3)
    sl.record([1] * 4, lambda: env, tmp_path / "a.gif")
    assert not env.closed


def test_a_video_of_an_odd_size(tmp_path):
    av = pytest.importorskip("av")
    sl.record([1] * 4, Corridor, tmp_path / "a.mp4", fps=2.5)
    with av.open(tmp_path / "a.mp4") as video:
        assert video.streams.video[0].average_rate == 2.5
        frames = [frame.to_ndarray(format="rgb24")[:21, :45] for frame in video.decode()]
    errors = np.abs(np.array(frames, int) - [picture(place) for place in range(4)])
    assert errors.mean(axis=(1, 2, 3)).max() < 10


def test_an_endless_episode_is_cut_off_in_little_memory(tmp_path):
    frame = np.zeros((100, 100, 3), np.uint8)
    env = Corridor(draw=lambda _: frame.copy())
    assert sl.record([0] * 4, env, tmp_path / "a.gif", max_episode_steps=7).frames == 8
    tracemalloc.start()
    frames = sl.record([0] * 4, env, tmp_path / "a.gif").frames
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frames == 1_001
    assert peak < frames * frame.nbytes / 10


def test_the_episodes_are_those_of_evaluate(tmp_path):
    recording = sl.record("random", Corridor, tmp_path / "a.gif", episodes=8, seed=3)
    expected = sl.evaluate("random", Corridor, episodes=8, seed=3).returns
    assert np.array_equal(recording.returns, expected)


@pytest.mark.parametrize(
    "policy", ["random", sl.MCTS(simulations=3, depth=2)], ids=["random", "MCTS"]
)
def test_an_id_with_a_compiled_twin(policy, tmp_path):
    pytest.importorskip("pygame")
    sl.record(policy, "CartPole-v1", tmp_path / "a.gif", seed=0, max_episode_steps=3)
    assert decoded(tmp_path / "a.gif")[0].shape == (4, 400, 600, 3)


def test_a_grid(tmp_path):
    maze = sl.problems.gridworld("S.#\n#.G")
    moves = {(0, 0): "right", (0, 1): "down", (1, 1): "right"}
    assert list(sl.record(moves, maze, tmp_path / "a.gif").returns) == [-3]
    centers = decoded(tmp_path / "a.gif")[0][:, 24::48, 24::48].astype(int)
    is_orange = centers[..., 0] > centers[..., 2]
    assert np.argwhere(is_orange)[:, 1:].tolist() == [[0, 0], [0, 1], [1, 1], [1, 2]]


def lacking_a_display(place):
    raise RuntimeError("no OpenGL context")


def lacking_pygame(place):
    raise gymnasium.error.DependencyNotInstalled("pygame is not installed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"render_mode": None}, 'render_mode="rgb_array"'),
        ({"draw": lacking_pygame}, "needs a package.*pygame"),
        ({"draw": lacking_a_display}, "MUJOCO_GL"),
        ({"draw": lambda place: None}, "must return an array.*not None"),
        ({"draw": lambda place: picture(place) / 255}, "not float64"),
        ({"draw": lambda place: picture(place)[place:]}, "at one size"),
    ],
)
def test_a_failure_keeps_the_old_file_and_closes_the_env(options, message, tmp_path):
    made = []

    def make():
        made.append(Corridor(**options))
        return made[-1]

    path = tmp_path / "a.gif"
    path.write_text("old")
    with pytest.raises(sl.SterlingError, match=message):
        sl.record([1] * 4, make, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert [env.closed for env in made] == [1]


@pytest.mark.parametrize(
    ("problem", "name", "options", "message"),
    [
        (Corridor, "a.png", {}, r"\.gif or \.mp4"),
        (Corridor, "a.mp4", {}, "pip install av"),
        (Corridor, "no/a.gif", {}, "does not exist"),
        (Corridor, "a.gif", {"fps": 60}, "fps"),
        (Corridor, "a.gif", {"episodes": 0}, "episodes"),
        ("forest", "a.gif", {}, "row and column"),
        ("tiger", "a.gif", {}, "no picture"),
        (lambda: gymnasium.vector.SyncVectorEnv([Corridor]), "a.gif", {}, "single env"),
    ],
)
def test_what_cannot_be_recorded(problem, name, options, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(sl.SterlingError, match=message):
        sl.record("random", problem, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
