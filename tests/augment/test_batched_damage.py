import io

import keras
import numpy as np
import pytest
from keras import ops
from PIL import Image
from scipy import ndimage, stats

from keras_vac.augment import Damage
from keras_vac.augment.batched_damage import blur, primitives
from keras_vac.augment.batched_damage.draws import Draws
from keras_vac.augment.batched_damage.jpeg import saved_as_jpeg
from keras_vac.augment.batched_damage.layer import BatchedDamage, twins_of
from keras_vac.augment.damage_operations import FAMILIES

TWINS = {
    twin.__name__: (operation.change, twin)
    for family, operations in FAMILIES.items()
    for operation, twin in zip(operations, twins_of(family), strict=True)
}
COUNT = 400
OFFSETS = np.linspace(-0.15, 0.15, COUNT, dtype=np.float32)
# Two samples of 400 from one distribution differ by more in one trial of ten thousand.
MOST_GAP = 0.16


def picture(channels=3):
    """Coloured blotches with edges and some grain, on sides that are no multiple of eight."""
    random = np.random.default_rng(0)
    blotches = ndimage.zoom(random.uniform(20, 235, (6, 7, channels)), (7, 7, 1), order=1)
    blotches[10:25, 15:30] *= 0.4
    return (blotches + random.normal(0, 4, blotches.shape)).clip(0, 255).astype(np.uint8)


def measures(images, original):
    images = np.asarray(images, float)
    changes = images - original
    values = {
        "change": np.abs(changes).mean(axis=(1, 2, 3)),
        "brightness": images.mean(axis=(1, 2, 3)),
        "contrast": images.std(axis=(1, 2)).mean(axis=1),
        "detail": np.abs(np.diff(images, axis=2)).mean(axis=(1, 2, 3)),
        "colour of the change": changes.std(axis=3).mean(axis=(1, 2)),
    }
    # Rounding differs, and a fraction of a grey level is no damage.
    random = np.random.default_rng(0)
    return {name: value + random.normal(0, 0.3, len(images)) for name, value in values.items()}


def largest_gap(first, second, original):
    ours = measures(first, original)
    theirs = measures(second, original)
    return max(stats.ks_2samp(ours[name], theirs[name]).statistic for name in ours)


def on_the_host(change, image, strength):
    random = np.random.default_rng(1)
    return [change(image, float(strength + offset), random) for offset in OFFSETS]


def batched(twin, image, strength):
    images = ops.convert_to_tensor(np.repeat(image[None], COUNT, 0) / np.float32(255))
    draws = Draws.for_images(COUNT, *image.shape[:2], keras.random.SeedGenerator(1))
    changed = twin(images, ops.reshape(strength + OFFSETS, (COUNT, 1, 1, 1)), draws)
    return 255 * ops.convert_to_numpy(primitives.as_pixels(changed))


@pytest.mark.parametrize(("channels", "strength"), [(3, 0.8), (1, 0.35)])
@pytest.mark.parametrize("name", TWINS)
def test_each_operation_has_the_statistics_of_the_hosts(name, channels, strength):
    change, twin = TWINS[name]
    image = picture(channels)
    expected = on_the_host(change, image, strength)
    assert largest_gap(batched(twin, image, strength), expected, image) < MOST_GAP


@pytest.mark.parametrize("name", TWINS)
def test_those_statistics_tell_a_weaker_operation_apart(name):
    change, _ = TWINS[name]
    image = picture()
    weaker = on_the_host(change, image, 0.45)
    assert largest_gap(weaker, on_the_host(change, image, 0.8), image) > MOST_GAP


@pytest.mark.slow
def test_the_compiled_layer_damages_as_often_and_as_much_as_the_host():
    image = picture()
    images = np.repeat(image[None], 16, 0)
    layer = BatchedDamage(0.7, tuple(FAMILIES), seed=0)
    inputs = keras.Input(image.shape)
    model = keras.Model(inputs, layer(inputs, training=True))
    model.compile(jit_compile=True)
    seen = []
    for seed in range(100):
        layer.seeds.state.assign(np.array([seed, 0], layer.seeds.state.dtype))
        seen.append(model.predict_on_batch(images.astype(np.float32)))
    damaged = np.concatenate(seen)

    expected, _ = Damage()(np.repeat(image[None], len(damaged), 0), None, np.random.default_rng(0))
    assert largest_gap(damaged, expected, image) < MOST_GAP / 2
    is_changed = (damaged != image).any(axis=(1, 2, 3))
    assert is_changed.mean() == pytest.approx(0.69, abs=0.04)


def test_each_image_stays_in_its_place_and_only_training_is_damaged():
    levels = np.linspace(40, 215, 15, dtype=np.float32).round()
    images = np.broadcast_to(levels[:, None, None, None], (15, 8, 9, 3))
    layer = BatchedDamage(1.0, ["camera"], seed=0)
    results = [ops.convert_to_numpy(layer(images, training=True)) for _ in range(9)]
    # Most of these operations leave a flat picture's level alone.
    np.testing.assert_allclose(np.median(np.mean(results, axis=(2, 3, 4)), axis=0), levels, atol=6)
    assert not np.array_equal(results[0], results[1])
    np.testing.assert_array_equal(layer(images), images)


def test_a_blur_is_scipys():
    random = np.random.default_rng(0)
    images = random.random((2, 9, 12, 3), np.float32)
    kernels = random.random((2, 5, 5), np.float32)
    result = blur.blurred(ops.convert_to_tensor(images), ops.convert_to_tensor(kernels))
    for image, kernel, blurred in zip(images, kernels, np.asarray(result), strict=True):
        expected = ndimage.convolve(image, kernel[..., None] / kernel.sum(), mode="mirror")
        np.testing.assert_allclose(blurred, expected, atol=1e-5)


@pytest.mark.parametrize("quality", [5, 30, 70])
def test_jpeg_is_pillows_but_for_rounding(quality):
    image = picture()
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    expected = np.asarray(Image.open(file), float)
    images = ops.convert_to_tensor(image[None] / np.float32(255))
    result = saved_as_jpeg(images, ops.full((1, 1, 1, 1), float(quality)))
    gap = np.abs(255 * np.asarray(primitives.as_pixels(result))[0] - expected).mean()
    assert gap < 0.25 * np.abs(expected - image).mean()
