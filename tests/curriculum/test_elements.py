import numpy as np
import pytest
import tensorflow as tf

from keras_vac import BlurCurriculum, InputError, Schedule, gaussian_blur

pytestmark = pytest.mark.filterwarnings("ignore:The dataset is being read outside fit")
LABELS = np.arange(6)
STRUCTURES = {
    "bare": lambda x: x,
    "pair": lambda x: (x, LABELS),
    "weighted": lambda x: (x, LABELS, LABELS / 2),
    "dict": lambda x: {"images": x, "labels": LABELS, "depth": np.ones((6, 9, 14, 1))},
    "tfds": lambda x: {"id": LABELS.astype(str), "image": x, "label": LABELS},
    "several inputs": lambda x: ({"age": np.ones((6, 2)), "photo": x}, LABELS),
}


def applied(elements, sigma, batched=True, **options):
    source = tf.data.Dataset.from_tensor_slices(elements)
    source = source.batch(6, drop_remainder=True) if batched else source
    dataset = BlurCurriculum(schedule=Schedule([(1, sigma)])).apply(source, **options)
    assert dataset.element_spec == source.element_spec
    assert len(dataset) == len(source)
    return tf.nest.flatten(next((dataset if batched else dataset.batch(6)).as_numpy_iterator()))


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
@pytest.mark.slow
def test_only_the_images_change(structure, batched):
    images = np.random.default_rng(0).integers(0, 256, (6, 9, 14, 3), np.uint8)
    expected = tf.nest.flatten(structure(gaussian_blur(images, 1)))
    for got, want in zip(applied(structure(images), 1, batched), expected, strict=True):
        np.testing.assert_array_equal(got.astype(want.dtype), want)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((9, 14), "float32"),
        ((9, 14, 1), "float16"),
        ((9, 14, 3), "float64"),
        ((9, 14, 3), "bfloat16"),
    ],
)
def test_floats_of_any_range(shape, dtype, batched):
    images = tf.cast(np.random.default_rng(0).normal(-3, 9, (6, *shape)), dtype).numpy()
    assert applied(images, 0, batched)[0].tobytes() == images.tobytes()
    expected = gaussian_blur(images.astype(float), 2)
    np.testing.assert_allclose(applied(images, 2, batched)[0].astype(float), expected, atol=0.05)


def test_two_candidates_need_a_key():
    pictures = np.random.default_rng(0).random((6, 9, 9, 3))
    with pytest.raises(InputError, match="image_key"):
        applied({"left": pictures, "right": pictures}, 1)
    left, right = applied({"left": pictures, "right": pictures}, 1, image_key="right")
    assert np.array_equal(left, pictures) and np.array_equal(right, gaussian_blur(pictures, 1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BlurCurriculum().apply(np.zeros((4, 8, 8, 3))), "from_tensor_slices"),
        (lambda: applied(np.array(["a.jpg"] * 6), 1), "Decode"),
        (lambda: applied(np.zeros((6, 3, 8, 8)), 1), "channels first"),
        (lambda: BlurCurriculum(sigma_max=3), "power of two"),
        (lambda: BlurCurriculum(2, schedule=Schedule.vac(9)), "not both"),
        (lambda: BlurCurriculum(schedule=[(1, 2)]), "must be a Schedule"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()
