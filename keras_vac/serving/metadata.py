"""A file's segments and its picture's orientation, read by TensorFlow operations."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

_MOST_SEGMENTS = 300_000
_START_OF_SCAN = 0xFFDA  # The JPEG marker at which the pixels begin.

EXIF_PREFIX = b"Exif\0\0"
_EXIF_ENTRY_LENGTH = 12
_ORIENTATION_TAG = 0x0112
# The types of an EXIF entry that holds an integer.
_SHORT = 3
_LONG = 4
_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)([0-9])\C*$'


def checked(value: tf.Tensor, condition: tf.Tensor, refusal: str) -> tf.Tensor:
    """`value`, for operations that must not start unless the condition holds."""
    assertion = tf.raw_ops.Assert(condition=condition, data=[refusal])
    with tf.control_dependencies([assertion]):
        return tf.identity(value)


def _size(file: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(file), tf.int64)


def bytes_at(file: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Bytes from one start or from several. Past the end of the file there are none."""
    start = tf.minimum(tf.cast(start, tf.int64), _size(file))
    length = tf.cast(length, tf.int64) + 0 * start  # `substr` wants a length for each start.
    return tf.strings.substr(file, start, length)


def uint_at(
    file: tf.Tensor, start: tf.Tensor | int, length: int, big_endian: tf.Tensor | bool = False
) -> tf.Tensor:
    """The unsigned integer of `length` bytes at each start."""
    digits = tf.io.decode_raw(bytes_at(file, start, length), tf.uint8, fixed_length=length)
    digits = tf.cast(digits, tf.int64)
    powers = [256**place for place in range(length)]
    descending = tf.constant(powers[::-1], tf.int64)
    ascending = tf.constant(powers, tf.int64)
    return tf.reduce_sum(digits * tf.where(big_endian, descending, ascending), -1)


def segment_starts(
    file: tf.Tensor, first: tf.Tensor | int, length_at: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Where each of a chain of segments starts.

    The last has a length of 0, or lies past the end of the file.
    """
    size = _size(file)

    def step(
        start: tf.Tensor, has_more: tf.Tensor, starts: tf.TensorArray
    ) -> tuple[tf.Tensor, tf.Tensor, tf.TensorArray]:
        length = length_at(start)
        next_start = start + length
        has_more = (length > 0) & (start < size)
        return next_start, has_more, starts.write(starts.size(), start)

    first = tf.cast(first, tf.int64)
    no_starts = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=())
    _, has_more, starts = tf.while_loop(
        cond=lambda start, has_more, starts: has_more,
        body=step,
        loop_vars=(first, True, no_starts),
        maximum_iterations=_MOST_SEGMENTS,
    )
    refusal = "The file is cut into too many segments. Save it again."
    return checked(starts.stack(), ~has_more, refusal)


@dataclass(frozen=True)
class Segments:
    """A file's JPEG segments, or PNG or WebP chunks: the kind of each, and where its content is."""

    file: tf.Tensor
    kinds: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor

    def content(self, kind: bytes, prefix: bytes = b"") -> tf.Tensor:
        """What follows `prefix` in all the segments of that kind, joined."""
        is_of_kind = self.kinds == kind
        has_prefix = bytes_at(self.file, self.starts, len(prefix)) == prefix
        matches = tf.where(is_of_kind & has_prefix)[:, 0]
        starts = tf.gather(self.starts, matches) + len(prefix)
        lengths = tf.gather(self.lengths, matches) - len(prefix)
        contents = bytes_at(self.file, starts, tf.maximum(lengths, 0))
        return tf.strings.reduce_join(contents)


def jpeg_segments(file: tf.Tensor) -> Segments:
    """Each has 2 bytes of marker, and most have 2 of a length that counts itself."""

    def length_at(start: tf.Tensor) -> tf.Tensor:
        head = uint_at(file, start, 4, big_endian=True)
        marker = head // 2**16
        # Decoders step over padding and stray bytes, and over the markers that have no length.
        is_marker = (marker >= 0xFFC0) & (marker < 0xFFFF)
        has_length = is_marker & ((marker < 0xFFD0) | (marker > 0xFFD9))
        length = tf.where(has_length, 2 + head % 2**16, 1)
        return length * tf.cast(marker != _START_OF_SCAN, tf.int64)

    starts = segment_starts(file, 2, length_at)
    return Segments(
        file,
        kinds=bytes_at(file, starts, 2),
        starts=starts + 4,
        lengths=uint_at(file, starts + 2, 2, big_endian=True) - 2,
    )


def png_chunks(file: tf.Tensor) -> Segments:
    """Each has 4 bytes of length and 4 of kind before its content, and 4 of checksum after."""

    def length_at(start: tf.Tensor) -> tf.Tensor:
        length = 12 + uint_at(file, start, 4, big_endian=True)
        kind = bytes_at(file, start + 4, 4)
        return length * tf.cast(kind != b"IEND", tf.int64)

    starts = segment_starts(file, 8, length_at)
    return Segments(
        file,
        kinds=bytes_at(file, starts + 4, 4),
        starts=starts + 8,
        lengths=uint_at(file, starts, 4, big_endian=True),
    )


def webp_chunks(file: tf.Tensor) -> Segments:
    """Each has 4 bytes of kind and 4 of length, and its content is padded to an even length."""

    def length_at(start: tf.Tensor) -> tf.Tensor:
        length = uint_at(file, start + 4, 4)
        padded = (length + 1) // 2 * 2
        return 8 + padded

    starts = segment_starts(file, 12, length_at)
    return Segments(
        file,
        kinds=bytes_at(file, starts, 4),
        starts=starts + 8,
        lengths=uint_at(file, starts + 4, 4),
    )


def orientation(exif: tf.Tensor, xmp: tf.Tensor) -> tf.Tensor:
    """EXIF's value or, failing that, XMP's, as Pillow reads them. All but 2 to 8 are upright."""
    from_exif = _exif_orientations(exif)
    from_xmp = _xmp_orientation(xmp)
    return tf.concat([[from_xmp], from_exif], 0)[-1]


def _exif_orientations(exif: tf.Tensor) -> tf.Tensor:
    """The value of each entry for the orientation, of which there is mostly one or none."""
    for _ in range(2):  # Some writers repeat JPEG's prefix, or carry it into other formats.
        has_prefix = bytes_at(exif, 0, len(EXIF_PREFIX)) == EXIF_PREFIX
        exif = tf.where(has_prefix, bytes_at(exif, len(EXIF_PREFIX), 2**30), exif)

    big_endian = bytes_at(exif, 0, 2) == b"MM"
    is_tiff = tf.reduce_any(bytes_at(exif, 0, 4) == [b"MM\0*", b"II*\0"])
    directory = uint_at(exif, 4, 4, big_endian)
    entry_count = uint_at(exif, directory, 2, big_endian) * tf.cast(is_tiff, tf.int64)
    entries = directory + 2 + _EXIF_ENTRY_LENGTH * tf.range(entry_count)

    tags = uint_at(exif, entries + 0, 2, big_endian)
    types = uint_at(exif, entries + 2, 2, big_endian)
    counts = uint_at(exif, entries + 4, 4, big_endian)
    short_values = uint_at(exif, entries + 8, 2, big_endian)
    long_values = uint_at(exif, entries + 8, 4, big_endian)

    is_whole = entries + _EXIF_ENTRY_LENGTH <= _size(exif)
    is_orientation = (tags == _ORIENTATION_TAG) & (counts > 0) & is_whole
    is_one_integer = ((types == _SHORT) | (types == _LONG)) & (counts == 1)
    is_well_formed = tf.reduce_all(is_one_integer | ~is_orientation)
    refusal = "The EXIF orientation is malformed. Save the file again."
    is_orientation = checked(is_orientation, is_well_formed, refusal)

    values = tf.where(types == _SHORT, short_values, long_values)
    return tf.gather(values, tf.where(is_orientation)[:, 0])


def _xmp_orientation(xmp: tf.Tensor) -> tf.Tensor:
    digit = tf.strings.regex_replace(xmp, _XMP_ORIENTATION, r"\1")
    has_matched = digit != xmp
    return tf.where(has_matched, uint_at(digit, 0, 1) - ord("0"), 1)
