"""`evaluate`: open the models, check everything, then score them."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_vac._utils.errors import check_whole
from keras_vac._utils.files import PathLike, versions
from keras_vac._utils.progress import console, duration
from keras_vac.data.manifest import listed_in
from keras_vac.evaluation import DEFAULT_SUITES
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.evaluation.names import by_name
from keras_vac.evaluation.scoring import Trial, predictions, provenance_of, score
from keras_vac.evaluation.selection import Selection, data_name
from keras_vac.evaluation.suites import suites_for
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.formats.feeding import fed_by_labels
from keras_vac.formats.opening import open_model
from keras_vac.formats.predictor import predictor_for
from keras_vac.report.page import html_table, write_report
from keras_vac.report.text import text_table
from keras_vac.report.wording import MAY_BE_SEEN
from keras_vac.results.schema import FORMAT

_WORTH_TIMING = 20  # Seconds.


class Results:
    """Prints as a table, and shows as one in a notebook."""

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content

    def to_dict(self) -> dict[str, Any]:
        """The content of `results.json`. Errors are percentages."""
        return copy.deepcopy(self._content)

    def save(self, folder: PathLike) -> None:
        """Write `results.json`, `results.csv`, `mistakes.csv` and `report.html` into `folder`."""
        write_report(self._content, Path(folder).expanduser())

    def __repr__(self) -> str:
        return text_table(self._content)

    def _repr_html_(self) -> str:
        return html_table(self._content)


def evaluate(
    models: Any,
    data: Any,
    suites: Iterable[Any] = DEFAULT_SUITES,
    *,
    field: Mapping[str, PathLike] | None = None,
    limit: int | None = None,
    cells: int | None = None,
    seed: int = 0,
    split: str = "test",
    classes: str | None = None,
    corruptions_from: PathLike | None = None,
    batch_size: int | None = None,
    data_dir: str | None = None,
    skip_bad_files: bool = False,
    score_seen: bool = False,
    columns: Sequence[str] = (),
) -> Results:
    """Score models on the same images, clean and changed. Errors come with 95% intervals.

    Args:
        models: `{name: model}`, a list, or one model. Each is a Keras model, a function, a `Classifier`, or the path of
            a SavedModel, a `.keras` file or a run folder, which stands for its SavedModel.
        data: `(images, labels)`, a `tf.data.Dataset`, a folder of images, a CSV file of labels, an `.npz` file, a
            TFDS name, or "sample".
        suites: Any of "clean", "corruptions", "ecpe", "fgsm", "pgd", and the sweeps "translation", "rotation",
            "brightness", "contrast", "blur", "gamma", "saturation" and "hue". "clean" is always scored. Beside mCE: one
            corruption ("fog"), a group ("noise"), a `Corruption`, a `Suite`, or "my_file.py:function".
        field: `{name: folder}` of real bad pictures, with a subfolder for each class; or a folder of such folders.
        limit: Score a class-balanced subset of this many images.
        cells: Score each image in this many of mCE's 75 cells. 15 takes a fifth of the time, and is nearly as exact.
        seed: Decides that subset, those cells, and the corruptions' random draws.
        split: "test", "validation" or "train", for data that have splits.
        classes: Keep only these: "imagenet100", or a text file with one a line. By default, those that a run kept.
        corruptions_from: A CIFAR-10-C or CIFAR-100-C folder, an ImageNet-C tree, or "cifar10_corrupted" from TFDS, to
            score instead of generated corruptions.
        batch_size: Images in each call of a model. The default follows their size; it changes no image.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
        score_seen: Also score images that a run trained on, which are otherwise left out.
        columns: A CSV file's headings, if they are unusual: `["file=Photo", "label=Species"]`. By default, the run's.
    """
    selection = Selection(
        split, limit, seed, classes, data_dir, skip_bad_files, score_seen, columns or ()
    )
    check_whole("batch_size", 1 if batch_size is None else batch_size)
    chosen = suites_for(
        suites,
        field,
        corruptions_from,
        selection,
        Budget(ALL_CELLS if cells is None else cells, seed),
    )
    opened = {name: open_model(model) for name, model in by_name(models).items()}
    images = selection.images(data, list(opened.values()))
    opened = {name: fed_by_labels(model, images, name) for name, model in opened.items()}
    # Each model and suite is tried on a few images first, so that a mismatch shows before the long work.
    trials = {
        name: Trial(name, predictor_for(one, images, batch_size), images, int(seed))
        for name, one in opened.items()
    }
    for suite in chosen:
        suite.check(trials)
    _announce(trials, chosen)
    score(
        trials,
        lambda size: [change for suite in chosen for change in suite.changes(size)],
        "Scoring",
    )

    scored = {"data": data_name(data), "count": len(images), "seed": int(seed)}
    scored |= provenance_of(images)
    doubted = frozenset().union(*(model.seen.doubtful for model in opened.values()))
    if doubted and listed_in(doubted, images.pixel_digests()).any():
        scored["may_be_seen"] = True
    entries: dict[str, dict[str, Any]] = {
        name: trial.predictor.description()
        | {"images": scored | {"fingerprint": trial.fingerprint}, "hints": trial.hints}
        for name, trial in trials.items()
    }
    for suite in chosen:
        for name, block in suite.blocks(trials).items():
            if block is not None:
                entries[name].setdefault(suite.key, {}).update(block)
    notice = {"notice": MAY_BE_SEEN} if "may_be_seen" in scored else {}
    return Results({"format": FORMAT, "versions": versions(), **notice, "models": entries})


def _announce(trials: Trials, suites: list[Suite]) -> None:
    total = seconds = 0.0
    for trial in trials.values():
        changes = [change for suite in suites for change in suite.changes(trial.framing.size)]
        count = predictions(len(trial.images), changes) + sum(
            suite.other_predictions(trial) for suite in suites
        )
        if (
            count * trial.predictor.seconds_per_image > _WORTH_TIMING
        ):  # So far it has seen only small batches.
            trial.predictor.logits(trial.framed([0]).repeat(2 * trial.predictor.batch_size, axis=0))
        total, seconds = total + count, seconds + count * trial.predictor.seconds_per_image
    console.print(f"{total:,.0f} predictions. Expected time: about {duration(seconds)}.")
