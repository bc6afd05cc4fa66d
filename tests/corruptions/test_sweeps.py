"""The eight sweeps, against Pillow, SciPy and closed forms."""

import colorsys

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage

from keras_vac import InputError
from keras_vac.corruptions import sweeps
from keras_vac.corruptions.sweeps import SWEEPS


def pictures(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("name", SWEEPS)
def test_the_further_from_neutral_the_more_changes(name):
    sweep, size = SWEEPS[name], (64, 64)
    image = ndimage.zoom(pictures(1, 5, 5, 3), (1, *np.divide(sweep.canvas(size), 5), 1), order=1)
    versions = np.array([sweep.apply(image, strength, size) for strength in sweep.strengths], float)
    neutral = sweep.strengths.index(sweep.neutral)
    distances = np.square(versions - versions[neutral]).mean(axis=(1, 2, 3, 4))
    assert np.all(np.diff(distances[neutral:]) > 0) and np.all(
        np.diff(distances[: neutral + 1]) < 0
    )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", SWEEPS)
def test_the_neutral_strength_gives_a_copy_of_the_centre(name, channels):
    sweep, size = SWEEPS[name], (28, 42)
    images = pictures(2, *sweep.canvas(size), channels)
    result = sweep.apply(images, sweep.neutral, size)
    np.testing.assert_array_equal(
        result, images[:, 2:30, 3:45] if name == "translation" else images, strict=True
    )
    assert not np.shares_memory(result, images)
    assert sweep.apply(images[:0], sweep.strengths[-1], size).shape == (0, *size, channels)


@pytest.mark.parametrize("side", [32, 224])
@pytest.mark.parametrize("name", SWEEPS)
def test_no_two_strengths_give_the_same_image(name, side):
    sweep, size = SWEEPS[name], (side, side)
    images = pictures(1, *sweep.canvas(size), 3)
    assert len(
        {sweep.apply(images, strength, size).tobytes() for strength in sweep.strengths}
    ) == len(sweep.strengths)


@pytest.mark.parametrize("name", SWEEPS)
def test_an_image_does_not_depend_on_its_batch(name):
    sweep, size = SWEEPS[name], (101, 131)
    images = pictures(12, *sweep.canvas(size), 3)
    singly = np.concatenate(
        [sweep.apply(image[None], sweep.strengths[-2], size) for image in images]
    )
    np.testing.assert_array_equal(sweep.apply(images, sweep.strengths[-2], size), singly)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_enhancements_are_pillows_bit_for_bit(name, enhancer, channels):
    images = pictures(6, 13, 18, channels) // np.arange(1, 7, dtype=np.uint8).reshape(6, 1, 1, 1)
    for factor in (*SWEEPS[name].strengths, 0.87):
        expected = np.stack(
            [enhancer(Image.fromarray(image.squeeze())).enhance(factor) for image in images]
        )
        np.testing.assert_array_equal(
            SWEEPS[name].apply(images, factor, (13, 18)).squeeze(), expected
        )
        np.testing.assert_array_equal(getattr(sweeps, name)(images, factor).squeeze(), expected)


@pytest.mark.parametrize("turn", [-0.375, 0.05, 0.5])
def test_hue_turns_the_colour_wheel(turn):
    def turned(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((hue + turn) % 1, saturation, value)

    images = pictures(2, 9, 12, 3)
    np.testing.assert_allclose(
        sweeps.hue(images, turn), np.apply_along_axis(turned, 3, images / 1.0), atol=0.51
    )
    np.testing.assert_array_equal(sweeps.hue(images[..., :1], turn), images[..., :1])


@pytest.mark.parametrize(
    ("side", "canvas", "corners"), [(224, 256, (0, 8, 16, 24, 32)), (32, 37, (0, 1, 2, 3, 4))]
)
def test_translation_moves_a_window_inside_the_canvas(side, canvas, corners):
    sweep, images = SWEEPS["translation"], pictures(1, canvas, canvas, 3)
    for shift, corner in zip(sweep.strengths, corners, strict=True):
        window = images[:, corner : corner + side, corner : corner + side]
        np.testing.assert_array_equal(sweep.apply(images, shift, (side, side)), window)


def test_rotation_is_anticlockwise_about_the_centre_with_mirrored_corners():
    images = pictures(1, 20, 31, 3)
    expected = ndimage.rotate(images / 1.0, 30, axes=(2, 1), reshape=False, order=1, mode="mirror")
    assert np.abs(SWEEPS["rotation"].apply(images, 30, (20, 31)) - expected).mean() < 1.5
    square = images[:, :, :20]
    np.testing.assert_array_equal(
        SWEEPS["rotation"].apply(square, 90, (20, 20))[0], np.rot90(square[0])
    )


def test_blur_scales_with_the_shorter_side():
    images = pictures(1, 50, 70, 3)
    expected = ndimage.gaussian_filter(images / 1.0, (0, 2, 2, 0), mode="mirror")
    np.testing.assert_allclose(SWEEPS["blur"].apply(images, 4, (50, 70)), expected, atol=0.51)


def test_gamma_is_a_power():
    images = pictures(1, 8, 8, 3)
    np.testing.assert_allclose(
        SWEEPS["gamma"].apply(images, 2, (8, 8)), (images / 1.0) ** 2 / 255, atol=0.5
    )


@pytest.mark.parametrize(
    ("images", "shift", "message"),
    [
        (pictures(1, 32, 32, 3), 8, r"\(N, 37, 37, 1 or 3\)"),
        (pictures(1, 37, 37, 3) / 255, 8, "not float64"),
        (pictures(1, 37, 37, 3), 17, "between -16 and 16"),
    ],
)
def test_bad_input_is_named(images, shift, message):
    with pytest.raises(InputError, match=message):
        SWEEPS["translation"].apply(images, shift, (32, 32))
