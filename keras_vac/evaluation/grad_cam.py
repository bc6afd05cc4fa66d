"""Grad-CAM (Selvaraju et al., 2017): where in an image the evidence for a class lies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.gradients import inner_gradient, require_gradients
from keras_vac._utils.types import Images, Tensor
from keras_vac.data.arrays import class_numbers, from_arrays
from keras_vac.evaluation.names import ModelLike
from keras_vac.formats.base import as_logits
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.formats.predictor import Predictor
from keras_vac.layers import EncoderBlock, SwinBlock
from keras_vac.models.inspection import all_layers, patch_embedding, watching

_BATCH_SIZE = 16


def grad_cam(model: ModelLike, images: ArrayLike, classes: ArrayLike | None = None) -> np.ndarray:
    """One map for each image, at the resolution of the model's last feature map, scaled so that its
    peak is 1.

    For a ViT the features are the patch tokens that enter the last block; after it, only the class
    token may matter.

    Args:
        model: A Keras model, a run folder, a `.keras` file, or a `Classifier` of one.
        images: A batch in 0-255.
        classes: The class to explain for each image. By default, the predicted one.
    """
    opened = open_for_grad_cam(model)
    unused_labels = np.zeros(len(np.asarray(images)), int)
    pictures = from_arrays(images, unused_labels, names=("images", "classes"))
    framing = opened.framing(*pictures.typical_shape())
    framed = np.stack([framing(pictures.picture(index)) for index in range(len(pictures))])
    predictor = Predictor(opened, framing, list(framed[:_BATCH_SIZE]))
    if classes is None:
        targets = predictor.logits(framed).argmax(axis=1)
    else:
        targets = _checked_classes(classes, predictor.class_count, len(framed))
    return maps_of(predictor, framed, targets)


def open_for_grad_cam(model: ModelLike) -> OpenModel:
    """Open a model, and refuse one whose features cannot be reached."""
    require_gradients("Grad-CAM", ("tensorflow",))
    opened = open_model(model, prefer_keras=True)
    if not opened.model.keras_model:
        raise InputError(
            "Grad-CAM looks inside the model, so it needs the Keras one: "
            "a run folder or a .keras file."
        )
    if opened.model.family == "transformer" and not _has_our_blocks(opened.model.keras_model):
        raise InputError(
            "Grad-CAM cannot tell where this transformer's tokens lie. "
            "Build it from keras_vac.layers."
        )
    return opened


def maps_of(predictor: Predictor, images: Images, classes: np.ndarray) -> np.ndarray:
    """For images that are framed already, and the class to explain for each."""
    maps = []
    for start in range(0, len(images), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        maps.append(_maps_of_batch(predictor, images[batch], classes[batch]))
    return np.concatenate(maps)


def _checked_classes(classes: ArrayLike, class_count: int, image_count: int) -> np.ndarray:
    numbers = class_numbers(np.asarray(classes), "classes", None)
    if len(numbers) != image_count or numbers.max() >= class_count:
        raise InputError(
            f"Give one class from 0 to {class_count - 1} for each of the {image_count} images."
        )
    return numbers


def _has_our_blocks(model: keras.Model) -> bool:
    return any(isinstance(layer, EncoderBlock) for layer in all_layers(model))


def _maps_of_batch(predictor: Predictor, images: Images, classes: np.ndarray) -> np.ndarray:
    forward = partial(_scores_and_features, predictor, classes)
    features, gradients = inner_gradient(forward, images.astype(np.float32))
    model = predictor.opened.model.keras_model
    features = _as_feature_map(features, model)
    gradients = _as_feature_map(gradients, model)

    channel_weights = gradients.mean(axis=(1, 2), keepdims=True)
    evidence = (features * channel_weights).sum(axis=-1)
    maps = np.maximum(evidence, 0)
    peaks = maps.max(axis=(1, 2), keepdims=True)
    return maps / np.maximum(peaks, np.finfo(float).tiny)


def _scores_and_features(
    predictor: Predictor, classes: np.ndarray, images: Tensor
) -> tuple[Tensor, Tensor]:
    """Each image's logit for its class, and the last features that led to it."""
    model = predictor.opened.model.keras_model
    with _recording_features(model) as features:
        logits = as_logits(predictor.opened.trace(images), predictor.outputs, ops)
    if not features:
        raise InputError(
            f"{model.name} has no feature map for Grad-CAM. Give a CNN or a vision transformer."
        )
    # A one-unit head's first logit is a constant, so two classes are set against each other.
    if logits.shape[1] == 2:
        logits = logits - logits[:, ::-1]
    scores = ops.take_along_axis(logits, classes[:, None], axis=1)
    return scores, features[-1]


def _as_feature_map(features: Tensor, model: keras.Model) -> np.ndarray:
    """As (images, rows, columns, channels). A ViT's patch tokens go back on their grid."""
    values = np.asarray(features, np.float64)
    if values.ndim != 3:
        return values
    rows, columns = patch_embedding(model, "Grad-CAM").grid
    patch_tokens = values[:, -rows * columns :]
    return patch_tokens.reshape(len(values), rows, columns, -1)


@contextmanager
def _recording_features(model: keras.Model) -> Iterator[list[Tensor]]:
    """Collect, in order, a forward pass's feature maps, or the tokens that enter a ViT's blocks."""
    features: list[Tensor] = []

    def record_tokens(layer: keras.Layer, inputs: Tensor, proceed: Callable[[], Tensor]) -> Tensor:
        features.append(inputs)
        return proceed()

    def record_map(layer: keras.Layer, inputs: Tensor, proceed: Callable[[], Tensor]) -> Tensor:
        outputs = proceed()
        if _is_feature_map(outputs):
            features.append(outputs)
        return outputs

    layers = [layer for layer in all_layers(model) if not isinstance(layer, keras.Model)]
    vit_blocks = [layer for layer in layers if _is_vit_block(layer)]
    record = record_tokens if vit_blocks else record_map
    with watching(vit_blocks or layers, record):
        yield features


def _is_vit_block(layer: keras.Layer) -> bool:
    return isinstance(layer, EncoderBlock) and not isinstance(layer, SwinBlock)


def _is_feature_map(outputs: object) -> bool:
    shape: tuple[int, ...] = getattr(outputs, "shape", ())
    return len(shape) == 4 and shape[1] * shape[2] > 1
