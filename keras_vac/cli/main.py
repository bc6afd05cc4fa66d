"""`keras-vac COMMAND`: parse the command's flags, run it, and turn bad input into one line."""

import inspect
import io
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import NoReturn

from absl import flags

import keras_vac
from keras_vac._utils.errors import InputError, NotImproved, check_name
from keras_vac.cli.help import COMMANDS, flags_text, overview
from keras_vac.cli.parsing import parse

# Exit statuses.
NOT_IMPROVED = 1
BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

_HELP_FLAGS = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
_COMMANDS_THAT_RESUME = ("train", "harden", "demo", "reproduce")
_OPTIONAL_MODULES = ("tensorflow", "tensorflow_datasets")


def main(arguments: list[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
    name, *rest = arguments or ["--help"]
    _prepare_output()
    # A termination then stops the command as Ctrl-C does.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = _run(name, rest)
        sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:
        _leave_closed_pipe()
    except NotImproved as error:
        _stop(str(error), NOT_IMPROVED)
    except KeyboardInterrupt:
        _stop(_interruption_message(name), INTERRUPTED)
    except Exception as error:
        explanation = _explanation_of(error)
        if explanation is None:
            raise
        _stop(f"error: {explanation}", BAD_INPUT)
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _prepare_output() -> None:
    # This is Pillow's notice of a picture that we refuse in our own words.
    warnings.filterwarnings("ignore", "Image size")
    # A pipe on Windows cannot spell every class or file name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _run(name: str, arguments: list[str]) -> int | None:
    """Returns the exit status, where None means success."""
    if name == "--version":
        print(f"keras-vac {keras_vac.__version__}")
        return None
    if name in _HELP_FLAGS:
        print(overview())
        return None

    check_name("command", name, COMMANDS)
    command = import_module(f"keras_vac.cli.{name}")
    values = flags.FlagValues()  # absl's own are global, and would mix the commands' flags.
    command.define_flags(values)
    if _HELP_FLAGS.intersection(arguments):
        print(inspect.getdoc(command), end="\n\n")
        print(flags_text(name, values, is_full="--helpfull" in arguments))
        return None
    positional = parse(values, arguments)
    return command.run(values, positional)


def _explanation_of(error: Exception) -> str | None:
    """One line for an error that the user can put right. None for a fault of ours."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        where = f" at {error.filename}" if error.filename else ""
        return f"{error.strerror or error}{where}. Fix that, and run the command again."
    if isinstance(error, ModuleNotFoundError) and error.name in _OPTIONAL_MODULES:
        return (
            f"this needs {error.name}, which is not installed. Install it; or set "
            "KERAS_BACKEND=jax, and do without SavedModels and TFDS."
        )
    if _is_out_of_memory(error):
        return (
            "out of memory. Lower --batch_size or --image_size, or close what else uses the device."
        )
    return None


def _is_out_of_memory(error: Exception) -> bool:
    """By name, so that neither TensorFlow nor JAX need be imported."""
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "ResourceExhaustedError"
        or "RESOURCE_EXHAUSTED" in str(error)
    )


def _interruption_message(command: str) -> str:
    if command in _COMMANDS_THAT_RESUME:
        return "stopped. Run the same command to resume from the last finished epoch."
    return "stopped."


def _leave_closed_pipe() -> NoReturn:
    """The reader has seen enough, as `head` does."""
    # Python flushes once more on leaving, which would fail again.
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stdout.fileno())
    sys.exit(PIPE_CLOSED)


def _stop(message: str, status: int) -> NoReturn:
    print("keras-vac:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
