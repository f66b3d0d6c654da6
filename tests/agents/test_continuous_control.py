"""SAC and TD3: an update against PyTorch's gradient of the papers' losses, and what they learn."""

import copy
import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces

import sterling as sl
from sterling.agents.continuous_control.noise import ActionNoise
from sterling.simulators.steps import Transition

STATES = spaces.Box(-1, 1, (3,), np.float64)
ACTIONS = spaces.Box(np.array([0.0, -4]), np.array([1.0, 6]), dtype=np.float64)
ROWS, RATE, TAU, UNIT = 70, 0.05, 0.3, 4.0
SETTINGS = {
    "function": sl.Network(5, 4, activation="tanh", optimizer="sgd", clip=None, low=-1, high=1),
    "step_size": RATE,
    "batch_size": ROWS,
    "target_step_size": TAU,
    "n": 1,
}


class Twin:
    """A network's weights in PyTorch."""

    def __init__(self, network):
        self.network = network
        self.weights = torch.tensor(network.optimizer.weights.astype(float), requires_grad=True)

    def __call__(self, *inputs):
        units, start = torch.hstack(inputs), 0
        for fan_in, fan_out in itertools.pairwise(self.network.engine.layers.sizes):
            layer = self.weights[start:][: (fan_in + 1) * fan_out].view(-1, fan_out)
            units = (units.tanh() if start else units) @ layer[:-1] + layer[-1]
            start += layer.numel()
        return self.network.unit[0] * units

    def descend(self, loss):
        [gradient] = torch.autograd.grad(loss, self.weights, retain_graph=True)
        self.weights = (self.weights - RATE * gradient).detach().requires_grad_()

    def follow(self, other):
        self.weights = self.weights + TAU * (other.weights - self.weights)

    def check(self):
        expected = self.weights.detach().numpy()
        assert self.network.optimizer.weights == pytest.approx(expected, abs=2e-5)


class Update:
    """One update of a rule with random weights and steps, and all that went into it."""

    def __init__(self, agent, *actors):
        rng = np.random.default_rng(0)
        self.rule = rule = sl.Learner(agent, STATES, ACTIONS, seed=0)._run.rule
        for k in range(30):
            state, next_state = rng.normal(size=(2, 3))
            action = rng.uniform(ACTIONS.low, ACTIONS.high)
            outcome = rng.normal(), 0.9 * (k % 5 > 0), next_state, np.zeros(0, int)
            rule.replay.add(Transition(state, action, *outcome, True, True))
        critics = *rule.critics.networks, *rule.critics.targets
        for network in critics:
            network.unit[0] = UNIT
        networks = *critics, *(getattr(rule, name) for name in actors)
        for network in networks:
            network.optimizer.weights[:] = rng.normal(0, 0.6, len(network.optimizer.weights))
        self.twins = list(map(Twin, networks))

        self.rng = copy.deepcopy(rng)
        rule.update(rng)
        batch = rule.replay.sample(0.0, self.rng)
        self.s = torch.tensor(rule.replay.states[batch.slots])
        self.next_s = torch.tensor(rule.replay.states[batch.next_slots])
        self.a = torch.tensor((batch.actions - [0.5, 1]) / [0.5, 5])
        self.r, self.gamma = torch.tensor(batch.rewards), torch.tensor(batch.discounts)

    def noise(self):
        return torch.tensor(self.rng.standard_normal((ROWS, 2)))

    def step_critics(self, next_a, bonus=0):
        first, second, *targets = self.twins[:4]
        least = torch.minimum(*(target(self.next_s, next_a)[:, 0] for target in targets))
        y = (self.r + self.gamma * (least + bonus)).detach()
        for q, target in zip((first, second), targets, strict=True):
            q.descend(((y - q(self.s, self.a)[:, 0]) ** 2 / 2).mean() / UNIT**2)
            target.follow(q)


@pytest.mark.parametrize("temperature", [None, 1.5])
def test_an_update_of_sac(temperature):
    update = Update(sl.SAC(**SETTINGS, temperature=temperature), "policy")
    first, second, _, _, policy = update.twins
    alpha = temperature or 0.2 * UNIT

    def draw(states):
        mean, u = policy(states).split(2, dim=1)
        normal = torch.distributions.Normal(mean, (4 * u / (4 + u.abs())).exp())
        x = normal.loc + normal.scale * update.noise()
        log_slope = torch.distributions.TanhTransform().log_abs_det_jacobian(x, x.tanh())
        return x.tanh(), (normal.log_prob(x) - log_slope).sum(dim=1)

    next_a, next_log_pi = draw(update.next_s)
    update.step_critics(next_a, -alpha * next_log_pi)
    a, log_pi = draw(update.s)
    q = torch.minimum(first(update.s, a), second(update.s, a))[:, 0]
    policy.descend((alpha * log_pi - q).mean() / UNIT)
    for twin in update.twins:
        twin.check()
    change = update.rule.temperature.value(UNIT) - alpha
    assert np.sign(change) == (0 if temperature else np.sign(log_pi.mean().item() - 2))


def test_an_update_of_td3():
    update = Update(sl.TD3(**SETTINGS, policy_delay=1, target_noise=0.4), "policy", "target_policy")
    first, _, _, _, policy, target_policy = update.twins
    noise = (0.4 * update.noise()).clamp(-1, 1)
    update.step_critics((target_policy(update.next_s).tanh() + noise).clamp(-1, 1))
    policy.descend(-first(update.s, policy(update.s).tanh()).mean() / UNIT)
    target_policy.follow(policy)
    for twin in update.twins:
        twin.check()


def test_td3_delays_its_actor_and_its_targets():
    update = Update(sl.TD3(**SETTINGS), "policy", "target_policy")
    for twin in update.twins[2:]:
        twin.check()


@pytest.mark.parametrize("agent", [sl.SAC, sl.TD3])
def test_the_defaults_swing_the_pendulum_up(agent):
    learner = sl.train(agent(), "Pendulum-v1", steps=4_000, seed=0)
    assert sl.evaluate(learner.policy.greedy(), "Pendulum-v1", 50, seed=0).value > -200
    torques = learner.policy.batch(np.random.default_rng(0).uniform(-1, 1, (100, 3)))
    assert 1.9 < np.abs(torques).max() <= 2
    if agent is sl.SAC:
        assert learner.diagnostics["entropy"].iloc[-1] == pytest.approx(-1, abs=0.2)


@pytest.mark.parametrize(("is_pink", "correlation"), [(True, 0.768), (False, 0)])
def test_the_noise_is_standard_normal(is_pink, correlation):
    noise, rng = ActionNoise.of(1, is_pink), np.random.default_rng(0)
    draws = np.array([noise.draw(0, rng) for _ in range(20_000)])
    assert draws.std() == pytest.approx(1, abs=0.05)
    assert np.corrcoef(draws[1:], draws[:-1])[0, 1] == pytest.approx(correlation, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "actions", "message"),
    [
        ({}, 3, "SAC is for continuous actions"),
        ({}, spaces.Box(-np.inf, 1, (1,)), "both bounds"),
        ({"function": sl.Table()}, ACTIONS, "function must be a perceptron"),
        ({"target_entropy": 1.4}, ACTIONS, "below 1.39"),
        ({"target_entropy": 0, "temperature": 1}, ACTIONS, "temperature is fixed"),
    ],
)
def test_refusals(settings, actions, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.Learner(sl.SAC(**settings), STATES, actions)


def briefly_trained(agent, fixed):
    """The second dimension of its actions is always `fixed`."""
    actions = spaces.Box(np.array([0.0, fixed]), np.array([1.0, fixed]), dtype=np.float64)
    settings = agent(function=sl.Network(4), batch_size=2, learning_starts=2, buffer_size=20)
    learner = sl.Learner(settings, STATES, actions, seed=0)
    for state, next_state in itertools.pairwise(np.random.default_rng(0).uniform(-1, 1, (9, 3))):
        action = learner.act(state)
        assert action[1] == fixed
        learner.observe(action[0], next_state, False, False)
    return learner


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("agent", [sl.SAC, sl.TD3])
def test_a_dimension_with_equal_bounds_has_no_part_in_learning(agent):
    near, far = briefly_trained(agent, 0.0), briefly_trained(agent, 5_000.0)
    assert near.diagnostics.equals(far.diagnostics)
    for name, weights in near.weights.items():
        assert np.array_equal(weights, far.weights[name])
    if agent is sl.SAC:
        assert far._run.rule.temperature.target_entropy == -1
        assert far.diagnostics["entropy"].max() < 1  # Two dimensions begin at about 1.3.


def test_the_reason_that_there_is_no_value():
    with pytest.raises(sl.SterlingError, match="TD3 has critics that value a state only together"):
        sl.Learner(sl.TD3(buffer_size=10), STATES, ACTIONS).value(np.zeros(3))
