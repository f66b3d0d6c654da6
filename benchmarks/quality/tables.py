"""Policy gradients and Monte Carlo control on tables: python run.py benchmark tables [PART...]

`tuning` has the problems on which their defaults were chosen, and `confirming` those on which they
were not. Each takes a minute or two.
"""

import gymnasium
import numpy as np

import sterling as sl
from benchmarks.timing import parts_to_run

AGENTS = [sl.PPO, sl.A2C, sl.A3C, sl.ActorCritic, sl.Reinforce, sl.MonteCarloControl]
SEEDS = 5
STEPS = 1_000_000


def _gymnasium(name, **options):
    return sl.MDP.from_gymnasium(gymnasium.make(name, **options), discount=0.99)


def _cell(agent, model):
    """The median and the lowest of the exact values of the last policies, taken greedily."""
    learners = (sl.train(agent(), model, STEPS, seed=seed) for seed in range(SEEDS))
    values = [sl.evaluate(learner.policy.greedy(), model).value for learner in learners]
    return f"{np.median(values):.4g} ({min(values):.4g})"


def _table(models):
    print(f"| problem | optimum | {' | '.join(agent.__name__ for agent in AGENTS)} |")
    print("|---|" + "--:|" * (len(AGENTS) + 1))
    for name, model in models.items():
        cells = [_cell(agent, model) for agent in AGENTS]
        print(f"| {name} | {sl.solve(model).start_value:.4g} | {' | '.join(cells)} |", flush=True)


def tuning():
    _table({name: _gymnasium(name) for name in ("CliffWalking-v1", "Taxi-v4", "FrozenLake8x8-v1")})


def confirming():
    _table(
        {
            "slippery cliff": _gymnasium("CliffWalking-v1", is_slippery=True),
            "rainy Taxi": _gymnasium("Taxi-v4", is_rainy=True),
            "windy-gridworld": sl.problems.windy_gridworld().replace(discount=0.99),
            "dyna-maze": sl.problems.dyna_maze(),
            "river-swim": sl.problems.river_swim(),
            "inventory": sl.problems.inventory(),
        }
    )


def main(words):
    for part in parts_to_run(words, __doc__, [tuning, confirming], default=[tuning, confirming]):
        part()
