"""How a model from elsewhere is fed is found from labels, or from its layers, or else asked."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from scipy import ndimage, special

import keras_vac as vac

MEAN = np.float32([0.485, 0.456, 0.406])
DEVIATION = np.float32([0.229, 0.224, 0.225])
CAFFE_MEAN = np.float32([103.939, 116.779, 123.68])
LEVELS = np.float32([[40] * 3, [100] * 3, [160] * 3, [220] * 3])


class Scaling(NamedTuple):
    """`scale` is what an owner's program does to 0-255. The rest is what results.json then says."""

    scale: Callable[[np.ndarray], np.ndarray]
    value_range: list[int]
    preprocess: str | None = None


SCALINGS = {
    "0-255": Scaling(lambda x: x, [0, 255]),
    "0-1": Scaling(lambda x: x / 255, [0, 1]),
    "±1": Scaling(lambda x: x / 127.5 - 1, [-1, 1]),
    "ImageNet": Scaling(
        lambda x: (x / 255 - MEAN) / DEVIATION, [0, 255], "densenet.preprocess_input"
    ),
    "Caffe": Scaling(lambda x: x[..., ::-1] - CAFFE_MEAN, [0, 255], "resnet.preprocess_input"),
}


def nearest_level(scaling):
    """A model that names the grey level nearest to a picture's mean, if that has this scaling."""
    centres = SCALINGS[scaling].scale(LEVELS)
    sharpness = 4 / np.sum((centres[1] - centres[0]) ** 2)
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), layers.GlobalAveragePooling2D(), layers.Dense(4, "softmax")]
    )
    model.set_weights([2 * sharpness * centres.T, -sharpness * (centres**2).sum(axis=1)])
    return model


def greys(count=48):
    labels = np.arange(count) % 4
    noise = np.random.default_rng(0).integers(-9, 10, (count, 8, 8, 3))
    return (LEVELS[labels, None, None] + noise).astype(np.uint8), labels


def scored(model, data):
    (entry,) = vac.evaluate(model, data, ["clean"]).to_dict()["models"].values()
    return entry


def error_of(model, data):
    return scored(model, data)["clean"]["error"]


@pytest.mark.parametrize("name", SCALINGS)
@pytest.mark.slow
def test_labels_show_the_scaling_and_it_is_recorded(name):
    entry = scored(nearest_level(name), greys())
    assert entry["clean"]["error"] == 0
    assert entry["input"]["value_range"] == SCALINGS[name].value_range
    assert entry["input"]["preprocess"] == SCALINGS[name].preprocess


def test_a_range_that_the_user_names_is_kept():
    model = vac.Classifier(nearest_level("0-1"), value_range=(0, 255))
    assert error_of(model, greys()) == 75


@pytest.mark.parametrize(("gain", "value_range"), [(10, [0, 1]), (0.05, [0, 255])])
def test_a_model_with_the_same_answers_either_way_is_fed_what_does_not_saturate_it(
    gain, value_range, pictures
):
    model = nearest_level("0-1")
    model.set_weights([gain * np.eye(4, 3).T[::-1], np.zeros(4)])
    entry = scored(model, pictures(30, size=(8, 8)))
    assert entry["input"]["value_range"] == value_range


def with_grey_centres(images):
    """Three times as wide, so that a central crop shows nothing of them."""
    return np.concatenate([images, np.full_like(images, 99), images], axis=2)


@pytest.mark.slow
def test_a_model_that_looks_at_the_edges_is_given_squashed_pictures(
    colour_model, pictures, tmp_path, capsys
):
    images, labels = pictures(30)
    for number, image in enumerate(with_grey_centres(images)):
        folder = tmp_path / str(labels[number])
        folder.mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    entry = scored(colour_model(), tmp_path)
    assert entry["clean"]["error"] == 0
    assert entry["input"]["resize"] == "squash"
    assert "--resize=squash" in capsys.readouterr().err
    assert error_of(vac.Classifier(colour_model(), resize="crop"), tmp_path) > 60


def test_resizings_are_compared_on_the_larger_sample_of_a_close_call(pictures, capsys):
    # No range suits it better than another.
    norm = layers.LayerNormalization(epsilon=1e-9)
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), layers.GlobalAveragePooling2D(), norm, layers.Dense(3)]
    )
    model.layers[-1].set_weights([2 * np.eye(3)[::-1], np.zeros(3)])
    images, labels = pictures(300, size=(8, 8))
    entry = scored(model, (with_grey_centres(images), labels))
    assert entry["clean"]["error"] == 0
    assert entry["input"]["resize"] == "squash"
    assert "0% of 300 pictures wrong" in capsys.readouterr().err


def test_shuffled_labels_get_their_renumbering_and_a_bad_model_is_only_scored(
    colour_model, pictures
):
    images, labels = pictures(30)
    with pytest.raises(vac.InputError, match="become 2, 0, 1"):
        scored(colour_model(), (images, (labels + 1) % 3))
    always_wrong = vac.Classifier(colour_model(gain=-1), (0, 255))
    assert error_of(always_wrong, (images, labels)) == 100


def test_with_no_labels_and_nothing_to_go_by_it_asks(tmp_path, refusal, command):
    model = tmp_path / "model.keras"
    nearest_level("0-1").save(model)
    picture = tmp_path / "third.png"
    images, _ = greys()
    Image.fromarray(images[2]).save(picture)

    assert "--value_range=0,1" in refusal("predict", model, picture)
    assert "--value_range=0,1" in refusal("export", model, f"--output={tmp_path / 'served'}")
    assert not (tmp_path / "served").exists()
    _, output, _ = command("predict", model, picture, "--value_range=0,1")
    assert "third.png,2," in output


@pytest.mark.slow
def test_an_export_takes_its_range_from_labelled_data(tmp_path):
    file = vac.export(nearest_level("±1"), tmp_path / "levels.onnx", data=greys())
    assert error_of(file, greys()) == 0


def with_first_layers(*first):
    return keras.Sequential(
        [keras.Input((32, 32, 3)), *first, layers.GlobalAveragePooling2D(), layers.Dense(2)]
    )


def assert_predicts_as_its_owner_would(model, scaling, image, tmp_path, command):
    model.save(tmp_path / "model.keras")
    Image.fromarray(image).save(tmp_path / "picture.png")
    status, output, _ = command("predict", tmp_path / "model.keras", tmp_path / "picture.png")
    assert status == 0

    inputs = SCALINGS[scaling].scale(np.float32(image[None]))
    expected = special.softmax(model(inputs).numpy()).max()
    confidence = float(output.rpartition(",")[2])
    assert confidence == pytest.approx(expected, abs=2e-4)


@pytest.fixture(scope="module")
def scenes():
    """Smooth shapes at three scales, with the mean and the deviation of photographs."""
    random = np.random.default_rng(0)
    shapes = 0
    for sigma in (1.5, 4, 8):
        noise = random.normal(size=(64, 32, 32, 3))
        shapes += sigma * ndimage.gaussian_filter(noise, (0, sigma, sigma, 2))
    return np.clip(120 + 62 * shapes / shapes.std(), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("name", SCALINGS)
@pytest.mark.slow
def test_a_norms_stored_statistics_show_the_scaling(name, scenes, tmp_path, command):
    keras.utils.set_random_seed(0)
    model = with_first_layers(layers.Conv2D(16, 3), layers.BatchNormalization(momentum=0))
    model(SCALINGS[name].scale(np.float32(scenes)), training=True)
    assert_predicts_as_its_owner_would(model, name, scenes[0], tmp_path, command)


@pytest.mark.parametrize(("name", "factor", "offset"), [("0-255", 1 / 255, 0), ("0-1", 2, -1)])
def test_a_rescaling_layer_shows_the_scaling(name, factor, offset, scenes, tmp_path, command):
    keras.utils.set_random_seed(0)
    model = with_first_layers(
        layers.Resizing(16, 16), layers.Rescaling(factor, offset), layers.Conv2D(4, 3)
    )
    assert_predicts_as_its_owner_would(model, name, scenes[0], tmp_path, command)


def test_swapped_colours_do_not_pass_for_swapped_classes(pictures):
    """In Caffe's BGR this sure model would be right too, if its outputs were reordered."""
    stages = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((16, 16, 3)), *stages])
    model.set_weights([0.3 * np.eye(3)[::-1], np.zeros(3)])
    images, labels = pictures(60)
    faint = (0.45 * images + 60).astype(np.uint8)
    scored = vac.evaluate({"m": model}, (faint, labels), "clean").to_dict()["models"]["m"]
    assert scored["clean"]["error"] == 0
    assert scored["input"]["preprocess"] is None
