import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import fft

from keras_vac.layers import Equalizer


def photographs(shape, seed=0):
    """Grey scenes with a faint tint, whose amplitude falls as 1 / frequency."""
    count, height, width, channels = shape
    frequencies = np.hypot(*np.meshgrid(np.arange(width) / width, np.arange(height) / height))
    amplitudes = np.exp(-1.2 * frequencies**2) / np.where(frequencies, frequencies, np.inf)
    random = np.random.default_rng(seed)
    waves = random.choice([-1, 1], (count, height, width, 1)) + random.choice([-0.1, 0.1], shape)
    scenes = fft.idctn(waves * amplitudes[..., None], axes=(1, 2), norm="ortho")
    colours = random.uniform(100, 150, (count, 1, 1, channels))
    return (colours + 50 * scenes / spread(scenes)).astype("float32")


def spread(images):
    return np.sqrt(images.var(axis=(1, 2), keepdims=True).mean(axis=3, keepdims=True))


def equalized(images, **options):
    return np.asarray(Equalizer(**options)(images))


@pytest.fixture(params=[(4, 32, 32, 3), (3, 24, 56, 1), (2, 224, 160, 3)], ids=str)
def images(request):
    return photographs(request.param)


def test_a_photograph_passes_almost_unchanged_at_any_size(images):
    result = equalized(images)
    np.testing.assert_allclose(
        result.mean(axis=(1, 2), dtype=float), images.mean(axis=(1, 2), dtype=float), atol=0.01
    )
    assert (spread(result - images) < 0.1 * spread(images)).all()


def test_lost_contrast_is_restored(images):
    means = images.mean(axis=(1, 2), keepdims=True)
    faded = means + 0.3 * (images - means)
    assert (spread(equalized(faded) - equalized(images)) < 0.03 * spread(images)).all()


def test_loud_stripes_are_turned_down_to_a_tenth(images):
    width = images.shape[2]
    finest = np.cos(np.pi * (width - 1) * (np.arange(width) + 0.5) / width)
    stripes = 30 * finest[:, None].astype("float32")
    difference = equalized(images + stripes) - equalized(images)
    left = (difference * stripes).mean() / (stripes**2).mean()
    assert 0 < left < 0.1


@pytest.mark.slow
def test_an_image_does_not_depend_on_its_batch_its_orientation_or_its_units(images):
    whole = equalized(images)
    np.testing.assert_allclose(equalized(images[1:2]), whole[1:2], atol=0.01)
    np.testing.assert_allclose(
        equalized(np.rot90(images, axes=(1, 2))), np.rot90(whole, axes=(1, 2)), atol=0.01
    )
    np.testing.assert_allclose(
        equalized(images / 127.5 - 1, value_range=(-1, 1)), whole / 127.5 - 1, atol=1e-4
    )


@pytest.mark.parametrize("shape", [(2, 8, 8, 3), (1, 1, 5, 1), (1, 1, 1, 3)])
@pytest.mark.parametrize("level", [0.0, 255.0])
def test_a_blank_image_stays_blank_and_has_a_gradient(shape, level):
    blank = tf.fill(shape, level)
    with tf.GradientTape() as tape:
        tape.watch(blank)
        result = Equalizer()(blank)
    np.testing.assert_allclose(result, blank, atol=0.01)
    assert np.isfinite(tape.gradient(result, blank)).all()


@pytest.mark.parametrize("shape", [(None, None, 3), (3, 32, 32), (32, 32)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(ValueError, match="grey or RGB images of one size"):
        Equalizer()(keras.Input(shape))
