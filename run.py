"""Run a task in a virtual environment of its own, which is set up first.

python run.py example                    solve Taxi, learn it, and compare the two
python run.py setup                      only set up the environment of test, check and docs
python run.py test [PYTEST ARGUMENTS]    run the tests
python run.py check                      run ruff, mypy and the import rules
python run.py minimums [PYTEST ARGS]     run the tests on the oldest versions that are declared
python run.py docs                       build the manual as a site, in the folder site
python run.py benchmark [WORKLOAD...]    time Sterling beside its peers
python run.py benchmark STUDY            run a study, such as one of quality; --help lists them
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def run(*command):
    if code := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(code)


def environment(name, *requirements, listed_in="pyproject.toml"):
    """The folder of programs of an environment, which is made again when its list changes."""
    folder = ROOT / f".venv-{name}"
    programs, stamp = folder / ("Scripts" if os.name == "nt" else "bin"), folder / "installed"
    wanted = f"{ROOT} {sys.version}\n".encode() + (ROOT / listed_in).read_bytes()
    if not (stamp.exists() and stamp.read_bytes() == wanted):
        print(f"Setting up {folder.name}. This takes a minute or two, once.", flush=True)
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        run(programs / "python", "-m", "pip", "install", "--quiet", "--no-compile", *requirements)
        precompile(programs, folder)
        stamp.write_bytes(wanted)
    return programs


def precompile(programs, folder):
    """Make bytecode, on all cores. pip uses one, and spends half its time on packages' tests."""
    command = [
        programs / "python",
        "-m",
        "compileall",
        "-qq",
        "-j0",
        "-x",
        r"[/\\]tests[/\\]",
        folder,
    ]
    subprocess.run(command, cwd=ROOT, stderr=subprocess.DEVNULL)  # A few files are only templates.


def example():
    run(environment("example", "--editable", ".") / "python", "examples/taxi.py")


def setup():
    return environment("dev", "--editable", ".[dev]")


def test(*arguments):
    programs = setup()
    precompile(programs, "src")  # Hundreds of tests start a process, which may not save its own.
    # Every core has a worker, and BLAS or PyTorch would spin while it waits for a second thread.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    run(programs / "pytest", "--numprocesses=auto", *arguments)


def check():
    programs = setup()
    run(programs / "ruff", "check", ".")
    run(programs / "ruff", "format", "--check", ".")
    run(programs / "mypy")
    run(programs / "lint-imports")


def minimums(*arguments):
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest = [re.sub(r">=([^,]+).*", r"==\1", needed) for needed in project["dependencies"]]
    programs = environment("minimums", "--editable", ".[dev]", *oldest)
    run(programs / "pytest", "--numprocesses=auto", *arguments)


def docs():
    run(setup() / "mkdocs", "build", "--strict")


def benchmark(*arguments):
    from benchmarks import STUDIES, STUDIES_WITH_PEERS

    project = ".[storm]" if sys.platform in ("linux", "darwin") else "."
    ours = environment("benchmark", "--editable", project) / "python"
    without_peers = {*STUDIES, "--against", "--help", "-h"} - STUDIES_WITH_PEERS
    if without_peers.isdisjoint(word.partition("=")[0] for word in arguments):
        listed = "benchmarks/peers/requirements.txt"
        peers = environment("peers", "--requirement", listed, listed_in=listed) / "python"
        run(peers, "-m", "pip", "install", "--quiet", "--no-deps", "mdpax==0.2.2")
        arguments = (*arguments, "--peers", peers)
    run(ours, "-m", "benchmarks", *arguments)


if __name__ == "__main__":
    functions = example, setup, test, check, minimums, docs, benchmark
    tasks = {task.__name__: task for task in functions}
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Sterling needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
