"""Prove a device in under eight minutes: train each recipe briefly, score it against the CPU, and time the work.

python scripts/check_gpu.py [--output=gpu_check.json] [--tiny] [--recipes=quick,harden]

It downloads nothing, and runs on TensorFlow or with KERAS_BACKEND=jax. The exit status is 1 if a check fails.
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
from typing import Any

import numpy as np

import keras_vac as vac
from keras_vac._utils.files import check_replaceable, versions, write_json
from keras_vac._utils.startup import start_keras
from keras_vac.data.sources import read_source
from keras_vac.training.recipes import RECIPES

# Small networks with random weights stand in for the pretrained ones, and the bundled images for the papers' data.
_STAND_INS = {
    "finetune": "quick_cnn",
    "robust-finetune": "quick_vit",
    "cars": "quick_vit",
    "dogs": "quick_vit",
}
_TOLERANCE, _SECONDS = (
    1e-3,
    420,
)  # The first is a share of the largest logit. No check starts after the second.


class Checks:
    def __init__(self, folder: Path, tiny: bool) -> None:
        self.folder, self.tiny, self.images = folder, tiny, 64 if tiny else 1024

    def recipe(self, name: str) -> dict[str, Any]:
        model = (
            _STAND_INS.get(name, RECIPES[name].model) if name != "harden" else self.folder / "quick"
        )
        if name == "harden" and not Path(model).exists():
            self.recipe("quick")
        options: dict[str, Any] = {
            "epochs": 2,
            "limit": self.images,
            "image_size": 32,
            "classes": "all",
            "batch_size": 32,
        }
        if (
            name == "harden"
        ):  # It hands back nothing unless it gains, and needs a start that is above chance.
            options |= {"limit": 512, "steps": 60, "epochs": 2}
        elif name == "quick":
            options |= {
                "limit": max(self.images, 512),
                "curriculum": "none",
                "learning_rate": 0.05,
                "epochs": 4,
            }
        run = vac.train(
            "sample", self.folder / name, recipe=name, model=model, overwrite=True, **options
        )
        return {
            "hardware": json.loads((run / "config.json").read_text())["hardware"],
            "exported": (run / "saved_model").exists(),
        }

    def against_the_cpu(self) -> dict[str, Any]:
        """A second process, with every GPU hidden, scores the same runs."""
        hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, __file__, f"--score={self.folder}"], env=hidden, check=True)
        with np.load(self.folder / "logits.npz") as on_cpu:
            gaps = {
                n: float(np.abs(own - on_cpu[n]).max() / np.abs(own).max())
                for n, own in logits(self.folder).items()
            }
        return {"gaps": gaps, "passed": bool(gaps) and max(gaps.values()) <= _TOLERANCE}

    def speeds(self) -> dict[str, Any]:
        """Images a second, in epochs after the first, which compiles."""
        network, count, found = "quick_cnn" if self.tiny else "preact_resnet18", 4 * self.images, {}
        for name, curriculum in {
            "training": "none",
            "training_with_curriculum": "unordered",
        }.items():
            options = {
                "model": network,
                "curriculum": curriculum,
                "epochs": 3,
                "limit": count,
                "recipe": "quick",
            }
            history = (
                vac.train("sample", self.folder / "timed", overwrite=True, **options)
                / "history.csv"
            )  # type: ignore[arg-type]
            found[name] = count / max(
                np.genfromtxt(history, delimiter=",", names=True)["seconds"][1:].mean(), 0.01
            )
        began = time.monotonic()
        (entry,) = (
            vac.evaluate(
                self.folder / "timed", "sample", ["corruptions"], limit=self.images, cells=15
            )
            .to_dict()["models"]
            .values()
        )
        found["evaluation"] = 16 * entry["clean"]["images"] / (time.monotonic() - began)
        return {"network": network, "evaluated_on": entry["device"], "images_a_second": found}


def logits(folder: Path) -> dict[str, Any]:
    """Of each run's export, or without TensorFlow its Keras model, on clean and foggy images."""
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predictor_for

    split = read_source("sample", ["test"])["test"].limited(32, 0)
    clean = np.stack([split.picture(index) for index in range(len(split))]).repeat(3, axis=3)
    images = np.concatenate([clean, vac.corrupt(clean, "fog")])
    runs = [file.parent for file in folder.glob("*/model.keras")]
    return {run.name: predictor_for(open_model(run), split).logits(images) for run in runs}


def main(given: argparse.Namespace) -> bool:
    began = time.monotonic()
    check_replaceable(given.output, lambda content: b'"gpu_found"' in content)
    import keras

    devices = keras.distribution.list_devices()
    report = {
        "format": 1,
        "backend": keras.backend.backend(),
        "devices": devices,
        "versions": versions(),
        "checks": {},
    }
    report["gpu_found"] = any(device.lower().startswith(("gpu", "cuda")) for device in devices)
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(Path(folder), given.tiny)
        steps: dict[str, Callable[[], dict[str, Any]]] = {
            n: partial(checks.recipe, n) for n in given.recipes.split(",")
        }
        for name, step in (
            steps | {"against_the_cpu": checks.against_the_cpu, "speeds": checks.speeds}
        ).items():
            start, outcome = time.monotonic(), {"passed": False, "error": "Out of time."}
            try:
                outcome = {"passed": True, **step()} if start - began < _SECONDS else outcome
            except Exception:  # One failure should not hide the others.
                outcome["error"] = traceback.format_exc()
            report["checks"][name] = outcome | {"seconds": round(time.monotonic() - start, 1)}
            write_json(given.output, report)
            keras.utils.clear_session()
    failed = [name for name, outcome in report["checks"].items() if not outcome["passed"]]
    where = "a GPU" if report["gpu_found"] else "the CPU, since no GPU was found"
    print(
        f"\nOn {where}: {'FAILED ' + ', '.join(failed) if failed else 'all passed'}. See {given.output}."
    )
    return not failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument(
        "--tiny", action="store_true", help="Use so few images that a CPU is soon done."
    )
    parser.add_argument("--recipes", default=",".join(RECIPES))
    parser.add_argument("--score", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    start_keras()
    if arguments.score:
        np.savez(arguments.score / "logits.npz", **logits(arguments.score))
    else:
        sys.exit(not main(arguments))
