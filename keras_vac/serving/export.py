"""`export`: a SavedModel, a `.tflite` file or an `.onnx` file, by the path's suffix."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.files import PathLike, check_writable
from keras_vac._utils.types import TrainedOn
from keras_vac.data.manifest import Manifest
from keras_vac.formats.classifier import Classifier, ModelLike
from keras_vac.formats.feeding import fed_by_any_labels, fed_by_labels
from keras_vac.formats.folders import DESCRIPTION, EDGE_SUFFIXES, newest_version
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.serving.abstention import RiskTarget
from keras_vac.serving.calibration import calibration_images, training_images
from keras_vac.serving.edge import check_edge_target, write_edge
from keras_vac.serving.fresh_images import Data
from keras_vac.serving.saved_model import write_saved_model
from keras_vac.serving.traced import Traced

# As the description has it, be that a file of its own or a part of the model's.
_ABSTENTION_ENTRY = b'"abstention": {'


def export(
    model: "ModelLike | Classifier",
    path: PathLike,
    class_names: Sequence[str] | None = None,
    *,
    version: int = 1,
    overwrite: bool = False,
    quantize: str | None = None,
    data: Data | None = None,
    columns: Sequence[str] = (),
    max_risk: float | None = None,
    held_out: bool = False,
) -> Path:
    """Write a float32 SavedModel to `<path>/<version>/`, or a `.tflite` or `.onnx` file, and return
    its path.

    A SavedModel's `serving_default` takes `image_bytes`, a batch of encoded files of any size. Its
    `serve_images` takes `images`, a float32 batch in 0-255 at the model's size. Both return
    `logits`, `probabilities` and `class_name`. A file takes `images` and returns `logits`.

    Args:
        model: A Keras model, a `Classifier`, or the path of a run folder, a `.keras` file or a
            SavedModel.
        path: The file; or the model's base folder, which is what TensorFlow Serving is given.
        class_names: In the order of the outputs. Without any, classes are named by their numbers.
        version: TensorFlow Serving serves the highest.
        overwrite: Whether to replace an earlier export.
        quantize: "int8" or "float16", for a `.tflite` file.
        data: As for `train`, or `(images, labels)`. Its training images show how the model is fed,
            calibrate int8, and check any file.
        columns: A CSV file's headings, as for `evaluate`.
        max_risk: Calibrate the confidence on `data`'s validation images, and add the output
            `abstain`. With 95% confidence, at most this percentage of the other answers is wrong,
            on pictures drawn like those. To replace an export that abstains with one that does
            not, give 100.
        held_out: Your word that the model has seen none of `data`, so that `max_risk` may use it
            all.
    """
    check_whole("version", version)
    output = Path(path).expanduser()
    _check_quantize(quantize, output)
    _check_max_risk(max_risk)
    target = _checked_target(output, version, overwrite)
    _check_backend()

    opened = open_model(model, prefer_keras=True)
    if class_names is not None:
        named = replace(opened.classifier, class_names=class_names)
        opened = replace(opened, classifier=named)
    columns = columns or _columns_of_run(opened)

    risk_target = None
    if max_risk is None:
        _check_none_abstains(opened, target)
    elif max_risk < 100:
        risk_target = RiskTarget(opened, data, columns, float(max_risk), held_out)

    training = None
    if quantize == "int8":
        training = calibration_images(opened, data, columns)
    elif data is not None and not risk_target:
        training = training_images(opened, data, columns)

    if risk_target:
        opened = fed_by_labels(opened, risk_target.images)
    else:
        opened = fed_by_any_labels(opened, training)

    if _is_edge_file(target):
        write_edge(opened, target, quantize, training, risk_target)
    else:
        _write_folder(opened, target, risk_target)
    return target


def export_with(
    classifier: Classifier, target: Path, seen: Manifest, trained_on: TrainedOn | None
) -> Path:
    """For a model that has just been trained on `seen`."""
    traced = Traced(open_model(classifier), trained_on)
    write_saved_model(traced, target, seen)
    return target


def _write_folder(opened: OpenModel, target: Path, risk_target: RiskTarget | None) -> None:
    traced = Traced(opened, opened.trained_on)
    manifests = [opened.seen]
    rule = None
    if risk_target:
        manifests.append(risk_target.seen)
        rule = risk_target.fit(traced, traced.logits)
    write_saved_model(traced, target, Manifest.union(manifests), rule)


def _columns_of_run(opened: OpenModel) -> Sequence[str]:
    if opened.run is None:
        return ()
    return opened.run.config().settings.columns


def _is_edge_file(path: Path) -> bool:
    return path.suffix.lower() in EDGE_SUFFIXES


def _check_quantize(quantize: str | None, output: Path) -> None:
    if quantize is None:
        return
    check_name("quantisation", quantize, ("int8", "float16"))
    if output.suffix.lower() != ".tflite":
        raise InputError(
            "--quantize is for LiteRT. End the output's name in .tflite, or leave it out."
        )


def _check_max_risk(max_risk: float | None) -> None:
    if max_risk is None:
        return
    if not isinstance(max_risk, int | float) or not 0 < max_risk <= 100:
        raise InputError(f"--max_risk is a percentage above 0 and at most 100, not {max_risk!r}.")


def _checked_target(output: Path, version: int, overwrite: bool) -> Path:
    """The file, or the version's folder, once it is known that it may be written."""
    if _is_edge_file(output):
        if version != 1:
            raise InputError("--version is for a SavedModel. Put the version in the file's name.")
        check_edge_target(output, overwrite)
        return output
    folder = output / str(version)
    _check_folder(folder, overwrite)
    return folder


def _check_folder(target: Path, overwrite: bool) -> None:
    check_writable(target)
    if not target.exists():
        return
    if not (target / DESCRIPTION).exists():
        raise InputError(
            f"{target} exists, and keras-vac did not write it. Give another folder or --version."
        )
    if not overwrite:
        raise InputError(
            f"{target} already holds an export. Give a higher --version, or replace it with "
            "--overwrite."
        )


def _check_backend() -> None:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            "Export needs Keras on TensorFlow. Save a .keras file, and export with KERAS_BACKEND "
            "unset."
        )


def _check_none_abstains(opened: OpenModel, target: Path) -> None:
    """Refuse an export that would take `abstain` away from a program that reads it."""
    if any(_records_abstention(file) for file in _earlier_descriptions(target)):
        earlier = "The export that this one follows"
    elif opened.model.can_abstain:
        earlier = "Its source"
    else:
        return
    raise InputError(
        f"{earlier} can abstain, and this one could not. Add --max_risk and --data, or "
        "--max_risk=100 to drop that."
    )


def _earlier_descriptions(target: Path) -> list[Path]:
    """The files that would describe the export that is replaced, and the last version."""
    if _is_edge_file(target):
        return [target]
    files = [target / DESCRIPTION]
    last_version = newest_version(target.parent)
    if last_version:
        files.append(last_version / DESCRIPTION)
    return files


def _records_abstention(file: Path) -> bool:
    return file.is_file() and _ABSTENTION_ENTRY in file.read_bytes()
