"""`export`: a SavedModel, a `.tflite` file or an `.onnx` file, by the path's suffix."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.files import PathLike
from keras_vac._utils.types import TrainedOn
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier, ModelLike
from keras_vac.formats.feeding import fed_by_any_labels, fed_by_labels
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.serving import targets
from keras_vac.serving.abstention import RiskTarget
from keras_vac.serving.calibration import recorded_data, samples_for, training_images
from keras_vac.serving.edge import CALIBRATED, quantisation_of, write_edge
from keras_vac.serving.fresh_images import Data
from keras_vac.serving.like import replacement_for
from keras_vac.serving.like_hdf5 import write_like_hdf5
from keras_vac.serving.like_saved_model import write_like_saved_model
from keras_vac.serving.saved_model import interface_line, write_saved_model
from keras_vac.serving.traced import Traced
from keras_vac.serving.wiring import Wiring


def export(
    model: "ModelLike | Classifier",
    path: PathLike,
    class_names: Sequence[str] | None = None,
    *,
    like: "PathLike | Classifier | None" = None,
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

    The guide to shipping has the inputs and outputs of each.

    Args:
        model: A Keras model, a `Classifier`, or the path of a run folder, a `.keras` file or a
            SavedModel.
        path: The file; or the model's base folder, which is what TensorFlow Serving is given.
        class_names: In the order of the outputs. Without any, classes are named by their numbers.
        like: The `.tflite`, `.onnx` or Keras 2 `.h5` file, or the SavedModel, that your program
            runs today. The export takes and returns what that does. A `Classifier` of it says how
            it is fed, where that cannot be found.
        version: TensorFlow Serving serves the highest.
        overwrite: Whether to replace an earlier export.
        quantize: "int8"; for a `.tflite` file also "dynamic", "float16" or "integer". With `like`,
            it is as that file is, unless you give one of these or "none".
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
    old_path = _path_of(like)
    targets.check_quantize(quantize, output)
    targets.check_same_form(output, old_path)
    _check_max_risk(max_risk)
    target = targets.checked_target(output, version, overwrite, old_path)
    _check_backend()

    opened = open_model(model, prefer_keras=True)
    if class_names is not None:
        named = replace(opened.classifier, class_names=class_names)
        opened = replace(opened, classifier=named)
    old = open_model(like) if like is not None else None
    quantize = _quantisation(quantize, old_path)
    _check_abstains_alike(old, max_risk, quantize)
    if old and targets.is_keras_file(target):
        write_like_hdf5(opened, old, target)
        return target

    columns = columns or _columns_of_run(opened)
    risk_target = None
    if max_risk is None:
        targets.check_none_abstains(opened, target)
    elif max_risk < 100:
        risk_target = RiskTarget(opened, data, columns, float(max_risk), held_out)

    training = None
    if quantize in CALIBRATED or old:
        training = _training_images(opened, data, columns, quantize)
    elif data is not None and not risk_target:
        training = training_images(opened, data, columns)

    if risk_target:
        opened = fed_by_labels(opened, risk_target.images)
    else:
        opened = fed_by_any_labels(opened, training)
    replacement = None
    if old:
        replacement = replacement_for(old, opened, training)
        opened = replacement.new

    if targets.is_edge_file(target):
        write_edge(opened, target, quantize, training, risk_target, replacement)
    elif replacement and not replacement.model.serves_files:
        traced = Traced(opened, opened.trained_on)
        wiring = Wiring(traced, replacement.interface())
        write_like_saved_model(wiring, replacement, target, samples_for(traced, training, None))
    else:
        _write_folder(opened, target, risk_target)
    return target


def _path_of(like: "PathLike | Classifier | None") -> Path | None:
    if like is None:
        return None
    path = like.model if isinstance(like, Classifier) else like
    if not isinstance(path, str | os.PathLike):
        raise InputError("like= takes the path of the file that your program runs today.")
    return Path(path).expanduser()


def _quantisation(quantize: str | None, old: Path | None) -> str | None:
    if quantize is None and old and targets.is_edge_file(old):
        return quantisation_of(old)
    return None if quantize == "none" else quantize


def _training_images(
    opened: OpenModel, data: Data | None, columns: Sequence[str], quantize: str | None
) -> Split | None:
    """A run knows where its own are."""
    if data is None:
        data = recorded_data(opened)
    if data is not None:
        return training_images(opened, data, columns)
    if quantize in CALIBRATED:
        raise InputError("int8 is calibrated on training images. Give them as --data.")
    return None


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
    print(interface_line(traced, abstains=rule is not None), flush=True)


def _columns_of_run(opened: OpenModel) -> Sequence[str]:
    if opened.run is None:
        return ()
    return opened.run.config().settings.columns


def _check_abstains_alike(
    old: OpenModel | None, max_risk: float | None, quantize: str | None
) -> None:
    will_abstain = max_risk is not None and max_risk < 100
    if will_abstain and quantize == "integer":
        raise InputError("An integer file cannot abstain. Use --quantize=int8 with --max_risk.")
    if old is None or old.model.can_abstain == will_abstain:
        return
    if will_abstain:
        raise InputError(f"{old.source} has no output abstain. Leave --max_risk or --like out.")
    raise InputError(f"{old.source} can abstain, so a file like it needs --max_risk and --data.")


def _check_max_risk(max_risk: float | None) -> None:
    if max_risk is None:
        return
    if not isinstance(max_risk, int | float) or not 0 < max_risk <= 100:
        raise InputError(f"--max_risk is a percentage above 0 and at most 100, not {max_risk!r}.")


def _check_backend() -> None:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            "Export needs Keras on TensorFlow. Save a .keras file, and export with KERAS_BACKEND "
            "unset."
        )
