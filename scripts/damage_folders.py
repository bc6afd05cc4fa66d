"""Make folders of damaged pictures with Pillow and Albumentations, which share no code with us.

pip install albumentations
python scripts/damage_folders.py PHOTOS OUTPUT [--count=50] [--kinds=dark]

Each folder is OUTPUT/<kind>/<maker>, with the subfolders of PHOTOS.
"""

import argparse
import io
from collections.abc import Callable
from pathlib import Path

import albumentations as albu
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

Maker = Callable[[Image.Image], Image.Image]
_random = np.random.default_rng(0)


def _albumentations(*transforms: albu.BasicTransform) -> Maker:
    for transform in transforms:
        transform.p = 1
    pipeline = albu.Compose(list(transforms), seed=0)

    def make(image: Image.Image) -> Image.Image:
        transformed = pipeline(image=np.asarray(image))
        return Image.fromarray(transformed["image"])

    return make


def _enhanced(enhancer: type, low: float, high: float) -> Maker:
    return lambda image: enhancer(image).enhance(_random.uniform(low, high))


def _tinted(red: float, green: float, blue: float) -> Maker:
    matrix = (red, 0, 0, 0, 0, green, 0, 0, 0, 0, blue, 0)  # 3 × 4, row by row.
    return lambda image: image.convert("RGB", matrix)


def _blurred(image: Image.Image) -> Image.Image:
    radius = _random.uniform(1.5, 3)
    return image.filter(ImageFilter.GaussianBlur(radius))


def _compressed(image: Image.Image) -> Image.Image:
    quality = int(_random.integers(8, 20))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


MAKERS: dict[str, dict[str, Maker]] = {
    "clean": {"unchanged": lambda image: image},
    "dark": {
        "pillow": _enhanced(ImageEnhance.Brightness, 0.2, 0.5),
        "gamma": _albumentations(albu.RandomGamma((220, 320))),
        "night": _albumentations(
            albu.MultiplicativeNoise((0.08, 0.25)), albu.GaussNoise((0.01, 0.04))
        ),
    },
    "bright": {
        "pillow": _enhanced(ImageEnhance.Brightness, 1.8, 2.6),
        "shifted": _albumentations(albu.RandomBrightnessContrast((0.25, 0.45), 0)),
    },
    "flat": {
        "pillow": _enhanced(ImageEnhance.Contrast, 0.25, 0.55),
        "faded": _albumentations(albu.RandomBrightnessContrast((0.35, 0.45), (-0.65, -0.5))),
    },
    "harsh": {"pillow": _enhanced(ImageEnhance.Contrast, 2, 3.5)},
    "blurred": {
        "pillow": _blurred,
        "defocus": _albumentations(albu.Defocus((3, 6))),
        "downscaled": _albumentations(albu.Downscale((0.2, 0.3), {"upscale": 1, "downscale": 3})),
    },
    "shaken": {"motion": _albumentations(albu.MotionBlur((9, 17)))},
    "noisy": {
        "gaussian": _albumentations(albu.GaussNoise((0.05, 0.15))),
        "shot": _albumentations(albu.ShotNoise((0.02, 0.08))),
        "iso": _albumentations(albu.ISONoise((0.03, 0.06), (0.5, 0.9))),
    },
    "compressed": {
        "pillow": _compressed,
        "jpeg": _albumentations(albu.ImageCompression("jpeg", (10, 30))),
    },
    "tinted": {
        "warm": _tinted(1, 0.85, 0.6),
        "green": _tinted(0.75, 1, 0.75),
        "cold": _albumentations(albu.RGBShift((-45, -25), (0, 0), (25, 45))),
    },
}


def write_folder(photos: Path, output: Path, make: Maker, count: int) -> None:
    """Damage `count` of the photographs, drawn at random."""
    files = sorted(photos.glob("*/*"))
    for index in _random.permutation(len(files))[:count]:
        file = files[index]
        target = output / file.relative_to(photos).with_suffix(".png")
        target.parent.mkdir(parents=True, exist_ok=True)
        damaged = make(Image.open(file).convert("RGB"))
        damaged.save(target, compress_level=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--kinds", default=",".join(MAKERS))
    arguments = parser.parse_args()
    for kind in arguments.kinds.split(","):
        for name, make in MAKERS[kind].items():
            write_folder(arguments.photos, arguments.output / kind / name, make, arguments.count)


if __name__ == "__main__":
    main()
