from pathlib import Path

import numpy as np
import pytest
from PIL import Image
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
    (exif := Image.Exif())[0x0112] = 6
    for number in range(10):
        (home := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        scene = ndimage.zoom(
            np.random.default_rng(number).uniform(40, 215, (6, 8, 3)), (50, 50, 1), order=1
        )
        Image.fromarray(scene.astype(np.uint8)).save(home / f"{number}.jpg", quality=95, exif=exif)
    return tmp_path / "photos"


def epoch(data, earlier=None):
    setup = set_up(
        Request({"data": str(data), "recipe": "photos", "image_size": 24}, data), earlier
    )
    return Batches(setup.data.train, 2, setup.settings).cropped(0)[0]


def test_a_reduced_picture_is_the_upright_one_shrunk(large):
    expected = Image.fromarray(decode(large / "a/0.jpg")).resize(
        (75, 100), Image.Resampling.BICUBIC
    )
    assert np.abs(decode(large / "a/0.jpg", 75).astype(int) - expected).mean() < 2


def test_it_is_decoded_once_and_the_cache_changes_no_pixel(large, tmp_path, monkeypatch):
    sides = []
    monkeypatch.setattr(
        folder, "decode", lambda path, side=None: sides.append(side) or decode(path, side)
    )
    first = epoch(large)
    assert sides.count(32) == 8 and np.array_equal(epoch(large), first) and sides.count(32) == 8
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(bytes(9) + entry.read_bytes()[9:])
    assert np.array_equal(epoch(large), first)
    monkeypatch.setenv("KERAS_VAC_CACHE_GB", "0")
    assert np.array_equal(epoch(large), first)

    sides.clear()
    epoch(large, RunFolder(Path(__file__).parents[1] / "released/stored/unfinished").config())
    assert sides and 32 not in sides  # A run from before the store resumes on whole pictures.
