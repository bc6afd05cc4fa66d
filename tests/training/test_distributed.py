import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import keras_vac as vac

# Runs `keras-vac train` on some logical devices, and notes each replica's images and weights.
WITNESS = """
import sys
import keras, numpy as np, tensorflow as tf
from keras_vac.cli.main import main
from keras_vac.training.cluster import Cluster

devices, notes = int(sys.argv[1]), sys.argv[2]
tf.config.set_visible_devices([], "GPU")
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
fed, fit = [], Cluster.fit

def watched_fit(self, model, batches, **options):
    train_step = model.train_step
    def watched_step(data):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        def note(replica, step, images):
            epoch = step // options["steps_per_epoch"]
            fed.extend((replica, epoch, i[..., 0].mean(), i[..., 1].max()) for i in images)
        iterations = keras.ops.convert_to_tensor(model.optimizer.iterations)
        tf.numpy_function(note, [replica, iterations, data[0]], [])
        return train_step(data)
    model.train_step = watched_step
    fit(self, model, batches, **options)
    local = [self.strategy.experimental_local_results(w.value) for w in model.trainable_weights]
    copies = [np.concatenate([w[n].numpy().ravel() for w in local]) for n in range(devices)]
    weights = np.concatenate([w.ravel() for w in model.get_weights()])
    np.savez(notes, fed=np.array(fed), copies=copies, weights=weights)

Cluster.fit = watched_fit
main(sys.argv[3:])
"""
IMAGES, EPOCHS = 45, 3


@pytest.fixture
def flags(tmp_path):
    """An image's red is its number. Its green is one dot, whose height tells the blur."""
    images = np.zeros((IMAGES, 16, 16, 3), np.uint8)
    images[..., 0], images[:, 8, 8, 1] = np.arange(IMAGES)[:, None, None], 255
    labels = np.arange(IMAGES) % 2
    np.savez(
        tmp_path / "data.npz",
        x_train=images,
        y_train=labels,
        x_test=images,
        y_test=labels,
        x_val=images,
        y_val=labels,
    )
    return [
        f"--data={tmp_path / 'data.npz'}",
        f"--epochs={EPOCHS}",
        "--batch_size=8",
        "--crop=none",
        "--keep=best",
    ]


def start(devices, notes, *flags, **environment):
    arguments = [sys.executable, "-c", WITNESS, str(devices), notes, "train", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(arguments, env=os.environ | environment, **pipes)


def finish(*processes):
    try:
        return [(process.communicate(timeout=240)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_shared_out(fed):
    replica, epoch, number, dot = fed.T
    for one in range(EPOCHS):
        assert sorted(number[epoch == one]) == list(range(IMAGES))
    assert abs(np.mean(replica == 0) - 0.5) < 0.05
    assert len(set(dot)) == 3
    first, second = (dot[(replica == one) & (epoch > 0)][:20] for one in (0, 1))
    assert first.tolist() != second.tolist()


@pytest.mark.slow
def test_two_devices(flags, tmp_path):
    flags += ["--optimizer=muon", "--learning_rate=0.02"]  # The workers below have SGD.
    ((output, status),) = finish(
        start(2, tmp_path / "notes", *flags, f"--output={tmp_path / 'run'}")
    )
    assert status == 0, output
    notes = np.load(tmp_path / "notes.npz")
    assert_shared_out(notes["fed"])
    np.testing.assert_array_equal(*notes["copies"])
    assert json.loads((tmp_path / "run/config.json").read_text())["hardware"]["replicas"] == 2


@pytest.mark.slow
def test_harden_on_two_devices(colour_model, npz, tmp_path):
    colour_model(bias=(3, 0, 0)).save(model := tmp_path / "model.keras")
    flags = (
        f"--model={model}",
        f"--data={npz}",
        "--recipe=harden",
        "--steps=80",
        f"--output={tmp_path / 'run'}",
    )
    ((output, status),) = finish(start(2, tmp_path / "notes", *flags))
    assert status == 0 and "by a short trial" in output, output
    np.testing.assert_array_equal(*np.load(tmp_path / "notes.npz")["copies"])


@pytest.mark.slow
def test_two_workers(flags, tmp_path):
    with ExitStack() as sockets:
        ports = [
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(2)
        ]

    def worker(index):
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        output = f"--output={tmp_path / f'run{index}'}"
        return start(
            1, tmp_path / f"notes{index}", *flags, output, TF_CONFIG=config, no_proxy="127.0.0.1"
        )

    for output, status in finish(worker(0), worker(1)):
        assert status == 0, output
    chief, other = (np.load(tmp_path / f"notes{index}.npz") for index in (0, 1))
    np.testing.assert_array_equal(chief["weights"], other["weights"])
    assert_shared_out(np.concatenate([chief["fed"], other["fed"]]))
    assert not (tmp_path / "run1").exists()
    assert vac.load_model(tmp_path / "run0").output_shape == (None, 2)


def test_a_bad_tf_config(flags, tmp_path, refusal, monkeypatch):
    monkeypatch.setenv(
        "TF_CONFIG",
        '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 3}}',
    )
    assert "TF_CONFIG names no worker" in refusal("train", *flags, f"--output={tmp_path / 'run'}")
