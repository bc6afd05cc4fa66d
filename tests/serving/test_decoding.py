"""The graph gives the very pixels that Pillow gives training, or refuses."""

import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from keras_vac.images.decode import decode
from keras_vac.images.framing import Framing
from keras_vac.serving.decoding import batch_decoder

FRAMING = Framing((20, 36), crop_fraction=0.875)
RGBA = Image.fromarray(np.random.default_rng(0).integers(0, 256, (31, 47, 4), np.uint8))
RGB = RGBA.convert("RGB")
MODES = {
    "JPEG": ["RGB", "L", "CMYK"],
    "BMP": ["RGB", "RGBA", "L"],
    "GIF": ["RGB"],
    "WEBP": ["RGB", "RGBA"],
    "PNG": ["RGB", "RGBA", "LA", "L", "P", "1"],
}


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def served(content, framing=FRAMING):
    return batch_decoder(framing)(tf.constant([content]))[0].numpy()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def segment(marker, body):
    return marker + struct.pack(">H", len(body) + 2) + body


def exif_segment(exif):
    return segment(b"\xff\xe1", b"Exif\0\0" + exif)


def xmp_segment(xmp):
    return segment(b"\xff\xe1", b"http://ns.adobe.com/xap/1.0/\0" + xmp)


def tags(order, *entries):
    """An EXIF block of (tag, type, count, packed value)."""
    magic = b"MM\0*" if order == ">" else b"II*\0"
    header = magic + struct.pack(f"{order}IH", 8, len(entries))
    rows = b"".join(struct.pack(f"{order}HHI4s", *entry) for entry in entries)
    return header + rows + bytes(4)


def turned(value, order=">", before=()):
    return tags(order, *before, (0x0112, 3, 1, struct.pack(f"{order}H", value)))


def jpeg_with(*segments):
    content = encoded(RGB, "JPEG")
    return content[:2] + b"".join(segments) + content[2:]


def bmp32(pixels, masks=None):
    height, width, _ = pixels.shape
    compression = 0
    extension = b""
    if masks:
        compression = 3
        extension = struct.pack("<4I", *masks).ljust(68, b"\0")
    header = struct.pack("<IiiHHI20x", 40 + len(extension), width, -height, 1, 32, compression)
    header += extension
    body = pixels[..., [2, 1, 0, 3]].tobytes()
    body_start = 14 + len(header)
    return b"BM" + struct.pack("<I4xI", body_start + len(body), body_start) + header + body


def files_in_every_mode(size, random):
    """By a name for each."""
    image = Image.fromarray(random.integers(0, 256, (*size, 4), np.uint8))
    files = {}
    for format, modes in MODES.items():
        for mode in modes:
            content = encoded(image.convert(mode), format, lossless=mode == "RGBA")
            files[f"{format} {mode} {size}"] = content

    palette = image.convert("RGB").quantize(4)
    files[f"2-bit palette {size}"] = encoded(palette, "PNG", bits=2)
    files[f"transparent index {size}"] = encoded(palette, "PNG", transparency=0)
    files[f"transparent grey {size}"] = encoded(palette.convert("L"), "PNG", transparency=0)
    deep = Image.fromarray(random.integers(0, 2**16, size, np.uint16))
    files[f"16 bits {size}"] = encoded(deep, "PNG")
    return files


@pytest.mark.parametrize(
    "framing", [Framing((24, 24)), FRAMING, Framing((24, 24), 1, "squash")], ids=str
)
@pytest.mark.slow
def test_every_size_and_mode(framing):
    random = np.random.default_rng(0)
    files = {}
    for size in [(24, 24), (20, 36), (301, 97), (9, 14), (1, 1), (48, 72), (1300, 11)]:
        files |= files_in_every_mode(size, random)
    batch = batch_decoder(framing)(tf.constant(list(files.values()))).numpy()
    for name, pixels in zip(files, batch, strict=True):
        np.testing.assert_array_equal(pixels, framing(decode(files[name])), err_msg=name)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("value", range(10))
@pytest.mark.slow
def test_every_orientation_wherever_it_lies(value, order):
    exif = turned(value, order, before=[(0x0100, 4, 1, b"\1\0\0\1")])
    png = encoded(RGB, "PNG")
    long_segment = segment(b"\xff\xe2", bytes(60_000))
    comment_with_exif = segment(b"\xff\xfe", exif_segment(turned(3)))
    padding = b"\xff\xff"
    for content in [
        jpeg_with(exif_segment(exif)),
        jpeg_with(long_segment, comment_with_exif, padding, exif_segment(exif)),
        jpeg_with(xmp_segment(b'\xff<x tiff:Orientation="%d"/>\n' % value)),
        png[:33] + chunk(b"eXIf", exif) + png[33:],
        png[:-12] + chunk(b"eXIf", exif) + png[-12:],
        encoded(RGB, "WEBP", exif=exif),
    ]:
        upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
        assert (upright.shape[0] == RGB.width) == (5 <= value <= 8)
        np.testing.assert_array_equal(decode(content), upright)
        np.testing.assert_array_equal(served(content), FRAMING(upright))


@pytest.mark.filterwarnings("ignore:Tag data larger", "ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    ("exif", "is_turned"),
    [
        (turned(6, before=[(0x011A, 2, 3, b"72")]), True),  # A resolution written as text.
        (tags("<", (0x0112, 4, 1, b"\6")), True),
        (turned(6, before=[(0x010F, 2, 99, b"\0\0\7\0")]), True),
        (turned(6)[:15], False),
        (b"no tags here", False),
    ],
)
def test_odd_tags(exif, is_turned):
    for content in (jpeg_with(exif_segment(exif)), encoded(RGB, "PNG", exif=exif)):
        pixels = decode(content)
        assert (pixels.shape[0] == RGB.width) == is_turned
        np.testing.assert_array_equal(served(content), FRAMING(pixels))


def test_xmp_in_png_and_webp():
    xmp = "<tiff:Orientation>8</tiff:Orientation>"
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    for content in (
        encoded(RGB, "PNG", pnginfo=text),
        encoded(RGB, "WEBP", xmp=xmp.encode(), lossless=True),
    ):
        np.testing.assert_array_equal(served(content), FRAMING(np.rot90(np.asarray(RGB))))


def test_palettes_padding_and_transparency():
    red = (200, 30, 60)
    white = (255, 255, 255)
    size = (9, 9)
    indexed = Image.new("P", size, 1)
    indexed.putpalette([0, 0, 0, *red])
    no_alpha = np.full((*size, 4), (*red, 0), np.uint8)
    frames = {
        "save_all": True,
        "append_images": [RGB.resize(size)],
        "comment": "x" * 600,
        "loop": 0,
    }
    for content, colour in [
        (encoded(indexed, "BMP"), red),
        (bmp32(no_alpha), red),
        (bmp32(no_alpha, (0xFF0000, 0xFF00, 0xFF, 0)), red),
        (bmp32(no_alpha, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)), white),
        (encoded(indexed, "GIF", transparency=1), white),
        (encoded(indexed, "GIF", transparency=1, include_color_table=True, **frames), white),
        (encoded(indexed, "GIF", transparency=0, optimize=False, **frames), red),
        (encoded(Image.new("RGB", size, red), "PNG", transparency=red), white),
        (encoded(Image.new("L", size, 7), "PNG", transparency=7), white),
        (encoded(Image.new("1", size, 0), "PNG", transparency=0), white),
    ]:
        assert np.all(decode(content) == colour)
        assert np.all(served(content) == colour)


@pytest.mark.slow
def test_every_opacity_blends_as_in_training():
    levels, opacities = np.mgrid[:256, :256].astype(np.uint8)
    content = encoded(Image.fromarray(np.dstack([levels, opacities])), "PNG")
    np.testing.assert_array_equal(served(content, Framing((256, 256))), decode(content))


def claiming(format, start, packed, **options):
    """A file whose header has `packed` for its size. A JPEG's `start` is found."""
    content = encoded(RGB, format, **options)
    if start is None:
        start = content.index(b"\xff\xc0") + 5
    return content[:start] + packed + content[start + len(packed) :]


PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
REFUSED = {
    "huge PNG": (
        claiming("PNG", 16, struct.pack(">II", 18_000, 18_000)),
        "more than 70,000,000 pixels",
    ),
    "endless PNG": (claiming("PNG", 16, b"\xff" * 8), "more than 70"),
    "huge JPEG": (claiming("JPEG", None, struct.pack(">HH", 9000, 9000)), "more than 70"),
    "huge GIF": (claiming("GIF", 6, struct.pack("<HH", 9000, 9000)), "more than 70"),
    "huge BMP": (claiming("BMP", 18, struct.pack("<ii", 9000, -9000)), "more than 70"),
    "huge WebP": (claiming("WEBP", 26, struct.pack("<HH", 9000, 9000)), "more than 70"),
    "huge lossless WebP": (
        claiming("WEBP", 21, struct.pack("<I", 9000 << 14 | 9000), lossless=True),
        "more than 70",
    ),
    "huge extended WebP": (claiming("WEBP", 24, b"\0\x30\0" * 2, exif=turned(1)), "more than 70"),
    "TIFF": (encoded(RGB, "TIFF"), "no JPEG, PNG"),
    "nothing": (b"", "no JPEG, PNG"),
    "profiled CMYK": (
        encoded(RGB.convert("CMYK"), "JPEG", icc_profile=PROFILE),
        "Convert it to RGB",
    ),
    "1-bit BMP": (encoded(RGB.convert("1"), "BMP"), "unusual depth"),
    "RGBA BMP": (bmp32(np.asarray(RGBA), (0xFF, 0xFF00, 0xFF0000, 0xFF000000)), "order of colours"),
    "small frame": (claiming("GIF", 6, struct.pack("<HH", 90, 90)), "does not fill"),
    "16-bit key": (encoded(Image.new("I;16", (9, 9)), "PNG", transparency=0), "transparent colour"),
    "orientation as text": (
        encoded(RGB, "PNG", exif=tags(">", (0x0112, 2, 2, b"6"))),
        "orientation is malformed",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(name):
    content, message = REFUSED[name]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        served(content)
