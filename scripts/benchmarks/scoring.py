"""Making corruptions, evaluating on them, and their peers."""

import os
from pathlib import Path

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures, temporary_folder
from benchmarks.referee import Work, warmed_up
from keras_vac._utils.startup import start_keras

_CELLS, _BATCH_SIZE = 76, 256  # The clean images are a cell too.


def corruptions(side: int, count: int) -> Work:
    """One call of `vac.corrupt` for each cell, so that the severities share no work."""
    from keras_vac.corruptions import BENCHMARK

    images = pictures(count, side)
    return warmed_up(
        lambda: [
            len(vac.corrupt(images, name, n, 0, "imagenet"))
            for name in BENCHMARK
            for n in range(1, 6)
        ]
    )


def imagecorruptions(side: int, count: int) -> Work:
    """It has ImageNet-C's strengths alone, so both sides use those."""
    from imagecorruptions import corrupt, get_corruption_names

    def corrupt_all(images: np.ndarray) -> None:
        for image in images:
            for name in get_corruption_names():
                for severity in range(1, 6):
                    corrupt(image, severity, name)

    images = pictures(count, side)
    corrupt_all(images[:1])
    return lambda: corrupt_all(images)


def _exported_cnn() -> Path:
    start_keras()
    folder = temporary_folder() / "cnn"
    vac.export(vac.models.build("quick_cnn", image_size=32, num_classes=10), folder)
    return folder


def evaluation(count: int, cached: bool, cells: int | None = None) -> Work:
    """Loading the SavedModel is part of the time."""
    os.environ.update(KERAS_VAC_CACHE=str(temporary_folder()), KERAS_VAC_CACHE_GB=str(4 * cached))
    model, data = _exported_cnn(), (pictures(count, 32), labels(count))
    vac.evaluate(model, data, ["corruptions"], limit=10)
    if cached:
        vac.evaluate(_by_first_pixels, data, ["corruptions"])
    return lambda: vac.evaluate(model, data, ["corruptions"], cells=cells)


def bare_inference(count: int) -> Work:
    folder = _exported_cnn()
    import tensorflow as tf

    serve = tf.saved_model.load(str(folder / "1")).signatures["serve_images"]
    images = tf.constant(pictures(_BATCH_SIZE, 32), tf.float32)
    predict = warmed_up(lambda: serve(images=images)["logits"].numpy())
    return lambda: [predict() for _ in range(count * _CELLS // _BATCH_SIZE)]


def exported(network: str, side: int, count: int, ours: bool) -> Work:
    """Requests of `count` images. Both have oneDNN, except where it would slow Keras's export on a lone image."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(ours or count > 1))
    start_keras()
    import tensorflow as tf

    model, folder = vac.models.build(network, image_size=side, num_classes=10), temporary_folder()
    vac.export(model, folder) if ours else model.export(folder / "1", verbose=False)
    loaded = tf.saved_model.load(str(folder / "1"))
    serve, images = (
        loaded.signatures["serve_images" if ours else "serve"],
        tf.constant(pictures(count, side), "float32"),
    )
    return warmed_up(lambda: [serve(images) for _ in range(max(20 // count, 1))])


def evaluation_alone(count: int) -> Work:
    """With a model that costs nothing, so that any growth in time or memory is the evaluation's own."""
    os.environ["KERAS_VAC_CACHE_GB"] = "0"
    start_keras()
    data = pictures(count, 32), labels(count)
    vac.evaluate(_by_first_pixels, data, ["corruptions"], limit=10)
    return lambda: vac.evaluate(_by_first_pixels, data, ["corruptions"])


def _by_first_pixels(images: np.ndarray) -> np.ndarray:
    return images[:, 0, :10, 0] - 128
