"""`evaluate`: open the models, check everything, then score them."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from keras_vac._utils.errors import check_whole
from keras_vac._utils.files import PathLike, versions
from keras_vac._utils.progress import console, duration
from keras_vac._utils.types import JsonObject
from keras_vac.data.manifest import listed_in
from keras_vac.evaluation import DEFAULT_SUITES
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.evaluation.changes import Change
from keras_vac.evaluation.names import OneOrMoreModels, by_name
from keras_vac.evaluation.provenance import provenance_of
from keras_vac.evaluation.scoring import count_predictions, score
from keras_vac.evaluation.selection import Selection, data_name
from keras_vac.evaluation.suites import SuiteLike, suites_for
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.trial import Trial, Trials, first_of
from keras_vac.formats.feeding import fed_by_labels
from keras_vac.formats.opening import open_model
from keras_vac.formats.predictor import predictor_for
from keras_vac.images.framing import Size
from keras_vac.report.page import html_table, write_report
from keras_vac.report.text import text_table
from keras_vac.report.wording import MAY_BE_SEEN
from keras_vac.results.schema import FORMAT

_SECONDS_WORTH_TIMING = 20


class Results:
    """Prints as a table, and shows as one in a notebook."""

    def __init__(self, content: JsonObject) -> None:
        self._content = content

    def to_dict(self) -> JsonObject:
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
    models: OneOrMoreModels,
    data: object,
    suites: SuiteLike | Iterable[SuiteLike] = DEFAULT_SUITES,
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
        models: `{name: model}`, a list, or one model. Each is a Keras model, a function, a
            `Classifier`, or the path of a SavedModel, a `.keras` file or a run folder, which stands
            for its SavedModel.
        data: `(images, labels)`, a `tf.data.Dataset`, a folder of images, a CSV file of labels, an
            `.npz` file, a TFDS name, or "sample".
        suites: Those of the command, such as "corruptions", "contrast" or "fog"; or a `Corruption`
            or a `Suite`. "clean" is always scored.
        field: `{name: folder}` of real bad pictures, with a subfolder for each class; or a folder
            of such folders.
        limit: Score a class-balanced subset of this many images.
        cells: Score each image in this many of mCE's 75 cells. 15 takes a fifth of the time, and is
            nearly as exact.
        seed: Decides that subset, those cells, and the corruptions' random draws.
        split: "test", "validation" or "train", for data that have splits.
        classes: Keep only these: "imagenet100", or a text file with one a line. By default, those
            that a run kept.
        corruptions_from: A CIFAR-10-C or CIFAR-100-C folder, an ImageNet-C tree, or
            "cifar10_corrupted" from TFDS, to score instead of generated corruptions.
        batch_size: Images in each call of a model. The default follows their size; it changes no
            image.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
        score_seen: Also score images that a run trained on, which are otherwise left out.
        columns: A CSV file's headings, if they are unusual: `["file=Photo", "label=Species"]`. By
            default, the run's.
    """
    selection = Selection(
        split=split,
        limit=limit,
        seed=seed,
        classes=classes,
        data_dir=data_dir,
        skip_bad_files=skip_bad_files,
        score_seen=score_seen,
        columns=columns or (),
    )
    if batch_size is not None:
        check_whole("batch_size", batch_size)
    budget = Budget(ALL_CELLS if cells is None else cells, seed)
    chosen = suites_for(suites, field, corruptions_from, selection, budget)

    # Each model and suite is tried on a few images, so that a mismatch shows before the long work.
    trials = _open_trials(models, data, selection, batch_size)
    for suite in chosen:
        suite.check(trials)
    _print_expected_time(trials, chosen)

    score(trials, partial(_changes_of, chosen), "Scoring")
    return _results(trials, chosen, data)


def _open_trials(
    models: OneOrMoreModels, data: object, selection: Selection, batch_size: int | None
) -> Trials:
    opened = {name: open_model(model) for name, model in by_name(models).items()}
    images = selection.images(data, list(opened.values()))
    fed = {name: fed_by_labels(model, images, name) for name, model in opened.items()}
    trials = {}
    for name, model in fed.items():
        predictor = predictor_for(model, images, batch_size)
        trials[name] = Trial(name, predictor, images, int(selection.seed))
    return trials


def _changes_of(suites: Sequence[Suite], size: Size) -> list[Change]:
    changes: list[Change] = []
    for suite in suites:
        changes.extend(suite.changes(size))
    return changes


def _print_expected_time(trials: Trials, suites: Sequence[Suite]) -> None:
    predictions = 0.0
    seconds = 0.0
    for trial in trials.values():
        changes = _changes_of(suites, trial.framing.size)
        others = sum(suite.other_predictions(trial) for suite in suites)
        count = count_predictions(len(trial.images), changes) + others
        if count * trial.predictor.seconds_per_image > _SECONDS_WORTH_TIMING:
            _time_on_full_batches(trial)
        predictions += count
        seconds += count * trial.predictor.seconds_per_image
    console.print(f"{predictions:,.0f} predictions. Expected time: about {duration(seconds)}.")


def _time_on_full_batches(trial: Trial) -> None:
    """The predictor times its own calls, and so far it has seen only small batches."""
    images = trial.framed([0]).repeat(2 * trial.predictor.batch_size, axis=0)
    trial.predictor.logits(images)


def _results(trials: Trials, suites: Sequence[Suite], data: object) -> Results:
    images = _describe_images(trials, data)
    entries: dict[str, JsonObject] = {}
    for name, trial in trials.items():
        entries[name] = {
            **trial.predictor.description(),
            "images": {**images, "fingerprint": trial.fingerprint},
            "hints": trial.hints,  # The list itself, since the suites below may add to it.
        }
    for suite in suites:
        for name, block in suite.blocks(trials).items():
            if block is not None:
                entries[name].setdefault(suite.key, {}).update(block)

    content: JsonObject = {"format": FORMAT, "versions": versions()}
    if "may_be_seen" in images:
        content["notice"] = MAY_BE_SEEN
    content["models"] = entries
    return Results(content)


def _describe_images(trials: Trials, data: object) -> JsonObject:
    trial = first_of(trials)
    description: JsonObject = {
        "data": data_name(data),
        "count": len(trial.images),
        "seed": trial.seed,
        **provenance_of(trial.images),
    }
    if _may_be_seen(trials):
        description["may_be_seen"] = True
    return description


def _may_be_seen(trials: Trials) -> bool:
    """Whether a model began from one with no record, which may have trained on these images."""
    doubtful: frozenset[str] = frozenset()
    for trial in trials.values():
        doubtful |= trial.opened.seen.doubtful
    if not doubtful:
        return False
    digests = first_of(trials).images.pixel_digests()
    return bool(listed_in(doubtful, digests).any())
