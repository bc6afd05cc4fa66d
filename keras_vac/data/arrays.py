"""Images and labels as people hold them in arrays, and the `.npz` file."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import console
from keras_vac.data.split import Split, checked_class_names

MAX_CLASSES = 100_000
# Floats whose brightest pixel is above 1 but under this could be standardised, or just dark.
_SURELY_0_TO_255 = 16
_NPZ_SUFFIXES = {"train": "train", "validation": "val", "test": "test"}


def from_arrays(
    images: Any,
    labels: Any,
    class_names: tuple[str, ...] | None = None,
    names: tuple[str, str] = ("x", "y"),
) -> Split:
    images = with_channel_axis(np.asarray(images), names[0])
    labels = class_numbers(np.asarray(labels), names[1], class_names)
    if len(images) != len(labels):
        raise InputError(
            f"{names[0]} has {len(images)} images but {names[1]} has {len(labels)} labels. Give one each."
        )
    if images.dtype != np.uint8:
        scale = pixel_scale(float(images.min()), float(images.max()), images.dtype, names[0])
        pixels = np.empty(images.shape, np.uint8)
        for start in range(0, len(images), 256):  # In pieces, so that no second float copy is held.
            pixels[start : start + 256] = to_uint8(images[start : start + 256], scale)
        images = pixels
    return Split.of(images, labels, class_names)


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
            f"{name} has shape {images.shape}, with channels first. Use {name}.transpose(0, 2, 3, 1)."
        )
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise InputError(
            f"{name} has shape {images.shape}. Give (N, height, width, 3) for RGB or (N, height, width) for grey, "
            "with at least one image."
        )
    return images


def pixel_scale(lowest: float, highest: float, dtype: np.dtype, name: str) -> float:
    """What to multiply these pixels by to get 0-255. A range that could be read in several ways is refused."""
    if lowest >= 0 and 0 < highest <= 1 + 1e-4 and dtype.kind not in "iu":
        console.print(f"{name} runs from 0 to 1, and is read as black to white.")
        return 255
    if lowest >= 0 and highest <= 255.01 and (dtype.kind in "iu" or highest >= _SURELY_0_TO_255):
        return 1
    raise InputError(
        f"{name} holds {dtype} from {lowest:.3g} to {highest:.3g}, an ambiguous range for pixels. Give uint8 in "
        "0-255, from before any normalisation; a model's own scaling belongs in Classifier or --value_range."
    )


def to_uint8(images: np.ndarray, scale: float) -> np.ndarray:
    return np.rint(images.astype(np.float32) * scale).astype(np.uint8)


def class_numbers(labels: np.ndarray, name: str, class_names: tuple[str, ...] | None) -> np.ndarray:
    """(N,) class numbers from (N,), (N, 1) or one-hot labels."""
    if labels.dtype.kind not in "iufb":
        raise InputError(
            f"{name} holds {labels.dtype}. Give class numbers from 0, and put the names in class_names."
        )
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()):
            raise InputError(
                f"{name} has shape {labels.shape} but is not one-hot. Give one class for each image."
            )
        labels = labels.argmax(1)
    if labels.ndim not in (1, 2):
        raise InputError(
            f"{name} has shape {labels.shape}. Give labels of shape (N,), (N, 1) or one-hot."
        )
    labels = labels.reshape(-1).astype(np.float64)
    limit = MAX_CLASSES if class_names is None else len(class_names)
    wrong = ~((labels >= 0) & (labels < limit) & (labels == np.floor(labels)))
    if wrong.any():
        raise InputError(
            f"{name}[{wrong.argmax()}] is {labels[wrong.argmax()]:g}, out of range. "
            f"Labels are whole numbers from 0 to {limit - 1}."
        )
    return labels.astype(np.int64)


def _holds_arrays(archive: Path) -> bool:
    with zipfile.ZipFile(archive) as opened:
        return any(name.endswith(".npy") for name in opened.namelist())


def read_npz(path: Path, wanted: Collection[str]) -> dict[str, Split]:
    """The wanted splits of a file with x_train, y_train, x_test, y_test, and perhaps x_val, y_val and class_names."""
    is_archive = zipfile.is_zipfile(path)
    if path.suffix.lower() != ".npz" and not (is_archive and _holds_arrays(path)):
        raise InputError(
            f"{path} is in an unsupported format{f' ({path.suffix})' if path.suffix else ''}. Give a folder with a "
            "subfolder of images for each class, or an .npz file."
        )
    if not is_archive:
        raise InputError(
            f"{path} is not a whole .npz file. Save one with numpy.savez, or give a folder of images."
        )
    with np.load(path, allow_pickle=False) as archive:

        def array(key: str) -> np.ndarray:
            if key not in archive:
                raise InputError(
                    f"{path} has no {key}, only {', '.join(archive) or 'nothing'}. "
                    "Save x_train, y_train, x_test and y_test with numpy.savez."
                )
            try:
                return archive[key]
            except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(
                    f"Cannot read {key} in {path}: {first_line(error)}. "
                    "Save it again as a plain array of numbers or strings; Python objects are never unpickled."
                ) from error

        class_names = (
            checked_class_names(array("class_names").ravel().tolist())
            if "class_names" in archive
            else None
        )
        keys = {
            split: (f"x_{_NPZ_SUFFIXES[split]}", f"y_{_NPZ_SUFFIXES[split]}") for split in wanted
        }
        return {
            split: from_arrays(array(x), array(y), class_names, (x, y))
            for split, (x, y) in keys.items()
            if split != "validation" or x in archive
        }
