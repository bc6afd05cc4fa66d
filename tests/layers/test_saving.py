"""One model holds every layer with every argument off its default.

Its images are grey, and not square.
"""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_vac import layers, load_model

IMAGES = np.random.default_rng(0).normal(size=(3, 20, 28, 1)).astype("float32")
ARGUMENTS = {
    layers.Equalizer: {"value_range": [-3, 3]},
    layers.PatchEmbedding: {
        "width": 6,
        "patch_size": 2,
        "patch_norm": "dual",
        "class_token": False,
        "epsilon": 0.1,
    },
    layers.EncoderBlock: {"heads": 3, "mlp_width": 5, "dropout": 0.25, "epsilon": 0.2},
    layers.StandardisedConv2D: {
        "filters": 4,
        "kernel_size": [3, 3],
        "strides": [2, 2],
        "padding": "same",
    },
    layers.SwinBlock: {
        "heads": 2,
        "mlp_width": 7,
        "window_size": 3,
        "shifted": True,
        "dropout": 0.5,
        "epsilon": 0.3,
    },
    layers.PatchMerging: {"epsilon": 0.4},
    layers.Smoothing: {},
}
RELOAD = """
import json, sys
import keras, numpy as np
import keras_vac.layers
model = keras.saving.load_model(sys.argv[1] + "/model.keras", safe_mode=True)
outputs = keras.ops.convert_to_numpy(model(np.load(sys.argv[1] + "/images.npy"))).tolist()
configs = {layer.name: layer.get_config() for layer in model.layers}
print(json.dumps({"outputs": outputs, "configs": configs}))
"""


def every_layer(dtype="float32"):
    made = [
        kind(**arguments, name=kind.__name__, dtype=dtype) for kind, arguments in ARGUMENTS.items()
    ]
    up_to_tokens = made[:3]
    on_maps = made[3:]
    pool = keras.layers.GlobalAveragePooling2D(dtype="float32")
    to_map = keras.layers.Reshape((10, 14, 6), dtype=dtype)
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), *up_to_tokens, to_map, *on_maps, pool])
    random = np.random.default_rng(1)
    model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])
    return model


@pytest.fixture(scope="module")
def model():
    return every_layer()


@pytest.mark.slow
def test_a_fresh_process_reloads_every_argument(model, tmp_path):
    assert {kind.__name__ for kind in ARGUMENTS} == set(layers.__all__)
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "images.npy", IMAGES)
    printed = subprocess.run(
        [sys.executable, "-c", RELOAD, tmp_path], capture_output=True, text=True, check=True
    )
    reloaded = json.loads(printed.stdout)
    np.testing.assert_allclose(reloaded["outputs"], model(IMAGES), atol=1e-5)
    for kind, arguments in ARGUMENTS.items():
        assert reloaded["configs"][kind.__name__].items() >= arguments.items()


def test_a_file_of_the_first_release_gives_what_it_gave():
    stored = Path(__file__).parent / "stored"
    with np.load(stored / "0.1.npz") as recorded:
        outputs = load_model(stored / "0.1.keras")(recorded["images"])
        np.testing.assert_allclose(outputs, recorded["outputs"], atol=1e-4)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="exports with TensorFlow")
@pytest.mark.slow
def test_the_saved_model_takes_any_batch_size(model, tmp_path):
    import tensorflow as tf

    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    for count in (1, 3):
        np.testing.assert_allclose(served.serve(IMAGES[:count]), model(IMAGES)[:count], atol=1e-5)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.slow
def test_mixed_precision_stays_near_float32(model, policy):
    mixed = every_layer(policy)
    assert mixed.get_layer("SwinBlock").qkv.compute_dtype == policy.removeprefix("mixed_")
    assert {weight.dtype for weight in mixed.weights} == {"float32"}
    np.testing.assert_allclose(mixed(IMAGES), model(IMAGES), atol=0.1)


@pytest.mark.slow
def test_a_training_step_reaches_every_weight_under_mixed_precision():
    mixed = every_layer("mixed_bfloat16")
    before = [weight.numpy() for weight in mixed.trainable_weights]
    mixed.compile(keras.optimizers.SGD(1.0), "mse", jit_compile=False)
    mixed.train_on_batch(IMAGES, np.ones((3, 8)))
    for old, weight in zip(before, mixed.trainable_weights, strict=True):
        assert np.isfinite(weight.numpy()).all(), weight.path
        assert not np.array_equal(old, weight.numpy()), weight.path
