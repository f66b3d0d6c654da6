"""DQN and PPO on CartPole-v1 by rejax, with 64x64 networks and the settings of `ours.py`."""

import gymnasium
import jax
import numpy as np
import rejax

from benchmarks.timing import mean_return, stopwatch


def _agent(name, steps, buffer):
    shared = {"env": "CartPole-v1", "gamma": 0.99, "total_timesteps": steps, "eval_freq": steps}
    if name == "dqn":
        return rejax.DQN.create(
            agent_kwargs={"activation": "relu"},
            learning_rate=5e-4,
            batch_size=64,
            buffer_size=buffer,
            exploration_fraction=0.1,
            fill_buffer=1_000,
            target_update_freq=500,
            polyak=0.0,
            ddqn=False,
            skip_initial_evaluation=True,
            **shared,
        )
    return rejax.PPO.create(
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": [64, 64]},
        learning_rate=1e-3,
        num_envs=8,
        num_steps=128,
        num_epochs=4,
        num_minibatches=4,
        clip_eps=0.2,
        gae_lambda=0.95,
        ent_coef=0.01,
        vf_coef=0.5,
        max_grad_norm=0.5,
        skip_initial_evaluation=True,
        **shared,
    )


def learn(name, steps, seeds, buffer=None):
    """The fastest seed's time, and the mean return of the last greedy policies."""
    agent = _agent(name, steps, buffer).replace(eval_callback=lambda *_: ())

    def train(key):
        state, _ = agent.train(key)
        return (state.q_ts if name == "dqn" else state.actor_ts).params, state.global_step

    @jax.jit
    def greedy(weights, observation):
        if name == "dqn":
            return agent.agent.apply(weights, observation[None]).argmax()
        return agent.actor.apply(weights, observation[None], method="_action_dist").logits.argmax()

    compiled = jax.jit(train).lower(jax.random.PRNGKey(0)).compile()
    env, times, returns = gymnasium.make("CartPole-v1"), [], []
    for seed in range(seeds):
        with stopwatch() as run:
            weights, done = jax.block_until_ready(compiled(jax.random.PRNGKey(seed)))
        times.append(run.seconds / int(done))
        returns.append(mean_return(env, lambda seen, w=weights: int(greedy(w, seen)), 20))
    return {"seconds": min(times), "return": np.mean(returns)}
