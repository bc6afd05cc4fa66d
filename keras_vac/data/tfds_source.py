"""Data sets of TensorFlow Datasets."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import tensorflow_datasets as tfds

from keras_vac._utils.errors import InputError, first_line, suggestion
from keras_vac._utils.progress import progress
from keras_vac.data.arrays import class_numbers
from keras_vac.data.split import Split
from keras_vac.data.streams import EncodedSpool
from keras_vac.images.decode import decode

_TIMEOUT_SECONDS = 30
_AS_A_FOLDER = (
    "If you have the images, give --data=FOLDER, "
    "with a subfolder for each class in train/ and test/."
)


def read_tfds(
    name: str, wanted: Collection[str], data_dir: str | None, classes: Collection[str] | None = None
) -> dict[str, Split]:
    """The wanted splits, or the one split "all" if the data set has no more.

    It is downloaded if need be.
    """
    reader = _Reader(name, prepared(name, data_dir), classes)
    splits = {}
    for split, tfds_split in reader.splits().items():
        if split == "all" or split in wanted:
            splits[split] = reader.read(tfds_split)
    return splits


class _Reader:
    """Reads the pictures of `classes`, or of every class, from a prepared data set."""

    def __init__(
        self, name: str, builder: tfds.core.DatasetBuilder, classes: Collection[str] | None
    ) -> None:
        self._name = name
        self._builder = builder
        self._image_key = _feature_key(builder, tfds.features.Image, "image")
        self._label_key = _feature_key(builder, tfds.features.ClassLabel, "label")
        label_names = builder.info.features[self._label_key].names
        self._class_names = _usable_names(label_names)

        # Dropped while reading, so that ImageNet-100 does not copy all of ImageNet.
        self._unwanted = set()
        if classes:
            self._unwanted = {
                label for label, label_name in enumerate(label_names) if label_name not in classes
            }
        if len(self._unwanted) == len(label_names):
            raise InputError(
                f"{name} has none of the classes to keep. "
                "Give data that have them, or --classes=all."
            )

    def splits(self) -> dict[str, str]:
        """For each of our splits, the TFDS split that serves as it."""
        offered = self._builder.info.splits
        names = [name for name in ("train", "validation", "test") if name in offered]
        if "test" in names and self._withholds_test_labels():
            names.remove("test")
        if not names:
            return {"all": "all"}  # To TFDS, "all" means every split together.
        if len(names) == 1:
            return {"all": names[0]}
        if "test" not in names:
            return {"train": "train", "test": "validation"}
        return {name: name for name in names}

    def read(self, tfds_split: str) -> Split:
        spool = EncodedSpool(decode)
        labels = []
        with progress(f"Reading {self._name}, {tfds_split}", self._size(tfds_split)) as advance:
            for encoded, label in self._examples(tfds_split):
                if label not in self._unwanted:
                    spool.append(encoded)
                    labels.append(label)
                advance(1)
        numbers = class_numbers(np.array(labels), self._label_key, self._class_names)
        return Split.of(spool, numbers, self._class_names)

    def _withholds_test_labels(self) -> bool:
        """As a competition's data set does."""
        _, label = next(self._examples("test"))
        return label < 0

    def _size(self, tfds_split: str) -> int:
        splits = self._builder.info.splits
        if tfds_split == "all":
            return splits.total_num_examples
        return splits[tfds_split].num_examples

    def _examples(self, tfds_split: str) -> Iterator[tuple[bytes, int]]:
        """Each picture, still encoded, and its label."""
        dataset = self._builder.as_dataset(
            split=tfds_split,
            decoders={self._image_key: tfds.decode.SkipDecoding()},
            read_config=tfds.ReadConfig(try_autocache=False),
        )
        for example in tfds.as_numpy(dataset):
            yield example[self._image_key], example[self._label_key]


def _feature_key(builder: tfds.core.DatasetBuilder, kind: type, usual: str) -> str:
    """The key of a feature of that kind: the supervised one, the usual one, or else the first."""
    keys = [key for key, feature in builder.info.features.items() if isinstance(feature, kind)]
    if not keys:
        raise InputError(
            f"The TFDS data set {builder.name!r} has no {usual}. "
            "Choose one for image classification."
        )
    supervised = builder.info.supervised_keys or ()
    for key in (*supervised, usual):
        if key in keys:
            return key
    return keys[0]


def _usable_names(names: list[str]) -> tuple[str, ...] | None:
    """None if the classes can only be matched by number."""
    are_numbers = names == [str(number) for number in range(len(names))]
    has_repeats = len(set(names)) < len(names)  # ImageNet, for one, has two classes of one name.
    if are_numbers or has_repeats:
        return None
    return tuple(names)


def prepared(name: str, data_dir: str | None) -> tfds.core.DatasetBuilder:
    """The data set's builder, after downloading and preparing it if need be."""
    builder = _find_builder(name, data_dir)
    if builder.name == "cars196" and not builder.is_prepared() and not _has_downloads(builder):
        raise InputError(
            f"Stanford no longer serves cars196 at the address that TFDS knows. {_AS_A_FOLDER}"
        )
    try:
        if not builder.is_prepared():
            _check_network(builder)
            builder.download_and_prepare()
    except ImportError as error:
        raise InputError(
            f"TFDS needs {_missing_module(error)} to prepare {name!r}. "
            f"Install it with pip. {_AS_A_FOLDER}"
        ) from error
    except Exception as error:  # Each data set's own code runs here, and fails in its own way.
        raise InputError(
            f"TFDS could not download {name!r}: {first_line(error)}. Check the network, point "
            f"--data_dir at a prepared copy, or use --data=sample, which needs none. {_AS_A_FOLDER}"
        ) from error
    return builder


def _find_builder(name: str, data_dir: str | None) -> tfds.core.DatasetBuilder:
    try:
        return tfds.builder(name, data_dir=data_dir)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        known = ["sample", *tfds.list_builders(with_community_datasets=False)]
        without_config = name.split("/")[0]
        without_version = without_config.split(":")[0]
        if without_version in known:
            raise InputError(
                f"TFDS cannot open {name!r}: {first_line(error)}. Check its config and version."
            ) from error
        raise InputError(
            f"{name!r} is no file, folder or TFDS data set.{suggestion(name, known)} "
            "Give sample, a TFDS name, an .npz file or a folder of images."
        ) from error


def _missing_module(error: ImportError) -> str:
    """TFDS wraps the error that names the module in one of its own."""
    original = error.__cause__ or error.__context__
    for name in (getattr(original, "name", None), error.name):
        if name:
            return name
    return first_line(error)


def _has_downloads(builder: tfds.core.DatasetBuilder) -> bool:
    downloads = Path(builder.data_dir_root, "downloads", builder.name)
    return any(path.is_file() for path in downloads.glob("*"))


def _check_network(builder: tfds.core.DatasetBuilder) -> None:
    """With no network TFDS retries for minutes, and prints each try. So ask its host once first."""
    if not builder.url_infos or _has_downloads(builder) or builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
        return
    url = next(iter(builder.url_infos))
    with suppress(HTTPError):  # Any answer shows that the host can be reached.
        urlopen(Request(url, method="HEAD"), timeout=_TIMEOUT_SECONDS).close()
