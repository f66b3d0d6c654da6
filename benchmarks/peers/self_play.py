"""Self-play at connect four by mctx's Gumbel search, on Pgx's game. It trains nothing."""

import itertools
import os
import time

GAMES = 256
SIMULATIONS = 16
SIZES = 42, 256, 128, 64, 8
_MOVES = 30


def per_simulation(devices):
    """With several `devices`, each core searches its own share of the games."""
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={devices}"
    import jax
    import jax.numpy as jnp
    import mctx
    import pgx
    from pgx.experimental import auto_reset

    game = pgx.make("connect_four")
    games = GAMES // devices
    keys = jax.random.split(jax.random.PRNGKey(0), len(SIZES))
    layers = [
        (jax.random.normal(key, shape) * (2 / shape[0]) ** 0.5, jnp.zeros(shape[1]))
        for key, shape in zip(keys, itertools.pairwise(SIZES), strict=False)
    ]

    def network(weights, state):
        planes = state.observation.astype(jnp.float32)
        units = (planes[..., 0] - planes[..., 1]).reshape(games, -1)
        for matrix, bias in weights[:-1]:
            units = jax.nn.relu(units @ matrix + bias)
        outputs = units @ weights[-1][0] + weights[-1][1]
        return jnp.where(state.legal_action_mask, outputs[:, :-1], -1e9), outputs[:, -1]

    def expand(weights, key, action, state):
        mover = state.current_player
        state = jax.vmap(game.step)(state, action)
        logits, value = network(weights, state)
        found = mctx.RecurrentFnOutput(
            reward=state.rewards[jnp.arange(games), mover],
            discount=jnp.where(state.terminated, 0.0, -1.0),
            prior_logits=logits,
            value=jnp.where(state.terminated, 0.0, value),
        )
        return found, state

    def play(weights, key):
        def move(state, key):
            logits, value = network(weights, state)
            root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
            found = mctx.gumbel_muzero_policy(
                weights, key, root, expand, SIMULATIONS, ~state.legal_action_mask
            )
            step = jax.vmap(auto_reset(game.step, game.init))
            return step(state, found.action, jax.random.split(key, games)), found.action_weights

        start = jax.vmap(game.init)(jax.random.split(key, games))
        return jax.lax.scan(move, start, jax.random.split(key, _MOVES))[1]

    everywhere = jax.pmap(play, in_axes=(None, 0))
    times = []
    for seed in range(4):  # The first call compiles.
        began = time.perf_counter()
        jax.block_until_ready(
            everywhere(layers, jax.random.split(jax.random.PRNGKey(seed), devices))
        )
        times.append(time.perf_counter() - began)
    return {"seconds": min(times) / (_MOVES * GAMES * SIMULATIONS)}
