"""`images.decode` again, as TensorFlow operations that run inside an export. A file is read alike, or refused."""

from functools import lru_cache, partial
from typing import Any

import tensorflow as tf

from keras_vac.images.decode import BACKGROUND
from keras_vac.images.framing import Framing
from keras_vac.serving.metadata import (
    checked,
    jpeg_segments,
    number,
    orientation,
    part,
    png_chunks,
    walk,
    webp_chunks,
)
from keras_vac.serving.resizing import framed

MAX_SERVED_PIXELS = 70_000_000
_MAX_SERVED_SIDE = 65_535
# (H, W, 1 to 4) pixels, of which an even number of channels ends in opacity; and the file's EXIF and XMP.
Decoded = tuple[tf.Tensor, tf.Tensor | bytes, tf.Tensor | bytes]


@lru_cache(maxsize=4)
def batch_decoder(framing: Framing) -> Any:
    """A function from encoded files of any size to one float32 batch in 0-255."""

    def pixels(file: tf.Tensor) -> tf.Tensor:
        image, exif, xmp = _decoded(file)
        return framed(image, orientation(exif, xmp), framing)

    spec = tf.TensorSpec((*framing.size, framing.channels))
    # Two files at a time, which bounds the memory.
    decode = partial(tf.map_fn, pixels, fn_output_signature=spec, parallel_iterations=2)
    return tf.function(
        lambda files: decode(files),
        input_signature=[tf.TensorSpec((None,), tf.string)],
        autograph=False,
    )


def _decoded(file: tf.Tensor) -> Decoded:
    readers = {
        (0, b"\xff\xd8\xff"): _jpeg,
        (1, b"PNG"): _png,
        (8, b"WEBP"): _webp,
        (0, b"GIF"): _gif,
        (0, b"BM"): _bmp,
    }
    matches = tf.stack([part(file, start, len(magic)) == magic for start, magic in readers])
    file = checked(
        file,
        tf.reduce_any(matches),
        "The file is no JPEG, PNG, WebP, GIF or BMP. Send it as one of those.",
    )
    branches = [
        lambda read=read: tuple(map(tf.convert_to_tensor, read(file))) for read in readers.values()
    ]
    image, exif, xmp = tf.switch_case(tf.argmax(matches, output_type=tf.int32), branches)
    return tf.ensure_shape(image, (None, None, None)), exif, xmp


def _of_bounded_size(file: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    fits = (tf.maximum(height, width) <= _MAX_SERVED_SIDE) & (height * width <= MAX_SERVED_PIXELS)
    limits = f"{MAX_SERVED_PIXELS:,} pixels, or {_MAX_SERVED_SIDE:,} on a side"
    return checked(file, fits, f"The picture has more than {limits}. Shrink it before sending.")


def _jpeg(file: tf.Tensor) -> Decoded:
    segments, shape = jpeg_segments(file), tf.image.extract_jpeg_shape(file, tf.int64)
    has_plain_inks = (segments.content(b"\xff\xe2", b"ICC_PROFILE\0") == b"") & (
        segments.content(b"\xff\xee") != b""
    )
    refusal = (
        "The JPEG is CMYK, with a colour profile or without Adobe's marker. Convert it to RGB."
    )
    file = checked(
        _of_bounded_size(file, shape[0], shape[1]), (shape[2] < 4) | has_plain_inks, refusal
    )
    # TensorFlow's default is a faster transform, whose pixels are not Pillow's.
    image = tf.io.decode_jpeg(file, channels=3, dct_method="INTEGER_ACCURATE")
    xmp = segments.content(b"\xff\xe1", b"http://ns.adobe.com/xap/1.0/\0")
    return image, segments.content(b"\xff\xe1", b"Exif\0\0"), xmp


def _png(file: tf.Tensor) -> Decoded:
    file = _of_bounded_size(file, number(file, 20, 4, True), number(file, 16, 4, True))
    chunks, depth, colour_type = png_chunks(file), number(file, 24, 1), number(file, 25, 1)
    has_key = (chunks.content(b"tRNS") != b"") & (colour_type < 3)
    refusal = "The PNG has a transparent colour at 2, 4 or 16 bits. Save it with 8 bits, or with an alpha channel."
    file = checked(file, ~has_key | (depth == 8) | (depth == 1), refusal)
    # Only with a key: asked for four channels, TensorFlow makes other PNGs of under 8 bits nearly transparent.
    image = tf.cond(
        has_key, lambda: tf.io.decode_png(file, channels=4), lambda: tf.io.decode_png(file)
    )
    return image, chunks.content(b"eXIf"), chunks.content(b"iTXt", b"XML:com.adobe.xmp\0\0")


def _webp(file: tf.Tensor) -> Decoded:
    kind, lossless = part(file, 12, 4), number(file, 21, 4)
    sides = tf.where(
        kind == b"VP8L",
        1 + tf.stack([lossless, lossless // 2**14]) % 2**14,
        number(file, [26, 28], 2) % 2**14,
    )
    sides = tf.where(kind == b"VP8X", 1 + number(file, [24, 27], 3), sides)
    file = _of_bounded_size(file, sides[1], sides[0])
    chunks, flags = webp_chunks(file), tf.where(kind == b"VP8X", number(file, 20, 1), 0)
    exif, xmp = (
        tf.where(flags // bit % 2 > 0, chunks.content(name), b"")
        for bit, name in ((8, b"EXIF"), (4, b"XMP "))
    )
    return tf.io.decode_image(file, expand_animations=False), exif, xmp


def _gif(file: tf.Tensor) -> Decoded:
    """TensorFlow unpacks every frame and paints transparency black, so it gets a file of the first frame alone."""

    def palette_length(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 6 * 2 ** (flags % 8)

    def block_length(start: tf.Tensor) -> tf.Tensor:
        size = number(file, start, 1)
        return tf.where(size > 0, size + 1, 0)

    def past_extension(start: tf.Tensor, transparent: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        names_one = (number(file, start + 1, 1) == 0xF9) & (number(file, start + 3, 1) % 2 > 0)
        return walk(file, start + 2, block_length)[-1] + 1, tf.where(
            names_one, number(file, start + 6, 1), transparent
        )

    file = _of_bounded_size(file, number(file, 8, 2), number(file, 6, 2))
    shared = palette_length(number(file, 10, 1))
    state = 13 + shared, tf.constant(256, tf.int64)
    frame, transparent = tf.while_loop(
        lambda start, _: part(file, start, 1) == b"!", past_extension, state
    )
    fills = part(file, frame, 9) == tf.strings.join([b",\0\0\0\0", part(file, 6, 4)])
    frame = checked(frame, fills, "The GIF's first frame does not fill it. Send it as PNG.")
    own = palette_length(number(file, frame + 9, 1))
    end = walk(file, frame + 11 + own, block_length)[-1] + 1
    alone = tf.strings.join([part(file, 0, 13 + shared), part(file, frame, end - frame), b";"])
    colour = tf.where(own > 0, 23 + shared, 13) + 3 * transparent
    painted = tf.strings.join(
        [part(alone, 0, colour), bytes([BACKGROUND] * 3), part(alone, colour + 3, end)]
    )
    alone = tf.where(3 * transparent < tf.where(own > 0, own, shared), painted, alone)
    return tf.io.decode_gif(alone)[0], b"", b""


def _bmp(file: tf.Tensor) -> Decoded:
    header, width, height, compression, colours = tf.unstack(
        number(file, [14, 18, 22, 30, 46], 4), 5
    )
    depth = number(file, 28, 2)
    is_raw = (compression == 0) & ((depth == 8) | (depth == 24) | (depth == 32))
    is_bgr = (
        (compression == 3)
        & (depth == 32)
        & (part(file, 54, 12) == b"\0\0\xff\0\0\xff\0\0\xff\0\0\0")
    )
    refusal = "The BMP is compressed, or has an unusual depth or order of colours. Send it as PNG."
    file = checked(file, (header >= 40) & (is_raw | is_bgr), refusal)
    image = tf.io.decode_bmp(_of_bounded_size(file, tf.minimum(height, 2**32 - height), width))

    def through_palette() -> tf.Tensor:
        entries = part(file, 14 + header, 4 * tf.where(colours > 0, colours, 256))
        palette = tf.reverse(
            tf.reshape(tf.io.decode_raw(entries, tf.uint8, fixed_length=1024), (256, 4))[:, :3], [1]
        )
        return tf.gather(palette, tf.cast(image[..., 0], tf.int32))

    has_alpha = is_bgr & (header >= 56) & (number(file, 66, 4) > 0)
    return (
        tf.cond(depth == 8, through_palette, lambda: image[..., : tf.where(has_alpha, 4, 3)]),
        b"",
        b"",
    )
