"""Blurs: out of focus, through frosted glass, by motion, by zooming, and Gaussian."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from keras_vac.corruptions.draws import Draws, below
from keras_vac.corruptions.filters import each, gaussian, streak, truncate, zoom
from keras_vac.corruptions.strengths import Strengths


def gaussian_blur(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Filter with a Gaussian."""
    values = images.astype(np.float32)
    for sigma in strengths:
        yield truncate(gaussian(values, sigma))


def defocus_blur(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Filter with a disc whose rim is smoothed."""
    values = images.astype(np.float32)
    for radius, rim_sigma in strengths:
        yield truncate(_filter(values, _disc(radius, rim_sigma)))


def _filter(images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return each(
        lambda image, dst: cv2.filter2D(image, -1, kernel, dst, borderType=cv2.BORDER_REFLECT_101),
        images,
    )


@cache
def _disc(radius: float, rim_sigma: float) -> np.ndarray:
    reach = max(8, int(radius))
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disc = x**2 + y**2 <= radius**2
    window = 3 if radius <= 8 else 5
    # A disc that touches the grid's edge gains weight from the mirrored border. The benchmark does not renormalise.
    kernel = cv2.GaussianBlur(
        disc / disc.sum(), (window, window), rim_sigma, borderType=cv2.BORDER_REFLECT_101
    )
    kernel[kernel < 1e-12] = 0
    used = kernel.any(axis=0)
    return kernel[np.ix_(used, used)].astype(np.float32)


def glass_blur(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Blur, let every pixel copy one of its neighbours, and blur again."""
    _, height, width, channels = images.shape
    values = images.astype(np.float32)
    most_passes = max(passes for _, _, passes in strengths)
    bits = [draws.bits(f"pass {number}", 2, height, width) for number in range(most_passes)]
    for sigma, reach, passes in strengths:
        pixels = truncate(gaussian(values, sigma)).reshape(-1, channels)
        for pass_bits in bits[:passes]:
            pixels = pixels.take(_glass_sources(below(pass_bits, 2 * reach) - reach, reach), axis=0)
        yield truncate(gaussian(pixels.reshape(images.shape), sigma))


def _glass_sources(offsets: np.ndarray, reach: int) -> np.ndarray:
    """For each pixel of the flattened batch, the pixel whose value it holds after one pass.

    `offsets` is (N, 2, H, W): down and right. The benchmark visits the pixels from last to first, so one that copies a
    later pixel gets what that one has already copied. These chains are followed by pointer doubling.
    """
    count, _, height, width = offsets.shape
    visited = np.s_[
        :, reach + 1 : max(height - reach + 1, 0), reach + 1 : max(width - reach + 1, 0)
    ]
    jumps = np.zeros((count, height, width), np.intp)
    jumps[visited] = offsets[:, 0][visited] * width + offsets[:, 1][visited]
    places = np.arange(jumps.size)
    chain_ends = places + np.maximum(jumps.ravel(), 0)
    while not np.array_equal(further := chain_ends.take(chain_ends), chain_ends):
        chain_ends = further
    return chain_ends + jumps.take(chain_ends)


def motion_blur(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Streak each image within 45 degrees of the horizontal."""
    degrees = 45 * draws.uniform("angle")
    for radius, sigma in strengths:
        yield streak(images, radius, sigma, degrees)


def zoom_blur(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Average the image with ever closer zooms of it."""
    values = images.astype(np.float32)
    total, summed, summed_step = values, 0, None
    for count, step in strengths:
        # A severity that only adds zooms to the one before carries its sum on.
        if step != summed_step or count < summed:
            total, summed, summed_step = values.copy(), 0, step
        for number in range(summed, count):
            total += zoom(values, 1 + number * step)
        summed = count
        yield truncate(total / (count + 1))
