"""Q-learning on Taxi-v4 by other libraries: step size 0.1, epsilon 0.1, discount 0.99.

The hand-written loops break ties by the lowest index, and MushroomRL at random.
"""

import gymnasium as gym
import numpy as np

from benchmarks.timing import best_of, stopwatch

ALPHA, EPSILON, GAMMA, HORIZON = 0.1, 0.1, 0.99, 200

env = gym.make("Taxi-v4")
STATES, ACTIONS = int(env.observation_space.n), int(env.action_space.n)
TABLE = np.array([[env.unwrapped.P[s][a][0] for a in range(ACTIONS)] for s in range(STATES)])
NEXT = TABLE[..., 1].astype(np.int32)
REWARD = TABLE[..., 2].copy()
TERMINAL = TABLE[..., 3].astype(bool)
STARTS = np.flatnonzero(env.unwrapped.initial_state_distrib).astype(np.int32)


def greedy_return(q):
    """The exact mean return of the greedy policy, over all starts."""
    policy, s = q.argmax(axis=1), STARTS
    total, alive = np.zeros(len(s)), np.ones(len(s), bool)
    for _ in range(HORIZON):
        a = policy[s]
        total += alive * REWARD[s, a]
        alive &= ~TERMINAL[s, a]
        s = NEXT[s, a]
    return total.mean()


def report(q, steps, seconds):
    return {"seconds": seconds / steps, "return": greedy_return(q)}


def numpy_loop(steps, seed=0):
    rng, q = np.random.default_rng(seed), np.zeros((STATES, ACTIONS))
    s, _ = env.reset(seed=seed)
    with stopwatch() as run:
        for _ in range(steps):
            a = int(rng.integers(ACTIONS) if rng.random() < EPSILON else q[s].argmax())
            s2, r, terminated, truncated, _ = env.step(a)
            q[s, a] += ALPHA * (r + (0.0 if terminated else GAMMA * q[s2].max()) - q[s, a])
            s = env.reset()[0] if terminated or truncated else s2
    return report(q, steps, run.seconds)


def mushroom(steps, seed=0):
    from mushroom_rl.algorithms.value import QLearning
    from mushroom_rl.core import Core, Environment, MDPInfo
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter
    from mushroom_rl.utils.spaces import Discrete

    class Adapter(Environment):
        """MushroomRL's own adapter needs the old `gym`."""

        def reset(self, state=None):
            return np.atleast_1d(env.reset()[0])

        def step(self, action):
            observation, reward, terminated, _, _ = env.step(int(action[0]))
            return np.atleast_1d(observation), reward, terminated, {}

    np.random.seed(seed)
    env.reset(seed=seed)
    mdp = Adapter(MDPInfo(Discrete(STATES), Discrete(ACTIONS), GAMMA, HORIZON))
    agent = QLearning(mdp.info, EpsGreedy(Parameter(EPSILON)), Parameter(ALPHA))
    with stopwatch() as run:
        Core(agent, mdp).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)
    return report(agent.Q.table, steps, run.seconds)


def jax_scan(steps, seeds=1, seed=0):
    """Random numbers are drawn in blocks, which is faster than splitting a key each step."""
    import jax
    import jax.numpy as jnp

    nxt, reward, terminal, starts = map(jnp.asarray, (NEXT, REWARD, TERMINAL, STARTS))
    block = 1000

    def step(carry, u):
        q, row, s, t = carry
        a = jnp.where(u[0] < EPSILON, (u[1] * ACTIONS).astype(int), row.argmax())
        s2, done = nxt[s, a], terminal[s, a]
        target = reward[s, a] + jnp.where(done, 0.0, GAMMA * q[s2].max())
        q = q.at[s, a].add(ALPHA * (target - row[a]))
        over = done | (t + 1 == HORIZON)
        s2 = jnp.where(over, starts[(u[2] * len(STARTS)).astype(int)], s2)
        # Carrying the next row lets XLA update q in place instead of copying it.
        return (q, q[s2], s2, jnp.where(over, 0, t + 1)), None

    def run_block(carry, key):
        return jax.lax.scan(step, carry, jax.random.uniform(key, (block, 3)))

    def learn(key):
        keys = jax.random.split(key, steps // block + 1)
        s = jax.random.choice(keys[0], starts)
        carry = jnp.zeros((STATES, ACTIONS)), jnp.zeros(ACTIONS), s, 0
        return jax.lax.scan(run_block, carry, keys[1:])[0][0]

    key = jax.random.key(seed)
    if seeds > 1:
        learn, key = jax.vmap(learn), jax.random.split(key, seeds)
    compiled = jax.jit(learn).lower(key).compile()
    seconds, q = best_of(lambda: np.asarray(compiled(key)))
    return report(q.reshape(seeds, STATES, ACTIONS)[0], steps * seeds, seconds)
