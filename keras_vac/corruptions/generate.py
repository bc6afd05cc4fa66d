"""Corrupting images: the benchmark's corruptions in chunks, users' own, and the table of those that have a name."""

import itertools
import runpy
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_name, check_whole, first_line
from keras_vac._utils.progress import in_order
from keras_vac.corruptions import blur, digital, noise, weather
from keras_vac.corruptions.camera import CAMERA, FAULTS, through_camera
from keras_vac.corruptions.draws import Draws
from keras_vac.corruptions.filters import to_grey, to_rgb
from keras_vac.corruptions.strengths import (
    BENCHMARK,
    GROUPS,
    SEVERITIES,
    TABLES,
    VALIDATION,
    Strengths,
    table_for,
)

# A corruption yields a uint8 batch for each of the strengths, so that it can do the work they share once.
_Generator = Callable[[np.ndarray, Strengths, Draws], Iterator[np.ndarray]]

_CORRUPTIONS: dict[str, _Generator] = {
    name: next(
        vars(module)[name] for module in (noise, blur, weather, digital) if name in vars(module)
    )
    for name in (*BENCHMARK, *VALIDATION)
}
# The others treat all channels alike, so a grey image need not be turned into RGB for them.
_NEED_RGB = ("snow", "frost", "brightness", "spatter", "saturate")
# A chunk's float32 copies stay in the processor's cache.
_CHUNK_PIXELS = 2**15


def corrupt(
    images: ArrayLike, name: str, severity: int = 3, seed: int = 0, table: str | None = None
) -> np.ndarray:
    """Apply one of the 19 common corruptions, as CIFAR-10-C and ImageNet-C define them.

    Args:
        images: uint8, channels last. One image, (H, W) or (H, W, 1 or 3), or a batch, (N, H, W) or (N, H, W, 1 or 3).
        name: one of `BENCHMARK` or `VALIDATION`, such as "fog"; or one of the camera's, such as "low_light".
        severity: 1 to 5.
        seed: with `name` and an image's index in the batch, it fixes that image's random draw.
        table: the strengths of "cifar" or of "imagenet". By default "cifar" up to a shorter side of 64 px.

    Returns:
        A new uint8 array of the same shape.
    """
    if (
        isinstance(severity, bool)
        or not isinstance(severity, Integral)
        or severity not in SEVERITIES
    ):
        raise InputError(f"severity must be a whole number from 1 to 5, not {severity!r}.")
    array = _as_uint8(images)
    batch = _as_batch(array)
    (corrupted,) = _generate(
        batch, name, [severity], seed, table, range(len(batch)), on_all_cores=True
    )
    return corrupted.reshape(array.shape)


def corrupt_severities(
    images: ArrayLike, name: str, *, seed: int = 0, table: str | None = None, start: int = 0
) -> Iterator[np.ndarray]:
    """Severities 1 to 5 of a batch that was cut from a larger set at index `start`.

    Each equals `corrupt(whole_set, name, severity, seed, table)[start : start + len(images)]`. All five are made
    before this returns, on the calling thread. Calls share no state, so threads may make them at the same time.
    """
    check_whole("start", start, minimum=0)
    array = _as_uint8(images)
    batch = _as_batch(array)
    results = _generate(
        batch, name, SEVERITIES, seed, table, range(start, start + len(batch)), on_all_cores=False
    )
    return (result.reshape(array.shape) for result in results)


def corrupt_numbered(
    images: np.ndarray, name: str, severity: int, seed: int, numbers: Sequence[int]
) -> np.ndarray:
    """One severity of the images that have these rising `numbers` in a larger set."""
    return _generate(images, name, [severity], seed, None, numbers, on_all_cores=False)[0]


def _generate(
    images: np.ndarray,
    name: str,
    severities: Sequence[int],
    seed: int,
    table: str | None,
    numbers: Sequence[int],
    on_all_cores: bool,
) -> list[np.ndarray]:
    count, height, width, channels = images.shape
    table = table_for(height, width) if table is None else table
    check_name("corruption", name, CORRUPTIONS)
    check_name("table", table, TABLES)
    check_whole("seed", seed, minimum=0)

    if name not in _CORRUPTIONS:
        return [
            CORRUPTIONS[name].at(severity, images, seed, numbers[0]) if count else images.copy()
            for severity in severities
        ]
    strengths = [TABLES[table][name][severity - 1] for severity in severities]
    through_rgb = channels == 1 and name in _NEED_RGB
    results = [np.empty(images.shape, np.uint8) for _ in severities]
    # Counted as squares, because fog's grid is one.
    chunk_size = max(_CHUNK_PIXELS // max(height, width) ** 2, 1)

    def fill(first: int) -> None:
        chunk = np.ascontiguousarray(images[first : first + chunk_size])
        draws = Draws(int(seed), name, numbers[first : first + chunk_size])
        versions = _CORRUPTIONS[name](to_rgb(chunk) if through_rgb else chunk, strengths, draws)
        for result, version in zip(results, versions, strict=True):
            result[first : first + chunk_size] = to_grey(version) if through_rgb else version

    jobs = [partial(fill, first) for first in range(0, count, chunk_size)]
    list(in_order(jobs) if on_all_cores and len(jobs) > 1 else (job() for job in jobs))
    return results


def _as_uint8(images: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(images)
    except ValueError:
        raise InputError(
            "The images differ in size. Resize them to one size, or corrupt them one by one."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"images must be a uint8 array of pixels, not {type(images).__name__}.")
    if array.dtype != np.uint8:
        raise InputError(
            f"images must be uint8, not {array.dtype}. Scale them to 0-255, then use .round().astype('uint8')."
        )
    return array


def _as_batch(images: np.ndarray) -> np.ndarray:
    """A view of any accepted layout as (N, H, W, C)."""
    shape = images.shape
    if images.ndim == 2:
        batch = images[None, ..., None]
    elif images.ndim == 3:
        # A last axis of 2 or 4 is far more often a channel axis with alpha than the width of a grey batch.
        batch = images[None] if shape[-1] <= 4 else images[..., None]
    elif images.ndim == 4:
        batch = images
    else:
        raise InputError(
            f"images must have the shape (H, W), (H, W, C), (N, H, W) or (N, H, W, C), not {shape}."
        )

    _, height, width, channels = batch.shape
    if 0 in (height, width, channels):
        raise InputError(f"Images of shape {shape} have no pixels.")
    if channels in (2, 4):
        if_grey = (
            " If this is a batch of narrow grey images, pass images[..., None]."
            if images.ndim == 3
            else ""
        )
        raise InputError(
            f"Images of shape {shape} seem to have an alpha channel. Drop it with images[..., :-1].{if_grey}"
        )
    if channels not in (1, 3):
        advice = (
            " They seem to be channels first: use images.transpose(0, 2, 3, 1)."
            if height in (1, 3)
            else ""
        )
        raise InputError(
            f"Images of shape {shape} must have 1 or 3 channels, on the last axis.{advice}"
        )
    return batch


@dataclass(frozen=True)
class Corruption:
    """Damage of your own, to score a model under.

        night = Corruption("night", lambda images, severity, random: images // (severity + 1))

    Args:
        name: Its name in the results.
        function: From a uint8 batch (N, height, width, channels), a severity from 1 to 5 and a NumPy `Generator`, to a
            uint8 batch of the same shape. It may be called from several threads at once.
    """

    name: str
    function: Callable[[np.ndarray, int, np.random.Generator], np.ndarray]

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and callable(self.function)):
            raise InputError(
                "Give a Corruption a name, and then a function of (images, severity, random)."
            )

    def __call__(
        self, images: np.ndarray, severity: int, random: np.random.Generator
    ) -> np.ndarray:
        try:
            result = self.function(images.copy(), severity, random)
        except Exception as error:  # The user's own code runs here.
            raise InputError(
                f"The corruption {self.name} raised {type(error).__name__}: {first_line(error)}. "
                "It is called with (images, severity, random), and the images are a uint8 batch."
            ) from error
        return checked_like(images.shape, result, f"The corruption {self.name}")

    def at(self, severity: int, images: np.ndarray, seed: int, start: int = 0) -> np.ndarray:
        """Images from number `start` on. Each is drawn alone, so that its pixels do not depend on its batch."""
        randoms = (
            np.random.default_rng([seed, zlib.crc32(self.name.encode()), n])
            for n in itertools.count(start)
        )
        return np.concatenate([self(image[None], severity, next(randoms)) for image in images])


def checked_like(shape: tuple[int, ...], result: Any, maker: str) -> np.ndarray:
    array = np.asarray(result) if hasattr(result, "shape") else None
    if array is None or array.dtype != np.uint8 or array.shape != shape:
        found = type(result).__name__ if array is None else f"{array.dtype} of shape {array.shape}"
        raise InputError(
            f"{maker} returned {found}. Return uint8 of shape {shape}: clip to 0-255, then astype('uint8')."
        )
    return array


def _benchmarks(
    name: str, images: np.ndarray, severity: int, random: np.random.Generator
) -> np.ndarray:
    return corrupt(images, name, severity, int(random.integers(2**31)))


CORRUPTIONS = {
    name: Corruption(name, partial(_benchmarks, name)) for name in (*BENCHMARK, *VALIDATION)
}
CORRUPTIONS |= {
    fault.__name__: Corruption(fault.__name__, partial(through_camera, fault)) for fault in FAULTS
}
NAMED_GROUPS = GROUPS | {"camera": CAMERA}


def find_corruptions(given: Any) -> tuple[Corruption, ...]:
    """From one or several of: a name, a group, a `Corruption`, and `my_file.py:function`."""
    found = []
    for one in (
        given.split(",")
        if isinstance(given, str)
        else [given]
        if isinstance(given, Corruption)
        else given
    ):
        one = from_users_file(one) if isinstance(one, str) and ".py:" in one else one
        if not isinstance(one, Corruption):
            check_name("corruption", one, [*CORRUPTIONS, *NAMED_GROUPS])
        found += (
            [one]
            if isinstance(one, Corruption)
            else [CORRUPTIONS[name] for name in NAMED_GROUPS.get(one, [one])]
        )
    return tuple(dict.fromkeys(found))


def from_users_file(reference: str) -> Any:
    """What `my_file.py:name` stands for. A plain function becomes a `Corruption` of that name."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(
            f"There is no file {file}. Give my_file.py:function, with the path as seen from here."
        )
    sys.path.insert(0, str(path.parent))  # As for a script, so that it can import its neighbours.
    try:
        names = runpy.run_path(str(path))
    except Exception as error:  # The user's own code runs here.
        raise InputError(
            f"Running {file} raised {type(error).__name__}: {first_line(error)}. Correct it."
        ) from error
    finally:
        sys.path.remove(str(path.parent))
    check_name(
        f"name in {file}:", name, [key for key in names if key == name or not key.startswith("_")]
    )
    found = names[name]
    return (
        Corruption(name, found)
        if callable(found) and not isinstance(found, Corruption | type)
        else found
    )
