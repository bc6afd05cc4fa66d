import sys
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats

import keras_vac as vac
from keras_vac.augment import AutoAugment, ColorJitter, CutMix, MixUp, RandAugment
from keras_vac.augment.operations import OPERATIONS
from keras_vac.augment.policies import POLICIES

PIXELS = np.random.default_rng(0).integers(30, 220, (32, 40, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


def moved(down, right):
    """Read each pixel from `down(column)` rows lower and `right(row)` to the right, or black."""
    rows, columns = np.mgrid[:32, :40]
    rows, columns = (
        np.floor(place + 0.5 + shift + 1e-9).astype(int)
        for place, shift in [(rows, down(columns)), (columns, right(rows))]
    )
    inside = (rows >= 0) & (rows < 32) & (columns >= 0) & (columns < 40)
    return PIXELS[rows.clip(0, 31), columns.clip(0, 39)] * inside[..., None]


def outcomes_at_magnitude_9():
    """What each operation may give, by Pillow or by index, at torchvision's 9 of 30."""

    def both(make):
        return [np.asarray(make(sign)) for sign in (1, -1)]

    enhancers = (
        ImageEnhance.Brightness,
        ImageEnhance.Color,
        ImageEnhance.Contrast,
        ImageEnhance.Sharpness,
    )
    return {
        "identity": [PIXELS],
        "shear_x": both(lambda sign: moved(lambda _: 0, lambda rows: sign * 0.09 * (rows + 0.5))),
        "shear_y": both(
            lambda sign: moved(lambda columns: sign * 0.09 * (columns + 0.5), lambda _: 0)
        ),
        "translate_x": both(lambda sign: moved(lambda _: 0, lambda _: sign * 5)),
        "translate_y": both(lambda sign: moved(lambda _: sign * 4, lambda _: 0)),
        "rotate": both(lambda sign: PICTURE.rotate(9 * sign)),
        **{
            kind.__name__: both(lambda sign, kind=kind: kind(PICTURE).enhance(1 + 0.27 * sign))
            for kind in enhancers
        },
        "posterize": [PIXELS & 0b11111110],
        "solarize": [np.where(PIXELS >= 178.5, 255 - PIXELS, PIXELS)],
        "autocontrast": [np.asarray(ImageOps.autocontrast(PICTURE))],
        "equalize": [np.asarray(ImageOps.equalize(PICTURE))],
    }


def copies(count):
    return np.repeat(PIXELS[None], count, axis=0)


def test_randaugment_gives_each_image_one_of_the_14_operations_evenly_in_either_direction():
    known = {
        image.tobytes(): (name, side)
        for name, images in outcomes_at_magnitude_9().items()
        for side, image in enumerate(images)
    }
    images, _ = RandAugment(operations=1)(copies(1400), None, np.random.default_rng(0))
    drawn = [known[image.tobytes()] for image in images]
    assert set(drawn) == set(known.values())
    assert stats.chisquare(list(Counter(name for name, _ in drawn).values())).pvalue > 0.001


@pytest.mark.parametrize("channels", [1, 3])
def test_the_tone_curves_are_pillows_at_every_range_of_levels(channels):
    random = np.random.default_rng(0)
    for _ in range(200):
        darkest, bits, threshold = (
            int(random.integers(*limits)) for limits in [(256,), (4, 9), (256,)]
        )
        lightest = min(darkest + random.choice([0, 1, 5, 60, 255]), 255)
        image = random.integers(
            darkest, lightest + 1, (*random.integers(2, 50, 2), channels), np.uint8
        )
        picture = Image.fromarray(image.squeeze())
        for name, strength, expected in [
            ("autocontrast", 0, ImageOps.autocontrast(picture)),
            ("equalize", 0, ImageOps.equalize(picture)),
            ("invert", 0, ImageOps.invert(picture)),
            ("posterize", (8 - bits) / 4, ImageOps.posterize(picture, bits)),
            ("solarize", threshold / 255 - 1, ImageOps.solarize(picture, threshold)),
        ]:
            np.testing.assert_array_equal(
                OPERATIONS[name](image, strength), np.atleast_3d(expected), name, strict=True
            )


def test_randaugment_chains_two_by_default():
    images, _ = RandAugment()(copies(400), None, np.random.default_rng(0))
    assert len({image.tobytes() for image in images}) > 150


@pytest.mark.parametrize("policy", POLICIES)
def test_autoaugment_leaves_alone_as_many_images_as_its_policy_says(policy):
    pairs = POLICIES[policy]
    assert len(pairs) == 25

    def idle(name, chance, magnitude):
        ignores_magnitude = name in ("invert", "equalize", "autocontrast")
        return 1 if not ignores_magnitude and magnitude <= (name == "posterize") else 1 - chance

    images, _ = AutoAugment(policy)(copies(2000), None, np.random.default_rng(0))
    unchanged = int((images == PIXELS).all((1, 2, 3)).sum())
    assert (
        stats.binomtest(unchanged, 2000, np.mean([idle(*a) * idle(*b) for a, b in pairs])).pvalue
        > 0.001
    )


def test_autoaugment_has_the_published_first_pairs_and_picks_by_size():
    assert POLICIES["cifar10"][1] == (("rotate", 0.7, 2), ("translate_x", 0.3, 9))
    assert POLICIES["imagenet"][0] == (("posterize", 0.4, 8), ("rotate", 0.6, 9))
    for batch, policy in [
        (copies(9), "cifar10"),
        (copies(9).repeat(3, 1).repeat(3, 2), "imagenet"),
    ]:
        by_size, named = (
            AutoAugment(name)(batch, None, np.random.default_rng(0))[0] for name in (None, policy)
        )
        np.testing.assert_array_equal(by_size, named)
        (other,) = set(POLICIES) - {policy}
        by_other, _ = AutoAugment(other)(batch, None, np.random.default_rng(0))
        assert not np.array_equal(by_size, by_other)


def flat(count):
    """Image i is all i, and of class i."""
    return np.broadcast_to(
        np.arange(count, dtype=np.uint8)[:, None, None, None], (count, 12, 20, 1)
    ), np.arange(count)


def test_cutmix_weighs_labels_by_the_pasted_area():
    images, labels = CutMix(num_classes=200)(*flat(200), np.random.default_rng(0))
    np.testing.assert_allclose(
        labels, [np.bincount(image.ravel(), minlength=200) / 240 for image in images], atol=1e-6
    )
    for own, image in enumerate(images):
        rows, columns = np.nonzero(image[..., 0] != own)
        assert not len(rows) or len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
    assert len(set(labels.diagonal())) > 40


def test_mixup_blends_images_as_it_blends_labels_with_uniform_shares():
    images, labels = MixUp(num_classes=250)(*flat(250), np.random.default_rng(0))
    np.testing.assert_allclose(images[:, 3, 4, 0], labels @ np.arange(250), atol=1e-3)
    assert stats.kstest(labels.diagonal(), "uniform").pvalue > 0.001


def test_colour_jitter_scales_a_grey_by_a_uniform_factor():
    """Contrast and saturation leave a flat grey alone, so only the brightness shows."""
    greys = np.full((300, 4, 4, 3), 150, np.uint8)
    jittered, _ = ColorJitter(0.4)(greys, None, np.random.default_rng(0))
    factors = (jittered[:, 0, 0, 0] + 0.5) / 150
    assert stats.kstest(factors, stats.uniform(0.6, 0.8).cdf).pvalue > 0.001


def test_colour_jitter_also_scales_contrast_and_saturation():
    image = np.array([[[60, 60, 60], [120, 120, 120], [110, 80, 80]]], np.uint8)
    jittered, _ = ColorJitter(0.4)(np.stack([image] * 100), None, np.random.default_rng(0))
    dark, light, reddish = jittered[:, 0].astype(float).transpose(1, 2, 0)
    # Brightness alone would leave the first ratio as it is, and with contrast the second.
    contrasts = (light[0] - dark[0]) / (light[0] + dark[0])
    saturations = (reddish[0] - reddish[1]) / (light[0] - dark[0])
    assert contrasts.max() > 1.8 * contrasts.min()
    assert saturations.max() > 1.8 * saturations.min()


def test_floats_are_augmented_as_the_pixels_they_stand_for():
    expected, _ = ColorJitter()(copies(4), None, np.random.default_rng(0))
    scaled, _ = ColorJitter(value_range=(-1, 1))(
        copies(4) / 127.5 - 1, None, np.random.default_rng(0)
    )
    assert not np.array_equal(expected, copies(4))
    np.testing.assert_allclose(scaled, expected / 127.5 - 1, atol=1e-9)
    with pytest.raises(vac.InputError, match="value_range"):
        RandAugment()(copies(4) / 255, None, np.random.default_rng(0))


def batches(structure=lambda images, labels: (images, labels)):
    return tf.data.Dataset.from_tensor_slices(structure(copies(12), np.arange(12) % 3)).batch(4)


def test_apply_follows_its_seed_and_draws_anew_each_epoch():
    def epochs(seed):
        keras.utils.set_random_seed(0)
        dataset = RandAugment().apply(batches(lambda images, _: {"images": images}), seed)
        return [
            batch["images"].numpy().tobytes()
            for one in (dataset, dataset.repeat(2))
            for batch in one
        ]

    first = epochs(0)
    assert len(set(first)) == 9
    assert epochs(0) == first != epochs(1)


@pytest.mark.slow
def test_they_compose_with_the_curriculum_under_plain_fit(colour_model):
    curriculum, model = vac.BlurCurriculum(), colour_model((32, 40))
    dataset = curriculum.apply(batches())
    for augmentation in (AutoAugment(), CutMix(num_classes=3), MixUp()):
        dataset = augmentation.apply(dataset)
    assert len(dataset) == 3 and dataset.element_spec[1].shape.as_list() == [None, 3]
    model.compile("sgd", keras.losses.CategoricalCrossentropy(from_logits=True))
    history = model.fit(dataset, epochs=5, callbacks=[curriculum], verbose=0, shuffle=False).history
    assert (
        history["blur_sigma"][0] > 1 > history["blur_sigma"][-1]
        and np.isfinite(history["loss"]).all()
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MixUp().apply(batches()), "num_classes"),
        (lambda: MixUp(num_classes=3).apply(batches(lambda x, y: (x, y, y))), "Sample weights"),
        (lambda: RandAugment().apply(batches().unbatch()), "Batch before"),
        (lambda: RandAugment(magnitude=31), "from 0 to 30"),
        (lambda: AutoAugment("cifar"), "Did you mean 'cifar10'"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(vac.InputError, match=message):
        make()


def test_keras_cv_without_its_extra(npz, tmp_path, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_cv", None)
    assert "[keras-cv]" in refusal(
        "train", f"--data={npz}", f"--output={tmp_path / 'run'}", "--augment=keras_cv.AugMix"
    )
    assert not (tmp_path / "run").exists()


def test_arguments_that_would_spoil_a_batch_are_refused():
    images = np.full((2, 8, 8, 3), 100, np.float32)
    random = np.random.default_rng(0)
    with pytest.raises(vac.InputError, match="fractions in one column"):
        vac.augment.MixUp(num_classes=2)(images, np.array([[0.3], [1.0]]), random)
    with pytest.raises(vac.InputError, match="strength must be"):
        vac.augment.ColorJitter(-0.4)
    with pytest.raises(vac.InputError, match="value_range"):
        vac.augment.Damage(value_range=(1, 1))(images, None, random)
