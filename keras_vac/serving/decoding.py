"""`images.decode` and `images.Framing` again, as TensorFlow operations that run inside an export."""

import tensorflow as tf

from keras_vac.images.decode import BACKGROUND
from keras_vac.images.framing import Framing

_LUMA = (0.299, 0.587, 0.114)


def decode_batch(files: tf.Tensor, framing: Framing) -> tf.Tensor:
    """From encoded files of any size to one float32 batch in 0-255."""
    spec = tf.TensorSpec((*framing.size, framing.channels))
    return tf.map_fn(lambda file: _framed(_decoded(file), framing), files, fn_output_signature=spec)


def _decoded(file: tf.Tensor) -> tf.Tensor:
    image = tf.cond(
        tf.io.is_jpeg(file),
        # TensorFlow's default is a faster transform, whose pixels are not Pillow's.
        lambda: tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE"),
        # The file's own channels: asked for four, TensorFlow makes PNGs of under 8 bits nearly transparent.
        lambda: tf.io.decode_image(file, expand_animations=False),
    )
    image = tf.cast(image, tf.float32)
    has_alpha = tf.shape(image)[-1] % 2 == 0
    colour, opacity = tf.cond(has_alpha, lambda: (image[..., :-1], image[..., -1:] / 255), lambda: (image, 1.0))
    shown = tf.round(colour * opacity + BACKGROUND * (1 - opacity))
    return tf.ensure_shape(shown * tf.ones(3), (None, None, 3))


def _framed(image: tf.Tensor, framing: Framing) -> tf.Tensor:
    size = tf.constant(framing.size, tf.float32)
    whole = tf.cast(tf.shape(image)[:2], tf.float32)
    window = size * tf.reduce_min(whole / size) * framing.crop_fraction if framing.resize == "crop" else whole
    window = tf.where(tf.reduce_all(whole == size), whole, window)
    scale = size / window
    image = tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=framing.size,
        scale=scale,
        translation=(window - whole) / 2 * scale,
        kernel_type="triangle",
        antialias=True,
    )[0]
    image = tf.floor(image + 0.5)
    if framing.channels == 1:
        image = tf.floor(tf.reduce_sum(image * _LUMA, axis=-1, keepdims=True) + 0.5)
    return tf.ensure_shape(image, (*framing.size, framing.channels))
