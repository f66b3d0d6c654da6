"""The one command, which `python run.py benchmark` runs in an environment that it sets up.

python run.py benchmark [WORKLOAD...]                      time Sterling beside its peers
python run.py benchmark [WORKLOAD...] --against CHECKOUT   time it beside another version of itself
python run.py benchmark STUDY [ARGUMENTS]                  run a study, which has its own --help
"""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks import STUDIES
from benchmarks.speed.table import print_table
from benchmarks.speed.workloads import WORKLOADS


def main(words):
    if words and words[0] in STUDIES:
        importlib.import_module(STUDIES[words[0]]).main(words[1:])
        return
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"studies: {' '.join(STUDIES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(WORKLOADS)}")
    rival = parser.add_mutually_exclusive_group(required=True)
    rival.add_argument("--peers", metavar="PYTHON", help="the Python that has the peers")
    rival.add_argument("--against", metavar="CHECKOUT", type=Path, help="another copy of Sterling")
    parser.add_argument("--every-method", action="store_true", help="try all the peers' methods")
    arguments = parser.parse_args(words)
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    if arguments.against and not (arguments.against / "src" / "sterling").is_dir():
        parser.error(f"{arguments.against} has no folder src/sterling")
    names = arguments.workloads or list(WORKLOADS)
    print_table(names, arguments.peers, arguments.against, arguments.every_method)


if __name__ == "__main__":
    main(sys.argv[1:])
