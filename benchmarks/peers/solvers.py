"""Other MDP solvers, each timed to an absolute error that is checked against known values."""

import multiprocessing
import re
import signal
from functools import cache
from itertools import pairwise
from time import perf_counter

import numpy as np
from scipy import sparse

from benchmarks.models import build, garnet, residual_bound

TOLERANCE = 1e-6

# A loader converts a model and returns prepare(tolerance, **options), which returns
# (solve, read): only solve() is timed, and read(its result) gives the values.


def load_quantecon(model, dense=False):
    from quantecon.markov import DiscreteDP

    matrix = model.transitions.toarray() if dense else model.transitions
    problem = DiscreteDP(model.rewards, matrix, model.discount, model.states, model.actions)
    return lambda tolerance, **options: (
        lambda: problem.solve(epsilon=2 * tolerance, max_iter=10**6, **options),
        lambda result: result.v,
    )


def load_mdpsolver(model):
    import mdpsolver

    def split(items, edges):
        return [items[i:j] for i, j in pairwise(edges)]

    matrix, offsets = model.transitions, model.offsets
    tables = {
        "rewards": split(model.rewards.tolist(), offsets),
        "tranMatProbs": split(split(matrix.data.tolist(), matrix.indptr), offsets),
        "tranMatColumns": split(split(matrix.indices.tolist(), matrix.indptr), offsets),
    }

    def prepare(tolerance, **options):
        problem = mdpsolver.model()  # fresh, so that no run starts from an earlier answer
        problem.mdp(discount=model.discount, **tables)
        return (
            lambda: problem.solve(tolerance=tolerance, **options),
            lambda _: np.array(problem.getValueVector()),
        )

    return prepare


def load_toolbox(model):
    from mdptoolbox import mdp

    size = model.n_states
    matrices = model.transitions.toarray().reshape(size, -1, size).transpose(1, 0, 2).copy()
    tables = matrices, model.rewards.reshape(size, -1), model.discount

    def prepare(tolerance, method):
        options = {} if method == "PolicyIteration" else {"epsilon": tolerance}
        problem = getattr(mdp, method)(*tables, **options)
        return problem.run, lambda _: np.array(problem.V)

    return prepare


def load_storm(model):
    """Discounting becomes a jump to a sink, and rewards become non-negative costs."""
    import stormpy
    from stormpy import datastructures, environments, models

    size, pairs, top = model.n_states, len(model.states), model.rewards.max()
    leak = sparse.csr_matrix(np.full((pairs, 1), 1 - model.discount))
    blocks = [[model.discount * model.transitions, leak], [None, sparse.identity(1)]]
    matrix = sparse.bmat(blocks, format="csr").tocoo()
    builder = datastructures.SparseMatrixBuilder[float](
        *matrix.shape, entries=matrix.nnz, has_custom_row_grouping=True, row_groups=size + 1
    )
    builder.add_next_values(
        *(array.tolist() for array in (matrix.row, matrix.col, matrix.data, model.offsets))
    )
    labels = models.StateLabeling(size + 1)
    for label, state in (("init", 0), ("sink", size)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    costs = models.SparseRewardModel[float](None, [*(top - model.rewards).tolist(), 0.0])
    parts = models.SparseModelComponents[float](builder.build(), labels, {"cost": costs})
    problem = models.SparseMdp[float](parts)
    [query] = stormpy.parse_properties('Rmin=? [F "sink"]')

    def read(result):
        return top / (1 - model.discount) - np.array(result.get_finite_value_vector())[:size]

    def prepare(tolerance, method):
        environment = stormpy.Environment()
        settings = environment.solver().min_max()
        settings.method = getattr(environments.MinMaxMethod, method)
        settings.precision = stormpy.Rational(tolerance)
        settings.relative_termination_criterion = False
        return lambda: stormpy.model_checking(problem, query, environment=environment), read

    return prepare


QUANTECON = {
    "mpi": {"method": "mpi"},
    "mpi-k100": {"method": "mpi", "k": 100},
    "mpi-k400": {"method": "mpi", "k": 400},
    "mpi-k5": {"method": "mpi", "k": 5},
    "pi": {"method": "pi"},
    "vi": {"method": "vi"},
}
MDPSOLVER = {
    f"{algorithm}-{name}": {"algorithm": algorithm, "update": update, "parallel": name == "par"}
    for algorithm in ("mpi", "pi", "vi")
    for name, update in (("par", "standard"), ("serial", "standard"), ("gs", "gs"))
}
TOOLBOX = {"vi": "ValueIteration", "pi": "PolicyIteration", "mpi": "PolicyIterationModified"}
STORM = {
    "topological": "TOPOLOGICAL",
    "vi": "VALUE_ITERATION",
    "ovi": "OPTIMISTIC_VALUE_ITERATION",
    "svi": "SOUND_VALUE_ITERATION",
}
PEERS = {
    "quantecon": (load_quantecon, QUANTECON),
    "quantecon-dense": (lambda model: load_quantecon(model, dense=True), QUANTECON),
    "mdpsolver": (load_mdpsolver, MDPSOLVER),
    "toolbox": (load_toolbox, {name: {"method": full} for name, full in TOOLBOX.items()}),
    "storm": (load_storm, {name: {"method": full} for name, full in STORM.items()}),
}


def applies(peer, model):
    if peer == "toolbox":
        return model.n_states <= 1000 and np.ptp(np.diff(model.offsets)) == 0
    if peer == "quantecon-dense":
        return model.transitions.nnz > np.prod(model.transitions.shape) / 2
    return True


@cache
def warm_up(peer):
    """Import and compile once, before any fork. OpenMP must not start before a fork."""
    load, methods = PEERS[peer]
    prepare = load(garnet(20))
    if peer.startswith("quantecon"):
        for options in methods.values():
            prepare(1e-3, **options)[0]()


def measure(pipe, prepare, options, truth, time_limit):
    """Tighten until accurate, then keep the best of a few runs. SIGALRM ends an overrun."""
    asked, misses, times, began = TOLERANCE, 0, [], perf_counter()
    while misses < 4 and len(times) < 200 and not (times and perf_counter() - began > 3):
        solve, read = prepare(asked, **options)
        signal.setitimer(signal.ITIMER_REAL, time_limit)
        ready = perf_counter()
        answer = solve()
        seconds = perf_counter() - ready
        signal.setitimer(signal.ITIMER_REAL, 0)
        error = float(np.abs(read(answer) - truth).max())
        if error <= TOLERANCE:
            times.append(seconds)
            pipe.send(min(times))
        else:
            asked, misses = asked * np.clip(0.5 * TOLERANCE / error, 1e-4, 0.5), misses + 1


def fastest(name, truth_file, methods, time_limit=60.0):
    """The fastest accurate "peer/method" that matches the regular expression `methods`."""
    model, truth, best = build(name), np.load(truth_file), {"peer": "none", "seconds": np.inf}
    if residual_bound(model, truth) > TOLERANCE / 10:
        raise SystemExit(f"{name}: the reference values are not accurate")
    context = multiprocessing.get_context("fork")
    for peer, (load, options) in PEERS.items():
        chosen = [method for method in options if re.fullmatch(methods, f"{peer}/{method}")]
        if not chosen or not applies(peer, model):
            continue
        warm_up(peer)
        prepare = load(model)
        for method in chosen:
            receiver, sender = context.Pipe(duplex=False)
            job = (
                sender,
                prepare,
                options[method],
                truth,
                min(time_limit, 1.1 * best["seconds"] + 0.3),
            )
            child = context.Process(target=measure, args=job)
            child.start()
            child.join()
            while receiver.poll():
                if (seconds := receiver.recv()) < best["seconds"]:
                    best = {"peer": f"{peer}/{method}", "seconds": seconds}
    return best
