"""`harden` from the command to the report: beside release 0.1.0, and on ten times the pictures."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image

from benchmarks.timing import Work

FLOWERS = flags.DEFINE_string("flowers", None, "The flowers, for the contests of harden.")
WORK = flags.DEFINE_string("work", "benchmark-work", "A folder for those contests' runs.")

_ROOT = Path(__file__).parents[2]
_RELEASE = "fe798428a559d656ddd67770a7dc88299c7b1716"
_COPIES = 10
_STARTS = {
    "resnet": ["--model=timm/resnet18.a1_in1k", "--epochs=4"],
    "mobilenet": ["--model=timm/mobilenetv3_small_100.lamb_in1k", "--epochs=2"],
}


def prepare_the_release() -> None:
    """It trains the start, since it could not open a run of today's."""
    release = _in_work("release")
    if not release.exists():
        release.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", _RELEASE, "keras_vac"], cwd=_ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
    _train_start("resnet", release)


def prepare_ten_times() -> None:
    """Each photograph of each split is cut in ten ways."""
    _train_start("mobilenet", _ROOT)
    random = np.random.default_rng(0)
    for file in sorted(_flowers().glob("*/*/*")):
        folder = _in_work("ten-times") / file.parent.relative_to(_flowers())
        if (folder / f"{file.stem}-{_COPIES - 1}.jpg").exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        photograph = Image.open(file).convert("RGB")
        for copy in range(_COPIES):
            margins = random.uniform(0, 0.15, 4) * np.tile(photograph.size, 2)
            box = (*margins[:2], *(photograph.size - margins[2:]))
            cut = photograph.resize(photograph.size, box=box)
            cut.save(folder / f"{file.stem}-{copy}.jpg", quality=90)


def harden(start: str, by_the_release: bool = False, ten_times: bool = False) -> Work:
    """Each round has the next seed, and its run is kept, so that the errors can be compared."""
    code = _in_work("release") if by_the_release else _ROOT
    data = _in_work("ten-times") if ten_times else _flowers()
    name = "release" if by_the_release else data.name
    seeds = itertools.count()

    def work() -> None:
        seed = next(seeds)
        output = _in_work(f"{start}-{name}-{seed}")
        given = [f"--data={data}", f"--output={output}", f"--seed={seed}", "--overwrite"]
        _command(code, "harden", str(_in_work(start)), *given)

    return work


def _train_start(name: str, code: Path) -> None:
    start = _in_work(name)
    if (start / "model.keras").exists():
        return
    given = [f"--data={_flowers()}", f"--output={start}", "--image_size=128", "--curriculum=none"]
    _command(code, "train", *_STARTS[name], *given)


def _command(code: Path, *arguments: str) -> None:
    """`python -m` finds the package in the folder that it runs in. Each has a cache of its own."""
    environment = os.environ | {"KERAS_VAC_CACHE": str(_in_work(f"cache-{code.name}"))}
    command = [sys.executable, "-m", "keras_vac", *arguments]
    subprocess.run(command, cwd=code, env=environment, check=True)


def _flowers() -> Path:
    return Path(FLOWERS.value or "").resolve()


def _in_work(name: str) -> Path:
    return Path(WORK.value).resolve() / name
