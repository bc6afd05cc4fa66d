import keras
import numpy as np
import pytest
from scipy import signal

from keras_vac.training.small_maps import small_maps_as_products


@pytest.mark.parametrize(
    ("size", "kernel_size"), [((2, 2), 3), ((1, 3), 3), ((3, 2), (5, 2)), ((4, 4), 3)]
)
def test_a_convolution_on_a_small_map_is_scipys(size, kernel_size):
    layer = keras.layers.Conv2D(2, kernel_size, padding="same", use_bias=False)
    model = keras.Sequential([keras.Input((*size, 3)), layer])
    images = np.random.default_rng(0).normal(size=(1, *size, 3)).astype(np.float32)
    with small_maps_as_products(model):
        result = keras.ops.convert_to_numpy(model(images))

    kernel = layer.kernel.numpy()[..., 1]
    margins = [((side - 1) // 2, side // 2) for side in kernel.shape[:2]]
    padded = np.pad(images[0], [*margins, (0, 0)])
    expected = signal.correlate(padded, kernel, "valid")[..., 0]
    np.testing.assert_allclose(result[0, ..., 1], expected, atol=1e-5)
    assert "convolution_op" not in vars(layer)
