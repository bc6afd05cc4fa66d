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

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF")
MAX_PIXELS = 300_000_000
BACKGROUND = 255
_PIXELS_AT_ONCE = 50_000_000
_PIXELS_IN_A_STRIP = 4_000_000
_being_decoded: list[int] = []
_room = threading.Condition()
_TURN_NAMES = (
    "FLIP_LEFT_RIGHT",
    "ROTATE_180",
    "FLIP_TOP_BOTTOM",
    "TRANSPOSE",
    "ROTATE_270",
    "TRANSVERSE",
    "ROTATE_90",
)
_TURNS = {
    orientation: Image.Transpose[name] for orientation, name in enumerate(_TURN_NAMES, start=2)
}

pillow_heif.register_heif_opener()
# Pillow's own limit would refuse the pictures of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def decode(source: Path | bytes, side: int | None = None) -> np.ndarray:
    """(H, W, 3) uint8, upright, with transparency over white. Of several frames, the first.

    A picture whose short side exceeds `side` is shrunk to it. A JPEG is then decoded at down to an eighth of its size.
    """
    try:
        with Image.open(
            io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS
        ) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if side is None or min(image.size) <= side:
                with _room_for(image):
                    return _as_array(_as_rgb(_upright(image)))
            image.draft(None, (side, side))
            with _room_for(image):
                rgb = _as_rgb(_upright(image))
                width, height = (round(length * side / min(rgb.size)) for length in rgb.size)
                return np.asarray(
                    rgb.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
                )
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"not one of {', '.join(FORMATS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, ImageCms.PyCMSError) as error:
        raise InputError(first_line(error)) from error


@contextmanager
def _room_for(image: Image.Image) -> Iterator[None]:
    """Threads wait their turn for memory. A picture larger than the whole budget is decoded alone."""
    pixels = min(image.width * image.height, _PIXELS_AT_ONCE)
    with _room:
        _room.wait_for(lambda: sum(_being_decoded) + pixels <= _PIXELS_AT_ONCE)
        _being_decoded.append(pixels)
    try:
        yield
    finally:
        with _room:
            _being_decoded.remove(pixels)
            _room.notify_all()


def _as_array(rgb: Image.Image) -> np.ndarray:
    """NumPy would hold a large picture twice more while it converts it, so that goes a strip at a time."""
    rows = max(_PIXELS_IN_A_STRIP // rgb.width, 1)
    if rows >= rgb.height:
        return np.asarray(rgb)
    pixels = np.empty((rgb.height, rgb.width, 3), np.uint8)
    for top in range(0, rgb.height, rows):
        pixels[top : top + rows] = np.asarray(
            rgb.crop((0, top, rgb.width, min(top + rows, rgb.height)))
        )
    return pixels


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes every tag again, and fails on one of the wrong type."""
    image.load()  # Pillow turns a TIFF as it loads, and finds the tags that follow a PNG's pixels.
    image.info.pop(
        "Raw profile type exif", None
    )  # ImageMagick's copy of old tags, which viewers ignore.
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (
        SyntaxError,
        struct.error,
    ):  # Viewers show a picture whose tags are damaged as it is stored.
        return image
    return image if turn is None else image.transpose(turn)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels, which have no set range")
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
        levels = np.asarray(image)
        shown = np.where(levels == image.info.get("transparency", -1), BACKGROUND, levels >> 8)
        image = Image.fromarray(shown.astype(np.uint8))
    if image.mode == "CMYK" and (inks := image.info.get("icc_profile")):
        image = (
            ImageCms.profileToProfile(
                image, io.BytesIO(inks), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            or image
        )
    if image.has_transparency_data:
        image = Image.alpha_composite(
            Image.new("RGBA", image.size, (BACKGROUND,) * 4), image.convert("RGBA")
        )
    return image if image.mode == "RGB" else image.convert("RGB")
