"""`train`: the command's Python form."""

import sys
from pathlib import Path
from typing import Any

from keras_vac._utils.files import PathLike
from keras_vac._utils.startup import choose_kernels
from keras_vac.formats.folders import RunFolder, newest_version
from keras_vac.training.recipes import check_choices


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
        data: A folder of images, an `.npz` file, a TFDS name, or "sample". None stands for the recipe's own.
        output: The run's folder.
        overwrite: Replace the run that it holds, once the new one is whole.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
        tensorboard: Also write TensorBoard's logs.
        **settings: Any other flag of `keras-vac train`.
    """
    choices, folder = check_choices({"data": data, **settings}), RunFolder(Path(output).expanduser())
    if "keras" not in sys.modules:
        choose_kernels(in_batches=choices.get("batch_size") != 1)
    from keras_vac.training.run import run

    options: dict[str, Any] = {"data_dir": data_dir, "skip_bad_files": skip_bad_files, "tensorboard": tensorboard}
    if run(choices, folder.path, overwrite=overwrite, score=True, **options):
        print(_where_it_is(folder))
    return folder.path


def _where_it_is(run: RunFolder) -> str:
    if not run.export.exists():
        return f"To serve it, run this with TensorFlow: keras-vac export {run.path} --output={run.saved_model}"
    if (newest := newest_version(run.saved_model)) != run.export:
        return f"SavedModel: {run.export}. A server would take {newest} instead, which this run did not write."
    return f"SavedModel: {run.saved_model}"
