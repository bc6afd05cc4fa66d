"""Making corruptions, evaluating on them, and their peers."""

import os
from itertools import product
from pathlib import Path

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures, temporary_folder
from benchmarks.timing import Work, warmed_up
from keras_vac._utils.startup import start_keras

_CELLS = 76  # The clean images are a cell too.
_BATCH_SIZE = 256
_SEVERITIES = range(1, 6)


def corruptions(side: int, count: int) -> Work:
    """One call of `vac.corrupt` for each cell, so that the severities share no work."""
    from keras_vac.corruptions import BENCHMARK

    images = pictures(count, side)

    def corrupt_all() -> None:
        for name, severity in product(BENCHMARK, _SEVERITIES):
            vac.corrupt(images, name, severity, table="imagenet")

    return warmed_up(corrupt_all)


def imagecorruptions(side: int, count: int) -> Work:
    """It has ImageNet-C's strengths alone, so both sides use those."""
    from imagecorruptions import corrupt, get_corruption_names

    def corrupt_all(images: np.ndarray) -> None:
        for image, name, severity in product(images, get_corruption_names(), _SEVERITIES):
            corrupt(image, severity, name)

    images = pictures(count, side)
    corrupt_all(images[:1])
    return lambda: corrupt_all(images)


def _exported_cnn() -> Path:
    start_keras()
    folder = temporary_folder() / "cnn"
    model = vac.models.build("quick_cnn", image_size=32, num_classes=10)
    vac.export(model, folder)
    return folder


def _free_model(images: np.ndarray) -> np.ndarray:
    """Ten logits at no cost, from the first pixels."""
    return images[:, 0, :10, 0] - 128


def evaluation(count: int, cached: bool, cells: int | None = None) -> Work:
    """Loading the SavedModel is part of the time."""
    os.environ["KERAS_VAC_CACHE"] = str(temporary_folder())
    os.environ["KERAS_VAC_CACHE_GB"] = "4" if cached else "0"
    model = _exported_cnn()
    data = (pictures(count, 32), labels(count))
    vac.evaluate(model, data, ["corruptions"], limit=10)  # To warm up.
    if cached:
        vac.evaluate(_free_model, data, ["corruptions"])  # To fill the cache.
    return lambda: vac.evaluate(model, data, ["corruptions"], cells=cells)


def bare_inference(count: int) -> Work:
    folder = _exported_cnn()
    import tensorflow as tf

    serve = tf.saved_model.load(str(folder / "1")).signatures["serve_images"]
    images = tf.constant(pictures(_BATCH_SIZE, 32), tf.float32)
    predict = warmed_up(lambda: serve(images=images)["logits"].numpy())
    batches = count * _CELLS // _BATCH_SIZE
    return lambda: [predict() for _ in range(batches)]


def exported(network: str, side: int, count: int, ours: bool) -> Work:
    """Requests of `count` images.

    Both sides have oneDNN, except where it would slow Keras's export on a lone image.
    """
    uses_onednn = ours or count > 1
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(uses_onednn))
    start_keras()
    import tensorflow as tf

    model = vac.models.build(network, image_size=side, num_classes=10)
    folder = temporary_folder()
    if ours:
        vac.export(model, folder)
        signature = "serve_images"
    else:
        model.export(folder / "1", verbose=False)
        signature = "serve"
    loaded = tf.saved_model.load(str(folder / "1"))
    serve = loaded.signatures[signature]
    images = tf.constant(pictures(count, side), "float32")
    requests = max(20 // count, 1)
    return warmed_up(lambda: [serve(images) for _ in range(requests)])


def evaluation_alone(count: int) -> Work:
    """With a model that costs nothing, so that any growth in time or memory is `evaluate`'s own."""
    os.environ["KERAS_VAC_CACHE_GB"] = "0"
    start_keras()
    data = (pictures(count, 32), labels(count))
    vac.evaluate(_free_model, data, ["corruptions"], limit=10)  # To warm up.
    return lambda: vac.evaluate(_free_model, data, ["corruptions"])
