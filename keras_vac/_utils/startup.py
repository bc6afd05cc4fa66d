"""Starting TensorFlow for a command: quietly, and with its fast CPU kernels."""

import logging
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_QUIET_LOG_LEVEL = "3"
_STDERR_DESCRIPTOR = 2


def choose_kernels(in_batches: bool = True) -> None:
    """`in_batches` says that the work comes many images at a time."""
    # Without these, each backend claims most of a GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if in_batches and platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow turns oneDNN on only for recent processors. On older ones batches gain too,
        # and few images lose.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def start_keras(in_batches: bool = True) -> None:
    choose_kernels(in_batches)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", _QUIET_LOG_LEVEL)
    if not _is_quiet():
        return
    with silenced():
        import_module("keras")
    logging.getLogger("absl").setLevel(logging.ERROR)  # TFDS's notices.


@contextmanager
def silenced() -> Iterator[None]:
    """Discard standard error, unless the user has asked for TensorFlow's logs.

    Some libraries write notices straight to its descriptor, whatever the log level.
    """
    sys.stderr.flush()
    original = os.dup(_STDERR_DESCRIPTOR)
    try:
        with tempfile.TemporaryFile() as discarded:
            if _is_quiet():
                os.dup2(discarded.fileno(), _STDERR_DESCRIPTOR)
            yield
    finally:
        os.dup2(original, _STDERR_DESCRIPTOR)
        os.close(original)


def _is_quiet() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") == _QUIET_LOG_LEVEL
