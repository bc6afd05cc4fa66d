"""What a file says about its picture, read by TensorFlow operations: its segments, and its orientation."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

_MOST_SEGMENTS = 300_000
_ORIENTATION_TAG, _SHORT, _LONG = 0x0112, 3, 4
_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)([0-9])\C*$'


def checked(file: tf.Tensor, condition: tf.Tensor, refusal: str) -> tf.Tensor:
    """`file`, for operations that must not start unless the condition holds."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[refusal])]):
        return tf.identity(file)


def _size(file: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(file), tf.int64)


def part(file: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Bytes from one start or from several. Past the end of the file there are none."""
    start = tf.minimum(tf.cast(start, tf.int64), _size(file))
    return tf.strings.substr(file, start, tf.cast(length, tf.int64) + 0 * start)


def number(
    file: tf.Tensor, start: tf.Tensor | int, length: int, big_endian: tf.Tensor | bool = False
) -> tf.Tensor:
    """The unsigned integer at each start."""
    digits = tf.cast(
        tf.io.decode_raw(part(file, start, length), tf.uint8, fixed_length=length), tf.int64
    )
    places = [256**place for place in range(length)]
    return tf.reduce_sum(
        digits * tf.where(big_endian, *(tf.constant(p, tf.int64) for p in (places[::-1], places))),
        -1,
    )


def walk(
    file: tf.Tensor, first: tf.Tensor | int, length_at: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Where each of a chain of segments starts. The last has a length of 0, or lies past the end of the file."""
    size = _size(file)

    def step(
        start: tf.Tensor, _: tf.Tensor, starts: tf.TensorArray
    ) -> tuple[tf.Tensor, tf.Tensor, tf.TensorArray]:
        length = length_at(start)
        return start + length, (length > 0) & (start < size), starts.write(starts.size(), start)

    state = (
        tf.cast(first, tf.int64),
        True,
        tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=()),
    )
    _, goes_on, starts = tf.while_loop(
        lambda _, goes_on, __: goes_on, step, state, maximum_iterations=_MOST_SEGMENTS
    )
    return checked(
        starts.stack(), ~goes_on, "The file is cut into too many segments. Save it again."
    )


@dataclass(frozen=True)
class Segments:
    """The JPEG segments, or PNG or WebP chunks, of a file: each one's kind, and where its content lies."""

    file: tf.Tensor
    kinds: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor

    def content(self, kind: bytes, prefix: bytes = b"") -> tf.Tensor:
        """What follows `prefix` in all the segments of that kind, joined."""
        matches = tf.where(
            (self.kinds == kind) & (part(self.file, self.starts, len(prefix)) == prefix)
        )[:, 0]
        starts, lengths = tf.gather(self.starts, matches), tf.gather(self.lengths, matches)
        return tf.strings.reduce_join(
            part(self.file, starts + len(prefix), tf.maximum(lengths - len(prefix), 0))
        )


def jpeg_segments(file: tf.Tensor) -> Segments:
    def length_at(start: tf.Tensor) -> tf.Tensor:
        head = number(file, start, 4, True)
        marker = head // 2**16
        # Decoders step over padding and stray bytes, and over the markers that have no length.
        has_length = (
            (marker >= 0xFFC0) & (marker < 0xFFFF) & ((marker < 0xFFD0) | (marker > 0xFFD9))
        )
        return tf.where(has_length, 2 + head % 2**16, 1) * tf.cast(
            marker != 0xFFDA, tf.int64
        )  # The pixels begin.

    starts = walk(file, 2, length_at)
    return Segments(file, part(file, starts, 2), starts + 4, number(file, starts + 2, 2, True) - 2)


def png_chunks(file: tf.Tensor) -> Segments:
    def length_at(start: tf.Tensor) -> tf.Tensor:
        return (12 + number(file, start, 4, True)) * tf.cast(
            part(file, start + 4, 4) != b"IEND", tf.int64
        )

    starts = walk(file, 8, length_at)
    return Segments(file, part(file, starts + 4, 4), starts + 8, number(file, starts, 4, True))


def webp_chunks(file: tf.Tensor) -> Segments:
    starts = walk(file, 12, lambda start: 8 + (number(file, start + 4, 4) + 1) // 2 * 2)
    return Segments(file, part(file, starts, 4), starts + 8, number(file, starts + 4, 4))


def orientation(exif: tf.Tensor, xmp: tf.Tensor) -> tf.Tensor:
    """EXIF's value or, failing that, XMP's, as Pillow reads them. Anything but 2 to 8 is upright."""
    for _ in range(2):  # Some writers repeat JPEG's prefix, or carry it into other formats.
        exif = tf.where(part(exif, 0, 6) == b"Exif\0\0", part(exif, 6, 2**30), exif)
    big_endian, is_tiff = (
        part(exif, 0, 2) == b"MM",
        tf.reduce_any(part(exif, 0, 4) == [b"MM\0*", b"II*\0"]),
    )
    directory = number(exif, 4, 4, big_endian)
    entries = (
        directory
        + 2
        + 12 * tf.range(number(exif, directory, 2, big_endian) * tf.cast(is_tiff, tf.int64))
    )
    tags, types, short_values = (
        number(exif, entries + offset, 2, big_endian) for offset in (0, 2, 8)
    )
    counts, long_values = (number(exif, entries + offset, 4, big_endian) for offset in (4, 8))
    found = (tags == _ORIENTATION_TAG) & (counts > 0) & (entries + 12 <= _size(exif))
    is_plain = ((types == _SHORT) | (types == _LONG)) & (counts == 1)
    found = checked(
        found,
        tf.reduce_all(is_plain | ~found),
        "The EXIF orientation is malformed. Save the file again.",
    )

    digit = tf.strings.regex_replace(xmp, _XMP_ORIENTATION, r"\1")
    from_xmp = tf.where(digit != xmp, number(digit, 0, 1) - ord("0"), 1)
    values = tf.gather(tf.where(types == _SHORT, short_values, long_values), tf.where(found)[:, 0])
    return tf.concat([[from_xmp], values], 0)[-1]
