"""`images.Framing` again, as TensorFlow operations. They follow Pillow's integer arithmetic, to get its very pixels."""

from collections.abc import Callable

import tensorflow as tf

from keras_vac.images.decode import BACKGROUND
from keras_vac.images.framing import Framing

_ONE = 2**22  # Pillow's weights are fixed-point numbers.
_LUMA, _LUMA_ONE = (19595, 38470, 7471), 2**16


def framed(image: tf.Tensor, orientation: tf.Tensor, framing: Framing) -> tf.Tensor:
    """The model's float32 input, from uint8 pixels as they are stored. No float copy of the whole picture is made."""
    sideways, *mirrored = (
        tf.reduce_any(orientation == turns) for turns in ([5, 6, 7, 8], [3, 4, 7, 8], [2, 3, 6, 7])
    )
    stored, size = tf.shape(image)[:2], tf.constant(framing.size, tf.float64)
    whole = tf.cast(tf.where(sideways, tf.reverse(stored, [0]), stored), tf.float64)
    margins = 0 * whole
    if framing.resize == "crop":
        window = tf.reduce_min(whole / size) * tf.constant(framing.crop_fraction, tf.float64) * size
        margins = tf.where(tf.reduce_all(whole == size), margins, tf.maximum(whole - window, 0) / 2)
    # Each of the two passes rounds, so their order matters. This is Pillow's.
    down_first = whole[0] - size[0] > tf.maximum(2 * (whole[1] - size[1]), 0)
    order = tf.where(down_first, [0, 1], [1, 0])
    first, second = zip(
        *(tf.unstack(tf.gather(pair, order)) for pair in (margins, size, mirrored)), strict=True
    )
    image = _resampled(_transposed_if(sideways == down_first, image), _over_background, *first)
    image = _transposed_if(
        down_first, _resampled(tf.transpose(image, (1, 0, 2)), tf.identity, *second)
    )
    if framing.channels == 1:
        image = (tf.reduce_sum(image * _LUMA, axis=-1, keepdims=True) + _LUMA_ONE // 2) // _LUMA_ONE
    return tf.ensure_shape(tf.cast(image, tf.float32), (*framing.size, framing.channels))


def _transposed_if(condition: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    return tf.transpose(image, tf.where(condition, [1, 0, 2], [0, 1, 2]))


def _resampled(
    lines: tf.Tensor,
    as_rgb: Callable[[tf.Tensor], tf.Tensor],
    margin: tf.Tensor,
    count: tf.Tensor,
    mirrored: tf.Tensor,
) -> tf.Tensor:
    """`count` int32 lines of RGB, which cover the first axis but for `margin` at each end."""
    total = tf.shape(lines)[0]
    # Pillow keeps the window in single precision.
    start, stop = (
        tf.cast(margin, tf.float32),
        tf.cast(tf.cast(total, tf.float64) - margin, tf.float32),
    )
    scale = tf.cast(stop - start, tf.float64) / count
    reach = tf.maximum(scale, 1)
    centres = tf.cast(start, tf.float64) + (tf.range(count, dtype=tf.float64) + 0.5) * scale
    taps = tf.range(tf.cast(tf.math.ceil(2 * reach), tf.int32))
    sources = tf.maximum(tf.cast(centres - reach + 0.5, tf.int32), 0) + taps[:, None]
    weights = tf.maximum(
        1 - tf.abs((tf.cast(sources, tf.float64) - centres + 0.5) * (1 / reach)), 0
    )
    weights *= tf.cast(sources < total, tf.float64)
    weights = tf.cast(weights / tf.reduce_sum(weights, axis=0) * _ONE + 0.5, tf.int32)[
        ..., None, None
    ]
    sources = tf.minimum(sources, total - 1)
    sources = tf.where(mirrored, total - 1 - sources, sources)

    def add(tap: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tap + 1, sums + weights[tap] * as_rgb(
            tf.cast(tf.gather(lines, sources[tap]), tf.int32)
        )

    state = 0, tf.fill((tf.size(centres), tf.shape(lines)[1], 3), _ONE // 2)
    shapes = tf.TensorShape(()), tf.TensorShape((None, None, 3))
    _, sums = tf.while_loop(
        lambda tap, _: tap < tf.size(taps), add, state, shapes, parallel_iterations=1
    )
    return tf.bitwise.right_shift(sums, 22)


def _over_background(pixels: tf.Tensor) -> tf.Tensor:
    def blended() -> tf.Tensor:
        return (
            pixels[..., :-1] * pixels[..., -1:] + BACKGROUND * (255 - pixels[..., -1:]) + 127
        ) // 255

    return tf.cond(tf.shape(pixels)[-1] % 2 == 0, blended, lambda: pixels)
