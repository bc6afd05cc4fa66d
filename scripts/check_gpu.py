"""Prove a device in under eight minutes.

It trains each recipe briefly, scores it against the CPU, and times the work.

python scripts/check_gpu.py [--output=gpu_check.json] [--rehearse] [--recipes=quick,harden]

It downloads nothing, and runs on TensorFlow or with KERAS_BACKEND=jax. The exit status is 1 if a
check fails, or did not use a GPU. --rehearse runs the same steps on a few images on any device,
which tests this script and proves nothing of a GPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import keras_vac as vac
from keras_vac._utils.files import check_replaceable, versions, write_json
from keras_vac._utils.startup import start_keras
from keras_vac._utils.types import JsonObject
from keras_vac.data.sources import read_source
from keras_vac.training.recipes import RECIPES

Check = Callable[[], JsonObject]

# Small networks with random weights stand in for the pretrained ones, and the bundled images for
# the papers' data.
_STAND_INS = {
    "finetune": "quick_cnn",
    "robust-finetune": "quick_vit",
    "cars": "quick_vit",
    "dogs": "quick_vit",
}
_TOLERANCE = 1e-3  # As a share of the largest logit.
_DEADLINE_SECONDS = 420  # No check starts after it.
_CELLS = 15


class Checks:
    def __init__(self, folder: Path, is_rehearsal: bool) -> None:
        self.folder = folder
        self.is_rehearsal = is_rehearsal
        self.image_count = 64 if is_rehearsal else 1024
        self.timed_network = "quick_cnn" if is_rehearsal else "preact_resnet18"

    def in_order(self, recipes: list[str]) -> dict[str, Check]:
        checks: dict[str, Check] = {name: partial(self.recipe, name) for name in recipes}
        checks["against_the_cpu"] = self.against_the_cpu
        checks["speeds"] = self.speeds
        return checks

    def recipe(self, name: str) -> JsonObject:
        model = self._model_for(name)
        settings = self._settings_for(name)
        output = self.folder / name
        run = vac.train("sample", output, recipe=name, model=model, overwrite=True, **settings)
        config = json.loads((run / "config.json").read_text())
        return {
            "hardware": config["hardware"],
            "exported": (run / "saved_model").exists(),
            "passed": self.is_rehearsal or config["hardware"]["device"] == "GPU",
        }

    def _model_for(self, recipe: str) -> str | Path:
        if recipe != "harden":
            return _STAND_INS.get(recipe, RECIPES[recipe].model)
        start = self.folder / "quick"
        if not start.exists():
            self.recipe("quick")
        return start

    def _settings_for(self, recipe: str) -> JsonObject:
        settings = {
            "epochs": 2,
            "limit": self.image_count,
            "image_size": 32,
            "classes": "all",
            "batch_size": 32,
        }
        # Hardening hands back nothing unless it gains, and needs a start that is above chance.
        if recipe == "harden":
            settings.update(limit=512, steps=60)
        elif recipe == "quick":
            limit = max(self.image_count, 512)
            settings.update(limit=limit, curriculum="none", learning_rate=0.05, epochs=4)
        return settings

    def against_the_cpu(self) -> JsonObject:
        """A second process, with every GPU hidden, scores the same runs."""
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
        command = [sys.executable, __file__, f"--score={self.folder}"]
        subprocess.run(command, env=environment, check=True)
        on_cpu = json.loads((self.folder / "logits.json").read_text())
        gaps = {}
        for name, on_device in logits(self.folder).items():
            largest_gap = np.abs(on_device - np.array(on_cpu[name], on_device.dtype)).max()
            gaps[name] = float(largest_gap / np.abs(on_device).max())
        passed = len(gaps) > 0 and max(gaps.values()) <= _TOLERANCE
        return {"gaps": gaps, "passed": passed}

    def speeds(self) -> JsonObject:
        run = self.folder / "timed"
        speeds = {
            "training": self._training_speed(run, curriculum="none"),
            "training_with_curriculum": self._training_speed(run, curriculum="unordered"),
        }
        began = time.monotonic()
        results = vac.evaluate(run, "sample", ["corruptions"], limit=self.image_count, cells=_CELLS)
        seconds = time.monotonic() - began
        (scored,) = results.to_dict()["models"].values()
        predictions = (_CELLS + 1) * scored["clean"]["images"]  # Each is also scored clean.
        speeds["evaluation"] = predictions / seconds
        return {
            "network": self.timed_network,
            "evaluated_on": scored["device"],
            "images_a_second": speeds,
            "passed": self.is_rehearsal or scored["device"] == "GPU",
        }

    def _training_speed(self, output: Path, curriculum: str) -> float:
        """Images a second, in epochs after the first, which compiles."""
        count = 4 * self.image_count
        run = vac.train(
            "sample",
            output,
            overwrite=True,
            model=self.timed_network,
            curriculum=curriculum,
            epochs=3,
            limit=count,
            recipe="quick",
        )
        history = np.genfromtxt(run / "history.csv", delimiter=",", names=True)
        seconds = history["seconds"][1:].mean()
        return count / max(seconds, 0.01)


def logits(folder: Path) -> dict[str, np.ndarray]:
    """Of each run's export, or without TensorFlow its Keras model, on clean and foggy images."""
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predictor_for

    split = read_source("sample", ["test"])["test"].limited(32, 0)
    grey = np.stack([split.picture(index) for index in range(len(split))])
    clean = grey.repeat(3, axis=3)
    images = np.concatenate([clean, vac.corrupt(clean, "fog")])
    by_run = {}
    for file in folder.glob("*/model.keras"):
        run = file.parent
        by_run[run.name] = predictor_for(open_model(run), split).logits(images)
    return by_run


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


def run_checks(output: Path, recipes: list[str], is_rehearsal: bool) -> bool:
    """Write the report after each check, and return whether all passed."""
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
        checks = Checks(Path(folder), is_rehearsal)
        for name, check in checks.in_order(recipes).items():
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
    parser.add_argument("--score", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    start_keras()
    if arguments.score:
        by_run = {name: values.tolist() for name, values in logits(arguments.score).items()}
        (arguments.score / "logits.json").write_text(json.dumps(by_run))
    elif not run_checks(arguments.output, arguments.recipes.split(","), arguments.rehearse):
        sys.exit(1)


if __name__ == "__main__":
    main()
