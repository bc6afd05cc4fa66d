"""Digital damage: lost contrast, warping, pixelation, JPEG and changed saturation."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from PIL import Image

from keras_vac._utils.types import Images, Picture
from keras_vac.corruptions.draws import Draws
from keras_vac.corruptions.filters import for_each_image, from_hsv, gaussian, to_hsv, truncate


def contrast(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Pull each channel towards its own mean."""
    _, height, width, _ = images.shape
    column_sums = images.sum(axis=1, keepdims=True, dtype=np.uint32)
    sums = column_sums.sum(axis=2, keepdims=True)
    means = (sums / (height * width)).astype(np.float32)
    means = means.repeat(width, axis=2)  # A whole row broadcasts faster than one pixel.
    deviations = images - means
    for factor in strengths:
        yield truncate(deviations * factor + means)


def saturate(
    images: Images, strengths: Sequence[tuple[float, float]], draws: Draws
) -> Iterator[Images]:
    """Scale and shift HSV's saturation."""
    hsv = to_hsv(images)
    saturation = hsv[..., 1].copy()
    for gain, offset in strengths:
        hsv[..., 1] = np.minimum(gain * saturation + offset, 1)
        yield truncate(from_hsv(hsv))


def elastic_transform(
    images: Images, strengths: Sequence[tuple[float, float, float]], draws: Draws
) -> Iterator[Images]:
    """Warp by a random affine map, then along a smooth random field."""
    _, height, width, _ = images.shape
    values = images.astype(np.float32)
    moves = draws.uniform("anchors", 3, 2)
    noise = draws.uniform("field", height, width, 2)
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    grid = np.dstack([x, y]).astype(np.float32)
    for gain, sigma, jitter in strengths:
        warped = _move_anchors(values, jitter * moves)
        if sigma:
            field = gain * gaussian(noise, sigma, cut=3, border=cv2.BORDER_REFLECT)
            warped = for_each_image(_resample, warped, grid + field)
        yield truncate(warped)


def _move_anchors(images: Images, moves: np.ndarray) -> Images:
    """The affine warp that carries what lies at three points round the centre by `moves`.

    `moves` is (N, 3, 2), in x and y.
    """
    _, height, width, _ = images.shape
    centre = (width // 2, height // 2)
    distance = max(min(height, width) // 3, 1)
    directions = np.array([[1, 1], [1, -1], [-1, -1]])
    anchors = (distance * directions + centre).astype(np.float32)

    def warp(image: Picture, moved: np.ndarray, dst: Picture) -> None:
        matrix = cv2.getAffineTransform(anchors, moved)
        cv2.warpAffine(
            image, matrix, (width, height), dst, cv2.INTER_LINEAR, cv2.BORDER_REFLECT_101
        )

    return for_each_image(warp, images, anchors + moves)


def _resample(image: Picture, sources: np.ndarray, dst: Picture) -> None:
    cv2.remap(image, sources[..., 0], sources[..., 1], cv2.INTER_LINEAR, dst, cv2.BORDER_REFLECT)


def pixelate(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Shrink with Pillow's box filter, and enlarge again."""
    _, height, width, _ = images.shape
    for scale in strengths:
        small_height = max(int(height * scale), 1)
        small_width = max(int(width * scale), 1)
        small = _box_shrink(images, small_height, small_width)
        wide = small.take(_box_sources(small_width, width), axis=2)
        batch_first = wide.transpose(1, 0, 2, 3)
        yield batch_first.take(_box_sources(small_height, height), axis=1)


def _box_shrink(images: Images, small_height: int, small_width: int) -> np.ndarray:
    """The shrunken images, with their rows as the first axis: (height, N, width, C).

    The benchmark's resize goes across, rounds, then goes down. So each pass can take the batch as
    one picture.
    """
    count, height, width, channels = images.shape
    all_rows = images.reshape(count * height, width, channels)
    narrow = _box_resize(all_rows, count * height, small_width).reshape(count, height, -1)
    all_columns = narrow.transpose(1, 0, 2).reshape(height, -1, 1)
    small = _box_resize(all_columns, small_height, all_columns.shape[1])
    return small.reshape(small_height, count, small_width, channels)


def _box_resize(picture: Picture, height: int, width: int) -> np.ndarray:
    if picture.shape[2] == 1:
        picture = picture[..., 0]
    resized = Image.fromarray(picture).resize((width, height), Image.Resampling.BOX)
    return np.asarray(resized)


def _box_sources(small: int, large: int) -> np.ndarray:
    """Enlarging with a box filter only repeats pixels. Resizing a row of indices shows which."""
    indices = np.arange(small, dtype=np.float32).reshape(1, small, 1)
    return _box_resize(indices, 1, large)[0].astype(np.intp)


def jpeg_compression(images: Images, strengths: Sequence[int], draws: Draws) -> Iterator[Images]:
    """Save as JPEG and read back."""
    for quality in strengths:
        yield jpeg_round_trip(images, quality)


def jpeg_round_trip(images: Images, quality: int) -> Images:
    """A uint8 batch, (N, H, W, 1 or 3), as it reads after being saved as JPEG.

    It is saved with Pillow's defaults at `quality`.
    """
    results = np.empty(images.shape, np.uint8)
    for image, result in zip(images, results, strict=True):
        if image.shape[-1] == 3:
            bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
            result[...] = cv2.cvtColor(_encode_and_decode(bgr, quality), cv2.COLOR_BGR2RGB)
        else:
            result[...] = _encode_and_decode(image, quality)[..., None]
    return results


def _encode_and_decode(image: Picture, quality: int) -> np.ndarray:
    # OpenCV drives libjpeg with Pillow's settings, at a fraction of the cost for each call.
    _, encoded = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
