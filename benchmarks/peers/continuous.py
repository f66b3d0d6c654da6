"""SAC and TD3 on Pendulum-v1 by rejax, with the settings of `speed/continuous.py`."""

import jax
import numpy as np
import rejax

from benchmarks import pendulum


def _starter(name, width):
    """A function of a seed, which gives one that trains for a chunk and one that acts."""
    layers = width, width
    settings = {
        "env": "Pendulum-v1",
        "learning_rate": 1e-3,
        "batch_size": 256,
        "polyak": 0.995,
        "buffer_size": pendulum.MOST_STEPS,
        "fill_buffer": pendulum.CHUNK,
        "num_envs": 1,
    }
    if name == "SAC":
        agent = rejax.SAC.create(hidden_layer_sizes=layers, **settings)
        rounds = pendulum.CHUNK
    else:
        # Its noise is in the action's units, and it takes no layers' sizes.
        agent = rejax.TD3.create(exploration_noise=0.2, **settings)
        shape = {"hidden_layer_sizes": layers, "activation": jax.nn.relu}
        agent = agent.replace(actor=agent.actor.clone(**shape), critic=agent.critic.clone(**shape))
        rounds = pendulum.CHUNK // agent.policy_delay
    structure = jax.tree.structure(agent.init_state(jax.random.PRNGKey(0)))

    @jax.jit
    def chunk(state):
        return jax.lax.fori_loop(0, rounds, lambda _, each: agent.train_iteration(each), state)

    @jax.jit
    def greedy(weights, observations):
        if name == "TD3":
            return agent.actor.apply(weights, observations)
        distribution = agent.actor.apply(weights, observations, method="_action_dist")
        return 2 * jax.numpy.tanh(distribution.mean())

    def start(seed):
        # A state with a structure of its own would be compiled for again.
        leaves = jax.tree.leaves(agent.init_state(jax.random.PRNGKey(seed)))
        state = jax.tree.unflatten(structure, leaves)

        def advance():
            nonlocal state
            state = jax.block_until_ready(chunk(state))

        return advance, lambda observations: np.asarray(greedy(state.actor_ts.params, observations))

    return start


def per_step(name, width):
    return pendulum.per_step(_starter(name, width))


def until_solved(name, width):
    return pendulum.until_solved(_starter(name, width))
