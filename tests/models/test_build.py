import math
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy

from keras_vac import InputError, models
from keras_vac.layers import EncoderBlock
from keras_vac.models.inspection import family

IMAGENET_PARAMETERS = {
    "resnet18": 11_689_512,
    "resnet50": 25_557_032,
    "wide_resnet50_2": 68_883_240,
    "resnext50_32x4d": 25_028_904,
    "efficientnet_v2_l": 118_515_272,
    "mobilenet_v2": 3_504_872,
    "mobilenet_v3_small": 2_542_856,
    "mobilenet_v3_large": 5_483_032,
    "efficientnet_b0": 5_288_548,
    "convnext_tiny": 28_589_128,
    "vit_tiny": 5_717_416,
    "vit_small": 22_050_664,
    "vit_base": 86_567_656,
    "vit_large": 304_326_632,
    "deit_base": 86_567_656,
    "hybrid_vit_large": 328_994_856,
    "swin_tiny": 28_288_354,
    "swin_base": 87_768_224,
    "swin_large": 196_532_476,
}
CIFAR_PARAMETERS = {
    "all_conv": 1_409_674,
    "resnet56": 853_018,
    "preact_resnet18": 11_172_170,
    "quick_cnn": 292_954,
    "quick_vit": 141_898,
}


@pytest.fixture
def without_weights():
    with keras.StatelessScope(initialize_variables=False):
        yield
    # Or the next model to be built would allocate them all.
    keras.backend.clear_session(free_memory=False)


@pytest.fixture
def mixed_precision():
    keras.config.set_dtype_policy("mixed_bfloat16")
    yield
    keras.config.set_dtype_policy("float32")


def pixels(*shape):
    return np.random.default_rng(0).uniform(0, 255, shape).astype("float32")


@pytest.mark.parametrize("name", models.names())
@pytest.mark.slow
def test_parameter_count_is_the_published_one(name, without_weights):
    is_for_cifar = name in CIFAR_PARAMETERS
    size = 32 if is_for_cifar else 224
    classes = 10 if is_for_cifar else 1000
    model = models.build(name, image_size=size, num_classes=classes)
    count = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    assert count == (IMAGENET_PARAMETERS | CIFAR_PARAMETERS)[name]
    assert (model.name, model.output_shape) == (name, (None, classes))
    is_transformer = name.startswith(("swin", "deit")) or "vit" in name
    assert family(model) == ("transformer" if is_transformer else "cnn")
    assert not any(isinstance(layer, keras.layers.Lambda) for layer in model.layers)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("quick_cnn", (5, 9)),
        ("quick_cnn", (97, 70)),
        ("quick_vit", (8, 20)),
        ("vit_tiny", (16, 32)),
        ("swin_tiny", (36, 44)),
    ],
)
@pytest.mark.slow
def test_grey_oblong_images_give_float32_logits_under_mixed_precision(name, size, mixed_precision):
    model = models.build(name, image_size=size, num_classes=4, channels=1)
    logits = convert_to_numpy(model(pixels(2, *size, 1)))
    assert (logits.shape, logits.dtype) == ((2, 4), np.float32)
    assert np.isfinite(logits).all() and not np.array_equal(*logits)
    assert model.get_layer("pool").compute_dtype == "bfloat16"


@pytest.mark.parametrize("name", ["quick_cnn", "quick_vit"])
@pytest.mark.slow
def test_reloads_in_safe_mode(name, tmp_path):
    model = models.build(name, image_size=8, num_classes=3, mean=(0.1, 0.2, 0.3), std=0.4)
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    images = pixels(2, 8, 8, 3)
    np.testing.assert_array_equal(reloaded(images), model(images))
    normalised = reloaded.get_layer("normalise")(images)
    np.testing.assert_allclose(normalised, (images / 255 - (0.1, 0.2, 0.3)) / 0.4, atol=1e-5)


@pytest.mark.parametrize("patch_norm", ["none", "pre", "dual"])
@pytest.mark.parametrize(("gain", "offset"), [(0.2, 40), (3, -200)])
@pytest.mark.slow
def test_only_dual_ignores_a_gain_and_an_offset(patch_norm, gain, offset):
    model = models.build("quick_vit", image_size=(8, 12), num_classes=10, patch_norm=patch_norm)
    random = np.random.default_rng(0)
    model.set_weights(
        [random.normal(weight.name == "gamma", 0.2, weight.shape) for weight in model.weights]
    )
    images = 80 + pixels(4, 8, 12, 3) / 4
    before = convert_to_numpy(model(images))
    after = convert_to_numpy(model(gain * images + offset))
    change = np.abs(after - before).max() / before.std()
    if patch_norm == "dual":
        assert change < 0.001
    else:
        assert change > 0.1


def test_dual_makes_deit_normalise_its_channels_alike(without_weights):
    model = models.build("deit_base", image_size=16, num_classes=2, patch_norm="dual")
    normalise = model.get_layer("normalise")
    assert len(set(normalise.scale)) == len(set(normalise.offset)) == 1


def test_listing_and_checking_names_does_not_import_keras():
    code = (
        "import sys, keras_vac.models as m; "
        "assert 'quick_cnn' in m.names(); "
        "assert 'keras' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_family_looks_inside_nested_models_and_layers():
    class Wrapper(keras.Layer):
        def __init__(self, inner):
            super().__init__()
            self.parts = {"inner": [inner]}

    def holding(layer):
        return keras.Sequential([keras.layers.Dense(2), keras.Sequential([Wrapper(layer)])])

    assert family(holding(keras.layers.MultiHeadAttention(1, 2))) == "transformer"
    assert family(holding(EncoderBlock(1, 2))) == "transformer"
    assert family(holding(keras.layers.SeparableConv2D(1, 1))) == "cnn"
    assert family(holding(keras.layers.Dense(1))) is None


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("quik_cnn", {}, "Did you mean 'quick_cnn'"),
        ("quick_cnn", {"patch_size": 4}, "quick_cnn has no option 'patch_size'"),
        ("quick_vit", {"patchsize": 4}, "Did you mean 'patch_size'"),
        ("resnet18", {"patch_norm": "pre"}, "position embedding, and resnet18 has none"),
        ("swin_tiny", {"patch_norm": "pre"}, "position embedding, and swin_tiny has none"),
        ("quick_vit", {"patch_norm": "post"}, "Unknown patch_norm 'post'"),
        ("vit_tiny", {"image_size": 30}, "patch size 16 does not divide the image size 30×30"),
        (
            "swin_tiny",
            {"image_size": (32, 30)},
            "patch size 4 does not divide the image size 32×30",
        ),
        ("quick_cnn", {"image_size": (32, 32, 3)}, r"one side or \(height, width\)"),
        ("quick_cnn", {"image_size": 32.5}, "image_size must be a whole number"),
        ("quick_cnn", {"num_classes": 0}, "num_classes must be a whole number"),
        ("quick_cnn", {"mean": (0.5, 0.5)}, "one number or 3 numbers"),
        ("quick_cnn", {"std": 0}, "std positive"),
    ],
)
def test_bad_arguments_are_refused_in_one_line(name, arguments, message):
    with pytest.raises(InputError, match=message) as error:
        models.build(name, **{"image_size": 32, "num_classes": 10} | arguments)
    assert "\n" not in str(error.value)
