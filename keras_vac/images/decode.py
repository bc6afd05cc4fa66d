"""From an image file to the pixels that a viewer shows."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from keras_vac.errors import InputError, first_line

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
MAX_PIXELS = 300_000_000
BACKGROUND = 255

# Pillow's own limit would refuse the pictures of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def decode(source: Path | bytes) -> np.ndarray:
    """(H, W, 3) uint8, upright, with transparency over white. Of several frames, the first."""
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return np.asarray(_as_rgb(ImageOps.exif_transpose(image)))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"not one of {', '.join(FORMATS)}") from None
    except (OSError, SyntaxError, ValueError, EOFError, ImageCms.PyCMSError) as error:
        raise InputError(first_line(error)) from error


def is_turned_by_exif(path: Path) -> bool:
    with Image.open(path, formats=FORMATS) as image:
        return image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels, which have no set range")
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "CMYK" and (inks := image.info.get("icc_profile")):
        image = (
            ImageCms.profileToProfile(image, io.BytesIO(inks), ImageCms.createProfile("sRGB"), outputMode="RGB")
            or image
        )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, (BACKGROUND,) * 4), image.convert("RGBA"))
    return image.convert("RGB")
