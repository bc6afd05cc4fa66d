"""Digital damage: lost contrast, warping, pixelation, JPEG and changed saturation."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from keras_vac.corruptions.draws import Draws
from keras_vac.corruptions.filters import each, from_hsv, gaussian, to_hsv, truncate
from keras_vac.corruptions.strengths import Strengths


def contrast(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Pull each channel towards its own mean."""
    _, height, width, _ = images.shape
    sums = images.sum(axis=1, keepdims=True, dtype=np.uint32).sum(axis=2, keepdims=True)
    means = (sums / (height * width)).astype(np.float32).repeat(width, axis=2)
    departures = images - means
    for factor in strengths:
        yield truncate(departures * factor + means)


def saturate(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Scale and shift HSV's saturation."""
    hsv = to_hsv(images)
    saturation = hsv[..., 1].copy()
    for gain, offset in strengths:
        hsv[..., 1] = np.minimum(gain * saturation + offset, 1)
        yield truncate(from_hsv(hsv))


def elastic_transform(
    images: np.ndarray, strengths: Strengths, draws: Draws
) -> Iterator[np.ndarray]:
    """Warp by a random affine map, then along a smooth random field."""
    _, height, width, _ = images.shape
    values = images.astype(np.float32)
    moves, noise = draws.uniform("anchors", 3, 2), draws.uniform("field", height, width, 2)
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    for gain, sigma, jitter in strengths:
        warped = _move_anchors(values, jitter * moves)
        if sigma:
            field = gain * gaussian(noise, sigma, cut=3, border=cv2.BORDER_REFLECT)
            warped = each(_resample, warped, places + field)
        yield truncate(warped)


def _move_anchors(images: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The affine warp that carries what lies at three points round the centre by `moves`, (N, 3, 2) in x and y."""
    _, height, width, _ = images.shape
    arm = max(min(height, width) // 3, 1)
    anchors = (arm * np.array([[1, 1], [1, -1], [-1, -1]]) + (width // 2, height // 2)).astype(
        np.float32
    )

    def warp(image: np.ndarray, moved: np.ndarray, dst: np.ndarray) -> None:
        matrix = cv2.getAffineTransform(anchors, moved)
        cv2.warpAffine(
            image, matrix, (width, height), dst, cv2.INTER_LINEAR, cv2.BORDER_REFLECT_101
        )

    return each(warp, images, anchors + moves)


def _resample(image: np.ndarray, sources: np.ndarray, dst: np.ndarray) -> None:
    cv2.remap(image, sources[..., 0], sources[..., 1], cv2.INTER_LINEAR, dst, cv2.BORDER_REFLECT)


def pixelate(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Shrink with Pillow's box filter, and enlarge again."""
    count, height, width, channels = images.shape
    # The benchmark's resize goes across, rounds, then goes down. So each pass can take the batch as one picture.
    rows = images.reshape(count * height, width, channels)
    for scale in strengths:
        small_height, small_width = max(int(height * scale), 1), max(int(width * scale), 1)
        narrow = _box_resize(rows, count * height, small_width).reshape(count, height, -1)
        columns = narrow.transpose(1, 0, 2).reshape(height, -1, 1)
        small = _box_resize(columns, small_height, columns.shape[1]).reshape(
            small_height, count, small_width, channels
        )
        wide = small.take(_box_sources(small_width, width), axis=2).transpose(1, 0, 2, 3)
        yield wide.take(_box_sources(small_height, height), axis=1)


def _box_resize(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def _box_sources(small: int, large: int) -> np.ndarray:
    """Enlarging with a box filter only repeats pixels. Resizing a row of indices shows which."""
    indices = np.arange(small, dtype=np.float32).reshape(1, small, 1)
    return _box_resize(indices, 1, large)[0].astype(np.intp)


def jpeg_compression(
    images: np.ndarray, strengths: Strengths, draws: Draws
) -> Iterator[np.ndarray]:
    """Save as JPEG and read back."""
    for quality in strengths:
        yield jpeg_round_trip(images, quality)


def jpeg_round_trip(images: np.ndarray, quality: int) -> np.ndarray:
    """A uint8 batch, (N, H, W, 1 or 3), as it reads after being saved as JPEG with Pillow's defaults at `quality`."""
    # OpenCV drives libjpeg with the same settings as Pillow, at a fraction of the cost for each call.
    colour = images.shape[-1] == 3
    results = np.empty(images.shape, np.uint8)
    for image, result in zip(images, results, strict=True):
        stored = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if colour else image
        _, encoded = cv2.imencode(".jpg", stored, (cv2.IMWRITE_JPEG_QUALITY, quality))
        decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
        result[...] = cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB) if colour else decoded[..., None]
    return results
