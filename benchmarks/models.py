"""Seeded models with one row per (state, action) pair, which both sides build alike."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats


@dataclass(frozen=True)
class Model:
    """One row per state-action pair, sorted by state and then by action."""

    states: np.ndarray
    actions: np.ndarray
    transitions: sparse.csr_matrix
    rewards: np.ndarray
    discount: float

    @property
    def n_states(self):
        return self.transitions.shape[1]

    @property
    def offsets(self):
        """State s owns the pairs offsets[s]:offsets[s + 1]."""
        return np.searchsorted(self.states, np.arange(self.n_states + 1))


def assemble(states, actions, successors, probabilities, rewards, discount):
    """Build a model from (pairs, outcomes) tables, merging repeated successors."""
    pairs, outcomes = successors.shape
    weights = np.broadcast_to(probabilities, successors.shape).flatten()
    matrix = sparse.csr_matrix(
        (weights, successors.flatten(), np.arange(pairs + 1) * outcomes),
        shape=(pairs, states[-1] + 1),
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Model(states, actions, matrix, np.asarray(rewards, float), discount)


def all_pairs(n_states, n_actions):
    return np.divmod(np.arange(n_states * n_actions), n_actions)


def poisson(mean, largest):
    """Poisson probabilities of 0..largest, with the tail lumped into the last."""
    mass = stats.poisson.pmf(np.arange(largest + 1), mean)
    mass[-1] += stats.poisson.sf(largest, mean)
    return mass / mass.sum()


def garnet(size=100_000, n_actions=8, branching=10, seed=0):
    """Random successors, random probabilities, uniform rewards."""
    rng = np.random.default_rng(seed)
    states, actions = all_pairs(size, n_actions)
    successors = rng.integers(size, size=(len(states), branching))
    probabilities = rng.dirichlet(np.ones(branching), len(states))
    return assemble(states, actions, successors, probabilities, rng.random(len(states)), 0.99)


def grid(size=500, walls=0.2, slip=0.2, seed=0):
    """Slippery grid; states are the free cells and the last one is the goal."""
    free = np.random.default_rng(seed).random((size, size)) >= walls
    free[-3:, -3:] = True
    rows, columns = np.nonzero(free)
    here = np.arange(len(rows))
    index = np.full((size + 2, size + 2), -1)
    index[rows + 1, columns + 1] = here
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moves = np.stack([index[rows + 1 + i, columns + 1 + j] for i, j in steps], axis=1)
    moves = np.where(moves < 0, here[:, None], moves)
    moves[-1] = here[-1]
    states, actions = all_pairs(len(here), 4)
    successors = moves[states[:, None], (actions[:, None] + [0, 1, 3]) % 4]
    rewards = np.where(states == here[-1], 0.0, -1.0)
    return assemble(states, actions, successors, [1 - slip, slip / 2, slip / 2], rewards, 0.999)


def inventory(size=500, fixed=100.0, unit=2.0, holding=0.2, lost=10.0):
    """Single item with capacity `size`, instant delivery and lost sales."""
    states, level = np.triu_indices(size + 1)
    order = level - states
    mean = size / 10
    mass = poisson(mean, int(stats.poisson.isf(1e-12, mean)))
    balance = np.arange(size + 1)[:, None] - np.arange(len(mass))
    left = np.maximum(balance, 0)
    period_cost = (holding * left + lost * (left - balance)) @ mass
    cost = fixed * (order > 0) + unit * order + period_cost[level]
    return assemble(states, order, left[level], mass, -cost, 0.99)


def tandem(size=300, arrival=1.0, speeds=(0.7, 1.2, 1.8)):
    """Two uniformized queues in series; each server's speed is chosen."""
    speeds = np.asarray(speeds)
    states, actions = all_pairs(size * size, len(speeds) ** 2)
    first, second = np.divmod(states, size)
    speed1, speed2 = speeds[actions // len(speeds)], speeds[actions % len(speeds)]
    arrive = np.where(first < size - 1, states + size, states)
    forward = np.where((first > 0) & (second < size - 1), states - size + 1, states)
    depart = np.where(second > 0, states - 1, states)
    idle = (speeds.max() - speed1) + (speeds.max() - speed2)
    rates = np.stack([np.full(len(states), arrival), speed1, speed2, idle], axis=1)
    total = arrival + 2 * speeds.max()
    cost = (first + 1.5 * second + 10 * (speed1**2 + speed2**2)) / 100
    successors = np.stack([arrive, forward, depart, states], axis=1)
    return assemble(states, actions, successors, rates / total, -cost, 0.999)


def small():
    """Gymnasium's Taxi, with terminated transitions sent to an absorbing state."""
    import gymnasium

    table = gymnasium.make("Taxi-v4").unwrapped.P
    end = len(table)
    states, actions = all_pairs(end + 1, len(table[0]))
    successors, rewards = np.full((len(states), 1), end), np.zeros(len(states))
    for pair in np.flatnonzero(states < end):
        [(_, successor, rewards[pair], terminated)] = table[states[pair]][actions[pair]]
        successors[pair] = end if terminated else successor
    return assemble(states, actions, successors, 1.0, rewards, 0.99)


def dense(size=2_000, n_actions=10, seed=0):
    """Every state can follow every pair."""
    rng = np.random.default_rng(seed)
    states, actions = all_pairs(size, n_actions)
    weights = rng.random((len(states), size))
    weights /= weights.sum(axis=1, keepdims=True)
    successors = np.broadcast_to(np.arange(size, dtype=np.int32), weights.shape)
    return assemble(states, actions, successors, weights, rng.random(len(states)), 0.95)


def forest(size=200_000):
    """A long chain: let a forest age at a small risk of fire, or cut it."""
    states, actions = all_pairs(size, 2)
    older = np.where(actions == 0, np.minimum(states + 1, size - 1), 0)
    successors = np.stack([older, np.zeros_like(older)], axis=1)
    return assemble(
        states, actions, successors, [0.999, 0.001], actions * np.sqrt(states) - actions * 20, 0.999
    )


def stopping(stages=300, levels=500, seed=0):
    """No cycles: sell an asset whose price drifts, or wait for the next stage."""
    size = stages * levels
    states, actions = all_pairs(size + 1, 2)
    stage, level = np.divmod(states, levels)
    later = (stage[:, None] + 1) * levels + np.clip(
        level[:, None] + np.arange(-2, 3), 0, levels - 1
    )
    successors = np.where(actions[:, None] == 1, size, np.minimum(later, size))
    prices = np.append(np.random.default_rng(seed).random(size) + np.arange(size) % levels / 10, 0)
    return assemble(
        states, actions, successors, [0.1, 0.2, 0.3, 0.2, 0.2], actions * prices[states], 0.999
    )


def replacement(side=400):
    """One way but for a reset: two parts of a machine wear out, until a used one replaces it."""
    states, actions = all_pairs(side * side, 2)
    first, second = np.divmod(states[:, None], side)
    first_wear, second_wear = np.array([[0, 1, 0, 2], [0, 0, 1, 1]])
    worn_first = np.minimum(first + first_wear, side - 1)
    worn_second = np.minimum(second + second_wear, side - 1)
    used = [0, 1, side, 2 * side + 3]
    successors = np.where(actions[:, None] == 1, used, worn_first * side + worn_second)
    cost = np.where(actions == 1, 300, 3 * (first + 2 * second).ravel() / side)
    return assemble(states, actions, successors, [0.4, 0.3, 0.2, 0.1], -cost, 0.999)


def queue(size=100_000, speeds=(0.2, 0.4, 0.6)):
    """One long queue whose server's speed is chosen."""
    states, actions = all_pairs(size, len(speeds))
    speed = np.asarray(speeds)[actions]
    successors = np.clip(states[:, None] + [1, -1, 0], 0, size - 1)
    rates = np.stack([np.full(len(states), 0.35), speed, 0.65 - speed], axis=1)
    return assemble(states, actions, successors, rates, -states / size - speed**2, 0.999)


def routes(size=200_000):
    """Sure moves on a random graph, whose long cycles never mix."""
    return replace(garnet(size, n_actions=4, branching=1), discount=0.995)


def scale():
    return garnet(10_000_000, n_actions=4, branching=5)


def shuffled(model, seed=0):
    """The same model with its states in a random order."""
    names = np.random.default_rng(seed).permutation(model.n_states)
    order = np.lexsort((model.actions, names[model.states]))
    rows = model.transitions[order]
    matrix = sparse.csr_matrix((rows.data, names[rows.indices], rows.indptr), rows.shape)
    matrix.sort_indices()
    return Model(
        names[model.states][order],
        model.actions[order],
        matrix,
        model.rewards[order],
        model.discount,
    )


def build(name):
    """A model by its name, which may end in "-shuffled"."""
    plain = name.removesuffix("-shuffled")
    return MODELS[plain]() if name == plain else shuffled(MODELS[plain]())


def residual_bound(model, values):
    """An upper bound on the error of `values`, up to rounding, from one backup in SciPy."""
    q = model.rewards + model.discount * (model.transitions @ values)
    return np.abs(np.maximum.reduceat(q, model.offsets[:-1]) - values).max() / (1 - model.discount)


def write_table(path, labels=False):
    """A CSV file of ten million rows, whose states are integers or text."""
    import pyarrow as pa
    from pyarrow import csv

    model = garnet(250_000, n_actions=4, branching=10)
    moves = model.transitions.tocoo()
    names = (
        np.char.add("s", np.arange(model.n_states).astype(str))
        if labels
        else np.arange(model.n_states)
    )
    columns = {
        "state": names[model.states[moves.row]],
        "action": model.actions[moves.row],
        "next_state": names[moves.col],
        "probability": moves.data.round(9),
        "reward": model.rewards[moves.row].round(4),
    }
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


STOCKS, ORDERS, DEMAND = 50_000, range(0, 50, 5), poisson(4, 9).tolist()


def stock_outcomes(stock, order):
    """For `from_function`: 50,000 states, 10 actions and 10 outcomes."""
    level = min(stock + order, STOCKS - 1)
    for demand, chance in enumerate(DEMAND):
        sold = min(demand, level)
        yield chance, level - sold, 5.0 * sold - 2.0 * order - 0.01 * level


_STANDARD = garnet, grid, inventory, tandem, small, dense
_OTHERS = forest, stopping, replacement, queue, routes, scale
MODELS = {make.__name__: make for make in _STANDARD + _OTHERS}
