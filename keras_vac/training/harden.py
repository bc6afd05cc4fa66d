"""`harden`: train a model that the user has against damage, and report on it before and after."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from keras_vac._utils.errors import check_whole
from keras_vac._utils.files import PathLike
from keras_vac.corruptions.generate import Corruption
from keras_vac.formats.classifier import Classifier
from keras_vac.report.page import check_report_folder
from keras_vac.training.kernels import choose_kernels_for
from keras_vac.training.request import request_for

TEST_LIMIT = 1000


def harden(
    model: Any,
    data: Any,
    output: PathLike,
    against: Sequence[str | Corruption] = (),
    *,
    field: PathLike | Sequence[PathLike] | None = None,
    test_limit: int = TEST_LIMIT,
    **settings: Any,
) -> Path:
    """Make a trained model hold up on bad pictures, and return the run's folder.

    The folder's `model.keras` has the same layers, input, classes and compilation, and `model`
    stays as it is. The folder also gets `report.html`. If nothing beats `model`, it writes neither
    and raises `NotImproved`. The same call resumes a stopped run.

    Args:
        model: A run folder, a `.keras` file, a Keras model, or a `Classifier` of one.
        data: As for `train`. From a folder of good pictures with no class folders, the model
            learns its own answers.
        output: The run's folder.
        against: Corruptions to train on most, and to score: names, groups, `Corruption`s or
            "my_file.py:function".
        field: Real bad pictures to learn from: one or more folders or CSV lists, with labels for
            none, some or all. The run's folder then gets `to_label.csv` too.
        test_limit: How many test images the report scores under corruption. The clean error is
            checked on all.
        **settings: Any other argument of `train`.
    """
    check_whole("test_limit", test_limit)
    check_report_folder(Path(output).expanduser())
    if not isinstance(model, Classifier):
        model = Classifier(model)
    arguments = {"recipe": "harden", **settings, "model": model, "against": against, "field": field}
    request = request_for(data, output, arguments, must_improve=True)
    choose_kernels_for(request)
    from keras_vac.training.reporting import report_before_and_after  # These load Keras.
    from keras_vac.training.run import started

    with started(request) as run:
        export = run.fit_and_export()
        run.on_the_chief(partial(report_before_and_after, run.plan, export, test_limit))
    run.say_where_it_is()
    return request.output
