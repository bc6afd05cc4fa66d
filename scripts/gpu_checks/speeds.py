"""How fast the device works. A rehearsal has smaller networks and pictures."""

import statistics
import time
import timeit
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from benchmarks import on_a_device
from benchmarks.timing import Work, python_process
from PIL import Image

import keras_vac as vac
from gpu_checks.recipes import Runs, hardware_of
from keras_vac._utils.types import JsonObject
from keras_vac.data.sources import read_source

_CELLS = 15
_ROUNDS = 7
_TIMM_SCRIPT = Path(on_a_device.__file__).with_name("timm_script.py")


def damage_beside_a_step(runs: Runs) -> JsonObject:
    network = "quick_cnn" if runs.is_rehearsal else "resnet50"
    count = 16 if runs.is_rehearsal else 128
    side = 32 if runs.is_rehearsal else 224
    damage = on_a_device.batched_damage(count, side)
    step = on_a_device.training_step(network, count, side)
    ratios = [_seconds(damage) / _seconds(step) for _ in range(_ROUNDS)]
    return {
        "network": network,
        "share_of_the_time": statistics.median(ratios),
        "range": [min(ratios), max(ratios)],
    }


def harden_beside_timm(runs: Runs) -> JsonObject:
    """Each whole command, with as many epochs of a ResNet-18 on the same files."""
    if find_spec("timm") is None:
        return {"skipped": "timm is not installed."}
    side = 32 if runs.is_rehearsal else 128
    epochs = 2 if runs.is_rehearsal else 8
    work = runs.folder / "beside-timm"
    data = work / "photos"
    _write_sample(data, side, count=max(2 * runs.image_count, 512))
    start = work / "start"
    plain: JsonObject = {"curriculum": "none", "recipe": "finetune", "epochs": 3}
    vac.train(data, start, model="resnet18", image_size=side, **plain)

    flags = [f"--data={data}", f"--output={work / 'hard'}", f"--epochs={epochs}"]
    ours = _seconds(python_process("-m", "keras_vac", "harden", start, *flags))
    timm = _seconds(python_process(_TIMM_SCRIPT, data, work / "model.pt", "resnet18", side, epochs))
    hardware = hardware_of(work / "hard")
    return {
        "hardware": hardware,
        "seconds_of_harden": ours,
        "seconds_of_timm": timm,
        "passed": runs.passes_on(hardware["device"]),
    }


def images_a_second(runs: Runs) -> JsonObject:
    network = "quick_cnn" if runs.is_rehearsal else "preact_resnet18"
    run = runs.folder / "timed"
    count = 4 * runs.image_count
    speeds = {
        "training": _training_speed(run, network, count, curriculum="none"),
        "training_with_curriculum": _training_speed(run, network, count, curriculum="unordered"),
    }
    began = time.monotonic()
    results = vac.evaluate(run, "sample", ["corruptions"], limit=runs.image_count, cells=_CELLS)
    seconds = time.monotonic() - began
    (scored,) = results.to_dict()["models"].values()
    predictions = (_CELLS + 1) * scored["clean"]["images"]  # Each is also scored clean.
    speeds["evaluation"] = predictions / seconds
    return {
        "network": network,
        "evaluated_on": scored["device"],
        "images_a_second": speeds,
        "passed": runs.passes_on(scored["device"]),
    }


def _training_speed(output: Path, network: str, count: int, curriculum: str) -> float:
    """Images a second, in epochs after the first, which compiles."""
    settings: JsonObject = {"model": network, "curriculum": curriculum, "epochs": 3, "limit": count}
    run = vac.train("sample", output, overwrite=True, recipe="quick", **settings)
    history = np.genfromtxt(run / "history.csv", delimiter=",", names=True)
    seconds = history["seconds"][1:].mean()
    return count / max(seconds, 0.01)


def _write_sample(folder: Path, side: int, count: int) -> None:
    """The bundled images as JPEG files, with a quarter as many to test on."""
    splits = read_source("sample", ["train", "test"])
    for name, limit in (("train", count), ("test", count // 4)):
        split = splits[name].limited(limit, 0)
        for index, label in enumerate(split.labels):
            file = folder / name / str(label) / f"{index}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(split.picture(index)[..., 0]).resize((side, side)).save(file)


def _seconds(work: Work) -> float:
    return timeit.timeit(work, number=1)
