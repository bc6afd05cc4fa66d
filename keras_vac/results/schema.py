"""The types of `results.json`.

At run time they are plain dicts, so keys that are not listed here pass untouched.
"""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from keras_vac._utils.types import JsonObject, TrainedOn
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.results.statistics import unpack_counts, unpack_numbers

FORMAT = 1
ATTACKS = ("fgsm", "pgd")

Results = JsonObject
# One model's entry. Each suite adds a block to it, so its keys are open.
Model = Mapping[str, Any]
Models = Mapping[str, Model]


def _check_packed(packed: str) -> str:
    unpack_numbers(packed)
    return packed


Number = Annotated[float, Field(gt=-1e300, lt=1e300)]
Percent = Annotated[float, Field(gt=-1e-3, lt=100.001)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[Count, Field(gt=0)]
Interval = Annotated[list[Number], Field(min_length=2, max_length=2)]
Numbers = Annotated[list[Number], Field(min_length=1)]
Sigma = Annotated[str, Field(pattern=r"^\d+\.?\d*(e-?\d+)?$")]
Packed = Annotated[str, AfterValidator(_check_packed)]
# For each epoch, the share of the images at each blur.
BlurMix = list[dict[Sigma, Number]]
_PER_SEVERITY = Field(min_length=len(SEVERITIES), max_length=len(SEVERITIES))


class Input(TypedDict):
    size: Annotated[list[Positive], Field(min_length=2, max_length=2)]
    channels: Positive
    value_range: Interval
    preprocess: str | None
    resize: str
    crop_fraction: Number


class Images(TypedDict):
    data: str | None
    count: Positive
    seed: int
    fingerprint: str
    may_be_seen: NotRequired[bool]
    left_out: NotRequired[Count]
    groups: NotRequired[Packed]
    ids: NotRequired[Packed]


class Error(TypedDict):
    error: Percent
    interval: Interval
    images: Positive


class ClassError(TypedDict):
    name: str
    images: Count
    error: Percent | None


class Bin(TypedDict):
    confidence: Percent
    accuracy: Percent
    images: Count


class Calibration(TypedDict):
    ece: Percent
    bins: list[Bin]


class Mistake(TypedDict):
    """`index` is its place in the data's split. Only the most confident have a `picture`."""

    index: Count
    file: str | None
    label: str
    prediction: str
    confidence: Percent
    picture: NotRequired[str]


class Clean(Error):
    balanced_error: NotRequired[Percent]
    balanced_interval: NotRequired[Interval]
    mistakes: NotRequired[list[Mistake]]
    labels: NotRequired[Packed]
    per_image: str
    classes: list[ClassError]
    calibration: Calibration


class Answered(TypedDict):
    share: Percent
    error: Percent | None
    interval: Interval


class Risk(TypedDict):
    """`curves` has the error at each of the `coverages`.

    Only a model that can abstain has the rest.
    """

    coverages: Numbers
    curves: dict[str, Numbers]
    answered: NotRequired[dict[str, Answered]]
    max_risk: NotRequired[Percent | None]


class FieldError(Error):
    """A mean over folders has only the keys of `Error`. Its folders name it as their `group`."""

    per_image: NotRequired[str]
    fingerprint: NotRequired[str]
    answered: NotRequired[Answered]
    left_out: NotRequired[Count]
    groups: NotRequired[Packed]
    group: NotRequired[str]


class ChangedAnswer(TypedDict):
    """Only a few have a `picture`."""

    file: str
    before: str
    after: str
    picture: NotRequired[str]


class ChangedAnswers(TypedDict):
    images: Positive
    changes: list[ChangedAnswer]


class MeanOverCells(TypedDict):
    """`per_image` packs the number of the `cells` in which each image was wrong."""

    interval: Interval
    cells: Positive
    per_image: str


class Example(TypedDict):
    index: Count
    corruption: str
    severity: Positive
    label: str
    predictions: dict[str, str]
    clean: str
    corrupted: str


class Corruptions(MeanOverCells):
    mce: Percent
    non_blur_mce: Percent
    non_blur_interval: Interval
    groups: dict[str, Percent]
    errors: Annotated[dict[str, Annotated[list[Percent], _PER_SEVERITY]], Field(min_length=1)]
    intervals: dict[str, Annotated[list[Interval], _PER_SEVERITY]]
    source: str
    table: str | None
    images: NotRequired[Positive]
    alexnet_mce: NotRequired[Number]
    # Only where each image had fewer than all the cells.
    budget_seed: NotRequired[Count]
    mean_intervals: NotRequired[dict[str, Interval]]
    examples: NotRequired[list[Example]]


class Curve(MeanOverCells):
    errors: Annotated[list[Percent], Field(min_length=1)]
    intervals: list[Interval]
    mean_error: Percent


class Condition(Curve):
    levels: list[Number | str]
    group: NotRequired[str]


class Sweep(Curve):
    factors: Numbers
    neutral: Number
    axis: str
    log_scale: bool
    rise: Number


class Attack(TypedDict):
    epsilons: Numbers
    success_rates: list[Percent | None]
    intervals: list[Interval]
    images: Count
    steps: Positive


class Ecpe(TypedDict):
    factors: Numbers
    values: list[Number]
    intervals: list[Interval]
    images: Count


class Disagreement(TypedDict):
    file: str
    evaluated: str
    served: str | None
    cause: str


class Serving(TypedDict):
    files: Count
    disagreements: list[Disagreement]


class Training(TypedDict):
    curriculum: str
    epochs: Count
    mix: BlurMix


def blocks_of(models: Models, suite: str) -> JsonObject:
    """The block of each model that has one, by the model's name.

    A suite such as "conditions.fog" names one block inside another.
    """
    key, _, inner_key = suite.partition(".")
    blocks = {name: model[key] for name, model in models.items() if key in model}
    if not inner_key:
        return blocks
    return {name: block[inner_key] for name, block in blocks.items() if inner_key in block}


def first_fault(results: Results) -> str | None:
    """The first way in which `results` departs from the format, or None."""
    try:
        _validator().validate_python(results, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        location = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{location}: {message}"
    return None


@cache
def _validator() -> TypeAdapter[object]:
    # Built at run time, because `SWEEPS` and `ATTACKS` give some of its keys.
    model = TypedDict("model", _model_fields())  # type: ignore[misc]

    class ResultsFile(TypedDict):
        versions: dict[str, str]
        notice: NotRequired[str]
        models: Annotated[dict[str, model], Field(min_length=1)]

    return TypeAdapter(ResultsFile)


def _model_fields() -> dict[str, object]:
    """The type of each key of a model's entry."""
    consistent = AfterValidator(_check_block)
    return {
        "kind": str,
        "outputs": str,
        "input": Input,
        "images": Images,
        "clean": Annotated[Clean, consistent],
        "source": str | None,
        "device": str | None,
        "family": str | None,
        "hints": NotRequired[list[str]],
        "corruptions": NotRequired[Annotated[Corruptions, consistent]],
        "conditions": NotRequired[dict[str, Annotated[Condition, consistent]]],
        "field": NotRequired[dict[str, Annotated[FieldError, consistent]]],
        "changed_answers": NotRequired[ChangedAnswers],
        **dict.fromkeys(SWEEPS, NotRequired[Annotated[Sweep, consistent]]),
        **dict.fromkeys(ATTACKS, NotRequired[Annotated[Attack, consistent]]),
        "ecpe": NotRequired[Annotated[Ecpe, consistent]],
        "risk": NotRequired[Risk],
        "serving": NotRequired[Serving],
        "training": NotRequired[Training],
        "trained_on": NotRequired[TrainedOn],
    }


def _check_block(block: JsonObject) -> JsonObject:
    """Refuse a block whose parts disagree with each other."""
    for key in ("factors", "levels", "epsilons", "errors", "values", "success_rates"):
        if key in block and not _has_an_interval_for_each(block, key):
            raise ValueError("it needs one value and one interval for each condition")
    if "per_image" in block:
        counts = unpack_counts(block["per_image"])
        if not counts.size or int(counts.max()) > block.get("cells", 1):
            raise ValueError("per_image is damaged")
    return block


def _has_an_interval_for_each(block: JsonObject, key: str) -> bool:
    if isinstance(block[key], dict):
        return block[key].keys() == block["intervals"].keys()
    return len(block[key]) == len(block["intervals"])
