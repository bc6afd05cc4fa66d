"""Check a request for corrupted images, and work through it in chunks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from keras_vac.corruptions import blur, digital, noise, weather
from keras_vac.corruptions.draws import Draws
from keras_vac.corruptions.pixels import to_grey, to_rgb
from keras_vac.corruptions.strengths import TABLES, Strengths, table_for
from keras_vac.errors import InputError, check_name, check_whole
from keras_vac.threads import in_order

# A corruption yields a uint8 batch for each of the strengths, so that it can do the work they share once.
Corruption = Callable[[np.ndarray, Strengths, Draws], Iterator[np.ndarray]]

_CORRUPTIONS: dict[str, Corruption] = {
    "gaussian_noise": noise.gaussian_noise,
    "shot_noise": noise.shot_noise,
    "impulse_noise": noise.impulse_noise,
    "defocus_blur": blur.defocus_blur,
    "glass_blur": blur.glass_blur,
    "motion_blur": blur.motion_blur,
    "zoom_blur": blur.zoom_blur,
    "snow": weather.snow,
    "frost": weather.frost,
    "fog": weather.fog,
    "brightness": weather.brightness,
    "contrast": digital.contrast,
    "elastic_transform": digital.elastic_transform,
    "pixelate": digital.pixelate,
    "jpeg_compression": digital.jpeg_compression,
    "speckle_noise": noise.speckle_noise,
    "gaussian_blur": blur.gaussian_blur,
    "spatter": weather.spatter,
    "saturate": digital.saturate,
}
# The others treat all channels alike, so a grey image need not be turned into RGB for them.
_NEED_RGB = ("snow", "frost", "brightness", "spatter", "saturate")
_SEVERITIES = (1, 2, 3, 4, 5)
# A chunk's float32 copies stay in the processor's cache.
_CHUNK_PIXELS = 2**15


def corrupt(images: ArrayLike, name: str, severity: int = 3, seed: int = 0, table: str | None = None) -> np.ndarray:
    """Apply one of the 19 common corruptions, as CIFAR-10-C and ImageNet-C define them.

    Args:
        images: uint8, channels last. One image, (H, W) or (H, W, 1 or 3), or a batch, (N, H, W) or (N, H, W, 1 or 3).
        name: one of `BENCHMARK` or `VALIDATION`, such as "fog".
        severity: 1 to 5.
        seed: with `name` and an image's index in the batch, it fixes that image's random draw.
        table: the strengths of "cifar" or of "imagenet". By default "cifar" up to a shorter side of 64 px.

    Returns:
        A new uint8 array of the same shape.
    """
    if isinstance(severity, bool) or not isinstance(severity, Integral) or severity not in _SEVERITIES:
        raise InputError(f"severity must be a whole number from 1 to 5, not {severity!r}.")
    array = _as_uint8(images)
    (corrupted,) = _generate(_as_batch(array), name, [severity], seed, table, start=0, on_all_cores=True)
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
    results = _generate(_as_batch(array), name, _SEVERITIES, seed, table, int(start), on_all_cores=False)
    return (result.reshape(array.shape) for result in results)


def _generate(
    images: np.ndarray,
    name: str,
    severities: Sequence[int],
    seed: int,
    table: str | None,
    start: int,
    on_all_cores: bool,
) -> list[np.ndarray]:
    count, height, width, channels = images.shape
    table = table_for(height, width) if table is None else table
    check_name("corruption", name, _CORRUPTIONS)
    check_name("table", table, TABLES)
    check_whole("seed", seed, minimum=0)

    strengths = [TABLES[table][name][severity - 1] for severity in severities]
    through_rgb = channels == 1 and name in _NEED_RGB
    results = [np.empty(images.shape, np.uint8) for _ in severities]
    # Counted as squares, because fog's grid is one.
    chunk_size = max(_CHUNK_PIXELS // max(height, width) ** 2, 1)

    def fill(first: int) -> None:
        chunk = np.ascontiguousarray(images[first : first + chunk_size])
        draws = Draws(int(seed), name, start + first, len(chunk))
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
        raise InputError("The images differ in size. Resize them to one size, or corrupt them one by one.") from None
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
        raise InputError(f"images must have the shape (H, W), (H, W, C), (N, H, W) or (N, H, W, C), not {shape}.")

    _, height, width, channels = batch.shape
    if 0 in (height, width, channels):
        raise InputError(f"Images of shape {shape} have no pixels.")
    if channels in (2, 4):
        if_grey = " If this is a batch of narrow grey images, pass images[..., None]." if images.ndim == 3 else ""
        raise InputError(
            f"Images of shape {shape} seem to have an alpha channel. Drop it with images[..., :-1].{if_grey}"
        )
    if channels not in (1, 3):
        cure = " They seem to be channels first: use images.transpose(0, 2, 3, 1)." if height in (1, 3) else ""
        raise InputError(f"Images of shape {shape} must have 1 or 3 channels, on the last axis.{cure}")
    return batch
