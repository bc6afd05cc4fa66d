"""What identifies the scored images, so that two evaluations can be compared image by image."""

import hashlib
import zlib

import numpy as np

from keras_vac._utils.types import JsonObject, Picture
from keras_vac.data.folder import files_of
from keras_vac.data.split import Split
from keras_vac.evaluation.trial import groups_of
from keras_vac.results.statistics import pack_numbers

_FINGERPRINT_LENGTH = 24


class Fingerprint:
    """A digest of a split's labels, and then of its pictures as they are read."""

    def __init__(self, labels: np.ndarray) -> None:
        # A class goes by its first image, so the same images under other class numbers still match.
        _, first_images, classes = np.unique(labels, return_index=True, return_inverse=True)
        self._hash = hashlib.sha256(first_images[classes].astype("<i8").tobytes())

    def add(self, picture: Picture) -> None:
        self._hash.update(picture.tobytes())

    def text(self) -> str:
        return self._hash.hexdigest()[:_FINGERPRINT_LENGTH]


def fingerprint_of(split: Split) -> str:
    """The fingerprint that `score` will find, for a check that must come before the scoring."""
    fingerprint = Fingerprint(split.labels)
    for index in range(len(split)):
        fingerprint.add(split.picture(index))
    return fingerprint.text()


def provenance_of(split: Split) -> JsonObject:
    """What `results.json` needs to pair these images with others', and to say what was left out."""
    provenance: JsonObject = {}
    if split.left_out:
        provenance["left_out"] = split.left_out
    groups = groups_of(split)
    if groups is not None:
        provenance["groups"] = pack_groups(groups)
    if files_of(split):
        provenance["ids"] = pack_numbers(_file_ids(split))
    return provenance


def pack_groups(groups: np.ndarray) -> str:
    """Renumbered from 0, and packed as `results.json` holds them."""
    _, numbers = np.unique(groups, return_inverse=True)
    return pack_numbers(numbers)


def _file_ids(split: Split) -> np.ndarray:
    """For each file, a checksum of its content and its class."""
    ids = []
    for digest, label in zip(split.digests(), split.labels, strict=True):
        class_name = split.class_names[label] if split.class_names else label
        ids.append(zlib.crc32(f"{digest} {class_name}".encode()))
    return np.array(ids)
