"""Every recipe and method trains under the settings that a GPU gets, forced on a CPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import pytest

from keras_vac.training import hardware, new_network, plan
from keras_vac.training.folder import RunWriter
from keras_vac.training.recipes import RECIPES

pytestmark = pytest.mark.slow

FLAGS = {
    **{name: f"--recipe={name} --model=quick_cnn" for name in RECIPES if name != "harden"},
    "anchored": "--recipe=robust-finetune --model=quick_cnn --anchor=1",
    **{name: f"--method={name}" for name in ("cbs", "superloss", "fixres")},
    "adversarial": "--augment=adversarial",
}


@pytest.mark.parametrize("name", FLAGS)
def test_xla_half_precision_and_several_steps_in_a_call(name, npz, tmp_path, command, monkeypatch):
    def small(*_):
        """A recipe's own network takes XLA minutes on a CPU."""
        images = keras.Input((16, 16, 3))
        x = keras.layers.Conv2D(4, 3)(
            keras.layers.Rescaling(1 / 255, name="normalise", dtype="float32")(images)
        )
        x = keras.layers.GlobalAveragePooling2D()(keras.layers.BatchNormalization()(x))
        return keras.Model(images, keras.layers.Dense(3, dtype="float32")(x))

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(new_network.Scratch, "_network", small)
    monkeypatch.setattr(RunWriter, "write_model", stop)
    monkeypatch.setattr(hardware, "_compute_capability", lambda: 7.5)
    monkeypatch.setattr(
        plan, "execution_for", lambda chosen, _, *rest: hardware.execution_for(chosen, "GPU", *rest)
    )
    flags = "--epochs=2 --image_size=16 --batch_size=6 --limit=12 --classes=all"
    assert (
        command(
            "train", f"--data={npz}", f"--output={tmp_path}", *f"{flags} {FLAGS[name]}".split()
        )[0]
        == 130
    )
    recorded = json.loads((tmp_path / "config.json").read_text())["hardware"]
    assert (recorded["precision"], recorded["xla"], recorded["steps_per_execution"]) == (
        "mixed_float16",
        True,
        2,
    )
    assert (
        recorded["tf32"] is False and len((tmp_path / "history.csv").read_text().splitlines()) == 3
    )


TWO_REPLICAS = """
from keras_vac._utils.startup import start_keras
start_keras()
import os, keras, numpy as np, tensorflow as tf
from keras_vac.training.hardware import Execution
from keras_vac.training.compiling import Compiler
from keras_vac.training.resolving import resolve_settings

tf.config.set_visible_devices([], "GPU")
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    head = keras.layers.Dense(2, kernel_initializer="zeros", dtype="mixed_float16")
    model = keras.Sequential([keras.Input((1,)), head])
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    compiler = Compiler(9, Execution("mixed_float16", False, 1), lambda model: model, loss)
    compiler(model, resolve_settings({"data": "d"}, (16, 16)))
for second in (1000, 1):
    inputs = np.array([[1], [second]], "f4")
    model.fit(inputs, np.eye(2)[[0, 0]], batch_size=2, shuffle=False, verbose=0)
    print(np.abs(model.get_weights()[0]).max())
print(os.environ["TF_FORCE_GPU_ALLOW_GROWTH"])
"""


def test_an_overflow_on_the_second_replica_skips_the_step():
    environment = {name: value for name, value in os.environ.items() if "GROWTH" not in name}
    done = subprocess.run(
        [sys.executable, "-c", TWO_REPLICAS], capture_output=True, text=True, env=environment
    )
    skipped, stepped, growth = done.stdout.split()
    assert float(skipped) == 0 < float(stepped) < 1 and growth == "true"


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
def test_a_model_that_xla_cannot_compile_trains_without_it(
    interpolation, colour_model, npz, tmp_path, command, refusal, monkeypatch
):
    resizing = keras.layers.Resizing(12, 12, interpolation)
    model = keras.Sequential([keras.Input((16, 16, 3)), resizing, colour_model((12, 12))])
    model.save(tmp_path / "m.keras")
    monkeypatch.setattr(hardware, "_compute_capability", lambda: 6)
    monkeypatch.setattr(
        plan, "execution_for", lambda chosen, _, *rest: hardware.execution_for(chosen, "GPU", *rest)
    )
    train = ["train", f"--model={tmp_path}/m.keras", f"--data={npz}", "--epochs=1"]
    train += ["--learning_rate=0.001", "--curriculum=none"]
    status, _, notes = command(*train, f"--output={tmp_path}/run")
    assert status == 0
    used_xla = json.loads((tmp_path / "run/config.json").read_text())["hardware"]["xla"]
    assert used_xla == (interpolation == "bilinear")
    if not used_xla:
        assert "without XLA" in notes and "ResizeBicubic" in notes
        assert "Leave --xla out" in refusal(*train, f"--output={tmp_path}/other", "--xla")


def test_the_check_of_a_gpu_fails_where_there_is_none(tmp_path):
    script = Path(__file__).parents[2] / "scripts/check_gpu.py"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "sees no GPU" in done.stderr
