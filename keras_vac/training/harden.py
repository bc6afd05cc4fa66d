"""`harden`: train a model that the user has against damage, and report on it before and after."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from keras_vac._utils.errors import check_whole
from keras_vac._utils.files import PathLike
from keras_vac.corruptions.generate import Corruption
from keras_vac.formats.classifier import Classifier
from keras_vac.report.page import check_report_folder, write_report
from keras_vac.report.text import text_table
from keras_vac.report.wording import figure, span
from keras_vac.results.comparison import gap, scores
from keras_vac.training.train import train_with

TEST_LIMIT, _CELLS = 1000, 15
_UNLABELLED = (
    "These pictures have no labels, so an error is a departure from the first model's answer on the clean one."
)


def harden(
    model: Any,
    data: PathLike,
    output: PathLike,
    against: Sequence[str | Corruption] = (),
    *,
    test_limit: int = TEST_LIMIT,
    **settings: Any,
) -> Path:
    """Make a trained model hold up on bad pictures, and return the run's folder. The same call resumes a stopped run.

    The result has the same layers, input and classes, and `model` stays as it is. The folder also gets `report.html`.

    Args:
        model: A run folder, a `.keras` file, a Keras model, or a `Classifier` of one.
        data: As for `train`. From a folder of pictures with no class folders, the model learns its own clean answers.
        output: The run's folder.
        against: Corruptions to train on most, and to score: names, groups, `Corruption`s or "my_file.py:function".
        test_limit: How many test images the report scores under corruption. The clean error is checked on all.
        **settings: Any other argument of `train`.
    """
    check_whole("test_limit", test_limit)
    check_report_folder(folder := Path(output).expanduser())
    model = model if isinstance(model, Classifier) else Classifier(model)
    choices = {"recipe": "harden", **settings, "model": model, "against": against or None}
    return train_with(partial(_report, model, folder, test_limit), data, folder, **choices)


def _report(before: Classifier, folder: Path, limit: int, after: Path, inputs: Any) -> None:
    from keras_vac.evaluation.evaluate import evaluate

    models, aims = {"before": before, "after": after}, list(inputs.damage.against) if inputs.damage else []
    cells = _CELLS if min(limit, len(inputs.test)) >= _CELLS * 5 else None  # A few images leave no cells to spare.
    results = evaluate(models, inputs.test, ["corruptions", *aims], limit=limit, cells=cells).to_dict()
    whole = evaluate(models, inputs.test, ["clean"]).to_dict() if len(inputs.test) > limit else results
    old, new = scores(whole["models"], "clean").values()
    rise, entry = gap(new, old), results["models"]["after"]
    errors = f"from {figure(old.error)}% to {figure(new.error)}% on {old.per_image.size:,} test images"
    first = f"Clean error went {errors} (paired 95% interval {span(rise.interval, True)} points)."
    if inputs.answers is not None:
        first = f"{_UNLABELLED} {first}"
    elif rise.interval[0] > 0:
        first = f"Warning: clean error rose beyond noise, {errors}. Try a lower --learning_rate or --damage_share."
    entry |= {"source": folder.as_posix()}
    write_report(results | {"notice": first}, folder)
    print(f"\n{text_table(results | {'notice': first})}\nReport: {folder / 'report.html'}", flush=True)
