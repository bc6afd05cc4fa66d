"""`train`: the command's Python form."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_vac._utils.files import PathLike
from keras_vac._utils.startup import choose_kernels
from keras_vac.formats.folders import RunFolder, newest_version
from keras_vac.training.request import Request, request_for

if TYPE_CHECKING:
    from keras_vac.training.plan import Plan


def train(
    data: Any,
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
        data: A folder of images, a CSV file, an `.npz` file, a TFDS name, "sample", `(images, labels)` or a
            `tf.data.Dataset`. None is the recipe's own.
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
    request = request_for(data, output, options | settings)
    return carry_out(request, partial(_print_error, request.output.resolve().name))


def carry_out(request: Request, report: Callable[["Plan", Path], None]) -> Path:
    """`report` is given the run's plan and its export."""
    if "keras" not in sys.modules:
        choose_kernels(in_batches=request.choices.get("batch_size") != 1)
    from keras_vac.training.run import run

    is_chief = run(request, report)
    if is_chief:
        print(_where_it_is(RunFolder(request.output)))
    return request.output


def _print_error(name: str, plan: "Plan", export: Path) -> None:
    from keras_vac.evaluation.evaluate import evaluate

    test = plan.data.test
    if not plan.data.seen.copies_in(test).all():
        print(f"\n{evaluate({name: export}, test, ['clean'])}", flush=True)


def _where_it_is(run: RunFolder) -> str:
    if not run.export.exists():
        return f"To serve it, run this with TensorFlow: keras-vac export {run.path} --output={run.saved_model}"
    newest = newest_version(run.saved_model)
    if newest != run.export:
        return f"SavedModel: {run.export}. A server would take {newest} instead, which this run did not write."
    return f"SavedModel: {run.saved_model}"
