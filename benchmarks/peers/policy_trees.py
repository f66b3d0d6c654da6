"""EconML's doubly robust policy tree, on the trials of `benchmarks.quality.rules`."""

import warnings

import numpy as np

from benchmarks.quality.trials import TRIALS, gain, simulate
from benchmarks.timing import stopwatch


def tree(setting):
    from econml.policy import DRPolicyTree
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LinearRegression

    if setting == "default":
        return DRPolicyTree(max_depth=2, random_state=0)
    return DRPolicyTree(
        model_regression=LinearRegression(),
        model_propensity=DummyClassifier(),
        max_depth=2,
        min_samples_leaf=20,
        honest=False,
        random_state=0,
    )


def race(setting, name, rows, repeats):
    """The gain and the seconds of each repeat. The first fit is not timed."""
    warnings.simplefilter("ignore")
    results = []
    for seed in [0, *range(repeats)]:
        X, action, reward = simulate(TRIALS[name], rows, seed)
        with stopwatch() as watch:
            fitted = tree(setting).fit(reward, action, X=X)
        advised = lambda X, fitted=fitted: np.eye(TRIALS[name].arms)[fitted.predict(X)]  # noqa: E731
        results.append([gain(TRIALS[name], advised), watch.seconds])
    return results[1:]
