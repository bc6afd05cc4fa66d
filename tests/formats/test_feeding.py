"""How a model from elsewhere is fed is found from labelled pictures, or from its layers, or else asked."""

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from scipy import ndimage

import keras_vac as vac

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
# From 0-255, as each owner's program does it, and what results.json then says.
SCALINGS = {
    "0-255": (lambda x: x, [0, 255], None),
    "0-1": (lambda x: x / 255, [0, 1], None),
    "±1": (lambda x: x / 127.5 - 1, [-1, 1], None),
    "ImageNet": (lambda x: (x / 255 - MEAN) / DEVIATION, [0, 255], "densenet.preprocess_input"),
    "Caffe": (
        lambda x: x[..., ::-1] - np.float32([103.939, 116.779, 123.68]),
        [0, 255],
        "resnet.preprocess_input",
    ),
}
LEVELS = np.float32([[40] * 3, [100] * 3, [160] * 3, [220] * 3])


def nearest_level(scale):
    """It names the grey level that is nearest to a picture's mean, if that is scaled as it expects."""
    centres = scale(LEVELS)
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


@pytest.mark.parametrize("name", SCALINGS)
def test_labels_show_the_scaling_and_it_is_recorded(name):
    scale, value_range, preprocess = SCALINGS[name]
    entry = scored(nearest_level(scale), greys())
    assert entry["clean"]["error"] == 0
    assert (entry["input"]["value_range"], entry["input"]["preprocess"]) == (
        value_range,
        preprocess,
    )


def test_a_range_that_the_user_names_is_kept():
    model = vac.Classifier(nearest_level(SCALINGS["0-1"][0]), value_range=(0, 255))
    assert scored(model, greys())["clean"]["error"] == 75


@pytest.mark.parametrize(("gain", "value_range"), [(10, [0, 1]), (0.05, [0, 255])])
def test_a_model_with_the_same_answers_either_way_is_fed_what_does_not_saturate_it(
    gain, value_range, pictures
):
    model = nearest_level(SCALINGS["0-1"][0])
    model.set_weights([gain * np.eye(4, 3).T[::-1], np.zeros(4)])
    assert scored(model, pictures(30, size=(8, 8)))["input"]["value_range"] == value_range


def test_a_model_that_looks_at_the_edges_is_given_squashed_pictures(
    colour_model, pictures, tmp_path, capsys
):
    for number, (edge, label) in enumerate(zip(*pictures(30), strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(np.hstack([edge, np.full_like(edge, 99), edge])).save(
            tmp_path / f"{label}/{number}.png"
        )
    entry = scored(colour_model(), tmp_path)
    assert (entry["clean"]["error"], entry["input"]["resize"]) == (0, "squash")
    assert "--resize=squash" in capsys.readouterr().err
    assert scored(vac.Classifier(colour_model(), resize="crop"), tmp_path)["clean"]["error"] > 60


def test_shuffled_labels_get_their_renumbering_and_a_bad_model_is_only_scored(
    colour_model, pictures
):
    images, labels = pictures(30)
    with pytest.raises(vac.InputError, match="become 2, 0, 1"):
        scored(colour_model(), (images, (labels + 1) % 3))
    assert (
        scored(vac.Classifier(colour_model(gain=-1), (0, 255)), (images, labels))["clean"]["error"]
        == 100
    )


def test_with_no_labels_and_nothing_to_go_by_it_asks(photos, tmp_path, refusal, command):
    nearest_level(SCALINGS["0-1"][0]).save(model := tmp_path / "model.keras")
    Image.fromarray(greys()[0][2]).save(picture := tmp_path / "third.png")
    assert "--value_range=0,1" in refusal("predict", model, picture)
    assert "--value_range=0,1" in refusal("export", model, f"--output={tmp_path / 'served'}")
    assert not (tmp_path / "served").exists()
    assert "third.png,2," in command("predict", model, picture, "--value_range=0,1")[1]


def test_an_export_takes_its_range_from_labelled_data(tmp_path):
    file = vac.export(nearest_level(SCALINGS["±1"][0]), tmp_path / "levels.onnx", data=greys())
    assert scored(file, greys())["clean"]["error"] == 0


def with_first_layers(*first):
    return keras.Sequential(
        [keras.Input((32, 32, 3)), *first, layers.GlobalAveragePooling2D(), layers.Dense(2)]
    )


def predicted_as_its_owner_would(model, scale, image, tmp_path, command):
    model.save(tmp_path / "model.keras")
    Image.fromarray(image).save(tmp_path / "picture.png")
    status, output, _ = command("predict", tmp_path / "model.keras", tmp_path / "picture.png")
    expected = keras.ops.softmax(model(scale(np.float32(image[None])))).numpy().max()
    return status == 0 and float(output.rpartition(",")[2]) == pytest.approx(expected, abs=2e-4)


@pytest.fixture(scope="module")
def scenes():
    """Smooth shapes at three scales, with the mean and the deviation of photographs."""
    random = np.random.default_rng(0)
    fields = [
        ndimage.gaussian_filter(random.normal(size=(64, 32, 32, 3)), (0, s, s, 2)) * s
        for s in (1.5, 4, 8)
    ]
    return np.clip(120 + 62 * sum(fields) / sum(fields).std(), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("name", SCALINGS)
def test_a_norms_stored_statistics_show_the_scaling(name, scenes, tmp_path, command):
    keras.utils.set_random_seed(0)
    scale = SCALINGS[name][0]
    model = with_first_layers(layers.Conv2D(16, 3), layers.BatchNormalization(momentum=0))
    model(scale(np.float32(scenes)), training=True)
    assert predicted_as_its_owner_would(model, scale, scenes[0], tmp_path, command)


@pytest.mark.parametrize(("name", "factor", "offset"), [("0-255", 1 / 255, 0), ("0-1", 2, -1)])
def test_a_rescaling_layer_shows_the_scaling(name, factor, offset, scenes, tmp_path, command):
    model = with_first_layers(
        layers.Resizing(16, 16), layers.Rescaling(factor, offset), layers.Conv2D(4, 3)
    )
    assert predicted_as_its_owner_would(model, SCALINGS[name][0], scenes[0], tmp_path, command)
