import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter
from scipy import ndimage

from keras_vac.data.split import Split
from keras_vac.field.looks import looks_of
from keras_vac.images.framing import Framing

SIZE = (48, 64)


def discs(seed):
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (128, 96), "grey")
    for radius in sorted(5 / random.uniform(0.1, 1, 30), reverse=True):
        colour = np.clip(random.uniform(40, 215) + random.normal(0, 12, 3), 0, 255).astype(int)
        ImageDraw.Draw(image).circle(random.uniform(0, 110, 2).tolist(), radius, tuple(colour))
    return image.filter(ImageFilter.GaussianBlur(1)).reduce(2)


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 15, (*SIZE, 3))
    return np.clip(np.asarray(image) + noise, 0, 255).astype(np.uint8)


def compressed(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=10)
    return Image.open(file)


def detail(axis):
    return lambda pixels: np.diff(pixels.mean(axis=2), 2, axis).std()


def block_edges(pixels):
    steps = np.abs(np.diff(pixels.mean(axis=2), axis=1)).mean(axis=0)
    return steps[7::8].mean() / steps[3::8].mean()


FAULTS = {
    "dark": (lambda image: ImageEnhance.Brightness(image).enhance(0.2), np.mean),
    "flat": (lambda image: ImageEnhance.Contrast(image).enhance(0.3), np.std),
    "tinted": (
        lambda image: image.convert("RGB", (1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0.5, 0)),
        lambda pixels: pixels[..., 2].mean() / pixels[..., 0].mean(),
    ),
    "blurred": (lambda image: image.filter(ImageFilter.GaussianBlur(1.5)), detail(0)),
    "shaken": (
        lambda image: image.filter(ImageFilter.BoxBlur((3, 0))),
        lambda pixels: detail(1)(pixels) / detail(0)(pixels),
    ),
    "noisy": (noisy, lambda pixels: np.median(np.abs(ndimage.laplace(pixels.mean(axis=2))))),
    "compressed": (compressed, block_edges),
}


def split(images):
    return Split.of([np.asarray(image) for image in images], np.zeros(len(images), int), None)


@pytest.fixture(scope="module")
def scenes():
    return [discs(seed) for seed in range(60)]


def borrowed(field, good):
    looks = looks_of(split(field), split(good), Framing(SIZE))
    random = np.random.default_rng(0)
    return [look.lent_to(np.asarray(one), random) for look, one in zip(looks, good, strict=True)]


@pytest.mark.parametrize("kind", FAULTS)
def test_good_pictures_get_the_fault_that_pillow_gave_others_at_its_strength(kind, scenes):
    spoil, measure = FAULTS[kind]
    good = scenes[:30]
    lent = borrowed([spoil(image) for image in scenes[30:]], good)

    def level(images):
        return np.log(np.median([measure(np.asarray(image, float)) for image in images]))

    wanted = level(map(spoil, good)) - level(good)
    assert abs(wanted) > 0.3
    assert level(lent) - level(good) == pytest.approx(wanted, rel=0.4)


def test_other_subjects_are_not_taken_for_a_fault(scenes):
    good = scenes[:30]
    for picture, original in zip(borrowed(scenes[30:], good), good, strict=True):
        grey = [np.mean(one, axis=2).ravel() for one in (picture, original)]
        assert np.corrcoef(*grey)[0, 1] > 0.93


@pytest.mark.parametrize("size", [(8, 8), (9, 31)])
def test_tiny_and_flat_pictures_lend_a_look(size):
    flat = split([np.full((*size, 3), level, np.uint8) for level in (0, 255)])
    black, white = sorted(looks_of(flat, flat, Framing(size)), key=lambda look: look.tone.means[0])
    random = np.random.default_rng(0)
    assert black.lent_to(flat.picture(1), random).max() == 0
    assert white.lent_to(flat.picture(0), random).min() == 255
