"""Prove a device: train each recipe briefly, score against the CPU, and time the work.

python scripts/check_gpu.py [--output=gpu_check.json] [--recipes=quick,harden]
    [--model=RUN --data=photos] [--rehearse]

It downloads nothing, and runs on TensorFlow or, where that is missing, on JAX. The exit status is 1
if a check fails, or did not use a GPU. --rehearse runs the same steps on a few images on any
device, which tests this script and proves nothing of a GPU.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from gpu_checks import agreement, speeds
from gpu_checks.recipes import Runs

from keras_vac._utils.files import check_replaceable, versions, write_json
from keras_vac._utils.startup import start_keras
from keras_vac._utils.types import JsonObject
from keras_vac.training.recipes import RECIPES

Check = Callable[[], JsonObject]

_DEADLINE_SECONDS = 480  # No check starts after it.


def _checks_in_order(runs: Runs, arguments: argparse.Namespace) -> dict[str, Check]:
    checks: dict[str, Check] = {
        "suites": partial(agreement.suites, runs, arguments.model, arguments.data),
        "damage_beside_a_step": partial(speeds.damage_beside_a_step, runs),
        "harden_beside_timm": partial(speeds.harden_beside_timm, runs),
    }
    for name in arguments.recipes.split(","):
        checks[name] = partial(runs.check, name)
    checks["against_the_cpu"] = partial(agreement.logits, runs)
    checks["speeds"] = partial(speeds.images_a_second, runs)
    return checks


def _outcome(check: Check, deadline: float) -> JsonObject:
    """What the check found, whether it passed, and how long it took."""
    began = time.monotonic()
    outcome: JsonObject
    if began >= deadline:
        outcome = {"passed": False, "error": "Out of time."}
    else:
        try:
            outcome = {"passed": True, **check()}
        except Exception:  # One failure should not hide the others.
            outcome = {"passed": False, "error": traceback.format_exc()}
    outcome["seconds"] = round(time.monotonic() - began, 1)
    return outcome


def run_checks(arguments: argparse.Namespace) -> bool:
    """Write the report after each check, and return whether all passed."""
    output = arguments.output
    is_rehearsal = arguments.rehearse
    deadline = time.monotonic() + _DEADLINE_SECONDS
    check_replaceable(output, lambda content: b'"gpu_found"' in content)
    import keras

    devices = keras.distribution.list_devices()
    gpu_found = any(device.lower().startswith(("gpu", "cuda")) for device in devices)
    if not gpu_found and not is_rehearsal:
        sys.exit(
            f"Keras sees no GPU, only {', '.join(devices)}. Install the gpu extra, or jax[cuda12]; "
            "TF_CPP_MIN_LOG_LEVEL=0 shows why TensorFlow finds none."
        )
    outcomes: dict[str, JsonObject] = {}
    report = {
        "format": 1,
        "backend": keras.backend.backend(),
        "devices": devices,
        "versions": versions(),
        "checks": outcomes,
        "gpu_found": gpu_found,
        "is_rehearsal": is_rehearsal,
    }
    with tempfile.TemporaryDirectory() as folder:
        runs = Runs(Path(folder), is_rehearsal)
        for name, check in _checks_in_order(runs, arguments).items():
            outcomes[name] = _outcome(check, deadline)
            write_json(output, report)
            keras.utils.clear_session()

    failed = [name for name, outcome in outcomes.items() if not outcome["passed"]]
    where = "In a rehearsal, which proves nothing of a GPU" if is_rehearsal else "On a GPU"
    verdict = f"FAILED {', '.join(failed)}" if failed else "all passed"
    print(f"\n{where}: {verdict}. See {output}.")
    return not failed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--rehearse", action="store_true", help="Need no GPU, and use few images.")
    parser.add_argument("--recipes", default=",".join(RECIPES))
    parser.add_argument("--model", type=Path, help="A run to score. By default, a small one.")
    parser.add_argument("--data", default="sample", help="The images to score it on.")
    arguments = parser.parse_args()
    if find_spec("tensorflow") is None:
        os.environ.setdefault("KERAS_BACKEND", "jax")
    start_keras()
    if not run_checks(arguments):
        sys.exit(1)


if __name__ == "__main__":
    main()
