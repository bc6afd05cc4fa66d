"""Blurs: out of focus, through frosted glass, by motion, by zooming, and Gaussian."""

from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np

from keras_vac._utils.types import Images, Picture
from keras_vac.corruptions.draws import Draws, below
from keras_vac.corruptions.filters import for_each_image, gaussian, streak, truncate, zoom


def gaussian_blur(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Filter with a Gaussian."""
    values = images.astype(np.float32)
    for sigma in strengths:
        yield truncate(gaussian(values, sigma))


def defocus_blur(
    images: Images, strengths: Sequence[tuple[float, float]], draws: Draws
) -> Iterator[Images]:
    """Filter with a disc whose rim is smoothed."""
    values = images.astype(np.float32)
    for radius, rim_sigma in strengths:
        kernel = _disc_kernel(radius, rim_sigma)
        yield truncate(_apply_kernel(values, kernel))


def _apply_kernel(images: Images, kernel: np.ndarray) -> Images:
    def apply(image: Picture, dst: Picture) -> None:
        cv2.filter2D(image, -1, kernel, dst, borderType=cv2.BORDER_REFLECT_101)

    return for_each_image(apply, images)


@cache
def _disc_kernel(radius: float, rim_sigma: float) -> np.ndarray:
    reach = max(8, int(radius))
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disc = x**2 + y**2 <= radius**2
    window = (3, 3) if radius <= 8 else (5, 5)
    # A disc that touches the grid's edge gains weight from the mirrored border. The benchmark does
    # not renormalise.
    kernel = cv2.GaussianBlur(
        disc / disc.sum(), window, rim_sigma, borderType=cv2.BORDER_REFLECT_101
    )
    kernel[kernel < 1e-12] = 0
    is_used = kernel.any(axis=0)
    return kernel[np.ix_(is_used, is_used)].astype(np.float32)


def glass_blur(
    images: Images, strengths: Sequence[tuple[float, int, int]], draws: Draws
) -> Iterator[Images]:
    """Blur, let every pixel copy one of its neighbours, and blur again."""
    _, height, width, channels = images.shape
    values = images.astype(np.float32)
    most_passes = max(passes for _, _, passes in strengths)
    bits = [draws.bits(f"pass {number}", 2, height, width) for number in range(most_passes)]
    for sigma, reach, passes in strengths:
        pixels = truncate(gaussian(values, sigma)).reshape(-1, channels)
        for pass_bits in bits[:passes]:
            offsets = below(pass_bits, 2 * reach) - reach
            pixels = pixels.take(_glass_sources(offsets, reach), axis=0)
        yield truncate(gaussian(pixels.reshape(images.shape), sigma))


def _glass_sources(offsets: np.ndarray, reach: int) -> np.ndarray:
    """For each pixel of the flattened batch, the pixel whose value it holds after one pass.

    `offsets` is (N, 2, H, W): down and right. The benchmark visits the pixels from last to first,
    so one that copies a later pixel gets what that one has already copied.
    """
    count, _, height, width = offsets.shape
    rows = slice(reach + 1, max(height - reach + 1, 0))
    columns = slice(reach + 1, max(width - reach + 1, 0))
    down = offsets[:, 0, rows, columns]
    right = offsets[:, 1, rows, columns]
    jumps = np.zeros((count, height, width), np.intp)
    jumps[:, rows, columns] = down * width + right

    successors = np.arange(jumps.size) + np.maximum(jumps.ravel(), 0)
    chain_ends = _chain_ends(successors)
    return chain_ends + jumps.take(chain_ends)


def _chain_ends(successors: np.ndarray) -> np.ndarray:
    """Follow each index to the one that is its own successor, by pointer doubling."""
    while True:
        further = successors.take(successors)
        if np.array_equal(further, successors):
            return successors
        successors = further


def motion_blur(
    images: Images, strengths: Sequence[tuple[int, float]], draws: Draws
) -> Iterator[Images]:
    """Streak each image within 45 degrees of the horizontal."""
    degrees = 45 * draws.uniform("angle")
    for radius, sigma in strengths:
        yield streak(images, radius, sigma, degrees)


def zoom_blur(
    images: Images, strengths: Sequence[tuple[int, float]], draws: Draws
) -> Iterator[Images]:
    """Average the image with ever closer zooms of it."""
    values = images.astype(np.float32)
    previous_count = 0
    previous_step = None
    for count, step in strengths:
        # A severity that only adds zooms to the one before carries its sum on.
        if step != previous_step or count < previous_count:
            total = values.copy()
            previous_count = 0
        for number in range(previous_count, count):
            total += zoom(values, 1 + number * step)
        yield truncate(total / (count + 1))
        previous_count = count
        previous_step = step
