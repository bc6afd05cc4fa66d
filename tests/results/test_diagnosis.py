import io
import shlex

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from keras_vac.data.split import Split
from keras_vac.results.diagnosis import diagnose


def leaves(seed):
    """Discs that hide each other, which have a photograph's edges and spectrum."""
    random, image = np.random.default_rng(seed), Image.new("RGB", (192, 192), "grey")
    for radius in np.sort(8 / random.uniform(0.08, 1, 40))[::-1]:
        colour = np.clip(random.uniform(10, 245) + random.normal(0, 12, 3), 0, 255).astype(int)
        ImageDraw.Draw(image).circle(random.uniform(0, 192, 2).tolist(), radius, tuple(colour))
    return image.filter(ImageFilter.GaussianBlur(0.7)).reduce(2)


def compressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=12)
    return Image.open(file)


DAMAGE = {
    None: lambda image: image,
    "low_light": lambda image: ImageEnhance.Brightness(image).enhance(0.3),
    "overexposure": lambda image: ImageEnhance.Brightness(image).enhance(2),
    "contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.35),
    "defocus_blur": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "shake": lambda image: image.filter(ImageFilter.BoxBlur((4, 0))),
    "gaussian_noise": lambda image: Image.blend(
        image, Image.effect_noise(image.size, 120).convert("RGB"), 0.15
    ),
    "jpeg_compression": compressed,
    "colour_cast": lambda image: image.convert("RGB", (1, 0, 0, 0, 0, 0.95, 0, 0, 0, 0, 0.65, 0)),
}


@pytest.fixture(scope="module")
def scenes():
    return [leaves(seed) for seed in range(50)]


def split(images):
    return Split.of([np.asarray(image) for image in images], np.zeros(len(images), int), None)


@pytest.mark.parametrize("kind", DAMAGE)
def test_it_names_damage_that_pillow_made(kind, scenes):
    assert diagnose(split([*map(DAMAGE[kind], scenes[30:])]), split(scenes[:30])).against()[:1] == [
        kind
    ] * bool(kind)


def test_the_command(scenes, command, refusal, tmp_path):
    for number, image in enumerate(scenes):
        (folder := tmp_path / (f"my photos/{number % 2}" if number < 30 else "<night>")).mkdir(
            parents=True, exist_ok=True
        )
        (DAMAGE["low_light"](image) if number >= 35 else image).save(folder / f"{number}.png")
    Image.new("RGB", (3, 2)).save(tmp_path / "<night>/black.png")
    data = f"--data={tmp_path / 'my photos'}"
    status, printed, _ = command(
        "diagnose", tmp_path / "<night>", data, f"--output={tmp_path / 'out'}"
    )
    assert status == 0 and "<night>/black.png" in printed
    assert shlex.split(printed.splitlines()[-1])[3::2] == [data, "--against=low_light"]
    page = (tmp_path / "out/diagnosis.html").read_text()
    assert (
        page.count('class="photo"') == 6
        and page.count('class="plot"') == 9
        and "<night>" not in page
    )
    assert "too few" in refusal("diagnose", tmp_path / "<night>/black.png", data)
