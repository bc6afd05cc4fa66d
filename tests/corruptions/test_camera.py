import numpy as np
import pytest
from scipy import ndimage

import keras_vac as vac
from keras_vac.corruptions import corrupt_severities
from keras_vac.corruptions.camera import CAMERA

SCENES = ndimage.zoom(
    np.random.default_rng(0).uniform(20, 200, (6, 16, 20, 3)), (1, 4, 4, 1), order=1
).astype(np.uint8)


def light(pixels):
    """By the sRGB standard."""
    values = np.asarray(pixels) / 255
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


@pytest.mark.parametrize("name", CAMERA)
@pytest.mark.slow
def test_each_severity_is_worse_and_no_image_depends_on_its_batch(name):
    versions = np.array([vac.corrupt(SCENES, name, severity, seed=3) for severity in range(1, 6)])
    assert np.all(np.diff(np.abs(versions - SCENES.astype(float)).mean(axis=(1, 2, 3, 4))) > 0)
    np.testing.assert_array_equal(
        list(corrupt_severities(SCENES[4:], name, seed=3, start=4)), versions[:, 4:]
    )
    assert vac.corrupt(SCENES[0, :5, :9, 0], name, 5).shape == (5, 9)


def test_low_light_scales_the_light_and_its_noise_grows_as_photons_do():
    dim, bright = (
        light(vac.corrupt(np.full((200, 200, 3), level, np.uint8), "low_light", 1)).mean(-1)
        for level in (110, 240)
    )
    ratio = float(light(240) / light(110))
    assert bright.mean() == pytest.approx(0.35 * light(240), rel=0.02)
    assert bright.mean() / dim.mean() == pytest.approx(ratio, rel=0.02)
    assert bright.var() / dim.var() == pytest.approx(ratio, rel=0.12)


def test_shake_keeps_the_light_and_a_cast_keeps_the_luminance_of_grey():
    dot = np.zeros((96, 96, 3), np.uint8)
    dot[48, 48] = 255
    trail = light(vac.corrupt(dot, "shake", 3))[..., 0]
    assert trail.sum() == pytest.approx(1, abs=0.02)
    assert trail.max() < 0.3
    cast = light(vac.corrupt(np.full((4, 4, 3), 100, np.uint8), "colour_cast", 4))[0, 0]
    assert cast @ [0.2126, 0.7152, 0.0722] == pytest.approx(light(100), rel=0.02)
    assert cast.max() > 3 * cast.min()


@pytest.mark.slow
def test_the_suite_stands_apart_from_mce(colour_model, pictures):
    model = vac.evaluate({"m": colour_model()}, pictures(6), ["camera"]).to_dict()["models"]["m"]
    assert list(model["conditions"]) == list(CAMERA) and "corruptions" not in model
