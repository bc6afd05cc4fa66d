"""What an export says of itself, in `keras_vac.json` or inside a `.tflite` or `.onnx` file.

Format 2 says whether each class has a sigmoid of its own, and the list of seen images that goes
with it may mark some as spare or doubtful. A reader of format 1 would get both wrong.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from typing_extensions import TypedDict

from keras_vac._utils.files import parse_json, read_json
from keras_vac._utils.types import JsonObject, TrainedOn

EXPORT_FORMAT = 2


class InputRecord(TypedDict, total=False):
    """The fields of a `Framing`."""

    size: Sequence[int]
    channels: int
    resize: str
    crop_fraction: float


class StandardisationRecord(TypedDict):
    """The fields of a `Standardisation`."""

    mean: Sequence[float]
    deviation: Sequence[float]
    is_bgr: bool


class AbstentionRecord(TypedDict):
    """The fields of the `Rule`, and what it was fitted for.

    Attributes:
        max_risk: The bound on its wrong answers, in percent.
        doubt: The chance that the bound does not hold.
        images: How many it was fitted on.
    """

    temperature: float
    threshold: float
    least_contrast: float
    least_structure: float
    max_risk: float
    doubt: float
    images: int


class Description(TypedDict, total=False):
    """A model that was made elsewhere has only those entries that its file shows.

    Attributes:
        versions: Of the libraries that wrote it. Only our exports have them.
        trained_on: Only if it was trained on damage.
        scores_each_class: Whether each class has a sigmoid of its own.
        has_seen_list: Whether a list of seen images belongs beside a `.tflite` or `.onnx` file.
        abstention: Only if it has the output `abstain`.
        warm_up: The digest of the warm-up requests that were written with a SavedModel.
        standardisation: How pixels become its input, if not as 0-255.
        returns: What its scores are, if not logits.
        serves_files: False for a SavedModel that has another's signatures.
    """

    format: int
    input: InputRecord
    class_names: Sequence[str] | None
    family: str | None
    versions: dict[str, str]
    trained_on: TrainedOn
    scores_each_class: bool
    has_seen_list: bool
    abstention: AbstentionRecord
    warm_up: str
    standardisation: StandardisationRecord
    returns: str
    serves_files: bool


def read_description(file: Path) -> Description:
    return _migrate(read_json(file, EXPORT_FORMAT))


def parse_description(text: str | bytes, source: Path) -> Description:
    """The same for `text` that was found inside `source`."""
    return _migrate(parse_json(text, source, EXPORT_FORMAT))


def _migrate(stored: JsonObject) -> Description:
    if stored["format"] == 1:  # Such an export always serves a softmax of its logits.
        stored = {"scores_each_class": False, **stored, "format": 2}
    return cast(Description, stored)
