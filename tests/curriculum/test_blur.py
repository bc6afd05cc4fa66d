import math

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from keras_vac import InputError, gaussian_blur

SIGMAS = np.array([0, 0.3, 1, 1.7, 2, 8])


def scipy_blur(image, sigma):
    radius = math.ceil(3 * sigma)
    return ndimage.gaussian_filter(
        image.astype(float), sigma, mode="mirror", radius=radius, axes=(0, 1)
    )


def in_graph(images, sigma):
    """Traced with unknown sizes and unknown sigmas, as in a user's tf.data map."""
    shape = [None, None, None, *images.shape[3:]] if images.ndim == 4 else images.shape
    specs = [tf.TensorSpec(shape, images.dtype), tf.TensorSpec(np.shape(sigma), tf.float32)]
    return tf.function(gaussian_blur, input_signature=specs, autograph=False)(
        images, np.float32(sigma)
    ).numpy()


@pytest.fixture(params=["array", "tensor", "graph"])
def blur(request):
    eager = lambda images, sigma: gaussian_blur(tf.constant(images), sigma).numpy()  # noqa: E731
    return {"array": gaussian_blur, "tensor": eager, "graph": in_graph}[request.param]


@pytest.mark.parametrize(
    "shape", [(32, 32, 3), (21, 50, 1), (5, 3, 3), (1, 9, 3), (12, 17), (70, 51, 3), (3, 60)]
)
@pytest.mark.slow
def test_matches_scipy_with_one_sigma_for_each_image(blur, shape):
    images = np.random.default_rng(0).uniform(0, 255, (len(SIGMAS), *shape)).astype(np.float32)
    blurred = blur(images, SIGMAS)
    assert blurred.dtype == np.float32
    expected = np.stack(
        [scipy_blur(image, sigma) for image, sigma in zip(images, SIGMAS, strict=True)]
    )
    np.testing.assert_allclose(blurred, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", [(31, 33, 3), (20, 20), (50, 60, 3)])
def test_an_image_gets_the_same_bits_in_any_batch(shape):
    images = np.random.default_rng(3).uniform(0, 255, (6, *shape)).astype(np.float32)[:, :, ::-1]
    for sigmas in ([2] * 6, [2, 8, 0, 2, 8, 1]):
        alone = [gaussian_blur(image, sigma) for image, sigma in zip(images, sigmas, strict=True)]
        np.testing.assert_array_equal(gaussian_blur(images, sigmas), alone)


@pytest.mark.parametrize("shape", [(20, 30, 3), (20, 30), (50, 60, 3)])
@pytest.mark.slow
def test_one_uint8_image_is_rounded(blur, shape):
    image = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    blurred = blur(image, 2)
    assert blurred.dtype == np.uint8
    assert np.abs(blurred - scipy_blur(image, 2)).max() <= 0.501


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.slow
def test_sigma_zero_is_bit_exact(blur, dtype):
    images = np.random.default_rng(2).normal(size=(2, 8, 9, 3)).astype(dtype)
    images[0, 0, 0] = np.inf, np.nan, -0.0
    blurred = blur(images, [0, 1])
    assert blurred[0].tobytes() == images[0].tobytes()
    assert blurred[1].std() < images[1].std() / 2


@pytest.mark.parametrize(
    ("shape", "sigma", "message"),
    [
        ((2, 8, 8, 3), -1, "from 0 to"),
        ((2, 8, 8, 3), np.nan, "from 0 to"),
        ((2, 8, 8, 3), [1, 2, 3], "3 sigmas for 2 images"),
        ((2, 3, 8, 8), 1, "channels first"),
        ((8,), 1, "no image"),
    ],
)
def test_bad_input(shape, sigma, message):
    with pytest.raises(InputError, match=message):
        gaussian_blur(np.zeros(shape), sigma)
