"""The size and one-image latency of several exports, timed in turns in one process.

python scripts/benchmark_files.py OUTPUT.json MODEL...
"""

import sys
from pathlib import Path

import numpy as np

from keras_vac._utils.files import write_json
from keras_vac._utils.startup import start_keras

_ROUNDS = 9


def main(output: str, *paths: str) -> None:
    start_keras(in_batches=False)
    from keras_vac.formats.opening import open_model
    from keras_vac.serving.edge import seconds_for_one

    models = [open_model(path) for path in paths]
    random = np.random.default_rng(0)
    images = [
        random.uniform(0, 255, (1, *one.framing().size, 3)).astype(np.float32) for one in models
    ]
    rounds = [
        [seconds_for_one(one.model, image) for one, image in zip(models, images, strict=True)]
        for _ in range(_ROUNDS)
    ]
    files = {}
    for path, one, seconds in zip(map(Path, paths), models, np.transpose(rounds), strict=True):
        root = one.run.export if one.run else path
        size = sum(file.stat().st_size for file in (root, *root.rglob("*")) if file.is_file())
        files[path.name] = {"bytes": size, "seconds": seconds.round(6).tolist()}
    write_json(Path(output), {"format": 1, "files": files})


if __name__ == "__main__":
    main(*sys.argv[1:])
