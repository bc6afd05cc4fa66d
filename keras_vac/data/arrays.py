"""Images and labels as people hold them in arrays, and the `.npz` file."""

import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import console
from keras_vac._utils.types import Images
from keras_vac.data.split import Split, checked_class_names

MAX_CLASSES = 100_000
# Floats whose brightest pixel is above 1 but under this could be standardised, or just dark.
_SURELY_0_TO_255 = 16
_CONVERTED_AT_ONCE = 256
_NPZ_SUFFIXES = {"train": "train", "validation": "val", "test": "test"}


def from_arrays(
    images: ArrayLike,
    labels: ArrayLike,
    class_names: tuple[str, ...] | None = None,
    names: tuple[str, str] = ("x", "y"),
) -> Split:
    """Check and convert a user's arrays. `names` are what messages call the two."""
    images_name, labels_name = names
    pixels = with_channel_axis(np.asarray(images), images_name)
    numbers = class_numbers(np.asarray(labels), labels_name, class_names)
    if len(pixels) != len(numbers):
        raise InputError(
            f"{images_name} has {len(pixels)} images but {labels_name} has {len(numbers)} labels. "
            "Give one each."
        )
    if pixels.dtype != np.uint8:
        pixels = _rescaled_to_uint8(pixels, images_name)
    return Split.of(pixels, numbers, class_names)


def _rescaled_to_uint8(images: np.ndarray, name: str) -> Images:
    """In chunks, so that no second float copy is held."""
    scale = pixel_scale(float(images.min()), float(images.max()), images.dtype, name)
    pixels = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), _CONVERTED_AT_ONCE):
        chunk = slice(start, start + _CONVERTED_AT_ONCE)
        pixels[chunk] = to_uint8(images[chunk], scale)
    return pixels


def with_channel_axis(images: np.ndarray, name: str) -> np.ndarray:
    """(N, H, W, 1 or 3) numbers, or the reason why `images` are not."""
    if images.dtype.kind not in "iufb" and images.dtype.name != "bfloat16":
        raise InputError(
            f"{name} holds {images.dtype}, not pixels. Give numbers of shape (N, height, width, 3)."
        )
    if images.ndim == 3 and images.shape[-1] not in (1, 3):
        images = images[..., None]
    if images.ndim == 4 and images.shape[-1] not in (1, 3) and images.shape[1] in (1, 3):
        raise InputError(
            f"{name} has shape {images.shape}, with channels first. "
            f"Use {name}.transpose(0, 2, 3, 1)."
        )
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise InputError(
            f"{name} has shape {images.shape}. Give (N, height, width, 3) for RGB or "
            "(N, height, width) for grey, with at least one image."
        )
    return images


def pixel_scale(lowest: float, highest: float, dtype: np.dtype, name: str) -> float:
    """What to multiply these pixels by to get 0-255. An ambiguous range is refused."""
    is_integer = dtype.kind in "iu"
    fits_0_to_1 = lowest >= 0 and 0 < highest <= 1 + 1e-4
    fits_0_to_255 = lowest >= 0 and highest <= 255.01
    if fits_0_to_1 and not is_integer:
        console.print(f"{name} runs from 0 to 1, and is read as black to white.")
        return 255
    if fits_0_to_255 and (is_integer or highest >= _SURELY_0_TO_255):
        return 1
    raise InputError(
        f"{name} holds {dtype} from {lowest:.3g} to {highest:.3g}, an ambiguous range for pixels. "
        "Give uint8 in 0-255, from before any normalisation; "
        "a model's own scaling belongs in Classifier or --value_range."
    )


def to_uint8(images: np.ndarray, scale: float) -> np.ndarray:
    return np.rint(images.astype(np.float32) * scale).astype(np.uint8)


def class_numbers(labels: np.ndarray, name: str, class_names: tuple[str, ...] | None) -> np.ndarray:
    """(N,) class numbers from (N,), (N, 1) or one-hot labels."""
    if labels.dtype.kind not in "iufb":
        raise InputError(
            f"{name} holds {labels.dtype}. "
            "Give class numbers from 0, and put the names in class_names."
        )
    if labels.ndim == 2 and labels.shape[1] > 1:
        labels = _from_one_hot(labels, name)
    if labels.ndim not in (1, 2):
        raise InputError(
            f"{name} has shape {labels.shape}. Give labels of shape (N,), (N, 1) or one-hot."
        )
    labels = labels.reshape(-1).astype(np.float64)
    limit = MAX_CLASSES if class_names is None else len(class_names)
    is_valid = (labels >= 0) & (labels < limit) & (labels == np.floor(labels))
    if not is_valid.all():
        first_invalid = is_valid.argmin()
        raise InputError(
            f"{name}[{first_invalid}] is {labels[first_invalid]:g}, out of range. "
            f"Labels are whole numbers from 0 to {limit - 1}."
        )
    return labels.astype(np.int64)


def _from_one_hot(labels: np.ndarray, name: str) -> np.ndarray:
    is_binary = np.isin(labels, (0, 1)).all()
    if not is_binary or not (labels.sum(axis=1) == 1).all():
        raise InputError(
            f"{name} has shape {labels.shape} but is not one-hot. Give one class for each image."
        )
    return labels.argmax(axis=1)


def read_npz(path: Path, wanted: Collection[str]) -> dict[str, Split]:
    """The wanted splits of an `.npz` file.

    It has x_train, y_train, x_test and y_test, and perhaps x_val, y_val and class_names.
    """
    _check_is_npz(path)
    with np.load(path, allow_pickle=False) as archive:
        class_names = None
        if "class_names" in archive:
            names = _read_array(archive, "class_names", path)
            class_names = checked_class_names(names.ravel().tolist())
        splits = {}
        for split in wanted:
            images_key = f"x_{_NPZ_SUFFIXES[split]}"
            labels_key = f"y_{_NPZ_SUFFIXES[split]}"
            if split == "validation" and images_key not in archive:
                continue
            splits[split] = from_arrays(
                _read_array(archive, images_key, path),
                _read_array(archive, labels_key, path),
                class_names,
                names=(images_key, labels_key),
            )
        return splits


def _check_is_npz(path: Path) -> None:
    is_archive = zipfile.is_zipfile(path)
    if path.suffix.lower() != ".npz" and not (is_archive and _holds_arrays(path)):
        extension = f" ({path.suffix})" if path.suffix else ""
        raise InputError(
            f"{path} is in an unsupported format{extension}. "
            "Give a folder with a subfolder of images for each class, a CSV or .xlsx list of "
            "labels, or an .npz file."
        )
    if not is_archive:
        raise InputError(
            f"{path} is not a whole .npz file. "
            "Save one with numpy.savez, or give a folder of images."
        )


def _holds_arrays(archive: Path) -> bool:
    with zipfile.ZipFile(archive) as opened:
        return any(name.endswith(".npy") for name in opened.namelist())


def _read_array(archive: Mapping[str, np.ndarray], key: str, path: Path) -> np.ndarray:
    if key not in archive:
        raise InputError(
            f"{path} has no {key}, only {', '.join(archive) or 'nothing'}. "
            "Save x_train, y_train, x_test and y_test with numpy.savez."
        )
    try:
        return archive[key]
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {key} in {path}: {first_line(error)}. Save it again as a plain array of "
            "numbers or strings; Python objects are never unpickled."
        ) from error
