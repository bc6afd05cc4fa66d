"""`train`: the command's Python form."""

from functools import partial
from pathlib import Path
from typing import Any

from keras_vac._utils.files import PathLike
from keras_vac.training.kernels import choose_kernels_for
from keras_vac.training.request import request_for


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
    """Train or fine-tune a classifier, export it, and return the run's folder.

    The same call resumes a stopped run.

        run = vac.train("photos", "runs/plain", model="timm/resnet18.a1_in1k", epochs=10)

    Args:
        data: A folder of images, a CSV file, an `.npz` file, a TFDS name, "sample",
            `(images, labels)` or a `tf.data.Dataset`. None is the recipe's own.
        output: The run's folder.
        overwrite: Replace the run that it holds, once the new one is whole.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
        tensorboard: Also write TensorBoard's logs.
        **settings: Any other flag of `keras-vac train`. `model` may also be a Keras model or a
            `Classifier`.
    """
    options = {
        "overwrite": overwrite,
        "data_dir": data_dir,
        "skip_bad_files": skip_bad_files,
        "tensorboard": tensorboard,
    }
    request = request_for(data, output, options | settings)
    choose_kernels_for(request)
    from keras_vac.training.reporting import print_test_error  # These load Keras.
    from keras_vac.training.run import started

    with started(request) as run:
        export = run.fit_and_export()
        run.on_the_chief(partial(print_test_error, run.plan, export))
    run.say_where_it_is()
    return request.output
