"""A teacher: a frozen network under a head that is fitted to the run's own pictures."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np

from keras_vac import models
from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images
from keras_vac.data.cache import Cache
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split, digest
from keras_vac.formats.feeding import fed_by_its_file, fed_by_labels
from keras_vac.formats.folders import newest_version
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.formats.predictor import over_split, predictor_for
from keras_vac.images.framing import Framing, Size
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.head import head_of
from keras_vac.training.recipes import DINOV2, DINOV2_PATCH
from keras_vac.training.resolving import SMALL_SIDE

_BATCH = 32
# DINOv2's sides. Below 154 px it misses much in a photograph.
_FOR_SMALL_PICTURES = 112
_LEAST_SIDE = 154
_MOST_SIDE = 224


@dataclass(frozen=True)
class Teacher:
    """`features` takes pictures in its `framing`, and `seen` is what it is known to have seen."""

    features: Callable[[Images], np.ndarray]
    framing: Framing
    seen: Manifest

    def has_trained_on(self, digests: frozenset[str]) -> bool:
        """On most of them."""
        return 2 * len(digests & self.seen.train) > len(digests)

    def features_of(self, pictures: Split) -> np.ndarray:
        return over_split(self.features, pictures, self.framing, _BATCH, "Asking the teacher")


def open_teacher(name: str, student_size: Size, train: Split) -> Teacher:
    """`name` is a trained classifier in any format, or pretrained weights."""
    path = Path(name).expanduser()
    if path.is_file() or RunFolder.around(path) or newest_version(path):
        return _classifier(path, train)
    if name == DINOV2:
        return _pretrained(name, _dinov2_side(student_size, train))
    return _pretrained(name, side=None)


def _dinov2_side(student_size: Size, train: Split) -> int:
    picture_size, _ = train.typical_shape()
    if min(picture_size) <= SMALL_SIDE:
        return _FOR_SMALL_PICTURES
    side = int(np.clip(max(student_size), _LEAST_SIDE, _MOST_SIDE))
    return side - side % DINOV2_PATCH


def _classifier(path: Path, train: Split) -> Teacher:
    """Its logits serve as features, so its classes need not be the student's."""
    opened = open_model(path)
    try:
        predictor = predictor_for(_fed(opened, train), train)
    except InputError as error:
        raise InputError(
            f"Cannot use {path} as a teacher. {error} Those flags go to keras-vac export, whose "
            "result then serves as --teacher."
        ) from error
    return Teacher(predictor.logits, predictor.framing, opened.seen)


def _fed(opened: OpenModel, train: Split) -> OpenModel:
    """The labels show its range only if its classes are the student's, and in their order."""
    with suppress(InputError):
        return fed_by_labels(opened, train)
    return fed_by_its_file(opened, train)


def _pretrained(name: str, side: int | None) -> Teacher:
    network = models.load_pretrained(name, num_classes=2, image_size=side)
    head = head_of(network)
    assert head is not None
    body = keras.Model(network.input, head.input)
    _, height, width, channels = body.input_shape
    features = partial(_cached_features, body, _digest_of(body), Cache.from_environment())
    return Teacher(features, Framing((height, width), channels, resize="squash"), Manifest())


def _cached_features(body: keras.Model, identity: str, cache: Cache, images: Images) -> np.ndarray:
    """The next folder from the field comes with the same training pictures."""

    def as_bytes() -> np.ndarray:
        features = body.predict_on_batch(images.astype(np.float32))
        return np.ascontiguousarray(features, np.float32).view(np.uint8)

    key = ("teacher", identity, digest(images.tobytes()))
    return cache.fetch(key, as_bytes).view(np.float32)


def _digest_of(body: keras.Model) -> str:
    summary = hashlib.sha256(repr(body.input_shape).encode())
    for weight in body.get_weights():
        summary.update(weight.tobytes())
    return summary.hexdigest()
