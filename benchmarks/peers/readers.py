"""The baselines for building a model, neither of which checks or keeps one."""

from benchmarks import models
from benchmarks.timing import best_of


def read(path):
    import pandas as pd

    return {"seconds": best_of(lambda: pd.read_csv(path))[0]}


def call():
    def call_all():
        for stock in range(models.STOCKS):
            for order in models.ORDERS:
                for _ in models.stock_outcomes(stock, order):
                    pass

    return {"seconds": best_of(call_all)[0]}
