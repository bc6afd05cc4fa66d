"""The content of a run's `config.json`, in today's format."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import read_json
from keras_vac._utils.types import JsonObject, TrainedOn
from keras_vac.curriculum.schedule import Segment
from keras_vac.data.split import Ties
from keras_vac.images.framing import Framing
from keras_vac.records.migrate import FORMAT, migrate_config
from keras_vac.records.settings import Settings

_LEFT_OUT_IF_EMPTY = ("feeding", "trained_on", "outcome")


@dataclass(frozen=True)
class Feeding:
    """How a model of the user's takes its pixels.

    Attributes:
        value_range: Its values for black and for white.
        preprocess: The module of `keras.applications` whose `preprocess_input` comes after that.
    """

    value_range: tuple[float, float]
    preprocess: str | None


@dataclass(frozen=True)
class ImageCounts:
    train: int
    validation: int
    test: int


@dataclass(frozen=True)
class DataRecord:
    """A run's images, and how they were divided. A run that resumes divides them as it began to.

    Attributes:
        fingerprint: Of their content, and of the weights of a model of the user's.
        ties: Which pictures fell on one side of a split.
        shares_held_out: Whether one part may both choose the weights and be reported on, where
            the start may have trained on every picture.
        stored_side: The short side to which photographs were reduced, if they were.
    """

    images: ImageCounts
    fingerprint: str
    ties: Ties
    shares_held_out: bool
    stored_side: int | None


@dataclass(frozen=True)
class Hardware:
    """`tf32` is None where it was not recorded."""

    backend: str
    device: str
    precision: str
    xla: bool
    steps_per_execution: int
    replicas: int
    workers: int
    tf32: bool | None
    damage_on_device: bool = False


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """All that is known of a run.

    Attributes:
        segments: The curriculum's (epochs, sigma).
        feeding: Only for a run that began from a model of the user's.
        from_scratch: Whether the first of the runs that led here began with random weights.
        model_revision: The commit of the Hugging Face weights that it began with.
        choices: The settings that the user gave, without the data. None where they are unknown.
        outcome: What only training could find: the learning rate, and which weights were kept.
    """

    settings: Settings
    segments: tuple[Segment, ...] | None
    input: Framing
    feeding: Feeding | None = None
    from_scratch: bool
    model_revision: str | None
    trained_on: TrainedOn | None = None
    class_names: tuple[str, ...] | None
    data: DataRecord
    versions: dict[str, str]
    hardware: Hardware
    choices: JsonObject | None
    outcome: JsonObject | None = None

    @classmethod
    def read(cls, file: Path) -> "RunConfig":
        return cls.from_json(read_json(file, FORMAT), file)

    @classmethod
    def from_json(cls, stored: JsonObject, file: Path) -> "RunConfig":
        """`stored` may have any format up to today's. `file` is named if it is damaged."""
        try:
            return _adapter().validate_python(migrate_config(stored))
        except (ValidationError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} is not a whole record of a run. Restore it, or give the run's model.keras "
                "from another folder."
            ) from error

    def to_json(self) -> JsonObject:
        content = {"format": FORMAT, **asdict(self)}
        for name in _LEFT_OUT_IF_EMPTY:
            if not content[name]:
                del content[name]
        return _as_json(content)

    def was_made_by(self, choices: Mapping[str, object]) -> bool:
        """Whether a command with these choices is this run's own."""
        given = recorded_choices(choices)
        if self.choices is not None:
            return given == self.choices
        settings = _as_json(asdict(self.settings))
        settings["image_size"] = min(self.settings.image_size)
        return given.items() <= settings.items()

    def decisive_values(self) -> JsonObject:
        """What decides the result. The data may move, as long as their content is the same."""
        values = asdict(self.settings)
        values["data"] = f"content {self.data.fingerprint}"
        if self.feeding:
            values |= asdict(self.feeding)
        values["resize"] = self.input.resize
        values["crop_fraction"] = self.input.crop_fraction
        values["workers"] = self.hardware.workers
        values["backend"] = self.hardware.backend
        values["precision"] = self.hardware.precision
        return values


def recorded_choices(choices: Mapping[str, object]) -> JsonObject:
    """As `config.json` holds them: without the data, which may move."""
    return _as_json({name: value for name, value in choices.items() if name != "data"})


def differences(before: JsonObject, now: JsonObject) -> str:
    """Name each value that is different now. Empty if none is."""
    now = _as_json(now)
    changes = []
    for name, value in _as_json(before).items():
        if value != now.get(name):
            changes.append(f"{name} was {value}, now {now.get(name)}")
    return "; ".join(changes)


def _as_json(values: Mapping[str, object]) -> JsonObject:
    """With lists for tuples, so that it compares equal to what was stored."""
    return json.loads(json.dumps(values))


@cache
def _adapter() -> TypeAdapter[RunConfig]:
    return TypeAdapter(RunConfig)
