"""Grad-CAM (Selvaraju et al., 2017): where in an image the evidence for a class lies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.gradients import inner_gradient, require_gradients
from keras_vac.corruptions import corrupt
from keras_vac.data.arrays import class_numbers, from_arrays
from keras_vac.data.classes import match_classes
from keras_vac.evaluation.names import by_name
from keras_vac.evaluation.selection import Selection
from keras_vac.formats.base import as_logits
from keras_vac.formats.feeding import fed_by_labels
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.formats.predictor import Predictor, predictor_for
from keras_vac.layers import EncoderBlock, SwinBlock
from keras_vac.models.inspection import all_layers, patch_embedding, watching
from keras_vac.report.figures import Explanation, save_explanations

_BATCH = 16


def grad_cam(model: Any, images: ArrayLike, classes: ArrayLike | None = None) -> np.ndarray:
    """One map for each image, at the resolution of the model's last feature map, scaled so that its peak is 1.

    For a ViT the features are the patch tokens that enter the last block; after it, only the class token may matter.

    Args:
        model: A Keras model, a run folder, a `.keras` file, or a `Classifier` of one.
        images: A batch in 0-255.
        classes: The class to explain for each image. By default, the predicted one.
    """
    opened = open_for_grad_cam(model)
    pictures = from_arrays(
        images, np.zeros(len(np.asarray(images)), int), names=("images", "classes")
    )
    framing = opened.framing(*pictures.typical_shape())
    framed = np.stack([framing(pictures.picture(index)) for index in range(len(pictures))])
    predictor = Predictor(opened, framing, list(framed[:_BATCH]))
    if classes is None:
        return maps_of(predictor, framed, predictor.logits(framed).argmax(axis=1))
    targets = class_numbers(np.asarray(classes), "classes", None)
    if len(targets) != len(framed) or targets.max() >= predictor.class_count:
        raise InputError(
            f"Give one class from 0 to {predictor.class_count - 1} for each of the {len(framed)} images."
        )
    return maps_of(predictor, framed, targets)


def open_for_grad_cam(model: Any) -> OpenModel:
    require_gradients("Grad-CAM", ("tensorflow",))
    opened = open_model(model, prefer_keras=True)
    if not opened.model.keras_model:
        raise InputError(
            "Grad-CAM looks inside the model, so it needs the Keras one: a run folder or a .keras file."
        )
    if opened.model.family == "transformer" and not any(
        isinstance(layer, EncoderBlock) for layer in all_layers(opened.model.keras_model)
    ):
        raise InputError(
            "Grad-CAM cannot tell where this transformer's tokens lie. Build it from keras_vac.layers."
        )
    return opened


def maps_of(predictor: Predictor, images: np.ndarray, classes: np.ndarray) -> np.ndarray:
    batches = range(0, len(images), _BATCH)
    return np.concatenate(
        [_maps(predictor, images[i : i + _BATCH], classes[i : i + _BATCH]) for i in batches]
    )


def _maps(predictor: Predictor, images: np.ndarray, classes: np.ndarray) -> np.ndarray:
    model = predictor.opened.model.keras_model

    def score_and_features(batch: Any) -> tuple[Any, Any]:
        with _recording(model) as candidates:
            logits = as_logits(predictor.opened.trace(batch), predictor.outputs, ops)
        if not candidates:
            raise InputError(
                f"{model.name} has no feature map for Grad-CAM. Give a CNN or a vision transformer."
            )
        # A one-unit head's first logit is a constant, so two classes are set against each other.
        if logits.shape[1] == 2:
            logits = logits - logits[:, ::-1]
        return ops.take_along_axis(logits, classes[:, None], axis=1), candidates[-1]

    features, slopes = (
        np.asarray(part, np.float64)
        for part in inner_gradient(score_and_features, np.float32(images))
    )
    if features.ndim == 3:
        rows, columns = patch_embedding(model, "Grad-CAM").grid
        features, slopes = (
            part[:, -rows * columns :].reshape(len(part), rows, columns, -1)
            for part in (features, slopes)
        )
    maps = np.maximum((features * slopes.mean(axis=(1, 2), keepdims=True)).sum(axis=-1), 0)
    return maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), np.finfo(float).tiny)


@contextmanager
def _recording(model: keras.Model) -> Iterator[list[Any]]:
    """Collect, in order, the feature maps of a forward pass, or the tokens that enter each of a ViT's blocks."""
    layers, found = all_layers(model), []
    blocks = [
        layer
        for layer in layers
        if isinstance(layer, EncoderBlock) and not isinstance(layer, SwinBlock)
    ]
    watched: list[Any] = blocks or [layer for layer in layers if not isinstance(layer, keras.Model)]

    def record(layer: keras.Layer, inputs: Any, proceed: Callable[[], Any]) -> Any:
        outputs = proceed()
        shape: tuple[int, ...] = getattr(outputs, "shape", ())
        if blocks or (len(shape) == 4 and shape[1] * shape[2] > 1):
            found.append(inputs if blocks else outputs)
        return outputs

    with watching(watched, record):
        yield found


def explain(
    models: Any,
    data: str,
    output: Path,
    *,
    corruption: str | None,
    severity: int,
    limit: int,
    seed: int,
    data_dir: str | None,
    skip_bad_files: bool,
    columns: Sequence[str] | None = None,
) -> None:
    """Draw a seeded, class-balanced sample of test images, each with every model's map for the class it predicts."""
    opened = {name: open_for_grad_cam(model) for name, model in by_name(models).items()}
    selection = Selection(
        limit=limit,
        seed=seed,
        data_dir=data_dir,
        skip_bad_files=skip_bad_files,
        columns=columns or (),
    )
    images = selection.images(data, list(opened.values()))
    explanations = {}
    for name, model in opened.items():
        predictor = predictor_for(fed_by_labels(model, images.whole or images, name), images)
        classes = match_classes(images, name, model.classifier.class_names, predictor.class_count)
        seen = np.stack([predictor.framing(images.picture(index)) for index in range(len(images))])
        if corruption:
            seen = corrupt(seen, corruption, severity, seed)
        predictions = predictor.logits(seen).argmax(axis=1)
        truths, answers = (
            [classes.names[n] for n in numbers.tolist()]
            for numbers in (classes.targets, predictions)
        )
        explanations[name] = Explanation(
            seen, maps_of(predictor, seen, predictions), truths, answers
        )
    save_explanations(
        explanations, f"{corruption}, severity {severity}" if corruption else "clean", output
    )
