"""Writing a SavedModel for TensorFlow Serving."""

import hashlib
import io
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import replacing, write_json, write_text
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import as_logits
from keras_vac.formats.folders import DESCRIPTION, NO_ANSWER, SEEN, WARM_UP, carry_over
from keras_vac.serving.abstention import Rule
from keras_vac.serving.decoding import batch_decoder
from keras_vac.serving.portable import drop_xla, nodes_of
from keras_vac.serving.traced import Traced


def write_saved_model(
    traced: Traced, target: Path, seen: Manifest, rule: Rule | None = None
) -> None:
    module = _servable(traced, rule)
    with replacing(target) as draft:
        try:
            signatures = {
                "serving_default": module.serve_files,
                "serve_images": module.serve_images,
            }
            tf.saved_model.save(module, str(draft), signatures)
            warm_up = _write_warm_up(traced, draft / WARM_UP)
        except tf.errors.OpError as error:
            reason = error.message.partition(" [Op")[0].rpartition("; ")[2].splitlines()[0]
            raise InputError(
                f"Cannot write {target}: {reason}. Make room, and run the command again."
            ) from error
        drop_xla(draft)
        write_json(draft / DESCRIPTION, traced.description | {"warm_up": warm_up})
        if seen:
            write_text(draft / SEEN, seen.text())
        carry_over(target, draft)


def _servable(traced: Traced, rule: Rule | None) -> tf.Module:
    nodes = nodes_of(traced.scores.graph.as_graph_def()) if traced.scores.variables else ()
    doubles = any(node.op == "Conv2D" for node in nodes)

    def serve_images(images: tf.Tensor) -> dict[str, tf.Tensor]:
        count = tf.shape(images)[0]
        # Given one image and kernels that are variables, oneDNN on AVX2 runs reference code, 100 times slower.
        batch = (
            tf.concat([images, images[: tf.cast(count == 1, tf.int32)]], 0) if doubles else images
        )
        scores = tf.debugging.check_numerics(traced.scores(batch)[:count], NO_ANSWER)
        logits = as_logits(scores, traced.kind, keras.ops)
        outputs = rule(images, logits) if rule else {"logits": logits}
        best = tf.gather(tf.constant(traced.class_names), tf.argmax(logits, axis=1))
        activation = tf.sigmoid if traced.scores_each_class else tf.nn.softmax
        return {**outputs, "probabilities": activation(outputs["logits"]), "class_name": best}

    module = traced.module
    module.decode_files = decode_files = batch_decoder(traced.framing)
    module.serve_images = tf.function(serve_images, input_signature=[traced.spec], autograph=False)
    module.serve_files = tf.function(
        lambda image_bytes: serve_images(decode_files(image_bytes)),
        input_signature=[tf.TensorSpec((None,), tf.string, name="image_bytes")],
        autograph=False,
    )
    return module


def _write_warm_up(traced: Traced, file: Path) -> str:
    """A request for each signature, which the server runs before it takes traffic. Returns the file's digest."""
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Image.fromarray(noise).save(jpeg := io.BytesIO(), "JPEG")
    shape = 1, *traced.spec.shape[1:]
    # A tensor's last value repeats to fill its shape, which keeps the file small.
    pixels = tf.make_tensor_proto(noise.ravel()[: np.prod(shape)].tolist(), tf.float32, shape)
    requests = {
        "serving_default": ("image_bytes", tf.make_tensor_proto([jpeg.getvalue()])),
        "serve_images": ("images", pixels),
    }
    file.parent.mkdir()
    with tf.io.TFRecordWriter(str(file)) as writer:
        for signature, (name, tensor) in requests.items():
            request = {"model_spec": {"signature_name": signature}, "inputs": {name: tensor}}
            writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())
    return hashlib.sha256(file.read_bytes()).hexdigest()
