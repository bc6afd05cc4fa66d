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
from keras_vac.cli.parsing import help_text, parse

COMMANDS = {
    "demo": "Train with and without the curriculum on bundled images, and compare.",
    "train": "Train or fine-tune a classifier, and export it.",
    "diagnose": "Find what is wrong with field pictures, with no labels.",
    "harden": "Make a model that you have hold up on bad pictures.",
    "evaluate": "Score models on clean, corrupted and adjusted images.",
    "export": "Write a SavedModel, a .tflite file or an .onnx file.",
    "predict": "Classify image files.",
    "corrupt": "Write corrupted copies of images, or a contact sheet.",
    "explain": "Draw Grad-CAM maps of several models side by side.",
    "reproduce": "Run a table of the papers, and print it beside the published figures.",
    "report": "Rebuild the report from one or several results.json.",
}
NOT_IMPROVED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}


def main(arguments: list[str] | None = None) -> NoReturn:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    warnings.filterwarnings(
        "ignore", "Image size"
    )  # Pillow's notice of a picture that we refuse in our own words.
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # A pipe on Windows cannot spell every class or file name.
        sys.stdout.reconfigure(errors="backslashreplace")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = _run(name, rest)
        sys.stdout.flush()
        sys.exit(status)
    except (
        BrokenPipeError
    ):  # The reader has seen enough, as `head` does. Python would flush once more on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(PIPE_CLOSED)
    except InputError as error:
        _stop(f"error: {error}", BAD_INPUT)
    except NotImproved as error:
        _stop(str(error), NOT_IMPROVED)
    except OSError as error:
        where = f" at {error.filename}" if error.filename else ""
        _stop(
            f"error: {error.strerror or error}{where}. Fix that, and run the command again.",
            BAD_INPUT,
        )
    except ModuleNotFoundError as error:
        if error.name not in ("tensorflow", "tensorflow_datasets"):
            raise
        _stop(
            f"error: this needs {error.name}, which is not installed. Install it; or set KERAS_BACKEND=jax, and do "
            "without SavedModels and TFDS.",
            BAD_INPUT,
        )
    except KeyboardInterrupt:
        resumes = (
            " Run the same command to resume from the last finished epoch."
            if name in ("train", "harden", "demo", "reproduce")
            else ""
        )
        _stop(f"stopped.{resumes}", INTERRUPTED)
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        _stop(
            "error: out of memory. Lower --batch_size or --image_size, or close what else uses the device.",
            BAD_INPUT,
        )
    finally:
        signal.signal(signal.SIGTERM, before)


def _run(name: str, arguments: list[str]) -> int | None:
    if name == "--version":
        print(f"keras-vac {keras_vac.__version__}")
    elif name in _HELP:
        listing = "\n".join(f"  {command:<9}  {summary}" for command, summary in COMMANDS.items())
        print(
            f"Usage: keras-vac COMMAND [FLAGS]\n\n{listing}\n\nkeras-vac COMMAND --help lists a command's flags."
        )
    else:
        check_name("command", name, COMMANDS)
        command = import_module(f"keras_vac.cli.{name}")
        values = flags.FlagValues()  # absl's own are global, and would mix the commands' flags.
        command.define_flags(values)
        if _HELP.isdisjoint(arguments):
            return command.run(values, parse(values, arguments))
        print(f"{inspect.getdoc(command)}\n\n{help_text(values)}")
    return None


def _is_out_of_memory(error: Exception) -> bool:
    """By name, so that neither TensorFlow nor JAX need be imported."""
    by_backend = type(error).__name__ == "ResourceExhaustedError" or "RESOURCE_EXHAUSTED" in str(
        error
    )
    return by_backend or isinstance(error, MemoryError)


def _stop(message: str, status: int) -> NoReturn:
    print("keras-vac:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
