"""Data sets of TensorFlow Datasets."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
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

_PATIENCE_SECONDS = 30
_AS_A_FOLDER = "If you have the images, give --data=FOLDER, with a subfolder for each class in train/ and test/."


def read_tfds(
    name: str, wanted: Collection[str], data_dir: str | None, classes: Collection[str] | None = None
) -> dict[str, Split]:
    """The wanted splits, or the one split "all" if the data set has no more. It is downloaded if need be."""
    builder = prepared(name, data_dir)
    features = builder.info.features
    image_key, label_key = (
        _key_of(kind, builder, usual)
        for kind, usual in ((tfds.features.Image, "image"), (tfds.features.ClassLabel, "label"))
    )
    names = features[label_key].names
    numbered = names == [str(number) for number in range(len(names))]
    # Some, such as ImageNet, have two classes of one name. Those can only be matched by number.
    class_names = None if numbered or len(set(names)) < len(names) else tuple(names)

    # Dropped while reading, so that ImageNet-100 does not copy all of ImageNet.
    unwanted = {label for label, name in enumerate(names) if classes and name not in classes}
    if len(unwanted) == len(names):
        raise InputError(
            f"{name} has none of the classes to keep. Give data that have them, or --classes=all."
        )

    def rows(tfds_split: str) -> Any:
        dataset = builder.as_dataset(
            split=tfds_split,
            decoders={image_key: tfds.decode.SkipDecoding()},
            read_config=tfds.ReadConfig(try_autocache=False),
        )
        return ((row[image_key], row[label_key]) for row in tfds.as_numpy(dataset))

    homes = {
        split: split for split in ("train", "validation", "test") if split in builder.info.splits
    }
    if "test" in homes and next(rows("test"))[1] < 0:  # A competition's test labels are withheld.
        del homes["test"]
    if len(homes) < 2:
        homes = {"all": next(iter(homes), "all")}
    elif "test" not in homes:
        homes["test"] = homes.pop("validation")

    splits = {}
    for split, home in homes.items():
        if split in (*wanted, "all"):
            spool, labels = EncodedSpool(decode), []
            total = (
                builder.info.splits.total_num_examples
                if home == "all"
                else builder.info.splits[home].num_examples
            )
            with progress(f"Reading {name}, {home}", total) as advance:
                for encoded, label in rows(home):
                    if label not in unwanted:
                        spool.append(encoded)
                        labels.append(label)
                    advance(1)
            splits[split] = Split.of(
                spool, class_numbers(np.array(labels), label_key, class_names), class_names
            )
    return splits


def prepared(name: str, data_dir: str | None) -> Any:
    try:
        builder = tfds.builder(name, data_dir=data_dir)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        known = ["sample", *tfds.list_builders(with_community_datasets=False)]
        if name.split("/")[0].split(":")[0] in known:
            raise InputError(
                f"TFDS cannot open {name!r}: {first_line(error)}. Check its config and version."
            ) from error
        raise InputError(
            f"{name!r} is no file, folder or TFDS data set.{suggestion(name, known)} "
            "Give sample, a TFDS name, an .npz file or a folder of images."
        ) from error
    if builder.name == "cars196" and not builder.is_prepared() and not _has_downloads(builder):
        raise InputError(
            f"Stanford no longer serves cars196 at the address that TFDS knows. {_AS_A_FOLDER}"
        )
    try:
        if not builder.is_prepared():
            _check_network(builder)
            builder.download_and_prepare()
    except ImportError as error:
        missing = (
            getattr(error.__cause__ or error.__context__, "name", None)
            or error.name
            or first_line(error)
        )
        raise InputError(
            f"TFDS needs {missing} to prepare {name!r}. Install it with pip. {_AS_A_FOLDER}"
        ) from error
    except Exception as error:  # Each data set's own code runs here, and fails in its own way.
        raise InputError(
            f"TFDS could not download {name!r}: {first_line(error)}. Check the network, point --data_dir at a "
            f"prepared copy, or use --data=sample, which needs none. {_AS_A_FOLDER}"
        ) from error
    return builder


def _has_downloads(builder: Any) -> bool:
    return any(map(Path.is_file, Path(builder.data_dir_root, "downloads", builder.name).glob("*")))


def _check_network(builder: Any) -> None:
    """With no network TFDS retries for minutes, and prints every try. So ask its host once first."""
    if builder.url_infos and not (_has_downloads(builder) or builder.MANUAL_DOWNLOAD_INSTRUCTIONS):
        with suppress(HTTPError):  # Any answer shows that the host can be reached.
            urlopen(
                Request(next(iter(builder.url_infos)), method="HEAD"), timeout=_PATIENCE_SECONDS
            ).close()


def _key_of(kind: type, builder: Any, usual: str) -> str:
    keys = [key for key, feature in builder.info.features.items() if isinstance(feature, kind)]
    if not keys:
        raise InputError(
            f"The TFDS data set {builder.name!r} has no {usual}. Choose one for image classification."
        )
    return next(
        (key for key in (*(builder.info.supervised_keys or ()), usual) if key in keys), keys[0]
    )
