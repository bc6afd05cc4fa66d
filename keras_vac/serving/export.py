"""`export`: a SavedModel for TensorFlow Serving."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError, check_whole, first_line
from keras_vac._utils.files import PathLike, check_writable, replacing, versions, write_json, write_text
from keras_vac.data.split import Seen
from keras_vac.formats.base import as_logits, check_finite, check_repeats, kind_of
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import DESCRIPTION, EXPORT_FORMAT, NO_ANSWER, SEEN, carry_over
from keras_vac.formats.keras_model import KerasModel
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.images.framing import Framing
from keras_vac.serving.decoding import batch_decoder
from keras_vac.serving.portable import TRACEABLE, check_operations, drop_xla, in_float32, nodes_of

Network = Callable[[tf.Tensor], tf.Tensor]
_HALF = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
_TEXTURED_PROBES = 12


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
    if target.exists() and not (target / DESCRIPTION).exists():
        raise InputError(f"{target} exists, and keras-vac did not write it. Give another folder or --version.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} already holds an export. Give a higher --version, or replace it with --overwrite.")
    if keras.backend.backend() != "tensorflow":
        raise InputError("Export needs Keras on TensorFlow. Save a .keras file, and export with KERAS_BACKEND unset.")

    opened = open_model(model, prefer_keras=True)
    classifier = opened.classifier if class_names is None else replace(opened.classifier, class_names=class_names)
    return _export(replace(opened, classifier=classifier), target, opened.seen, opened.trained_on)


def export_with(classifier: Classifier, target: Path, seen: Seen, trained_on: Any) -> Path:
    """For a model that has just been trained on `seen`."""
    return _export(open_model(classifier), target, seen, trained_on)


def _export(opened: OpenModel, target: Path, seen: Seen, trained_on: Any) -> Path:
    with in_float32(opened.model.keras_model) if opened.model.keras_model else nullcontext() as network:
        module = _servable(replace(opened, model=KerasModel(network)) if network else opened)
    signatures = {"serving_default": module.serve_files, "serve_images": module.serve_images}
    description = {"input": asdict(opened.framing()), "class_names": opened.classifier.class_names}
    description |= {"trained_on": trained_on} if trained_on else {}
    with replacing(target) as draft:
        try:
            tf.saved_model.save(module, str(draft), signatures)
        except tf.errors.OpError as error:
            reason = error.message.partition(" [Op")[0].rpartition("; ")[2].splitlines()[0]
            raise InputError(f"Cannot write {target}: {reason}. Make room, and run the command again.") from error
        drop_xla(draft)
        write_json(
            draft / DESCRIPTION,
            {"format": EXPORT_FORMAT, **description, "family": opened.model.family, "versions": versions()},
        )
        if seen:
            write_text(draft / SEEN, seen.text())
        carry_over(target, draft)
    return target


def _servable(opened: OpenModel) -> tf.Module:
    framing = opened.framing()
    images_spec = tf.TensorSpec((None, *framing.size, framing.channels), tf.float32, name="images")
    scores_of, probes = _traced(opened.trace, images_spec), tf.constant(_probes(framing))
    probe = scores_of(probes).numpy()
    # A flat picture may divide a sound model by zero. The graph refuses such a request.
    check_finite(probe[:_TEXTURED_PROBES], opened.source)
    for weight in (variable for variable in scores_of.variables if variable.dtype.is_floating):
        check_finite(np.minimum(np.abs(weight.numpy()), 1), opened.source)  # A mask may hold infinities.
    check_repeats(probe, scores_of(probes).numpy(), opened.source)
    kind = kind_of(probe[np.isfinite(probe).reshape(len(probe), -1).all(axis=1)], opened.model.last_activation)
    class_count = as_logits(probe, kind).shape[1]
    opened.check_class_count(class_count)
    class_names = opened.classifier.class_names
    convolves = any(node.op == "Conv2D" for node in nodes_of(scores_of.graph.as_graph_def()))

    def serve_images(images: tf.Tensor) -> dict[str, tf.Tensor]:
        count = tf.shape(images)[0]
        # Given one image, oneDNN on AVX2 convolves with its reference code, a hundred times slower. So it gets two.
        batch = tf.concat([images, images[: tf.cast(count == 1, tf.int32)]], 0) if convolves else images
        scores = tf.debugging.check_numerics(scores_of(batch)[:count], NO_ANSWER)
        logits = as_logits(scores, kind, keras.ops)
        names = tf.constant(class_names or [str(number) for number in range(class_count)])
        best = tf.gather(names, tf.argmax(logits, axis=1))
        return {"logits": logits, "probabilities": tf.nn.softmax(logits), "class_name": best}

    module = tf.Module()
    module.weights = list(scores_of.variables)  # Only what inference reads: no optimizer, metrics or seeds.
    module.decode_files = decode_files = batch_decoder(framing)
    module.serve_images = tf.function(serve_images, input_signature=[images_spec], autograph=False)
    module.serve_files = tf.function(
        lambda image_bytes: serve_images(decode_files(image_bytes)),
        input_signature=[tf.TensorSpec((None,), tf.string, name="image_bytes")],
        autograph=False,
    )
    return module


def _traced(function: Network, spec: tf.TensorSpec) -> Any:
    try:
        traced = tf.function(function, autograph=False).get_concrete_function(spec)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(f"The model cannot be traced into a graph: {first_line(error)}. {TRACEABLE}") from error
    graph = traced.graph.as_graph_def()
    check_operations(graph)
    if any(attribute.type in _HALF for node in nodes_of(graph) for attribute in node.attr.values()):
        warnings.warn(
            "Part of this model is tied to half precision, and stays so in the export. For a float32 one, "
            "build the model under the float32 policy and load its weights.",
            stacklevel=2,
        )
    return traced


def _probes(framing: Framing) -> np.ndarray:
    """Pictures unlike each other, whose scores show whether the model returns logits or probabilities."""
    shape = (*framing.size, framing.channels)
    noise = np.random.default_rng(0).integers(0, 256, (_TEXTURED_PROBES - 1, *shape))
    ramp = np.linspace(0, 255, noise[0].size).reshape(shape)
    return np.array([*noise, ramp, np.zeros(shape), np.full(shape, 255)], np.float32)
