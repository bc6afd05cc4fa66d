import itertools

import keras
import numpy as np
import pytest
from absl import flags
from scipy import ndimage

from keras_vac._utils.files import replacing
from keras_vac.augment.crops import resized_crop, shifted
from keras_vac.cli import train
from keras_vac.cli.parsing import parse
from keras_vac.cli.shared_flags import chosen_settings
from keras_vac.data.split import Split
from keras_vac.images.framing import Framing
from keras_vac.training.batches import Batches
from keras_vac.training.choices import choices_for_new_run
from keras_vac.training.optimizers import LearningRate, TorchSGD
from keras_vac.training.recipes import RECIPES
from keras_vac.training.resolving import resolve_settings


@pytest.mark.parametrize(
    ("nesterov", "expected"), [(False, [0.75, 0.025]), (True, [0.525, -0.35975])]
)
def test_sgd_steps_as_pytorch_defines_them(nesterov, expected):
    """By hand, for w = 1, gradients 2 and 1, decay 0.5, momentum 0.9, and rates 0.1 and 0.2."""
    weight, seen = keras.Variable(1.0), []
    rates = keras.optimizers.schedules.PiecewiseConstantDecay([0], [0.1, 0.2])
    optimizer = TorchSGD(rates, momentum=0.9, nesterov=nesterov, decay=0.5)
    for gradient in (2.0, 1.0):
        optimizer.apply([keras.ops.array(gradient)], [weight])
        seen.append(float(weight))
    assert seen == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("recipe", "rates"),
    [
        ("cifar10", {0: 0.1, 49.9: 0.1, 50: 0.01, 99.9: 0.01, 100: 0.001, 199.9: 0.001}),
        ("imagenet100", {0: 0.1, 49.9: 0.1, 50: 0.01, 99.9: 0.01}),
        ("cars", {0: 0.01, 100: 0.005, 200: 0}),
    ],
)
def test_the_papers_rates_by_epoch(recipe, rates):
    schedule = LearningRate(resolve_settings({"recipe": recipe}, (224, 224)), steps_per_epoch=10)
    assert {epoch: float(schedule(round(10 * epoch))) for epoch in rates} == pytest.approx(
        rates, abs=1e-8
    )


def test_the_papers_recipes_have_the_published_segments():
    assert resolve_settings({"recipe": "cifar10"}, (32, 32)).schedule.segments == (
        (13, 2),
        (27, 1),
        (160, 0),
    )
    assert resolve_settings({"recipe": "imagenet100"}, (375, 500)).schedule.segments == (
        (1, 8),
        (3, 4),
        (5, 2),
        (11, 1),
        (80, 0),
    )


@pytest.mark.parametrize(
    ("choices", "pictures", "expected"),
    [
        ({}, (32, 32), ("quick", "quick_cnn", (32, 32), 2)),
        ({}, (24, 40), ("quick", "quick_cnn", (24, 40), 2)),
        ({"model": "vit_tiny"}, (32, 32), ("quick-vit", "vit_tiny", (32, 32), 2)),
        ({}, (3000, 4000), ("photos", "resnet18", (224, 224), 8)),
        ({}, (100, 100), ("photos", "resnet18", (96, 96), 4)),
        ({"image_size": 48}, (500, 400), ("quick", "quick_cnn", (48, 48), 2)),
        ({"recipe": "quick", "sigma_max": 1}, (500, 400), ("quick", "quick_cnn", (32, 32), 1)),
        (
            {"model": "timm/resnet50.a1_in1k"},
            (32, 32),
            ("finetune", "timm/resnet50.a1_in1k", (224, 224), 8),
        ),
    ],
)
def test_flags_over_recipe_over_image_size(choices, pictures, expected):
    settings = resolve_settings({"data": "d", **choices}, pictures)
    assert (settings.recipe, settings.model, settings.image_size, settings.sigma_max) == expected


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "harden"])
def test_a_recipe_passes_the_checks_that_flags_do(name):
    """So that naming it gives the run that typing out its flags would."""
    spelt = {
        key: ",".join(map(str, value)) if isinstance(value, tuple) else value
        for key, value in RECIPES[name].values().items()
    }
    typed = [f"--{key}" if value is True else f"--{key}={value}" for key, value in spelt.items()]
    train.define_flags(values := flags.FlagValues())
    parse(values, [*typed, f"--recipe={name}", "--data=d"])
    by_flags = resolve_settings(choices_for_new_run(chosen_settings(values)), (32, 32))
    assert by_flags == resolve_settings(
        {**RECIPES[name].values(), "data": "d", "recipe": name}, (32, 32)
    )


@pytest.mark.parametrize(("count", "workers"), [(40, 1), (33, 1), (35, 2), (37, 2), (3, 3)])
def test_workers_share_out_each_epoch_in_a_new_order(count, workers):
    split = Split.of(np.zeros((count, 8, 8, 3), np.uint8), np.zeros(count, int), None)
    settings = resolve_settings({"data": "d", "batch_size": 8}, (8, 8))
    shards = [Batches(split, 1, settings, worker, workers, workers) for worker in range(workers)]
    steps = shards[0].steps_per_epoch
    epochs = [
        [shard.indices(epoch * steps + step) for step in range(steps) for shard in shards]
        for epoch in (0, 1)
    ]
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(count))
        assert min(map(len, batches)) >= min(2, count // workers)
    assert np.concatenate(epochs[0]).tolist() != np.concatenate(epochs[1]).tolist()


@pytest.mark.parametrize(
    ("crop", "reach", "mode"),
    [("shift", 4, "constant"), ("nudge", 2, "mirror"), ("none", 0, "wrap")],
)
def test_a_crop_draws_every_move_within_its_reach(crop, reach, mode):
    random = np.random.default_rng(0)
    image = random.integers(256, size=(32, 36, 1), dtype=np.uint8)
    moves = itertools.product(range(-reach, reach + 1), repeat=2)
    expected = {ndimage.shift(image, (*move, 0), order=0, mode=mode).tobytes() for move in moves}
    assert {
        window.tobytes() for window in shifted(np.repeat(image[None], 1500, axis=0), crop, random)
    } == expected


def test_resized_crops_span_their_range_of_areas():
    image = np.dstack([*np.mgrid[:256, :256], np.zeros((256, 256))]).astype(np.uint8)
    random = np.random.default_rng(0)
    crops = [resized_crop(image, Framing((64, 64)), 0.25, random) for _ in range(300)]
    sides = np.array([(np.ptp(crop[..., 0]), np.ptp(crop[..., 1])) for crop in crops]) / 252
    assert 0.23 < sides.prod(1).min() < 0.28 and sides.prod(1).max() > 0.9
    assert np.abs(np.log(sides[:, 0] / sides[:, 1])).max() == pytest.approx(np.log(4 / 3), abs=0.03)


@pytest.mark.parametrize("inside", ["", "file"])
def test_a_failed_write_keeps_what_was_there(tmp_path, inside):
    def write(text, fail):
        with replacing(tmp_path / "target") as draft:
            (draft / inside).parent.mkdir(exist_ok=True)
            (draft / inside).write_text(text)
            if fail:
                raise OSError(28, "No space left on device")

    write("first", fail=False)
    with pytest.raises(OSError):
        write("half of the sec", fail=True)
    assert (tmp_path / "target" / inside).read_text() == "first"
    write("third", fail=False)
    assert (tmp_path / "target" / inside).read_text() == "third"
    assert [path.name for path in tmp_path.iterdir()] == ["target"]
