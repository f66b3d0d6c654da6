import gc
import logging
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from sterling.compiled import kernels
from sterling.compiled.fields import Uncompilable

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Most of the time goes to compiling, which makes so many objects that collecting them as often as
# Python does by default costs a tenth of it.
gc.set_threshold(100_000, 20, 20)

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def _leave_the_compilers_objects_alone():
    """They last until the process ends, and a full collection would visit gigabytes of them."""
    yield
    gc.collect(1)
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _undo_the_command_lines_logging():
    """Its `main` reports compiling, which a later test would count among its own warnings."""
    yield
    log = logging.getLogger("sterling.compiled")
    log.setLevel(logging.NOTSET)
    log.handlers.clear()
    log.propagate = True


@pytest.fixture
def interpreted(monkeypatch):
    """Run the loop as plain Python. For a few hundred steps, that is quicker than compiling it."""
    monkeypatch.setattr(kernels, "uncompilable", lambda _: Uncompilable("", None, None))
    monkeypatch.setattr(kernels, "_entries", {})


@pytest.fixture
def data():
    """Public data sets, which lie beside the checkout because of their licenses."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder
