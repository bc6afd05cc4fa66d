"""`export`: a SavedModel, a `.tflite` file or an `.onnx` file, by the path's suffix."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.files import PathLike, check_writable
from keras_vac.data.manifest import Manifest
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.feeding import fed_by_any_labels, fed_by_labels
from keras_vac.formats.folders import DESCRIPTION, EDGE_SUFFIXES, newest_version
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.serving.abstention import RiskTarget
from keras_vac.serving.edge import check_edge_target, training_images, write_edge
from keras_vac.serving.saved_model import write_saved_model
from keras_vac.serving.traced import Traced


def export(
    model: Any,
    path: PathLike,
    class_names: Sequence[str] | None = None,
    *,
    version: int = 1,
    overwrite: bool = False,
    quantize: str | None = None,
    data: Any = None,
    columns: Sequence[str] = (),
    max_risk: float | None = None,
    held_out: bool = False,
) -> Path:
    """Write a float32 SavedModel to `<path>/<version>/`, or a `.tflite` or `.onnx` file, and return its path.

    A SavedModel's `serving_default` takes `image_bytes`, a batch of encoded files of any size. Its `serve_images` takes
    `images`, a float32 batch in 0-255 at the model's size. Both return `logits`, `probabilities` and `class_name`. A
    file takes `images` and returns `logits`.

    Args:
        model: A Keras model, a `Classifier`, or the path of a run folder, a `.keras` file or a SavedModel.
        path: The file; or the model's base folder, which is what TensorFlow Serving is given.
        class_names: In the order of the outputs. Without any, classes are named by their numbers.
        version: TensorFlow Serving serves the highest.
        overwrite: Whether to replace an earlier export.
        quantize: "int8" or "float16", for a `.tflite` file.
        data: As for `train`, or `(images, labels)`. Its training images show how the model is fed, calibrate int8, and
            check any file.
        columns: A CSV file's headings, as for `evaluate`.
        max_risk: Calibrate the confidence on `data`'s validation images, and add the output `abstain`. With 95%
            confidence, at most this percentage of the other answers is wrong, on pictures drawn like those. To
            replace an export that abstains with one that does not, give 100.
        held_out: Your word that the model has seen none of `data`, so that `max_risk` may use it all.
    """
    check_whole("version", version)
    target = Path(path).expanduser()
    if quantize is not None:
        check_name("quantisation", quantize, ("int8", "float16"))
        if target.suffix.lower() != ".tflite":
            raise InputError(
                "--quantize is for LiteRT. End the output's name in .tflite, or leave it out."
            )
    if max_risk is not None and not (isinstance(max_risk, int | float) and 0 < max_risk <= 100):
        raise InputError(f"--max_risk is a percentage above 0 and at most 100, not {max_risk!r}.")
    if is_file := target.suffix.lower() in EDGE_SUFFIXES:
        if version != 1:
            raise InputError("--version is for a SavedModel. Put the version in the file's name.")
        check_edge_target(target, overwrite)
    else:
        _check_folder(target := target / str(version), overwrite)
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            "Export needs Keras on TensorFlow. Save a .keras file, and export with KERAS_BACKEND unset."
        )

    opened = open_model(model, prefer_keras=True)
    if class_names is not None:
        opened = replace(opened, classifier=replace(opened.classifier, class_names=class_names))
    columns = columns or (opened.run.config().settings.columns if opened.run else ())
    if max_risk is None:
        _check_none_abstains(opened, target)
    bound = (
        None
        if max_risk in (None, 100)
        else RiskTarget(opened, data, columns, float(max_risk or 0), held_out)
    )
    used = None
    if quantize == "int8" or not bound:
        used = training_images(opened, data, columns, needed=quantize == "int8")
    opened = fed_by_labels(opened, bound.images) if bound else fed_by_any_labels(opened, used)
    if is_file:
        write_edge(opened, target, quantize, used, bound)
    else:
        traced, seen = (
            Traced(opened, opened.trained_on),
            Manifest.union([opened.seen, bound.seen if bound else Manifest()]),
        )
        write_saved_model(traced, target, seen, bound.fit(traced, traced) if bound else None)
    return target


def export_with(classifier: Classifier, target: Path, seen: Manifest, trained_on: Any) -> Path:
    """For a model that has just been trained on `seen`."""
    write_saved_model(Traced(open_model(classifier), trained_on), target, seen)
    return target


def _check_none_abstains(opened: OpenModel, target: Path) -> None:
    """A program that reads `abstain` would lose it: from the source, the file that is replaced, or the last version."""
    if target.suffix.lower() in EDGE_SUFFIXES:
        descriptions = [target]
    else:
        descriptions = [
            folder / DESCRIPTION for folder in (target, newest_version(target.parent)) if folder
        ]
    abstaining = [
        file for file in descriptions if file.is_file() and b'"abstention": {' in file.read_bytes()
    ]
    if abstaining or opened.model.can_abstain:
        earlier = "The export that this one follows" if abstaining else "Its source"
        raise InputError(
            f"{earlier} can abstain, and this one could not. Add --max_risk and --data, or --max_risk=100 to drop that."
        )


def _check_folder(target: Path, overwrite: bool) -> None:
    check_writable(target)
    if target.exists() and not (target / DESCRIPTION).exists():
        raise InputError(
            f"{target} exists, and keras-vac did not write it. Give another folder or --version."
        )
    if target.exists() and not overwrite:
        raise InputError(
            f"{target} already holds an export. Give a higher --version, or replace it with --overwrite."
        )
