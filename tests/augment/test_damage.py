import ast
from itertools import chain
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

import keras_vac as vac
from keras_vac.augment import Damage, damage_operations
from keras_vac.augment.damage_operations import primitives
from keras_vac.corruptions.generate import CORRUPTIONS
from keras_vac.corruptions.sweeps import SWEEPS

OPERATIONS = {
    operation.change.__name__: operation
    for operation in chain.from_iterable(damage_operations.FAMILIES.values())
}


def scenes(count, height=48, width=64, channels=3):
    coarse = np.random.default_rng(0).uniform(30, 225, (count, 12, 12, channels))
    return ndimage.zoom(coarse, (1, height / 12, width / 12, 1), order=1).astype(np.uint8)


def gaps(images, others):
    return np.abs(np.asarray(images, float) - others).mean(axis=(1, 2, 3))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.slow
def test_an_operation_does_more_when_stronger_and_names_real_corruptions(name):
    change, resembles = OPERATIONS[name]
    images = scenes(24)
    random = np.random.default_rng(0)
    mild, strong = (
        gaps([change(image, strength, random) for image in images], images).mean()
        for strength in (0.05, 1)
    )
    assert mild < strong / 1.5 and strong > 4
    assert set(resembles) <= {*CORRUPTIONS, *SWEEPS}


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 30, 1), (32, 32, 1), (97, 13, 3)])
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_any_size_and_the_same_seed(shape):
    images = np.random.default_rng(0).integers(0, 256, (150, *shape), np.uint8)
    first, again = (
        Damage(["camera"], share=1)(images, None, np.random.default_rng(1))[0] for _ in range(2)
    )
    assert (first.shape, first.dtype) == (images.shape, np.uint8)
    assert np.array_equal(first, again)
    assert np.mean(gaps(first, images) > 0) > 0.3


@pytest.mark.parametrize("name", ["defocus", "shake"])
def test_a_wide_blur_of_a_large_image_matches_the_one_at_full_size(name, monkeypatch):
    images = scenes(6, 200, 260)

    def blurred():
        change = OPERATIONS[name].change
        return [change(image, 1, np.random.default_rng(n)) for n, image in enumerate(images)]

    at_small_size = blurred()
    monkeypatch.setattr(primitives, "LARGE_SIDE", 1000)
    at_full_size = blurred()
    shortcut_error = gaps(at_small_size, at_full_size).mean()
    assert 0 < shortcut_error < gaps(at_full_size, images).mean() / 3


def test_the_share_and_the_weight_of_against():
    images = scenes(600, 16, 16)
    black = vac.Corruption("black", lambda images, *_: 0 * images)
    damaged, _ = Damage([black], share=0.6)(images, None, np.random.default_rng(0))
    assert np.mean(gaps(damaged, images) == 0) == pytest.approx(0.4, abs=0.07)
    assert np.mean(damaged.max(axis=(1, 2, 3)) == 0) == pytest.approx(0.3, abs=0.06)
    with pytest.raises(vac.InputError, match="Did you mean 'low_light'"):
        Damage(against=["lowlight"])
    with pytest.raises(vac.InputError, match="returned float64"):
        Damage(against=[vac.Corruption("half", lambda images, *_: images / 2)])


def test_in_tf_data_each_pass_draws_anew():
    images = scenes(16).astype(np.float32) / 255
    dataset = Damage(value_range=(0, 1)).apply(
        tf.data.Dataset.from_tensor_slices((images, range(16))).batch(16)
    )
    (first, labels), (second, _) = (next(dataset.as_numpy_iterator()) for _ in range(2))
    assert labels.tolist() == list(range(16)) and 0 <= first.min() <= first.max() <= 1
    assert gaps(first, images).mean() > 0.02 and gaps(first, second).mean() > 0.02


def test_the_curriculum_steers_its_strength():
    by_severity = vac.Corruption(
        "level", lambda images, severity, _: np.full_like(images, severity)
    )
    curriculum = vac.BlurCurriculum(schedule=vac.Schedule([(1, 4), (1, 1), (1, 0)], replay=False))
    source = tf.data.Dataset.from_tensors(np.full((200, 8, 8, 3), 99, np.uint8))
    dataset = curriculum.apply(source, damage=Damage([by_severity], families=()))
    callbacks = keras.callbacks.CallbackList([curriculum], epochs=3, steps=1)
    callbacks.on_train_begin()
    for epoch, expected in enumerate([{3, 4, 5}, {1, 2}, {99}]):
        callbacks.on_epoch_begin(epoch)
        assert {level for batch in dataset for level in batch.numpy().ravel()} == expected


def test_the_operations_import_nothing_of_the_benchmark():
    imported = set()
    for file in Path(damage_operations.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                imported.add(node.module)
            elif isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
    ours = {name for name in imported if name.startswith("keras_vac")}
    assert ours == {"keras_vac._utils.types", damage_operations.__name__, primitives.__name__}
