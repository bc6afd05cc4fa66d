"""Running the benchmark's corruptions over a batch, in chunks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from keras_vac._utils.progress import in_order
from keras_vac._utils.types import Images
from keras_vac.corruptions import blur, digital, noise, weather
from keras_vac.corruptions.draws import Draws
from keras_vac.corruptions.filters import to_grey, to_rgb

# Each takes a uint8 batch, some entries of its row in a table of strengths, and a `Draws`. It
# yields a uint8 batch for each strength, so that it can do the work that they share once.
FUNCTIONS: dict[str, Callable[..., Iterator[Images]]] = {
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
# A chunk's float32 copies stay in the processor's cache.
_CHUNK_PIXELS = 2**15


def corrupt_in_chunks(
    images: Images,
    name: str,
    strengths: Sequence[object],
    seed: int,
    numbers: Sequence[int],
    on_all_cores: bool,
) -> list[Images]:
    """A batch for each of the strengths. `numbers` are the images' indices in their whole set."""
    count, height, width, _ = images.shape
    # Images are counted as squares, because fog's grid is one.
    chunk_size = max(_CHUNK_PIXELS // max(height, width) ** 2, 1)
    results = [np.empty(images.shape, np.uint8) for _ in strengths]

    def fill_chunk(first: int) -> None:
        rows = slice(first, first + chunk_size)
        chunk = np.ascontiguousarray(images[rows])
        versions = _corrupt_chunk(chunk, name, strengths, Draws(seed, name, numbers[rows]))
        for result, version in zip(results, versions, strict=True):
            result[rows] = version

    jobs = [partial(fill_chunk, first) for first in range(0, count, chunk_size)]
    if on_all_cores and len(jobs) > 1:
        list(in_order(jobs))  # It runs them only as it is read.
    else:
        for job in jobs:
            job()
    return results


def _corrupt_chunk(
    images: Images, name: str, strengths: Sequence[object], draws: Draws
) -> Iterator[Images]:
    function = FUNCTIONS[name]
    if images.shape[-1] == 1 and name in _NEED_RGB:
        return map(to_grey, function(to_rgb(images), strengths, draws))
    return function(images, strengths, draws)
