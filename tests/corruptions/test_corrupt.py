"""The contract of `corrupt`: shapes, seeding, batching and bad input."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from keras_vac import InputError, corrupt
from keras_vac.corruptions import BENCHMARK, GROUPS, VALIDATION, corrupt_severities
from keras_vac.corruptions.strengths import table_for

NAMES = BENCHMARK + VALIDATION
NOISES = (*GROUPS["noise"], "speckle_noise")
RANDOM = (
    *NOISES,
    "glass_blur",
    "motion_blur",
    "snow",
    "frost",
    "fog",
    "elastic_transform",
    "spatter",
)
TABLES = ("cifar", "imagenet")


def pictures(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_the_benchmark_is_fifteen_corruptions_in_four_groups():
    assert {group: len(names) for group, names in GROUPS.items()} == {
        "noise": 3,
        "blur": 4,
        "weather": 4,
        "digital": 4,
    }
    assert (len(BENCHMARK), len(set(NAMES))) == (15, 19)


@pytest.mark.parametrize(
    ("height", "width", "table"),
    [(32, 32, "cifar"), (200, 64, "cifar"), (65, 65, "imagenet"), (224, 224, "imagenet")],
)
def test_the_shorter_side_chooses_the_table(height, width, table):
    image = pictures(height, width, 3)
    assert table_for(height, width) == table
    by_size = corrupt(image, "contrast")
    matching = [
        name for name in TABLES if np.array_equal(by_size, corrupt(image, "contrast", table=name))
    ]
    assert matching == [table]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_any_shape_comes_back_and_the_input_is_untouched(name, table):
    singles = [(1, 1), (1, 9, 3), (9, 1, 3), (2, 2, 1), (3, 5), (7, 4, 3), (67, 130, 3)]
    batches = [(2, 11, 6), (2, 5, 13, 1), (3, 1, 1, 3), (0, 8, 8, 3), (0, 8, 8)]
    for shape in singles + batches:
        images = pictures(*shape)
        for result in corrupt_severities(images, name, table=table):
            assert (result.shape, result.dtype) == (shape, np.uint8)
            assert not np.shares_memory(result, images)
        np.testing.assert_array_equal(images, pictures(*shape))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_black_and_white_images_divide_by_no_zero(name):
    for size in (1, 8):
        for black, white in corrupt_severities(
            np.stack([np.full((size, size, 3), v, "u1") for v in (0, 255)]), name
        ):
            assert black.mean() <= white.mean()


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_batching_changes_no_pixel(name, table):
    # More than one chunk, and rows that fill no whole SIMD register.
    images = pictures(30, 19, 37, 3)
    whole = np.stack(
        [corrupt(images, name, severity, seed=7, table=table) for severity in range(1, 6)]
    )
    assert not np.array_equal(whole[-1], images)
    for start, stop in [(0, 1), (1, 4), (4, 30)]:
        part = list(corrupt_severities(images[start:stop], name, seed=7, table=table, start=start))
        np.testing.assert_array_equal(part, whole[:, start:stop])


def test_threads_change_no_pixel():
    images = pictures(16, 24, 24, 3)

    def severities(name):
        return list(corrupt_severities(images, name, seed=1))

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(severities, NAMES * 2)), [severities(name) for name in NAMES] * 2
        )


@pytest.mark.parametrize("name", RANDOM)
def test_every_image_and_seed_has_its_own_draw(name):
    copies = np.repeat(pictures(1, 32, 32, 3), 4, axis=0)
    results = np.concatenate([corrupt(copies, name, 5, seed, "imagenet") for seed in (0, 1, 2**70)])
    distinct = {image.tobytes() for image in results}
    assert len(distinct) >= 11  # Two streaks may round to the same line.


@pytest.mark.parametrize("name", NAMES)
def test_layout_in_memory_does_not_matter(name):
    view = pictures(2, 3, 20, 24).transpose(0, 2, 3, 1)[:, ::-1, ::2]
    view.flags.writeable = False
    np.testing.assert_array_equal(corrupt(view, name), corrupt(view.copy(), name))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOISES])
def test_grey_is_corrupted_as_rgb_and_turned_back(name):
    grey = pictures(3, 21, 30)
    colour = corrupt(np.stack([grey] * 3, axis=-1), name, 4)
    expected = np.stack([Image.fromarray(image).convert("L") for image in colour])
    np.testing.assert_allclose(corrupt(grey, name, 4), expected.astype(int), atol=1)


def test_grey_noise_keeps_its_full_strength():
    noisy = corrupt(np.full((200, 200), 128, np.uint8), "gaussian_noise", 1, table="imagenet")
    assert noisy.std() == pytest.approx(0.08 * 255, rel=0.02)


def test_a_large_batch_needs_little_memory_beyond_its_result():
    images = np.zeros((4000, 32, 32, 3), np.uint8)
    corrupt(images[:1], "gaussian_noise")
    tracemalloc.start()
    corrupt(images, "gaussian_noise")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * images.nbytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": np.zeros((8, 8, 3), np.float32)}, "uint8, not float32"),
        ({"images": np.zeros((8, 8, 3), np.int64)}, "uint8, not int64"),
        ({"images": "cat.png"}, "array of pixels, not str"),
        ({"images": [pictures(8, 8, 3), pictures(9, 8, 3)]}, "differ in size"),
        ({"images": pictures(2, 3, 8, 8)}, "channels first"),
        ({"images": pictures(8, 8, 4)}, "alpha"),
        ({"images": pictures(2, 8, 8, 4)}, "alpha"),
        ({"images": pictures(2, 8, 8, 7)}, "1 or 3 channels"),
        ({"images": pictures(8)}, "must have the shape"),
        ({"images": pictures(2, 0, 8, 3)}, "no pixels"),
        ({"name": "gausian_noise"}, "Did you mean 'gaussian_noise'"),
        ({"table": "cifar10"}, "Did you mean 'cifar'"),
        *[({"severity": severity}, "from 1 to 5") for severity in (0, 6, 2.0, True, "3")],
        *[({"seed": seed}, "seed must be a whole number") for seed in (-1, 0.5, None)],
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        corrupt(**{"images": pictures(8, 8, 3), "name": "fog", **arguments})


def test_a_negative_start_is_refused():
    with pytest.raises(InputError, match="start"):
        corrupt_severities(pictures(1, 8, 8, 3), "fog", start=-1)
