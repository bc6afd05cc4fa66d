import keras
import numpy as np
import pytest

import keras_vac as vac
from keras_vac.methods import Muon


def by_svd(matrix):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values = values / np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return (left * values) @ right


def descended(optimizer, start, gradients):
    variable = keras.Variable(start, dtype="float32")
    for gradient in gradients:
        optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [variable])
    return variable.numpy()


@pytest.mark.parametrize("shape", [(3, 3, 4, 8), (1, 1, 4, 24)])
def test_a_kernel_follows_the_polynomial_of_its_singular_values(shape):
    start, *gradients = np.random.default_rng(0).normal(size=(4, *shape))
    expected = start
    momentum = 0
    for gradient in gradients:
        momentum = 0.9 * momentum + gradient
        matrix = (gradient + 0.9 * momentum).reshape(-1, shape[-1])
        step = 0.2 * max(matrix.shape) ** 0.5 * by_svd(matrix).reshape(shape)
        expected = expected * (1 - 0.1 * 0.5) - 0.1 * step
    found = descended(Muon(0.1, kernel_decay=0.5), start, gradients)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(5,), (6, 4), (3, 3, 4, 1)])
def test_other_weights_follow_adam(shape):
    start, *gradients = np.random.default_rng(0).normal(size=(4, *shape))
    expected = descended(keras.optimizers.Adam(0.1), start, gradients)
    np.testing.assert_allclose(descended(Muon(0.1), start, gradients), expected, atol=1e-5)


def test_no_gradient_makes_no_step():
    kernel = np.ones((3, 3, 2, 4))
    np.testing.assert_array_equal(descended(Muon(kernel_decay=0), kernel, [0 * kernel]), kernel)


@pytest.mark.slow
def test_a_saved_model_trains_on_as_if_it_had_not_stopped(pictures, tmp_path):
    layers = [
        vac.layers.Equalizer(),
        keras.layers.Conv2D(4, 3),
        keras.layers.GlobalAveragePooling2D(),
    ]
    model = keras.Sequential([keras.Input((16, 16, 3)), *layers])
    batch = pictures(6)
    model.compile(
        Muon(0.01, kernel_decay=0.3), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    model.train_on_batch(*batch)
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    saved_kernel = model.get_weights()[0]
    model.train_on_batch(*batch)
    reloaded.train_on_batch(*batch)
    assert not np.array_equal(model.get_weights()[0], saved_kernel)
    for weight, expected in zip(reloaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(weight, expected)
