"""Writing a SavedModel for TensorFlow Serving."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import replacing, write_json, write_text
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import as_logits
from keras_vac.formats.folders import DESCRIPTION, NO_ANSWER, SEEN, WARM_UP, carry_over
from keras_vac.formats.ports import Port
from keras_vac.serving.abstention import Rule
from keras_vac.serving.constants import Fillings, fill
from keras_vac.serving.decoding import batch_decoder
from keras_vac.serving.portable import drop_xla, nodes_of
from keras_vac.serving.traced import Traced


def write_saved_model(
    traced: Traced, target: Path, seen: Manifest, rule: Rule | None = None
) -> None:
    traced = traced.for_saving()
    module = _servable(traced, rule)
    signatures = {"serving_default": module.serve_files, "serve_images": module.serve_images}
    with replacing(target) as draft:
        save(module, signatures, traced.fillings, draft, target)
        with _writing(target):
            warm_up_digest = _write_warm_up(traced, draft / WARM_UP)
        write_json(draft / DESCRIPTION, {**traced.description, "warm_up": warm_up_digest})
        if seen:
            write_text(draft / SEEN, seen.text())
        carry_over(target, draft)


def interface_line(traced: Traced, abstains: bool) -> str:
    images = Port("images", tuple(traced.spec.shape), "float32")
    outputs = ["logits", "probabilities", "class_name"]
    if abstains:
        outputs.append("abstain")
    return (
        f"serving_default takes image_bytes, and serve_images takes {images}, as 0 to 255. Both "
        f"return {', '.join(outputs)}."
    )


def save(
    module: tf.Module, signatures: dict[str, object], fillings: Fillings, draft: Path, target: Path
) -> None:
    with _writing(target):
        tf.saved_model.save(module, str(draft), signatures)
    file = draft / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    graph = saved.meta_graphs[0].graph_def
    drop_xla(graph)
    fill(graph, fillings)
    file.write_bytes(saved.SerializeToString())
    # The fingerprint is optional, and is that of the graph before these changes.
    (draft / "fingerprint.pb").unlink(missing_ok=True)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise InputError(
            f"Cannot write {target}: {_reason_for(error)}. Make room, and run the command again."
        ) from error


def _reason_for(error: tf.errors.OpError) -> str:
    """From a message like "<path>; No space left on device [Op:SaveV2]"."""
    without_operation = error.message.partition(" [Op")[0]
    without_path = without_operation.rpartition("; ")[2]
    return without_path.splitlines()[0]


def _servable(traced: Traced, rule: Rule | None) -> tf.Module:
    """`traced.module`, with a function for each signature."""
    is_slow_on_one_image = _convolves_with_variables(traced)
    decode_files = batch_decoder(traced.framing)

    def serve_images(images: tf.Tensor) -> dict[str, tf.Tensor]:
        count = tf.shape(images)[0]
        batch = doubled_if_alone(images, count) if is_slow_on_one_image else images
        scores = traced.scores(batch)[:count]
        scores = tf.debugging.check_numerics(scores, NO_ANSWER)
        logits = as_logits(scores, traced.kind, keras.ops)

        outputs = rule(images, logits) if rule else {"logits": logits}
        class_name = tf.gather(tf.constant(traced.class_names), tf.argmax(logits, axis=1))
        if traced.scores_each_class:
            probabilities = tf.sigmoid(outputs["logits"])
        else:
            probabilities = tf.nn.softmax(outputs["logits"])
        return {**outputs, "probabilities": probabilities, "class_name": class_name}

    def serve_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return serve_images(decode_files(image_bytes))

    files_spec = tf.TensorSpec((None,), tf.string, name="image_bytes")
    module = traced.module
    module.decode_files = decode_files
    module.serve_images = tf.function(serve_images, input_signature=[traced.spec], autograph=False)
    module.serve_files = tf.function(serve_files, input_signature=[files_spec], autograph=False)
    return module


def _convolves_with_variables(traced: Traced) -> bool:
    if not traced.scores.variables:
        return False
    graph = traced.scores.graph.as_graph_def()
    return any(node.op == "Conv2D" for node in nodes_of(graph))


def doubled_if_alone(images: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Given one image and kernels that are variables, oneDNN on AVX2 runs reference code.

    That is 100 times slower.
    """
    copies = tf.cast(count == 1, tf.int32)
    return tf.concat([images, images[:copies]], 0)


def _write_warm_up(traced: Traced, file: Path) -> str:
    """Write a request for each signature, and return the file's digest.

    The server runs them before it takes traffic.
    """
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    jpeg = io.BytesIO()
    Image.fromarray(noise).save(jpeg, "JPEG")
    files = tf.make_tensor_proto([jpeg.getvalue()])

    shape = (1, *traced.spec.shape[1:])
    # A tensor's last value repeats to fill its shape, which keeps the file small.
    values = noise.ravel()[: np.prod(shape)]
    images = tf.make_tensor_proto(values.tolist(), tf.float32, shape)

    inputs_by_signature = {
        "serving_default": {"image_bytes": files},
        "serve_images": {"images": images},
    }
    file.parent.mkdir()
    with tf.io.TFRecordWriter(str(file)) as writer:
        for signature, inputs in inputs_by_signature.items():
            request = {"model_spec": {"signature_name": signature}, "inputs": inputs}
            log = PredictionLog(predict_log={"request": request})
            writer.write(log.SerializeToString())
    return hashlib.sha256(file.read_bytes()).hexdigest()
