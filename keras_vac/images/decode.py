"""From an image file to the pixels that a viewer shows."""

import io
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.types import Picture

_COMMON_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "PPM")
# Not EPS, which Pillow hands to another program. TGA has no signature, and so is tried last.
FORMATS = (*_COMMON_FORMATS, "JPEG2000", "QOI", "PCX", "SGI", "SUN", "ICO", "DDS", "TGA")
MAX_PIXELS = 300_000_000
BACKGROUND = 255
_PIXELS_AT_ONCE = 50_000_000
_PIXELS_IN_A_STRIP = 4_000_000
# What makes a picture upright, for each EXIF orientation. At 1 it is so already.
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# The pixel count of each picture that a thread is decoding now.
_reserved_pixels: list[int] = []
_reservations_changed = threading.Condition()

pillow_heif.register_heif_opener()
# Pillow's own limit would refuse the pictures of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def decode(source: Path | bytes, side: int | None = None) -> Picture:
    """(H, W, 3) uint8, upright, with transparency over white. Of several frames, the first.

    A picture whose short side exceeds `side` is shrunk to it. A JPEG is then decoded at down to an
    eighth of its size.
    """
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if side is None or min(image.size) <= side:
                return _decode_whole(image)
            return _decode_shrunk(image, side)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"not one of {', '.join(_COMMON_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, ImageCms.PyCMSError) as error:
        raise InputError(first_line(error)) from error


def _decode_whole(image: Image.Image) -> Picture:
    with _reserve_memory(image):
        return _as_array(_as_rgb(_upright(image)))


def _decode_shrunk(image: Image.Image, side: int) -> Picture:
    image.draft(None, (side, side))
    with _reserve_memory(image):
        rgb = _as_rgb(_upright(image))
        short_side = min(rgb.size)
        width = round(rgb.width * side / short_side)
        height = round(rgb.height * side / short_side)
        return np.asarray(rgb.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))


@contextmanager
def _reserve_memory(image: Image.Image) -> Iterator[None]:
    """Threads wait their turn for memory. A picture larger than the budget is decoded alone."""
    pixels = min(image.width * image.height, _PIXELS_AT_ONCE)
    with _reservations_changed:
        _reservations_changed.wait_for(lambda: sum(_reserved_pixels) + pixels <= _PIXELS_AT_ONCE)
        _reserved_pixels.append(pixels)
    try:
        yield
    finally:
        with _reservations_changed:
            _reserved_pixels.remove(pixels)
            _reservations_changed.notify_all()


def _as_array(rgb: Image.Image) -> Picture:
    """A large picture goes a strip at a time, as NumPy would hold it twice more to convert it."""
    strip_height = max(_PIXELS_IN_A_STRIP // rgb.width, 1)
    if strip_height >= rgb.height:
        return np.asarray(rgb)
    pixels = np.empty((rgb.height, rgb.width, 3), np.uint8)
    for top in range(0, rgb.height, strip_height):
        bottom = min(top + strip_height, rgb.height)
        pixels[top:bottom] = np.asarray(rgb.crop((0, top, rgb.width, bottom)))
    return pixels


def _upright(image: Image.Image) -> Image.Image:
    """Unlike `ImageOps.exif_transpose`, which writes every tag again and fails on a wrong type."""
    image.load()  # Pillow turns a TIFF as it loads, and finds the tags that follow a PNG's pixels.
    # ImageMagick's copy of old tags, which viewers ignore.
    image.info.pop("Raw profile type exif", None)
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):
        return image  # Viewers show a picture whose tags are damaged as it is stored.
    if orientation not in _TRANSPOSES:
        return image
    return image.transpose(_TRANSPOSES[orientation])


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        image = _from_16_bits(image)
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels, which have no set range")
    if image.mode == "CMYK":
        image = _apply_cmyk_profile(image)
    if image.has_transparency_data:
        image = _over_background(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image


def _from_16_bits(grey: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip the levels at 255."""
    levels = np.asarray(grey)
    is_transparent = levels == grey.info.get("transparency", -1)
    shown = np.where(is_transparent, BACKGROUND, levels >> 8)
    return Image.fromarray(shown.astype(np.uint8))


def _apply_cmyk_profile(image: Image.Image) -> Image.Image:
    """To sRGB through the picture's own colour profile, if it has one."""
    profile = image.info.get("icc_profile")
    if not profile:
        return image
    srgb = ImageCms.createProfile("sRGB")
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    assert converted is not None  # It is None only for a conversion in place.
    return converted


def _over_background(image: Image.Image) -> Image.Image:
    background = Image.new("RGBA", image.size, (BACKGROUND,) * 4)
    return Image.alpha_composite(background, image.convert("RGBA"))
