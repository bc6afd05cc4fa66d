"""`train`: the command's Python form."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from keras_vac._utils.files import PathLike
from keras_vac._utils.startup import choose_kernels
from keras_vac.corruptions.generate import Corruption, find_corruptions
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import KERAS_SUFFIXES, RunFolder, newest_version
from keras_vac.training.recipes import check_choices

OPTIONS = ("overwrite", "data_dir", "skip_bad_files", "tensorboard")


def train(
    data: PathLike | None,
    output: PathLike,
    *,
    overwrite: bool = False,
    data_dir: str | None = None,
    skip_bad_files: bool = False,
    tensorboard: bool = False,
    **settings: Any,
) -> Path:
    """Train or fine-tune a classifier, export it, and return the run's folder. The same call resumes a stopped run.

        run = vac.train("photos", "runs/plain", model="timm/resnet18.a1_in1k", epochs=10)

    Args:
        data: A folder of images, a CSV file, an `.npz` file, a TFDS name, or "sample". None is the recipe's own.
        output: The run's folder.
        overwrite: Replace the run that it holds, once the new one is whole.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
        tensorboard: Also write TensorBoard's logs.
        **settings: Any other flag of `keras-vac train`. `model` may also be a Keras model or a `Classifier`.
    """
    options = {
        "overwrite": overwrite,
        "data_dir": data_dir,
        "skip_bad_files": skip_bad_files,
        "tensorboard": tensorboard,
    }
    return train_with(
        partial(_print_error, Path(output).expanduser().resolve().name), data, output, **options, **settings
    )


def train_with(score: Callable[[Path, Any], None], data: PathLike | None, output: PathLike, **given: Any) -> Path:
    """`score` is given the export and the run's inputs."""
    options = {name: given.pop(name) for name in OPTIONS if name in given}
    own_model, name = _own_model(given.get("model"))
    against = given.get("against") or ()
    against = (
        [against] if isinstance(against, Corruption) else against.split(",") if isinstance(against, str) else against
    )
    corruptions = find_corruptions([one for one in against if one != "none"])
    given |= {"data": data, "model": name, "against": [one.name for one in corruptions] or None}
    choices, folder = check_choices(given, is_own=own_model is not None), RunFolder(Path(output).expanduser())
    if "keras" not in sys.modules:
        choose_kernels(in_batches=choices.get("batch_size") != 1)
    from keras_vac.training.run import run

    if run(choices, folder.path, own_model=own_model, corruptions=corruptions, score=score, **options):
        print(_where_it_is(folder))
    return folder.path


def _own_model(given: Any) -> tuple[Any, Any]:
    """The user's trained model, if that is what was given, and what the run records as its model."""
    model = given.model if isinstance(given, Classifier) else given
    if callable(model):
        return given, "a model in memory"
    is_path = isinstance(model, str | os.PathLike)
    is_own = is_path and (Path(model).suffix in KERAS_SUFFIXES or RunFolder.around(Path(model).expanduser()))
    return given if is_own or model is not given else None, model


def _print_error(name: str, export: Path, inputs: Any) -> None:
    from keras_vac.evaluation.evaluate import evaluate

    print(f"\n{evaluate({name: export}, inputs.test, ['clean'])}", flush=True)


def _where_it_is(run: RunFolder) -> str:
    if not run.export.exists():
        return f"To serve it, run this with TensorFlow: keras-vac export {run.path} --output={run.saved_model}"
    if (newest := newest_version(run.saved_model)) != run.export:
        return f"SavedModel: {run.export}. A server would take {newest} instead, which this run did not write."
    return f"SavedModel: {run.saved_model}"
