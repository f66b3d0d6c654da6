"""SAC and TD3 on Pendulum-v1: with the peer's settings, and with the defaults."""

import sterling as sl
from benchmarks import pendulum


def _starter(agent):
    def start(seed):
        learner = sl.train(agent, "Pendulum-v1", 0, seed=seed)
        return lambda: learner.train(pendulum.CHUNK), lambda seen: learner.policy.greedy().batch(
            seen
        )

    return start


def per_step(name, width):
    agent = getattr(sl, name)(
        function=sl.Network(width, width),
        step_size=1e-3,
        batch_size=256,
        buffer_size=pendulum.MOST_STEPS,
        learning_starts=pendulum.CHUNK,
        n=1,
    )
    return pendulum.per_step(_starter(agent))


def until_solved():
    return pendulum.until_solved(_starter(sl.SAC()))
