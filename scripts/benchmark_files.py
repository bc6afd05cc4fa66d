"""The size and one-image latency of several exports, timed in turns in one process.

python scripts/benchmark_files.py OUTPUT.json MODEL...
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_vac._utils.files import write_json
from keras_vac._utils.startup import start_keras

if TYPE_CHECKING:
    from keras_vac.formats.opening import OpenModel

_ROUNDS = 9


def _latencies(models: "list[OpenModel]") -> np.ndarray:
    """Seconds for one image, as (models, rounds)."""
    from keras_vac.serving.checking import seconds_for_one

    random = np.random.default_rng(0)
    images = []
    for opened in models:
        shape = (1, *opened.framing().size, 3)
        images.append(random.uniform(0, 255, shape).astype(np.float32))

    seconds = np.empty((len(models), _ROUNDS))
    for turn in range(_ROUNDS):
        for index, opened in enumerate(models):
            seconds[index, turn] = seconds_for_one(opened.model, images[index])
    return seconds


def _size_in_bytes(path: Path) -> int:
    """Of a file, or of all the files under a folder."""
    if path.is_file():
        return path.stat().st_size
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def main(output: str, *paths: str) -> None:
    start_keras(in_batches=False)
    from keras_vac.formats.opening import open_model

    models = [open_model(path) for path in paths]
    files = {}
    for path, opened, seconds in zip(map(Path, paths), models, _latencies(models), strict=True):
        export = opened.run.export if opened.run else path
        files[path.name] = {"bytes": _size_in_bytes(export), "seconds": seconds.round(6).tolist()}
    write_json(Path(output), {"format": 1, "files": files})


if __name__ == "__main__":
    main(*sys.argv[1:])
