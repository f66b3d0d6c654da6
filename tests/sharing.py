"""Shared rows in small models."""

from contextlib import contextmanager
from unittest import mock

from sterling.models import assembling, finite_model, from_function, npz, rows, transitions


@contextmanager
def always_shared():
    """Treat every model as large, and cut it into many batches."""
    with (
        mock.patch.object(transitions, "SMALL", 0),
        mock.patch.object(assembling, "SMALL", 0),
        mock.patch.object(finite_model, "SMALL", 0),
        mock.patch.object(from_function, "SMALL", 0),
        mock.patch.object(npz, "SMALL", 0),
        mock.patch.object(rows, "BATCH_OUTCOMES", 23),
        mock.patch.object(assembling, "_LEAST_REMEMBERED", 40),
    ):
        yield
