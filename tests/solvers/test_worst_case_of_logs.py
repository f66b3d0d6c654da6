"""The worst case of a model from a log allows for what the log has not shown."""

import numpy as np
import pytest

import sterling as sl
from sterling.errors import SterlingError

DISCOUNT = 0.8


def random_world(rng, states=4, actions=2):
    """P[s, a, s′], where the last s′ is the end, and the mean rewards. Many outcomes are rare."""
    chances = rng.dirichlet([0.3] * (states + 1), (states, actions))
    return chances, rng.uniform(-1, 1, (states, actions))


def fitted_model(rng, chances, means, steps, column="reward"):
    """Each pair is tried as often as `steps` says. Its rewards have continuous noise."""
    states, actions = means.shape
    state, action = np.divmod(np.repeat(np.arange(means.size), steps), actions)
    drawn = (rng.random((len(state), 1)) > chances[state, action].cumsum(axis=1)).sum(axis=1)
    reward = means[state, action] + rng.uniform(-0.5, 0.5, len(state))
    table = {
        "episode": np.arange(len(state)),
        "state": state,
        "action": action,
        "next_state": np.where(drawn >= states, state, drawn),
        "terminated": drawn >= states,
        column: reward if column == "reward" else -reward,
    }
    return sl.MDP.from_log(sl.Log(table), DISCOUNT)


def worst_q_by_sorting(model, distances, values):
    """Each pair gives up its best outcomes in turn, for the lowest reward and the worst state."""
    table = model.to_frame()
    reward = model.sign * table[model.measures[0]].to_numpy()
    ended = table.terminated.to_numpy() if "terminated" in table else np.zeros(len(table), bool)
    worth = reward + DISCOUNT * np.where(ended, 0, values[table.next_state])
    floor = reward.min() + DISCOUNT * values.min(initial=0 if ended.any() else np.inf)
    pair = (table.state * distances.shape[1] + table.action).to_numpy()
    probability = table.probability.to_numpy()
    q = np.zeros(distances.size)
    for one, moved in enumerate(np.minimum(distances.ravel() / 2, 1)):
        order = np.flatnonzero(pair == one)[np.argsort(worth[pair == one])]
        kept = np.diff(np.minimum(probability[order].cumsum(), 1 - moved), prepend=0)
        q[one] = kept @ worth[order] + moved * floor
    return q.reshape(distances.shape)


@pytest.mark.parametrize("column", ["reward", "cost"])
@pytest.mark.parametrize("ends", [True, False])
def test_the_worst_case_solves_its_bellman_equation(column, ends):
    rng = np.random.default_rng(0)
    chances, means = random_world(rng)
    if not ends:
        chances[..., 0] += chances[..., -1]
    model = fitted_model(rng, chances, means + 3, [1, 300, 40, 60, 200, 2, 90, 90], column)
    distances, sign = model.ambiguity(), model.sign

    solution = sl.solve(model, ambiguity=distances)
    q = worst_q_by_sorting(model, distances, sign * solution.values)
    assert sign * solution.q == pytest.approx(q, abs=1e-5)
    assert sl.solve(solution.worst_case).values == pytest.approx(solution.values, abs=1e-5)

    values = sign * sl.evaluate("random", model, ambiguity=distances).values
    assert values == pytest.approx(worst_q_by_sorting(model, distances, values).mean(1), abs=1e-5)

    staged = sl.solve(model, ambiguity=distances, horizon=3)
    q = worst_q_by_sorting(model, distances, sign * staged.values[1])
    assert sign * staged.values[0] == pytest.approx(q.max(axis=1))
    assert sl.evaluate(staged, staged.worst_case).value == pytest.approx(staged.start_value)


def test_the_worst_case_of_the_chosen_policy_is_below_its_true_value():
    rng = np.random.default_rng(1)
    covered = []
    for _ in range(40):
        chances, means = random_world(rng)
        model = fitted_model(rng, chances, means, rng.choice([2, 5, 200], means.size))
        solution = sl.solve(model, ambiguity=model.ambiguity(0.95))
        taken = np.arange(4), [solution.policy(state) for state in range(4)]
        truth = np.linalg.solve(np.eye(4) - DISCOUNT * chances[taken][:, :4], means[taken])
        covered.append((solution.values <= truth).all())
    assert np.mean(covered) >= 0.95


def test_an_action_that_was_tried_twice_is_not_taken_as_sure():
    steps = {
        "state": ["open"] * 202,
        "action": ["usual"] * 200 + ["new"] * 2,
        "next_state": ["open"] * 180 + ["shut"] * 20 + ["open"] * 2,
        "reward": [10] * 202,
        "terminated": [False] * 180 + [True] * 20 + [False] * 2,
    }
    model = sl.MDP.from_log(sl.Log(steps), 0.9)
    solution = sl.solve(model, ambiguity=model.ambiguity(0.95))
    assert (sl.solve(model).policy("open"), solution.policy("open")) == ("new", "usual")
    moved = np.sqrt(np.log(6 / 0.025) / (2 * 200))
    assert solution.start_value == pytest.approx(10 / (1 - 0.9 * (0.9 - moved)))
    assert "a step with a worse reward than 10" in " ".join(repr(solution).split())
    assert "not covered" not in repr(sl.solve(model))


def test_continuous_rewards_do_not_widen_the_distances():
    rewards = np.random.default_rng(0).random(10_000)
    steps = {"state": [0] * 10_000, "action": [0] * 10_000, "next_state": [0] * 10_000}
    model = sl.MDP.from_log(sl.Log(steps | {"reward": rewards}), 0)
    moved = np.sqrt(np.log(2 / 0.05) / (2 * 10_000))
    assert model.ambiguity(0.95)[0, 0] == pytest.approx(2 * moved)
    anderson = np.sort(rewards)[: round(10_000 * (1 - moved))].sum() / 10_000
    bound = sl.solve(model, ambiguity=model.ambiguity(0.95)).start_value
    assert bound == pytest.approx(anderson, abs=1e-4)


@pytest.mark.parametrize("horizon", [None, 3])
def test_a_policy_must_act_wherever_the_worst_case_may_lead(horizon):
    steps = {"state": [0, 0, 1, 1], "action": [0, 1, 0, 1], "next_state": [0, 1, 1, 0]}
    model = sl.MDP.from_log(sl.Log(steps | {"reward": [1, 2, 3, 4]}), 0.5)
    assert np.isfinite(sl.evaluate({0: 0}, model, horizon=horizon).value)
    with pytest.raises(SterlingError, match="an action in every state"):
        sl.evaluate({0: 0}, model, horizon=horizon, ambiguity=0.1)


def test_steps_into_unexplored_states_count_as_unknown(tmp_path):
    steps = {"state": [0] * 1_000, "action": [0] * 1_000, "next_state": [0, 0, 0, 1] * 250}
    log = sl.Log(steps | {"reward": [1] * 1_000}, ends="truncated")
    sl.MDP.from_log(log, 0.9).save(tmp_path / "model.npz")
    distance = sl.read_model(tmp_path / "model.npz").ambiguity(0.95)[0, 0]
    assert distance == pytest.approx(2 * 0.25 + 2 * (1 - 0.025 ** (1 / 749)))


def test_one_idle_step_does_not_make_a_state_safe():
    steps = {"state": [0, 0, 1], "action": [0, 1, 0], "next_state": [0, 1, 1], "cost": [1, 0, 0]}
    model = sl.MDP.from_log(sl.Log(steps), 0.9)
    assert model.terminal[1]
    for ambiguity in model.ambiguity(), 2:
        assert sl.solve(model, ambiguity=ambiguity).values == pytest.approx([10, 10])
        assert sl.evaluate("random", model, ambiguity=ambiguity).values == pytest.approx([10, 10])
        assert sl.solve(model, ambiguity=ambiguity, horizon=2).start_value == pytest.approx(1.9)


def test_visits_count_in_a_state_where_the_worst_case_stays():
    steps = {"state": [0, 1], "action": [0, 0], "next_state": [1, 0], "reward": [1, 0]}
    model = sl.MDP.from_log(sl.Log(steps), 0.9)
    assert sl.evaluate("random", model, ambiguity=2).visits.sum() == pytest.approx(10)
