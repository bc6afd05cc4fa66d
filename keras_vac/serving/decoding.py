"""`images.decode` again, as TensorFlow operations that run inside an export.

A file is read alike, or refused.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import tensorflow as tf

from keras_vac.images.decode import BACKGROUND
from keras_vac.images.framing import Framing
from keras_vac.serving.metadata import (
    EXIF_PREFIX,
    bytes_at,
    checked,
    jpeg_segments,
    orientation,
    png_chunks,
    segment_starts,
    uint_at,
    webp_chunks,
)
from keras_vac.serving.resizing import framed

MAX_SERVED_PIXELS = 70_000_000
_MAX_SERVED_SIDE = 65_535

# JPEG's markers.
_APP1 = b"\xff\xe1"
_APP2 = b"\xff\xe2"
_ADOBE = b"\xff\xee"

_WEBP_EXIF_FLAG = 8
_WEBP_XMP_FLAG = 4

_GIF_HEADER_LENGTH = 13
_GIF_GRAPHIC_CONTROL = 0xF9  # The extension that may name a transparent colour.
_GIF_NO_COLOUR = 256  # Past the end of any palette.

_BMP_BGR_MASKS = b"\0\0\xff\0\0\xff\0\0\xff\0\0\0"


class _Decoded(NamedTuple):
    """`image` is (H, W, 1 to 4) pixels, of which an even number of channels ends in opacity."""

    image: tf.Tensor
    exif: tf.Tensor | bytes = b""
    xmp: tf.Tensor | bytes = b""


class _FileFormat(NamedTuple):
    """A file of this format has the bytes `magic` at `offset`."""

    offset: int
    magic: bytes
    read: Callable[[tf.Tensor], _Decoded]


@lru_cache(maxsize=4)
def batch_decoder(framing: Framing) -> Callable[[tf.Tensor], tf.Tensor]:
    """A `tf.function` from encoded files of any size to one float32 batch in 0-255."""
    image_spec = tf.TensorSpec((*framing.size, framing.channels))

    def decode_file(file: tf.Tensor) -> tf.Tensor:
        image, exif, xmp = _decode(file)
        return framed(image, orientation(exif, xmp), framing)

    def decode_files(files: tf.Tensor) -> tf.Tensor:
        # Two files at a time, which bounds the memory.
        return tf.map_fn(decode_file, files, fn_output_signature=image_spec, parallel_iterations=2)

    files_spec = tf.TensorSpec((None,), tf.string)
    return tf.function(decode_files, input_signature=[files_spec], autograph=False)


def _decode(file: tf.Tensor) -> _Decoded:
    formats = [
        _FileFormat(0, b"\xff\xd8\xff", _read_jpeg),
        _FileFormat(1, b"PNG", _read_png),
        _FileFormat(8, b"WEBP", _read_webp),
        _FileFormat(0, b"GIF", _read_gif),
        _FileFormat(0, b"BM", _read_bmp),
    ]
    matches = tf.stack([_has_format(file, file_format) for file_format in formats])
    refusal = "The file is no JPEG, PNG, WebP, GIF or BMP. Send it as one of those."
    file = checked(file, tf.reduce_any(matches), refusal)

    branches = [partial(_read_as_tensors, file, file_format) for file_format in formats]
    image, exif, xmp = tf.switch_case(tf.argmax(matches, output_type=tf.int32), branches)
    return _Decoded(tf.ensure_shape(image, (None, None, None)), exif, xmp)


def _has_format(file: tf.Tensor, file_format: _FileFormat) -> tf.Tensor:
    return bytes_at(file, file_format.offset, len(file_format.magic)) == file_format.magic


def _read_as_tensors(file: tf.Tensor, file_format: _FileFormat) -> tuple[tf.Tensor, ...]:
    return tuple(tf.convert_to_tensor(value) for value in file_format.read(file))


def _of_bounded_size(file: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    sides_fit = tf.maximum(height, width) <= _MAX_SERVED_SIDE
    area_fits = height * width <= MAX_SERVED_PIXELS
    limits = f"{MAX_SERVED_PIXELS:,} pixels, or {_MAX_SERVED_SIDE:,} on a side"
    refusal = f"The picture has more than {limits}. Shrink it before sending."
    return checked(file, sides_fit & area_fits, refusal)


def _read_jpeg(file: tf.Tensor) -> _Decoded:
    segments = jpeg_segments(file)
    shape = tf.image.extract_jpeg_shape(file, tf.int64)
    file = _of_bounded_size(file, height=shape[0], width=shape[1])

    lacks_profile = segments.content(_APP2, b"ICC_PROFILE\0") == b""
    has_adobe_marker = segments.content(_ADOBE) != b""
    is_grey_or_rgb = shape[2] < 4
    refusal = (
        "The JPEG is CMYK, with a colour profile or without Adobe's marker. Convert it to RGB."
    )
    file = checked(file, is_grey_or_rgb | (lacks_profile & has_adobe_marker), refusal)

    # TensorFlow's default is a faster transform, whose pixels are not Pillow's.
    image = tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE")
    exif = segments.content(_APP1, EXIF_PREFIX)
    xmp = segments.content(_APP1, b"http://ns.adobe.com/xap/1.0/\0")
    return _Decoded(image, exif, xmp)


def _read_png(file: tf.Tensor) -> _Decoded:
    width = uint_at(file, 16, 4, big_endian=True)
    height = uint_at(file, 20, 4, big_endian=True)
    file = _of_bounded_size(file, height, width)
    chunks = png_chunks(file)
    depth = uint_at(file, 24, 1)
    colour_type = uint_at(file, 25, 1)

    is_grey_or_rgb = colour_type < 3
    has_colour_key = (chunks.content(b"tRNS") != b"") & is_grey_or_rgb
    refusal = (
        "The PNG has a transparent colour at 2, 4 or 16 bits. Save it with 8 bits, or with an "
        "alpha channel."
    )
    file = checked(file, ~has_colour_key | (depth == 8) | (depth == 1), refusal)

    # Asked for four channels, TensorFlow makes other PNGs of under 8 bits nearly transparent.
    image = tf.cond(
        has_colour_key,
        lambda: tf.io.decode_png(file, channels=4),
        lambda: tf.io.decode_png(file),
    )
    exif = chunks.content(b"eXIf")
    xmp = chunks.content(b"iTXt", b"XML:com.adobe.xmp\0\0")
    return _Decoded(image, exif, xmp)


def _read_webp(file: tf.Tensor) -> _Decoded:
    first_chunk = bytes_at(file, 12, 4)
    sides = _webp_width_and_height(file, first_chunk)
    file = _of_bounded_size(file, height=sides[1], width=sides[0])
    chunks = webp_chunks(file)

    flags = tf.where(first_chunk == b"VP8X", uint_at(file, 20, 1), 0)
    exif = tf.where(flags // _WEBP_EXIF_FLAG % 2 > 0, chunks.content(b"EXIF"), b"")
    xmp = tf.where(flags // _WEBP_XMP_FLAG % 2 > 0, chunks.content(b"XMP "), b"")
    image = tf.io.decode_image(file, expand_animations=False)
    return _Decoded(image, exif, xmp)


def _webp_width_and_height(file: tf.Tensor, first_chunk: tf.Tensor) -> tf.Tensor:
    """A lossy, a lossless and an extended file each have them in another place."""
    if_lossy = uint_at(file, [26, 28], 2) % 2**14
    packed = uint_at(file, 21, 4)
    if_lossless = 1 + tf.stack([packed, packed // 2**14]) % 2**14
    if_extended = 1 + uint_at(file, [24, 27], 3)
    sides = tf.where(first_chunk == b"VP8L", if_lossless, if_lossy)
    return tf.where(first_chunk == b"VP8X", if_extended, sides)


def _read_gif(file: tf.Tensor) -> _Decoded:
    """TensorFlow unpacks every frame and paints transparency black.

    So it is given a file of the first frame alone, whose transparent colour is the background's.
    """
    file = _of_bounded_size(file, height=uint_at(file, 8, 2), width=uint_at(file, 6, 2))
    global_palette = _gif_palette_length(uint_at(file, 10, 1))
    header_end = _GIF_HEADER_LENGTH + global_palette
    frame_start, transparent = _skip_gif_extensions(file, header_end)

    # A frame begins with a comma, its corner, its size and a byte of flags: 10 bytes in all.
    whole_picture = tf.strings.join([b",\0\0\0\0", bytes_at(file, 6, 4)])
    fills_picture = bytes_at(file, frame_start, 9) == whole_picture
    refusal = "The GIF's first frame does not fill it. Send it as PNG."
    frame_start = checked(frame_start, fills_picture, refusal)
    local_palette = _gif_palette_length(uint_at(file, frame_start + 9, 1))
    frame_end = _end_of_gif_blocks(file, frame_start + 11 + local_palette)

    header = bytes_at(file, 0, header_end)
    frame = bytes_at(file, frame_start, frame_end - frame_start)
    still = tf.strings.join([header, frame, b";"])

    has_local_palette = local_palette > 0
    local_palette_start = (_GIF_HEADER_LENGTH + 10) + global_palette
    palette_start = tf.where(has_local_palette, local_palette_start, _GIF_HEADER_LENGTH)
    palette_length = tf.where(has_local_palette, local_palette, global_palette)
    colour_start = palette_start + 3 * transparent
    before = bytes_at(still, 0, colour_start)
    after = bytes_at(still, colour_start + 3, frame_end)
    repainted = tf.strings.join([before, bytes([BACKGROUND] * 3), after])
    still = tf.where(3 * transparent < palette_length, repainted, still)
    return _Decoded(tf.io.decode_gif(still)[0])


def _gif_palette_length(flags: tf.Tensor) -> tf.Tensor:
    """In bytes. The top bit says whether there is one, and the lowest three give its size."""
    has_palette = flags // 128
    return has_palette * 6 * 2 ** (flags % 8)


def _skip_gif_extensions(file: tf.Tensor, first: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the first frame starts, and the index of its transparent colour."""

    def is_extension(start: tf.Tensor, transparent: tf.Tensor) -> tf.Tensor:
        return bytes_at(file, start, 1) == b"!"

    def skip(start: tf.Tensor, transparent: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        is_graphic_control = uint_at(file, start + 1, 1) == _GIF_GRAPHIC_CONTROL
        has_transparency = uint_at(file, start + 3, 1) % 2 > 0
        names_colour = is_graphic_control & has_transparency
        end = _end_of_gif_blocks(file, start + 2)
        return end, tf.where(names_colour, uint_at(file, start + 6, 1), transparent)

    return tf.while_loop(is_extension, skip, (first, tf.constant(_GIF_NO_COLOUR, tf.int64)))


def _end_of_gif_blocks(file: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
    """Each block begins with a byte for its size, and an empty one ends them."""

    def length_at(start: tf.Tensor) -> tf.Tensor:
        size = uint_at(file, start, 1)
        return tf.where(size > 0, size + 1, 0)

    return segment_starts(file, first, length_at)[-1] + 1


def _read_bmp(file: tf.Tensor) -> _Decoded:
    fields = uint_at(file, [14, 18, 22, 30, 46], 4)
    header_length, width, height, compression, colour_count = tf.unstack(fields, 5)
    depth = uint_at(file, 28, 2)

    has_usual_depth = (depth == 8) | (depth == 24) | (depth == 32)
    is_raw = (compression == 0) & has_usual_depth
    has_masks = (compression == 3) & (depth == 32)
    is_bgr = has_masks & (bytes_at(file, 54, 12) == _BMP_BGR_MASKS)
    refusal = "The BMP is compressed, or has an unusual depth or order of colours. Send it as PNG."
    file = checked(file, (header_length >= 40) & (is_raw | is_bgr), refusal)

    height = tf.minimum(height, 2**32 - height)  # It is negative if the top row comes first.
    image = tf.io.decode_bmp(_of_bounded_size(file, height, width))
    has_alpha = is_bgr & (header_length >= 56) & (uint_at(file, 66, 4) > 0)

    def through_palette() -> tf.Tensor:
        start = 14 + header_length
        count = tf.where(colour_count > 0, colour_count, 256)
        entries = tf.io.decode_raw(bytes_at(file, start, 4 * count), tf.uint8, fixed_length=1024)
        bgr = tf.reshape(entries, (256, 4))[:, :3]
        palette = tf.reverse(bgr, [1])
        return tf.gather(palette, tf.cast(image[..., 0], tf.int32))

    def without_padding() -> tf.Tensor:
        channels = tf.where(has_alpha, 4, 3)
        return image[..., :channels]

    return _Decoded(tf.cond(depth == 8, through_palette, without_padding))
