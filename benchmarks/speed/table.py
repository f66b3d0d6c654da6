"""Timing the two sides of each row, one after the other, and printing the table."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.workloads import WORKLOADS, Call, GeometricMean, Options, Row
from benchmarks.timing import duration

ROOT = Path(__file__).resolve().parents[2]

NO_SLOWER = 1 / 1.05
"""The target against another checkout: no row takes more than 5% longer."""

_UNSET = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
"""They would keep OpenBLAS from choosing its kernels for this processor."""


def print_table(workloads, peers_python, other_checkout, every_method):
    """The other side is the peer or, if there is one, Sterling in `other_checkout`."""

    @functools.cache  # Several rows can share a side.
    def measure(call, checkout=ROOT):
        python = peers_python if call.module.startswith("peers.") else sys.executable
        return _in_new_process(python, call, checkout)

    print("| workload | peer | peer's time | Sterling's | ratio | target | |")
    print("|---|---|--:|--:|--:|--:|---|")
    for workload in workloads:
        ratios = []
        with tempfile.TemporaryDirectory() as folder:
            for item in WORKLOADS[workload](Options(Path(folder), every_method)):
                match item:
                    case Call():
                        measure(item)
                    case Row() if other_checkout:
                        row = item._replace(peer_name=other_checkout, target=NO_SLOWER)
                        ours = measure(row.ours)
                        ratios.append(_print_row(row, ours, measure(row.ours, other_checkout)))
                    case Row():
                        ours = measure(item.ours)  # It comes first, as it may write the truth.
                        ratios.append(_print_row(item, ours, measure(item.peer)))
                    case GeometricMean():
                        mean = statistics.geometric_mean(ratios)
                        target = None if other_checkout else item.target
                        print(f"| {item.name} | | | | {mean:.2f} | {target or ''} | |")
                        ratios = []


def _in_new_process(python, call, checkout):
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    environment["PYTHONPATH"] = str(checkout.resolve() / "src")
    arguments = call.module, call.function, json.dumps(call.arguments)
    command = [python, "-m", "benchmarks.timing", *arguments]
    output = subprocess.check_output(command, env=environment, cwd=ROOT)
    return json.loads(output.splitlines()[-1])


def _print_row(row, ours, theirs):
    """Print a row, and return its ratio."""
    ratio = theirs["seconds"] / ours["seconds"]
    verdict = "met" if ratio >= row.target else "SHORT"
    if "return" in ours:
        verdict += f"; per step; returns {theirs['return']:.2f} and {ours['return']:.2f}"
    if row.name == "solve: scale":
        verdict += f"; extra memory {ours['memory']:.2f} of the model's"
    if "peak" in ours:
        verdict += f"; at most {ours['peak'] / 1e9:.2f} GB"
    if "cost" in ours and "cost" in theirs:
        verdict += f"; costs {theirs['cost']:.4f} and {ours['cost']:.4f}"
    peer_name = theirs.get("peer", row.peer_name)
    times = f"{duration(theirs['seconds'])} | {duration(ours['seconds'])}"
    print(
        f"| {row.name} | {peer_name} | {times} | {ratio:.2f} | {row.target:.2g} | {verdict} |",
        flush=True,
    )
    return ratio
