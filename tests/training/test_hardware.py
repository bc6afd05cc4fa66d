import json

import keras
import numpy as np
import pytest

import keras_vac as vac
from keras_vac.data.split import Split
from keras_vac.training import hardware
from keras_vac.training.array_feed import ArrayFeed
from keras_vac.training.batches import Batches
from keras_vac.training.dataset_feed import DatasetFeed
from keras_vac.training.devices import find_devices
from keras_vac.training.hardware import Execution, execution_for
from keras_vac.training.plan import make_plan
from keras_vac.training.precision import precision_of
from keras_vac.training.request import request_for
from keras_vac.training.resolving import resolve_settings


def settings(**choices):
    return resolve_settings({"data": "d", **choices}, (16, 16))


@pytest.mark.parametrize(
    ("has_bfloat16", "precision"), [(True, "mixed_bfloat16"), (False, "float32")]
)
def test_a_cpu_gets_bfloat16_only_with_the_instructions_for_it(
    monkeypatch, has_bfloat16, precision
):
    monkeypatch.setattr(hardware, "_cpu_has_bfloat16", lambda: has_bfloat16)
    assert execution_for(settings(), "CPU", 1, 391) == Execution(precision, False, 1)
    assert execution_for(settings(model="quick_vit"), "CPU", 1, 391).precision == "float32"


@pytest.mark.parametrize(
    ("choices", "precision"),
    [
        ({"model": "quick_cnn"}, "mixed_bfloat16"),
        ({"model": "mobilenet_v3_small"}, "float32"),
        ({"model": "mobilenet_v3_small", "precision": "mixed_bfloat16"}, "mixed_bfloat16"),
    ],
)
def test_depthwise_convolutions_stay_in_float32_on_a_cpu(
    monkeypatch, npz, tmp_path, choices, precision
):
    monkeypatch.setattr(hardware, "_cpu_has_bfloat16", lambda: True)
    request = request_for(npz, tmp_path / "run", {"image_size": 32, **choices})
    plan = make_plan(request, find_devices(), None)
    assert plan.execution.precision == precision_of(plan.model) == precision


@pytest.mark.parametrize("had_bfloat16", [True, False])
def test_a_resumed_run_keeps_the_precision_that_it_recorded(
    monkeypatch, npz, tmp_path, had_bfloat16
):
    request = request_for(npz, tmp_path / "run", {"model": "quick_cnn"})
    monkeypatch.setattr(hardware, "_cpu_has_bfloat16", lambda: had_bfloat16)
    earlier = make_plan(request, find_devices(), None).config()
    monkeypatch.setattr(hardware, "_cpu_has_bfloat16", lambda: not had_bfloat16)
    resumed = make_plan(request, find_devices(), earlier)
    assert precision_of(resumed.model) == ("mixed_bfloat16" if had_bfloat16 else "float32")
    assert resumed.config().decisive_values() == earlier.decisive_values()


@pytest.mark.parametrize(
    ("capability", "precision"), [(9, "mixed_bfloat16"), (7.5, "mixed_float16"), (6, "float32")]
)
def test_a_gpu_gets_its_tensor_cores_and_calls_that_end_with_the_epoch(
    monkeypatch, capability, precision
):
    monkeypatch.setattr(hardware, "_compute_capability", lambda: capability)
    assert execution_for(settings(), "GPU", 1, 17 * 23) == Execution(precision, True, 23)
    assert execution_for(settings(), "GPU", 2, 17 * 23) == Execution(precision, False, 1)
    assert execution_for(settings(precision="float32", xla=False), "GPU", 1, 37) == Execution(
        "float32", False, 1
    )


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.slow
def test_a_run_records_its_precision_and_saves_float32(precision, npz, command, tmp_path):
    flags = (
        f"--data={npz}",
        f"--output={tmp_path}",
        "--epochs=1",
        "--limit=6",
        f"--precision={precision}",
    )
    assert command("train", *flags)[0] == 0
    recorded = json.loads((tmp_path / "config.json").read_text())["hardware"]
    assert (recorded["precision"], recorded["xla"], recorded["steps_per_execution"]) == (
        precision,
        False,
        1,
    )
    assert {layer.compute_dtype for layer in vac.load_model(tmp_path).layers} == {"float32"}
    assert keras.config.dtype_policy().name == "float32"


def test_both_feeds_make_the_same_augmented_batches(pictures):
    chosen = settings(epochs=2, batch_size=4, augment=("randaugment", "cutmix"))
    batches = Batches(Split.of(*pictures(12), None), 3, chosen)
    feed = DatasetFeed(batches)
    callbacks = keras.callbacks.CallbackList([feed.curriculum], epochs=2, steps=3)
    dataset = feed.training(0)
    callbacks.on_train_begin()
    callbacks.on_epoch_begin(0)
    for ours, theirs in zip(
        dataset.take(3).as_numpy_iterator(), ArrayFeed(batches).training(0), strict=False
    ):
        np.testing.assert_array_equal(ours[0], theirs[0])
        np.testing.assert_array_equal(ours[1], theirs[1])
