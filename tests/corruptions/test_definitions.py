"""Each corruption against its definition, written out slowly with SciPy, Pillow and plain loops."""

import colorsys
import io
import math
from importlib.resources import files

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

from keras_vac import corrupt
from keras_vac.corruptions import jpeg_round_trip
from keras_vac.corruptions.draws import Draws, below
from keras_vac.corruptions.filters import streak

HEIGHT, WIDTH = 27, 38


@pytest.fixture
def image():
    """A smooth, colourful picture that is not square."""
    coarse = np.random.default_rng(0).integers(0, 256, (7, 9, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))


def first_draws(name):
    return Draws(seed=0, name=name, numbers=[0])


def assert_truncates_to(actual, expected, share_off=0.0):
    difference = np.abs(actual.astype(int) - np.clip(expected, 0, 255).astype(int))
    assert (difference > 1).mean() <= share_off
    assert difference.mean() < 0.35  # Rounding instead of truncating would give 0.5.


def smooth(values, sigma, **options):
    sigmas = (sigma, sigma, 0)[: values.ndim]
    return ndimage.gaussian_filter(values.astype(float), sigmas, **{"mode": "nearest", **options})


def slow_zoom(values, factor):
    sides = values.shape[:2]
    cropped = [math.ceil(side / factor) for side in sides]
    enlarged = [math.floor(side * factor + 0.5) for side in cropped]

    def centre(array, height, width):
        top, left = (array.shape[0] - height) // 2, (array.shape[1] - width) // 2
        return array[top : top + height, left : left + width]

    factors = (*np.divide(enlarged, cropped), 1)
    return centre(
        ndimage.zoom(centre(values, *cropped).astype(float), factors, order=1, mode="nearest"),
        *sides,
    )


def slow_streak(values, radius, sigma, degrees):
    weights = np.exp(-(np.arange(2 * radius + 1) ** 2) / (2 * sigma**2))
    total = np.zeros(values.shape)
    for tap, weight in enumerate(weights / weights.sum()):
        down, right = (
            math.ceil(tap * part(math.radians(degrees)) - 0.5) for part in (math.sin, math.cos)
        )
        total += weight * ndimage.shift(values, (-down, -right, 0), order=0, mode="nearest")
    return total


def flat(level, name, severity, table):
    return corrupt(np.full((250, 250, 3), level, np.uint8), name, severity, table=table)


@pytest.mark.parametrize(
    ("name", "deviation"), [("gaussian_noise", 0.1 * 255), ("speckle_noise", 0.2 * 120)]
)
def test_normal_noise_has_its_distribution_in_each_channel_alone(name, deviation):
    noisy = flat(120, name, 5, "cifar")
    levels = np.arange(255)
    observed = np.bincount(noisy.ravel(), minlength=256).cumsum()[:255] / noisy.size
    np.testing.assert_allclose(observed, stats.norm.cdf(levels + 1, 120, deviation), atol=0.004)
    assert abs(np.corrcoef(noisy[..., 0].ravel(), noisy[..., 1].ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("level", [0, 9, 128, 255])
@pytest.mark.parametrize(
    ("table", "severity", "photons"), [("cifar", 1, 500), ("imagenet", 3, 12), ("imagenet", 5, 3)]
)
def test_shot_noise_is_poisson(level, table, severity, photons):
    noisy = flat(level, "shot_noise", severity, table)
    counts = np.arange(2 * photons + 50)
    expected = np.bincount(
        np.minimum(counts * 255 // photons, 255), stats.poisson.pmf(counts, level / 255 * photons)
    )
    observed = np.bincount(noisy.ravel(), minlength=256) / noisy.size
    np.testing.assert_allclose(observed.cumsum(), expected.cumsum(), atol=0.004)


def test_impulse_noise_is_half_black_and_half_white():
    levels, counts = np.unique(flat(90, "impulse_noise", 5, "imagenet"), return_counts=True)
    assert levels.tolist() == [0, 90, 255]
    np.testing.assert_allclose(counts / counts.sum(), [0.135, 0.73, 0.135], atol=0.004)


@pytest.mark.parametrize(
    ("table", "severity", "sigma"), [("cifar", 2, 0.6), ("imagenet", 2, 2), ("imagenet", 5, 6)]
)
def test_gaussian_blur(image, table, severity, sigma):
    assert_truncates_to(
        corrupt(image, "gaussian_blur", severity, table=table), smooth(image, sigma)
    )


@pytest.mark.parametrize(
    ("table", "severity", "radius", "sigma"),
    [
        ("cifar", 3, 0.5, 0.6),
        ("cifar", 5, 1.5, 0.1),
        ("imagenet", 4, 8, 0.5),
        ("imagenet", 5, 10, 0.5),
    ],
)
def test_defocus_blur(image, table, severity, radius, sigma):
    offsets = np.arange(-max(8, radius), max(8, radius) + 1)
    disc = np.hypot(*np.meshgrid(offsets, offsets)) <= radius
    kernel = smooth(disc / disc.sum(), sigma, mode="mirror", radius=2 if radius > 8 else 1)
    expected = ndimage.correlate(image.astype(float), kernel[..., None], mode="mirror")
    assert_truncates_to(corrupt(image, "defocus_blur", severity, table=table), expected)


@pytest.mark.parametrize(
    ("table", "severity", "sigma", "reach", "passes"),
    [("cifar", 5, 0.4, 1, 2), ("imagenet", 3, 1, 2, 3), ("imagenet", 5, 1.5, 4, 2)],
)
def test_glass_blur_copies_pixels_one_by_one(image, table, severity, sigma, reach, passes):
    pixels = smooth(image, sigma).astype(np.uint8)
    for number in range(passes):
        down, right = (
            below(first_draws("glass_blur").bits(f"pass {number}", 2, HEIGHT, WIDTH)[0], 2 * reach)
            - reach
        )
        assert (down.min(), down.max()) == (-reach, reach - 1)
        for y in range(HEIGHT - reach, reach, -1):
            for x in range(WIDTH - reach, reach, -1):
                pixels[y, x] = pixels[y + down[y, x], x + right[y, x]]
    assert_truncates_to(corrupt(image, "glass_blur", severity, table=table), smooth(pixels, sigma))


@pytest.mark.parametrize(
    ("degrees", "trail"), [(0, np.s_[5, :6]), (90, np.s_[:6, 5]), (-90, np.s_[5:, 5])]
)
def test_a_streak_reads_along_its_angle_so_a_dot_trails_the_other_way(degrees, trail):
    dot, lit = np.zeros((1, 11, 11, 1), np.uint8), np.zeros((11, 11), bool)
    dot[0, 5, 5], lit[trail] = 255, True
    np.testing.assert_array_equal(streak(dot, 6, 4, np.array([degrees]))[0, ..., 0] > 0, lit)


@pytest.mark.parametrize(("table", "radius", "sigma"), [("cifar", 9, 2.5), ("imagenet", 20, 15)])
def test_motion_blur(image, table, radius, sigma):
    degrees = 45 * first_draws("motion_blur").uniform("angle")[0]
    assert_truncates_to(
        corrupt(image, "motion_blur", 5, table=table), slow_streak(image, radius, sigma, degrees)
    )


@pytest.mark.parametrize(("table", "count", "step"), [("cifar", 26, 0.01), ("imagenet", 11, 0.03)])
def test_zoom_blur(image, table, count, step):
    expected = np.mean(
        [image, *(slow_zoom(image, 1 + number * step) for number in range(count))], axis=0
    )
    assert_truncates_to(corrupt(image, "zoom_blur", 5, table=table), expected)


def test_snow(image):
    draws = first_draws("snow")
    field = slow_zoom(0.25 + 0.3 * draws.normal("flakes", HEIGHT, WIDTH, 1)[0], 2.25)
    field = (255 * np.where(field < 0.6, 0, field).clip(0, 1)).astype(np.uint8)
    flakes = np.floor(slow_streak(field, 12, 6, -90 + 45 * draws.uniform("angle")[0]))
    luma = (image @ [0.299, 0.587, 0.114])[..., None]
    expected = (
        0.85 * image + 0.15 * np.maximum(image, 1.5 * luma + 127.5) + flakes + np.rot90(flakes, 2)
    )
    assert flakes.max() > 50
    assert_truncates_to(corrupt(image, "snow", 4), expected)


@pytest.mark.parametrize(
    ("table", "scale", "weights"), [("cifar", 5, (0.75, 0.45)), ("imagenet", 1, (0.6, 0.75))]
)
def test_frost_blends_in_a_crop_of_a_photograph(image, table, scale, weights):
    dark = image // 4  # So that nothing clips.
    added = (corrupt(dark, "frost", 5, table=table) + 0.5 - weights[0] * dark) / weights[1]
    errors = []
    for path in (files("keras_vac.corruptions") / "frost").iterdir():
        if path.name.startswith("frost"):
            # Shrinking to a fifth without antialiasing keeps the middle pixel of every five.
            photograph = np.asarray(Image.open(path).convert("RGB"))[
                scale // 2 :: scale, scale // 2 :: scale
            ]
            scores = cv2.matchTemplate(photograph.astype("f4"), added.astype("f4"), cv2.TM_SQDIFF)
            top, left = np.unravel_index(scores.argmin(), scores.shape)
            errors.append(np.abs(photograph[top : top + HEIGHT, left : left + WIDTH] - added).max())
    assert len(errors) == 5
    assert min(errors) < 1.2


def test_frost_covers_an_image_larger_than_its_photographs():
    frosted = corrupt(np.zeros((6, 150, 260, 3), np.uint8), "frost", 5, table="cifar")
    assert frosted[:, -10:, -10:].mean(axis=(1, 2, 3)).min() > 5


def test_fog_is_a_diamond_square_map(image):
    side, roughness = 64, 100.0
    noise, heights = first_draws("fog").uniform("clouds", side, side)[0], np.zeros((side, side))
    for half in (32, 16, 8, 4, 2, 1):
        diagonal = [(-half, -half), (-half, half), (half, -half), (half, half)]
        straight = [(-half, 0), (half, 0), (0, -half), (0, half)]
        for (top, left), neighbours in [
            ((half, half), diagonal),
            ((0, half), straight),
            ((half, 0), straight),
        ]:
            for y in range(top, side, 2 * half):
                for x in range(left, side, 2 * half):
                    mean = (
                        sum(
                            heights[(y + down) % side, (x + right) % side]
                            for down, right in neighbours
                        )
                        / 4
                    )
                    heights[y, x] = mean + roughness**2 * float(noise[y, x])
        roughness /= 1.75
    clouds = ((heights - heights.min()) / np.ptp(heights))[:HEIGHT, :WIDTH, None]
    dim = image // 2
    brightest = dim.max() / 255
    assert_truncates_to(
        corrupt(dim, "fog", 5), (dim + 255 * 1.5 * clouds) * brightest / (brightest + 1.5)
    )


@pytest.mark.parametrize(
    ("name", "severity", "change"),
    [
        ("brightness", 5, lambda h, s, v: (h, s, min(v + 0.3, 1))),
        ("saturate", 1, lambda h, s, v: (h, 0.3 * s, v)),
        ("saturate", 5, lambda h, s, v: (h, min(2.5 * s + 0.2, 1), v)),
    ],
)
def test_changes_in_hsv(image, name, severity, change):
    image[0, :3] = [[0] * 3, [128] * 3, [255] * 3]  # Greys have no hue of their own.
    expected = np.apply_along_axis(
        lambda rgb: colorsys.hsv_to_rgb(*change(*colorsys.rgb_to_hsv(*rgb))), 2, image / 255
    )
    assert_truncates_to(corrupt(image, name, severity), 255 * expected)


def test_contrast_pivots_on_each_channel_of_each_image(image):
    images = np.stack([image, image // np.array([1, 2, 5], np.uint8)])
    means = images.mean(axis=(1, 2), keepdims=True)
    assert_truncates_to(corrupt(images, "contrast", 4), (images - means) * 0.3 + means)


@pytest.mark.parametrize(
    ("table", "severity", "strength"),
    [
        ("cifar", 1, (0, 0, 32 * 0.08)),
        ("cifar", 2, (32 * 0.05, 32 * 0.2, 32 * 0.07)),
        ("imagenet", 2, (244 * 2, 244 * 0.08, 244 * 0.2)),
        ("imagenet", 5, (244 * 0.12, 244 * 0.01, 244 * 0.02)),
    ],
)
def test_elastic_transform_carries_three_points_forward_then_follows_a_field(
    image, table, severity, strength
):
    gain, sigma, jitter = strength
    draws = first_draws("elastic_transform")
    # x and y: the centre (19, 13), give or take 27 // 3.
    anchors = np.array([[28, 22], [28, 4], [10, 4]])
    moved = anchors + jitter * draws.uniform("anchors", 3, 2)[0]
    backward = np.linalg.solve(np.c_[moved, np.ones(3)], anchors)
    places = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)))

    def resample(values, sources, mode):
        rows_and_columns = [sources[..., 1], sources[..., 0]]
        return np.dstack(
            [
                ndimage.map_coordinates(plane.T, rows_and_columns, order=1, mode=mode)
                for plane in values.T
            ]
        )

    warped = resample(image.astype(float), places @ backward[:2] + backward[2], "mirror")
    field = gain * smooth(
        draws.uniform("field", HEIGHT, WIDTH, 2)[0], sigma, mode="reflect", truncate=3
    )
    actual = corrupt(image, "elastic_transform", severity, table=table)
    # Older OpenCVs place their samples to a 32nd of a pixel.
    assert np.abs(actual + 0.5 - resample(warped, places + field, "reflect")).mean() < 1


@pytest.mark.parametrize("size", [(32, 32), (27, 38), (224, 224), (61, 15)])
@pytest.mark.parametrize(
    ("table", "scales"),
    [("cifar", (0.95, 0.9, 0.85, 0.75, 0.65)), ("imagenet", (0.6, 0.5, 0.4, 0.3, 0.25))],
)
def test_pixelate_is_pillows_bit_for_bit(size, table, scales):
    images = np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)
    for severity, scale in enumerate(scales, 1):
        small, box = (int(size[1] * scale), int(size[0] * scale)), Image.Resampling.BOX
        # Across first, as in the benchmark: left to itself, a recent Pillow starts downwards on a
        # tall image.
        narrow = [Image.fromarray(image).resize((small[0], size[0]), box) for image in images]
        expected = [image.resize(small, box).resize(size[::-1], box) for image in narrow]
        np.testing.assert_array_equal(
            corrupt(images, "pixelate", severity, table=table), np.stack(expected)
        )


def pillow_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize(
    ("table", "severity", "quality"), [("cifar", 1, 80), ("cifar", 5, 40), ("imagenet", 5, 7)]
)
def test_jpeg_compression_is_pillows_bit_for_bit(image, table, severity, quality):
    actual = corrupt(image, "jpeg_compression", severity, table=table)
    np.testing.assert_array_equal(actual, pillow_jpeg(image, quality))


def test_jpeg_round_trip_in_colour_and_grey(image):
    np.testing.assert_array_equal(jpeg_round_trip(image[None], 85)[0], pillow_jpeg(image, 85))
    np.testing.assert_array_equal(
        jpeg_round_trip(image[None, ..., :1], 85)[0, ..., 0], pillow_jpeg(image[..., 0], 85)
    )


def test_mud(image):
    liquid = smooth(0.67 + 0.4 * first_draws("spatter").normal("liquid", HEIGHT, WIDTH, 1)[0], 1)
    cover = smooth(liquid > 0.65, 1.5)
    cover[cover < 0.8] = 0
    assert 0.05 < cover.mean() < 0.5
    assert_truncates_to(
        corrupt(image, "spatter", 5, table="imagenet"), image * (1 - cover) + cover * (63, 42, 20)
    )


def test_water_wraps_round_where_it_is_deepest():
    side = 200
    liquid = smooth(0.65 + 0.3 * first_draws("spatter").normal("liquid", side, side)[0], 1)
    depth = (np.floor(255 * np.where(liquid < 0.69, 0, liquid)) % 256).astype(np.uint8)
    distance = np.minimum(
        cv2.distanceTransform(255 - cv2.Canny(depth, 50, 150), cv2.DIST_L2, 5), 20
    )
    relief = cv2.equalizeHist(cv2.blur(distance, (3, 3)).astype(np.uint8)).astype(float)
    embossed = ndimage.correlate(relief, [[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], mode="mirror").clip(
        0, 255
    )
    shine = depth * ndimage.uniform_filter(embossed, 3, mode="mirror").round()

    wet = corrupt(np.zeros((side, side, 3), np.uint8), "spatter", 3, table="cifar")
    assert_truncates_to(
        wet, 0.5 * (shine / shine.max())[..., None] * (175, 238, 238), share_off=0.002
    )
    assert wet[liquid > 1.01].max() < 20
