import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import signal

from keras_vac.training.adam import Adam
from keras_vac.training.cpu import with_fast_layers


def operations_of(model, images):
    graph = tf.function(lambda: model(images, training=True)).get_concrete_function().graph
    return {operation.type for operation in graph.get_operations()}


@pytest.mark.parametrize(
    ("size", "kernel_size", "channels", "is_replaced"),
    [
        ((2, 2), 3, 3, True),
        ((1, 3), 3, 3, True),
        ((3, 2), (5, 2), 3, True),
        ((4, 4), 3, 3, False),
        ((4, 4), 3, 128, True),
        ((6, 3), 3, 128, True),
        ((7, 14), 3, 130, True),
    ],
)
def test_a_convolution_is_scipys(size, kernel_size, channels, is_replaced):
    layer = keras.layers.Conv2D(channels + 1, kernel_size, padding="same", use_bias=False)
    model = keras.Sequential([keras.Input((*size, channels)), layer])
    images = np.random.default_rng(0).normal(size=(2, *size, channels)).astype(np.float32)
    with with_fast_layers(model):
        result = keras.ops.convert_to_numpy(model(images))
        assert ("Conv2D" not in operations_of(model, images)) == is_replaced

    kernel = layer.kernel.numpy()[..., 1]
    margins = [((side - 1) // 2, side // 2) for side in kernel.shape[:2]]
    padded = np.pad(images[1], [*margins, (0, 0)])
    expected = signal.correlate(padded, kernel, "valid")[..., 0]
    np.testing.assert_allclose(result[1, ..., 1], expected, atol=5e-5)
    assert "convolution_op" not in vars(layer)


@pytest.mark.parametrize("has_scale", [True, False])
def test_gradients_and_statistics_are_those_of_kerass_own_layers(has_scale):
    layers = [
        keras.layers.Conv2D(128, 3, padding="same", use_bias=False),
        keras.layers.BatchNormalization(momentum=0.5, scale=has_scale, center=has_scale),
        keras.layers.Conv2D(128, 3, padding="same"),
    ]
    model = keras.Sequential([keras.Input((5, 4, 128)), *layers])
    images, targets = np.random.default_rng(0).normal(1, 2, (2, 2, 5, 4, 128)).astype(np.float32)
    start = model.get_weights()

    def after_a_step():
        model.set_weights(start)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(images, training=True) * targets)
        return [*tape.gradient(loss, model.trainable_weights), *model.get_weights()]

    expected = after_a_step()
    with with_fast_layers(model):
        found = after_a_step()
        assert "FusedBatchNormV3" in operations_of(model, images)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def test_a_norm_in_bfloat16_keeps_float32_statistics():
    norm = keras.layers.BatchNormalization(momentum=0.0, dtype="mixed_bfloat16")
    model = keras.Sequential([keras.Input((5, 4, 3)), norm])
    whole_numbers = np.random.default_rng(0).integers(0, 100, (6, 5, 4, 3))  # Exact in bfloat16.
    images = whole_numbers.astype(np.float32)
    with with_fast_layers(model):
        outputs = model(images, training=True)
        assert "FusedBatchNormV3" in operations_of(model, images)

    mean, variance = images.mean((0, 1, 2)), images.var((0, 1, 2))
    assert outputs.dtype == tf.bfloat16
    expected = (images - mean) / np.sqrt(variance)
    np.testing.assert_allclose(tf.cast(outputs, tf.float32), expected, atol=0.01)
    np.testing.assert_allclose(norm.moving_mean.numpy(), mean, rtol=1e-5)
    np.testing.assert_allclose(norm.moving_variance.numpy(), variance, rtol=1e-4)


def test_adam_takes_the_steps_of_kerass_adamw_and_has_its_variables():
    inputs, targets = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)
    schedule = keras.optimizers.schedules.CosineDecay(0.1, 10)
    states = []
    for optimizer in (
        Adam(schedule, weight_decay=0.1),
        keras.optimizers.AdamW(schedule, weight_decay=0.1, epsilon=1e-8),
    ):
        dense = keras.layers.Dense(3, kernel_initializer=keras.initializers.GlorotUniform(0))
        model = keras.Sequential([keras.Input((3,)), dense])
        model.compile(optimizer, "mse")
        for _ in range(5):
            model.train_on_batch(inputs, targets)
        states.append([variable.numpy() for variable in (*model.weights, *optimizer.variables)])
    for ours, theirs in zip(*states, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-6)
