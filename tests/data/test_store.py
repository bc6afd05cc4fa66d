from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy import ndimage

from keras_vac.data import folder
from keras_vac.images.decode import decode
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.batches import Batches
from keras_vac.training.preparing import set_up
from keras_vac.training.request import Request


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_VAC_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KERAS_VAC_CACHE_GB")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for number in range(10):
        home = tmp_path / "photos" / "ab"[number % 2]
        home.mkdir(parents=True, exist_ok=True)
        coarse = np.random.default_rng(number).uniform(40, 215, (6, 8, 3))
        scene = ndimage.zoom(coarse, (50, 50, 1), order=1)
        Image.fromarray(scene.astype(np.uint8)).save(home / f"{number}.jpg", quality=95, exif=exif)
    return tmp_path / "photos"


def epoch(data, earlier=None):
    request = Request({"data": str(data), "recipe": "photos", "image_size": 24}, data)
    setup = set_up(request, earlier)
    return Batches(setup.data.train, 2, setup.settings).cropped(0)[0]


def test_a_reduced_picture_is_the_upright_one_shrunk(large):
    upright = Image.fromarray(decode(large / "a/0.jpg"))
    expected = upright.resize((75, 100), Image.Resampling.BICUBIC)
    assert np.abs(decode(large / "a/0.jpg", 75).astype(int) - expected).mean() < 2


@pytest.mark.slow
def test_it_is_decoded_once_and_the_cache_changes_no_pixel(large, tmp_path, monkeypatch):
    sides = []

    def recording_decode(path, side=None):
        sides.append(side)
        return decode(path, side)

    monkeypatch.setattr(folder, "decode", recording_decode)
    first = epoch(large)
    assert sides.count(32) == 8
    assert np.array_equal(epoch(large), first)
    assert sides.count(32) == 8

    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(bytes(9) + entry.read_bytes()[9:])
    assert np.array_equal(epoch(large), first)
    assert sides.count(32) == 16  # The damage was noticed, even where no crop shows it.

    monkeypatch.setenv("KERAS_VAC_CACHE_GB", "0")
    assert np.array_equal(epoch(large), first)

    # A run from before the store resumes on whole pictures.
    sides.clear()
    epoch(large, RunFolder(Path(__file__).parents[1] / "released/stored/unfinished").config())
    assert sides
    assert 32 not in sides
