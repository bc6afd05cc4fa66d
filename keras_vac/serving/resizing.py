"""`images.Framing` again, as TensorFlow operations.

They follow Pillow's integer arithmetic, to get its very pixels.
"""

from collections.abc import Callable, Iterator

import tensorflow as tf

from keras_vac.images import sampling
from keras_vac.images.decode import BACKGROUND
from keras_vac.images.framing import Framing

# Pillow's weights are fixed-point numbers.
_WEIGHT_BITS = 22
_WEIGHT_ONE = 2**_WEIGHT_BITS
_LUMA_WEIGHTS = (19595, 38470, 7471)
_LUMA_ONE = 2**16

# The EXIF orientations that swap the axes, and those that then reverse each upright axis.
_SIDEWAYS = (5, 6, 7, 8)
_ROWS_REVERSED = (3, 4, 7, 8)
_COLUMNS_REVERSED = (2, 3, 6, 7)


def framed(image: tf.Tensor, orientation: tf.Tensor, framing: Framing) -> tf.Tensor:
    """The model's float32 input, from uint8 pixels as they are stored.

    No float copy of the whole picture is made.
    """
    is_sideways = tf.reduce_any(orientation == _SIDEWAYS)
    is_reversed = [
        tf.reduce_any(orientation == _ROWS_REVERSED),
        tf.reduce_any(orientation == _COLUMNS_REVERSED),
    ]
    if framing.antialiases:
        image = _filtered(image, is_sideways, is_reversed, framing)
    else:
        image = _sampled(_transposed_if(is_sideways, image), is_reversed, framing)
    if framing.channels == 1:
        image = _grey(image)
    return tf.ensure_shape(tf.cast(image, tf.float32), (*framing.size, framing.channels))


def _sampled(image: tf.Tensor, is_reversed: list[tf.Tensor], framing: Framing) -> tf.Tensor:
    """As `sampling.sampled`, in int32 RGB."""
    sums = tf.zeros((*framing.size, 3), tf.int64)
    for down in _taps_along(0, image, is_reversed[0], framing):
        rows = tf.gather(image, down.lines)
        for across in _taps_along(1, image, is_reversed[1], framing):
            pixels = _over_background(tf.cast(tf.gather(rows, across.lines, axis=1), tf.int64))
            sums += (down.weights[:, None] * across.weights)[..., None] * pixels
    return tf.cast(sampling.rounded(sums, framing.size), tf.int32)


def _taps_along(
    axis: int, image: tf.Tensor, is_reversed: tf.Tensor, framing: Framing
) -> Iterator[sampling.Tap]:
    total = tf.shape(image, tf.int64)[axis]
    count = framing.size[axis]
    for tap in sampling.taps(total, tf.range(count, dtype=tf.int64), count, framing.resize):
        lines = tf.clip_by_value(tap.lines, 0, total - 1)
        yield sampling.Tap(tf.where(is_reversed, total - 1 - lines, lines), tap.weights)


def _filtered(
    image: tf.Tensor, is_sideways: tf.Tensor, is_reversed: list[tf.Tensor], framing: Framing
) -> tf.Tensor:
    """As Pillow resizes, in int32 RGB."""
    stored_size = tf.shape(image)[:2]
    upright_size = tf.where(is_sideways, tf.reverse(stored_size, [0]), stored_size)
    upright_size = tf.cast(upright_size, tf.float64)
    size = tf.constant(framing.size, tf.float64)
    margins = _margins(upright_size, size, framing)

    # Each of the two passes rounds, so their order matters. This is Pillow's.
    extra_rows = upright_size[0] - size[0]
    extra_columns = upright_size[1] - size[1]
    rows_first = extra_rows > tf.maximum(2 * extra_columns, 0)
    axes = tf.where(rows_first, [0, 1], [1, 0])
    first_margin, second_margin = tf.unstack(tf.gather(margins, axes))
    first_count, second_count = tf.unstack(tf.gather(size, axes))
    first_reversed, second_reversed = tf.unstack(tf.gather(is_reversed, axes))

    image = _transposed_if(is_sideways == rows_first, image)
    image = _resampled(image, _over_background, first_margin, first_count, first_reversed)
    image = tf.transpose(image, (1, 0, 2))
    image = _resampled(image, tf.identity, second_margin, second_count, second_reversed)
    return _transposed_if(rows_first, image)


def _margins(upright_size: tf.Tensor, size: tf.Tensor, framing: Framing) -> tf.Tensor:
    """How much is cropped from each end of the height and of the width."""
    no_margins = 0 * upright_size
    if framing.resize != "crop":
        return no_margins
    scale = tf.reduce_min(upright_size / size) * tf.constant(framing.crop_fraction, tf.float64)
    window = scale * size
    margins = tf.maximum(upright_size - window, 0) / 2
    has_the_size = tf.reduce_all(upright_size == size)
    return tf.where(has_the_size, no_margins, margins)


def _transposed_if(condition: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    return tf.transpose(image, tf.where(condition, [1, 0, 2], [0, 1, 2]))


def _resampled(
    lines: tf.Tensor,
    as_rgb: Callable[[tf.Tensor], tf.Tensor],
    margin: tf.Tensor,
    count: tf.Tensor,
    is_reversed: tf.Tensor,
) -> tf.Tensor:
    """`count` int32 lines of RGB, which cover the first axis but for `margin` at each end."""
    total = tf.shape(lines)[0]
    centres, radius = _centres_and_radius(total, margin, count)
    taps = tf.range(tf.cast(tf.math.ceil(2 * radius), tf.int32))
    # For each tap of the filter and each new line, the old line that it reads.
    first_sources = tf.maximum(tf.cast(centres - radius + 0.5, tf.int32), 0)
    sources = first_sources + taps[:, None]
    weights = _bilinear_weights(sources, centres, radius, total)[..., None, None]
    sources = tf.minimum(sources, total - 1)
    sources = tf.where(is_reversed, total - 1 - sources, sources)

    def add_tap(tap: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        weight = weights[tap]
        pixels = tf.cast(tf.gather(lines, sources[tap]), tf.int32)
        return tap + 1, sums + weight * as_rgb(pixels)

    # Starting from a half makes the shift round to the nearest.
    halves = tf.fill((tf.size(centres), tf.shape(lines)[1], 3), _WEIGHT_ONE // 2)
    _, sums = tf.while_loop(
        cond=lambda tap, sums: tap < tf.size(taps),
        body=add_tap,
        loop_vars=(0, halves),
        shape_invariants=(tf.TensorShape(()), tf.TensorShape((None, None, 3))),
        parallel_iterations=1,
    )
    return tf.bitwise.right_shift(sums, _WEIGHT_BITS)


def _centres_and_radius(
    total: tf.Tensor, margin: tf.Tensor, count: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Where each of `count` new lines lies among `total` old ones, and how far its filter goes."""
    # Pillow keeps the window in single precision.
    start = tf.cast(margin, tf.float32)
    stop = tf.cast(tf.cast(total, tf.float64) - margin, tf.float32)
    scale = tf.cast(stop - start, tf.float64) / count
    radius = tf.maximum(scale, 1)
    centres = tf.cast(start, tf.float64) + (tf.range(count, dtype=tf.float64) + 0.5) * scale
    return centres, radius


def _bilinear_weights(
    sources: tf.Tensor, centres: tf.Tensor, radius: tf.Tensor, total: tf.Tensor
) -> tf.Tensor:
    """In fixed point. Those of each new line add up to one, and past the last line they are 0."""
    offsets = tf.cast(sources, tf.float64) - centres + 0.5
    weights = tf.maximum(1 - tf.abs(offsets * (1 / radius)), 0)
    weights *= tf.cast(sources < total, tf.float64)
    weights /= tf.reduce_sum(weights, axis=0)
    return tf.cast(weights * _WEIGHT_ONE + 0.5, tf.int32)


def _over_background(pixels: tf.Tensor) -> tf.Tensor:
    def blended() -> tf.Tensor:
        colours = pixels[..., :-1]
        opacity = pixels[..., -1:]
        return (colours * opacity + BACKGROUND * (255 - opacity) + 127) // 255

    has_opacity = tf.shape(pixels)[-1] % 2 == 0
    return tf.cond(has_opacity, blended, lambda: pixels)


def _grey(image: tf.Tensor) -> tf.Tensor:
    luma = tf.reduce_sum(image * _LUMA_WEIGHTS, axis=-1, keepdims=True)
    return (luma + _LUMA_ONE // 2) // _LUMA_ONE
