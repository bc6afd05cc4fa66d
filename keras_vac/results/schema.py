"""The types of `results.json`. At run time they are plain dicts, so keys that are not listed here pass untouched."""
# ruff: noqa: UP013

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from keras_vac._utils.types import TrainedOn
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.results.statistics import unpack_counts, unpack_numbers

FORMAT = 1
ATTACKS = ("fgsm", "pgd")

Results = dict[str, Any]
Models = Mapping[str, Mapping[str, Any]]
Number = Annotated[float, Field(gt=-1e300, lt=1e300)]
Percent = Annotated[float, Field(gt=-1e-3, lt=100.001)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[Count, Field(gt=0)]
Interval = Annotated[list[Number], Field(min_length=2, max_length=2)]
Numbers = Annotated[list[Number], Field(min_length=1)]
Sigma = Annotated[str, Field(pattern=r"^\d+\.?\d*(e-?\d+)?$")]
ClassError = TypedDict("ClassError", {"name": str, "images": Count, "error": Percent | None})
Bin = TypedDict("Bin", {"confidence": Percent, "accuracy": Percent, "images": Count})
Calibration = TypedDict("Calibration", {"ece": Percent, "bins": list[Bin]})
Ecpe = TypedDict(
    "Ecpe",
    {"factors": Numbers, "values": list[Number], "intervals": list[Interval], "images": Count},
)
Disagreement = TypedDict(
    "Disagreement", {"file": str, "evaluated": str, "served": str | None, "cause": str}
)
Serving = TypedDict("Serving", {"files": Count, "disagreements": list[Disagreement]})
Training = TypedDict(
    "Training", {"curriculum": str, "epochs": Count, "mix": list[dict[Sigma, Number]]}
)


def _are_numbers(packed: str) -> str:
    unpack_numbers(packed)
    return packed


Packed = Annotated[str, AfterValidator(_are_numbers)]


class Images(TypedDict):
    data: str | None
    count: Positive
    seed: int
    fingerprint: str
    may_be_seen: NotRequired[bool]
    left_out: NotRequired[Count]
    groups: NotRequired[Packed]
    ids: NotRequired[Packed]


Answered = TypedDict("Answered", {"share": Percent, "error": Percent | None, "interval": Interval})
_FIVE = Field(min_length=len(SEVERITIES), max_length=len(SEVERITIES))


class Error(TypedDict):
    error: Percent
    interval: Interval
    images: Positive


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


class Risk(TypedDict):
    """`curves` has the error at each of the `coverages`. Only a model that can abstain has the rest."""

    coverages: Numbers
    curves: dict[str, Numbers]
    answered: NotRequired[dict[str, Answered]]
    max_risk: NotRequired[Percent | None]


class FieldError(Error):
    """A mean over folders has only the keys of `Error`. Each of those folders names it as its `group`."""

    per_image: NotRequired[str]
    fingerprint: NotRequired[str]
    answered: NotRequired[Answered]
    left_out: NotRequired[Count]
    groups: NotRequired[Packed]
    group: NotRequired[str]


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
    errors: Annotated[dict[str, Annotated[list[Percent], _FIVE]], Field(min_length=1)]
    intervals: dict[str, Annotated[list[Interval], _FIVE]]
    source: str
    table: str | None
    images: NotRequired[Positive]
    alexnet_mce: NotRequired[Number]
    budget_seed: NotRequired[Count]  # Only where each image had fewer than all the cells.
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


class Input(TypedDict):
    size: Annotated[list[Positive], Field(min_length=2, max_length=2)]
    channels: Positive
    value_range: Interval
    preprocess: str | None
    resize: str
    crop_fraction: Number


def _consistent(block: dict[str, Any]) -> dict[str, Any]:
    series = [
        block[key]
        for key in ("factors", "levels", "epsilons", "errors", "values", "success_rates")
        if key in block
    ]
    for values in series:
        if len(values) != len(block["intervals"]) or (
            isinstance(values, dict) and values.keys() != block["intervals"].keys()
        ):
            raise ValueError("it needs one value and one interval for each condition")
    if "per_image" in block and not 0 <= max(
        unpack_counts(block["per_image"]), default=-1
    ) <= block.get("cells", 1):
        raise ValueError("per_image is damaged")
    return block


def _block(kind: Any) -> Any:
    return Annotated[kind, AfterValidator(_consistent)]


@cache
def _validator() -> TypeAdapter[Any]:
    optional = {
        "hints": list[str],
        "corruptions": _block(Corruptions),
        "conditions": dict[str, _block(Condition)],  # type: ignore[misc]
        "field": dict[str, _block(FieldError)],  # type: ignore[misc]
        **dict.fromkeys(SWEEPS, _block(Sweep)),
        **dict.fromkeys(ATTACKS, _block(Attack)),
        "ecpe": _block(Ecpe),
        "risk": Risk,
        "serving": Serving,
        "training": Training,
        "trained_on": TrainedOn,
    }
    required = {
        "kind": str,
        "outputs": str,
        "input": Input,
        "images": Images,
        "clean": _block(Clean),
    }
    required |= dict.fromkeys(("source", "device", "family"), str | None)
    model = TypedDict(
        "model", required | {key: NotRequired[kind] for key, kind in optional.items()}
    )  # type: ignore[misc]

    class Whole(TypedDict):
        versions: dict[str, str]
        notice: NotRequired[str]
        models: Annotated[dict[str, model], Field(min_length=1)]

    return TypeAdapter(Whole)


def first_fault(results: Results) -> str | None:
    """The first way in which `results` departs from the format, or None."""
    try:
        _validator().validate_python(results, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}"
    return None


def blocks_of(models: Models, suite: str) -> dict[str, Any]:
    """The block of each model that has one, by the model's name. "conditions.fog" names one inside another."""
    key, _, inner = suite.partition(".")
    blocks = {name: model[key] for name, model in models.items() if key in model}
    return (
        {name: block[inner] for name, block in blocks.items() if inner in block}
        if inner
        else blocks
    )
