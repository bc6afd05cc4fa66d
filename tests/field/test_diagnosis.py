import io
import shlex

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

import keras_vac as vac
from keras_vac.data.split import Split
from keras_vac.field.diagnosis import compare


def leaves(seed):
    """Discs that hide each other, which have a photograph's edges and spectrum."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (192, 192), "grey")
    radii = 8 / random.uniform(0.08, 1, 40)
    for radius in sorted(radii, reverse=True):
        colour = np.clip(random.uniform(10, 245) + random.normal(0, 12, 3), 0, 255).astype(int)
        centre = random.uniform(0, 192, 2).tolist()
        ImageDraw.Draw(image).circle(centre, radius, tuple(colour))
    return image.filter(ImageFilter.GaussianBlur(0.7)).reduce(2)


def compressed(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=12)
    return Image.open(file)


def noisy(image):
    noise = Image.effect_noise(image.size, 120).convert("RGB")
    return Image.blend(image, noise, 0.15)


DAMAGE = {
    "low_light": lambda image: ImageEnhance.Brightness(image).enhance(0.3),
    "overexposure": lambda image: ImageEnhance.Brightness(image).enhance(2),
    "contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.35),
    "defocus_blur": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "shake": lambda image: image.filter(ImageFilter.BoxBlur((4, 0))),
    "gaussian_noise": noisy,
    "jpeg_compression": compressed,
    "colour_cast": lambda image: image.convert("RGB", (1, 0, 0, 0, 0, 0.95, 0, 0, 0, 0, 0.65, 0)),
}


@pytest.fixture(scope="module")
def scenes():
    return [leaves(seed) for seed in range(50)]


def split(images):
    return Split.of([np.asarray(image) for image in images], np.zeros(len(images), int), None)


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.slow
def test_it_names_damage_that_pillow_made(kind, scenes):
    field = [DAMAGE[kind](image) for image in scenes[30:]]
    diagnosis = compare(split(field), split(scenes[:30]))
    assert diagnosis.against()[0] == kind


def test_it_finds_nothing_in_undamaged_pictures(scenes):
    diagnosis = compare(split(scenes[30:]), split(scenes[:30]))
    assert diagnosis.against() == []


def save_folders(scenes, photos, night):
    """Thirty pictures in two classes, and twenty-one field pictures, most of them dark."""
    for number, image in enumerate(scenes):
        folder = photos / str(number % 2) if number < 30 else night
        folder.mkdir(parents=True, exist_ok=True)
        if number >= 35:
            image = DAMAGE["low_light"](image)
        image.save(folder / f"{number}.png")
    Image.new("RGB", (3, 2)).save(night / "black.png")


@pytest.mark.slow
def test_the_command(scenes, command, refusal, tmp_path):
    photos = tmp_path / "my photos"
    night = tmp_path / "<night>"
    save_folders(scenes, photos, night)
    data = f"--data={photos}"

    status, printed, _ = command("diagnose", night, data, f"--output={tmp_path / 'out'}")
    assert status == 0
    assert "<night>/black.png" in printed
    advice = shlex.split(printed.splitlines()[-1])
    assert advice[3:] == [data, "--output=hardened", f"--field={night}", "--against=low_light"]

    page = (tmp_path / "out/diagnosis.html").read_text()
    assert page.count('class="photo"') == 6
    assert page.count('class="plot"') == 9
    assert "&lt;night&gt;/black.png" in page
    assert "<night>" not in page

    assert "too few" in refusal("diagnose", night / "black.png", data)


def test_it_sees_another_scene_and_never_reassures(scenes, tmp_path):
    for number, image in enumerate(scenes):
        folders = ["photos"] if number < 30 else ["same", "halved"]
        for folder in folders:
            (tmp_path / folder).mkdir(exist_ok=True)
            pixels = np.array(image)
            if folder == "halved":  # Its brighter half goes on top, as a sky would.
                halves = sorted(np.split(pixels, 2), key=np.mean, reverse=True)
                pixels = np.vstack([halves[0] * 0.8 + 51, halves[1] * 0.8]).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / folder / f"{number}.png")

    other = vac.diagnose(tmp_path / "halved", tmp_path / "photos")
    assert other.faults == []
    assert other.differs
    assert "no measure here names" in str(other)
    assert shlex.split(other.advice)[-1] == f"--field={tmp_path / 'halved'}"

    same = vac.diagnose(tmp_path / "same", tmp_path / "photos")
    assert not same.differs
    assert "may still fail" in str(same)
    assert "--field=" in same.advice
