"""AlphaZero at connect four."""

import sterling as sl
from benchmarks.peers.self_play import GAMES, SIMULATIONS, SIZES
from benchmarks.timing import best_of

_STEPS = 30 * GAMES
_NEVER = 10**9


def _learner(**settings):
    function = sl.Network(*SIZES[1:-1])
    agent = sl.AlphaZero(function=function, envs=GAMES, simulations=SIMULATIONS, **settings)
    return sl.train(agent, "connect-four", 3 * _STEPS, seed=0)


def per_simulation(trains):
    learner = _learner() if trains else _learner(train_every=_NEVER)
    seconds, _ = best_of(lambda: learner.train(_STEPS))
    return {"seconds": seconds / _STEPS / SIMULATIONS}
