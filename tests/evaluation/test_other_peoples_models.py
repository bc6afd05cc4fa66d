import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_vac as vac


def clean(model, data, **options):
    return vac.evaluate({"m": model}, data, ["clean"], **options).to_dict()["models"]["m"]


def save_module(path, function, spec):
    module = tf.Module()
    module.classify = tf.function(function, input_signature=[spec], autograph=False)
    tf.saved_model.save(module, str(path))


def channel_means(images):
    return tf.reduce_mean(tf.cast(images, tf.float32), (1, 2))[:, ::-1] * 0.05


SAVERS = {
    "net.keras": lambda model, path: model.save(path),
    "exported": lambda model, path: model.export(path, verbose=False),
    "saved": lambda model, path: tf.saved_model.save(model, str(path)),
    "bytes_any_size": lambda _, path: save_module(
        path, channel_means, tf.TensorSpec((None, None, None, 3), tf.uint8)
    ),
    "batches_of_4": lambda _, path: save_module(path, channel_means, tf.TensorSpec((4, 16, 16, 3))),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.slow
def test_every_way_of_saving_scores_alike(name, colour_model, pictures, tmp_path):
    images, labels = pictures(10)
    labels[0] = 1
    SAVERS[name](colour_model(), tmp_path / name)
    scored = clean(tmp_path / name, (images, labels))
    expected = clean(colour_model(), (images, labels))
    assert scored["clean"]["error"] == 10
    assert scored["clean"]["calibration"]["ece"] == pytest.approx(
        expected["clean"]["calibration"]["ece"], abs=1e-3
    )
    assert scored["kind"] == ("keras" if name == "net.keras" else "saved_model")
    assert scored["device"] == ("GPU" if tf.config.list_physical_devices("GPU") else "CPU")


@pytest.mark.slow
def test_a_run_folder_stands_for_its_saved_model(trained_run, npz):
    scored = clean(trained_run, npz)
    assert (scored["kind"], scored["family"], scored["clean"]["error"]) == ("saved_model", "cnn", 0)
    assert scored["training"]["mix"][0] == {"2": 1}


def test_logits_probabilities_and_one_unit_agree(pictures):
    images, labels = pictures(12)
    data = images[labels < 2], labels[labels < 2]

    def margin(batch):
        return (batch[..., 1] - batch[..., 2]).mean((1, 2))[:, None] / 100

    def sigmoid(batch):
        return 1 / (1 + np.exp(-margin(batch)))

    heads = [
        ("logits", lambda batch: np.hstack([-margin(batch), margin(batch)]) / 2),
        ("logits", margin),
        ("sigmoid", sigmoid),
        ("sigmoid", lambda batch: sigmoid(batch)[:, 0]),
        ("probabilities", lambda batch: np.hstack([1 - sigmoid(batch), sigmoid(batch)])),
    ]
    confidence = 1 / (1 + np.exp(-np.abs(margin(data[0].astype(float)))))
    for kind, head in heads:
        scored = clean(head, data)
        assert (scored["outputs"], scored["clean"]["error"]) == (kind, 0)
        assert scored["clean"]["calibration"]["ece"] == pytest.approx(
            100 * (1 - confidence.mean()), abs=1e-3
        )


@pytest.mark.slow
def test_a_keras_application_with_its_preprocess_input(pictures, tmp_path, command):
    keras.utils.set_random_seed(0)
    network = keras.applications.MobileNet((32, 32, 3), alpha=0.25, weights=None, classes=3)
    preprocess = keras.applications.mobilenet.preprocess_input
    images, _ = pictures(12, size=(32, 32))
    # With untrained statistics, the output would not depend on the input.
    for layer in network.layers:
        layer.momentum = 0.0
    network(preprocess(images.astype("f4")), training=True)
    labels = network(preprocess(images.astype("f4"))).numpy().argmax(1)
    network.save(tmp_path / "net.keras")
    np.savez(tmp_path / "data.npz", x_test=images, y_test=labels)

    def scored(*flags):
        data = f"--data={tmp_path / 'data.npz'}", f"--output={tmp_path}", "--suites=clean"
        _, output, _ = command("evaluate", tmp_path / "net.keras", *data, *flags)
        model = json.loads((tmp_path / "results.json").read_text())["models"]["net"]
        return model["clean"]["error"], output

    error, output = scored("--preprocess=mobilenet")
    assert error == 0
    assert "mobilenet.preprocess_input" in output
    assert scored("--value_range=-1,1")[0] == 0
    assert scored()[0] == 0 < scored("--value_range=0,255")[0]


@pytest.mark.parametrize(("resize", "corner"), [("crop", 1.0), ("squash", 0.0)])
def test_crop_and_squash(resize, corner):
    images = np.zeros((2, 20, 60), np.uint8)
    seen = []
    images[:, :, 15:45] = 255

    def record(batch):
        seen.append(batch)
        return batch[:, 0, :2, 0]

    model = vac.Classifier(record, (0, 1), resize=resize, image_size=10)
    clean(model, (images, [0, 1]))
    assert seen[-1].shape == (2, 10, 10, 1)
    assert seen[-1][0, 0, [0, 5], 0].tolist() == pytest.approx([corner, 1])


def test_a_grey_model_with_no_channel_axis(pictures):
    model = keras.Sequential(
        [keras.Input((16, 16)), keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")]
    )
    # Only green's luma is above 115.
    model.set_weights([np.full((256, 1), 1 / 256), np.array([-115.0])])
    images, labels = pictures(9)
    assert clean(model, (images, labels == 1))["clean"]["error"] == 0


@pytest.mark.parametrize(
    "shaped",
    [
        lambda pairs: pairs,
        lambda pairs: pairs.shuffle(9).batch(4),
        lambda pairs: pairs.map(
            lambda x, y: (tf.cast(x, "float32") / 255, tf.one_hot(y, 3), 1.0)
        ).batch(4),
        lambda pairs: pairs.map(lambda x, y: {"image": x, "label": y}).filter(lambda _: True),
    ],
)
def test_a_tf_dataset(shaped, pictures):
    images, labels = pictures(10)
    labels[:2] = 2
    dataset = shaped(tf.data.Dataset.from_tensor_slices((images, labels)))
    scored = clean(channel_means, dataset)["clean"]
    expected = clean(channel_means, (images, labels))["clean"]
    assert (scored["error"], scored["images"]) == (20, 10)
    assert scored["calibration"]["ece"] == pytest.approx(expected["calibration"]["ece"], abs=1e-3)


def test_an_endless_dataset_is_refused(pictures):
    with pytest.raises(vac.InputError, match="without end"):
        clean(channel_means, tf.data.Dataset.from_tensor_slices(pictures(3)).repeat())


def test_files_that_could_run_code_are_not_opened(pictures, tmp_path):
    layers = [keras.Input((16, 16, 3)), keras.layers.Lambda(lambda images: images[:, 0, 0])]
    keras.Sequential(layers).save(tmp_path / "lambda.keras")
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04N.")
    zipfile.ZipFile(tmp_path / "empty.keras", "w").close()
    for name, message in [
        ("lambda.keras", "Lambda"),
        ("model.pkl", "not opened"),
        ("empty.keras", "cannot load"),
    ]:
        with pytest.raises(vac.InputError, match=message):
            clean(tmp_path / name, pictures(3))
