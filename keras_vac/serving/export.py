"""`export`: a SavedModel for TensorFlow Serving."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vac.errors import InputError, check_whole, first_line
from keras_vac.files import PathLike, check_writable, replacing, write_json
from keras_vac.images.framing import Framing
from keras_vac.scores import as_logits, kind_of
from keras_vac.serving.decoding import decode_batch
from keras_vac.serving.layout import DESCRIPTION, FORMAT
from keras_vac.serving.opening import OpenModel, open_model
from keras_vac.serving.precision import in_float32
from keras_vac.versions import versions

Network = Callable[[tf.Tensor], tf.Tensor]
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def export(
    model: Any, path: PathLike, class_names: Sequence[str] | None = None, *, version: int = 1, overwrite: bool = False
) -> Path:
    """Write a float32 SavedModel to `<path>/<version>/`, and return that folder.

    `serving_default` takes `image_bytes`, a batch of encoded files of any size. `serve_images` takes `images`, a
    float32 batch in 0-255 at the model's size. Both return `logits`, `probabilities` and `class_name`.

    Args:
        model: A Keras model, a `Classifier`, or the path of a run folder, a `.keras` file or a SavedModel.
        path: The model's base folder, which is what TensorFlow Serving is given.
        class_names: In the order of the outputs. Without any, classes are named by their numbers.
        version: TensorFlow Serving serves the highest.
        overwrite: Whether to replace an export of this version.
    """
    check_whole("version", version)
    target = Path(path).expanduser() / str(version)
    check_writable(target)
    if target.exists() and not (target / "saved_model.pb").exists():
        raise InputError(f"{target} exists and is no SavedModel. Choose another folder.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} already holds an export. Give a higher --version, or replace it with --overwrite.")
    if keras.backend.backend() != "tensorflow":
        raise InputError("Export needs Keras on TensorFlow. Save a .keras file, and export with KERAS_BACKEND unset.")

    opened = open_model(model, prefer_keras=True)
    if class_names is not None:
        opened = replace(opened, classifier=replace(opened.classifier, class_names=class_names))
    with in_float32(opened.model) if opened.kind == "keras" else nullcontext(opened.model) as network:
        _write(replace(opened, classifier=replace(opened.classifier, model=network)), target)
    return target


def _write(opened: OpenModel, target: Path) -> None:
    framing = opened.framing()
    images_spec = tf.TensorSpec((None, *framing.size, framing.channels), tf.float32, name="images")
    scores_of = _traced(opened.trace, images_spec)
    probe = scores_of(tf.constant(_probes(framing))).numpy()
    kind = kind_of(probe, opened.last_activation)
    class_count = as_logits(probe, kind).shape[1]
    opened.check_class_count(class_count)
    class_names = opened.classifier.class_names

    def serve_images(images: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = as_logits(scores_of(images), kind, keras.ops)
        names = tf.constant(class_names or [str(number) for number in range(class_count)])
        best = tf.gather(names, tf.argmax(logits, axis=1))
        return {"logits": logits, "probabilities": tf.nn.softmax(logits), "class_name": best}

    def serve_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return serve_images(decode_batch(image_bytes, framing))

    module = tf.Module()
    module.weights = list(scores_of.variables)  # Only what inference reads: no optimizer, metrics or seeds.
    bytes_spec = tf.TensorSpec((None,), tf.string, name="image_bytes")
    module.serve_images = tf.function(serve_images, input_signature=[images_spec], autograph=False)
    module.serve_files = tf.function(serve_files, input_signature=[bytes_spec], autograph=False)
    signatures = {"serving_default": module.serve_files, "serve_images": module.serve_images}
    description = {"input": asdict(framing), "class_names": class_names, "family": opened.family}
    with replacing(target) as draft:
        tf.saved_model.save(module, str(draft), signatures)
        write_json(draft / DESCRIPTION, {"format": FORMAT, **description, "versions": versions()})


def _traced(function: Network, spec: tf.TensorSpec) -> Any:
    cure = "Write the model and its preprocess with Keras or TensorFlow operations, and return one tensor of scores."
    try:
        traced = tf.function(function, autograph=False).get_concrete_function(spec)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(f"The model cannot be traced into a graph: {first_line(error)}. {cure}") from error
    graph = traced.graph.as_graph_def()
    nodes = (*graph.node, *(node for inner in graph.library.function for node in inner.node_def))
    if any(node.op in _PYTHON_OPS for node in nodes):
        raise InputError(f"The model calls Python, which a server cannot run. {cure}")
    return traced


def _probes(framing: Framing) -> np.ndarray:
    """Pictures unlike each other, whose scores show whether the model returns logits or probabilities."""
    shape = (*framing.size, framing.channels)
    noise = np.random.default_rng(0).integers(0, 256, shape)
    ramp = np.linspace(0, 255, noise.size).reshape(shape)
    return np.array([np.zeros(shape), np.full(shape, 255), noise, ramp], np.float32)
