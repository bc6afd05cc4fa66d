"""From a request to a `Plan`, or to a refusal. Nothing is written or trained before the plan exists."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import versions
from keras_vac._utils.gradients import require_gradients
from keras_vac.augment import Damage
from keras_vac.corruptions.generate import CORRUPTIONS, Corruption
from keras_vac.data.folder import files_of
from keras_vac.data.seen import Seen
from keras_vac.data.sources import is_unlabelled
from keras_vac.data.split import Split
from keras_vac.formats.feeding import fed_by_its_file, fed_by_labels
from keras_vac.formats.folders import FORMAT
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.predictor import predictor_for
from keras_vac.training import data as steps
from keras_vac.training.array_feed import ArrayFeed
from keras_vac.training.batches import Batches
from keras_vac.training.data import Data, Handling, Pictures
from keras_vac.training.hardware import Devices, Execution, execution_for, uses_tf32
from keras_vac.training.methods import METHODS
from keras_vac.training.readiness import check_above_chance, check_every_class, check_pictures_are_good
from keras_vac.training.recipes import RECIPES, Facts, is_resuming, recorded, resolve_settings
from keras_vac.training.request import Request
from keras_vac.training.settings import Settings
from keras_vac.training.source import NewNetwork, Source, is_transformer_by_config
from keras_vac.training.user_model import (
    UserModel,
    fed_as_before,
    inherited_settings,
    open_for_training,
    weights_digest,
)

_LEAST_TO_SPARE = 5  # Training pictures for each class, on average.
Record = Mapping[str, Any]


@dataclass(frozen=True)
class Setup:
    """All that follows from the request and the data, on whatever device."""

    source: Source
    settings: Settings
    data: Data
    damage: Damage | None

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint(self.data.fingerprint)


@dataclass(frozen=True)
class Plan(Setup):
    request: Request
    model: keras.Model
    batches: Batches
    execution: Execution
    devices: Devices

    def hardware(self) -> dict[str, Any]:
        return {
            "backend": keras.backend.backend(),
            "device": self.devices.device,
            **asdict(self.execution),
            "replicas": self.devices.replicas,
            "workers": self.devices.workers,
            "tf32": uses_tf32(self.devices.device),
        }

    def config(self) -> dict[str, Any]:
        """The content of `config.json`."""
        schedule = self.settings.schedule
        return {
            "format": FORMAT,
            "settings": asdict(self.settings),
            "segments": schedule.segments if schedule else None,
            "input": asdict(self.source.framing(self.settings)),
            **self.source.record(self.settings),
            **self._trained_on(),
            "class_names": self.data.train.class_names,
            "data": self.data.record() | {"fingerprint": self.fingerprint},
            "versions": versions(),
            "hardware": self.hardware(),
            "choices": recorded(self.request.choices),
        }

    def _trained_on(self) -> dict[str, Any]:
        records = [one for one in (self.damage and self.damage.record(), self.source.trained_on) if one]
        if not records:
            return {}
        joined = {key: [name for one in records for name in one[key]] for key in ("damage", "overlap")}
        return {"trained_on": {key: list(dict.fromkeys(names)) for key, names in joined.items()}}

    def summary(self) -> str:
        settings, data = self.settings, self.data
        height, width = settings.image_size
        length = f"{settings.epochs} epochs"
        if settings.steps:
            length += f" of {self.batches.steps_per_epoch:,} steps"
        test = f" and {len(data.test):,} test" if data.has_own_test else ""
        curriculum = settings.curriculum
        if settings.schedule and settings.schedule.segments:
            segments = (f"({epochs:.4g}, {sigma:g})" for epochs, sigma in settings.schedule.segments)
            curriculum += f", in (epochs, sigma): {' '.join(segments)}"
        extras = [name for name in (settings.method, *settings.augment, *settings.against) if name != "none"]
        return (
            f"Recipe {settings.recipe}: {settings.model} ({self.model.count_params():,} parameters) at "
            f"{height}x{width} px, {length}, on {self.devices.replicas} {self.devices.device} in "
            f"{self.execution.precision}\n"
            f"Data: {len(data.train):,} training, {len(data.validation or ()):,} validation{test} images of "
            f"{self.source.class_count} classes\n"
            f"Curriculum: {curriculum}{''.join(f'; with {name}' for name in extras)}"
        )


def check_backend(request: Request) -> None:
    if "adversarial" in request.choices.get("augment", ()):
        require_gradients("Adversarial training")
    if request.tensorboard and find_spec("tensorflow") is None:
        raise InputError("Keras writes TensorBoard's logs with TensorFlow, which is missing. Leave --tensorboard out.")


def make_plan(request: Request, devices: Devices, earlier: Record | None) -> Plan:
    """`earlier` is the record of a run that may be resuming."""
    if request.own_model and callable(request.own_model.model) and devices.replicas > 1:
        raise InputError("A model in memory is tied to one device. Save it, and give the .keras file.")
    with devices.scope():
        opened = open_for_training(request) if request.own_model else None
    setup = set_up(request, earlier, opened)
    if earlier and request.overwrite and earlier["data"]["fingerprint"] != setup.fingerprint:
        setup = set_up(request, None, opened)  # The earlier settings suited other data, or another model.

    source, settings, data = setup.source, setup.settings, setup.data
    batches = Batches(
        data.train,
        source.class_count,
        settings,
        devices.worker,
        devices.workers,
        devices.replicas,
        damage=setup.damage,
        framing=replace(source.framing(settings), channels=3),
    )
    feed_of(batches)  # It may refuse an augmentation.
    execution = execution_for(settings, devices.device, devices.replicas, batches.steps_per_epoch)
    with devices.scope():
        model = source.model(settings, data.train, execution.precision)
        METHODS[settings.method].phases(model, settings)  # It may refuse the network.
    return Plan(source, settings, data, setup.damage, request, model, batches, execution, devices)


def feed_of(batches: Batches) -> Any:
    """The batches in the form that the backend trains on."""
    if keras.backend.backend() != "tensorflow":
        return ArrayFeed(batches)
    from keras_vac.training.dataset_feed import DatasetFeed

    return DatasetFeed(batches)


def set_up(request: Request, earlier: Record | None = None, opened: OpenModel | None = None) -> Setup:
    """`opened` is the user's own model."""
    inherited = inherited_settings(opened) if opened else {}
    known = {**RECIPES.get(request.choices.get("recipe", ""), {}), **inherited, **request.choices}
    if not known.get("data"):
        raise InputError("--data is missing. Give a folder of images, a CSV file, an .npz file, a TFDS name or sample.")
    handling = Handling.of(earlier)
    if opened:
        source, pictures = _own_model_and_pictures(request, opened, known, handling, earlier)
    else:
        source, pictures = _new_network_and_pictures(request, known, handling)

    train = pictures.splits["train"]
    facts = Facts(
        own_model=source.own_model,
        is_transformer=is_transformer_by_config,
        training_images=len(train),
        spares_validation=request.spares_validation and _can_spare_validation(pictures),
        can_see_harm=_can_see_harm(pictures, source.seen),
    )
    settings = resolve_settings(request.choices, train.typical_shape()[0], earlier, facts)
    data = steps.ready_for_training(pictures, settings, handling, source.seen, request.must_improve)
    return Setup(source, settings, data, _damage(settings, request.corruptions))


def _new_network_and_pictures(request: Request, known: Record, handling: Handling) -> tuple[Source, Pictures]:
    if known.get("unlabelled"):
        raise InputError("--unlabelled needs a trained model. Give a run folder or a .keras file as the model.")
    pictures = steps.with_test_images(steps.read_labelled(request, known), known, handling)
    source = NewNetwork(steps.class_count_of(pictures.splits))
    return source, steps.limited(pictures, known, request.skip_bad_files)


def _own_model_and_pictures(
    request: Request, opened: OpenModel, known: Record, handling: Handling, earlier: Record | None
) -> tuple[Source, Pictures]:
    assert request.own_model is not None
    digest = weights_digest(opened.model.keras_model)
    is_new = not (earlier and is_resuming(request.choices, earlier) and digest in earlier["data"]["fingerprint"])
    if earlier and not is_new:
        opened = fed_as_before(opened, earlier)
    has_labels = not known.get("unlabelled") and not is_unlabelled(Path(known["data"]).expanduser())

    if has_labels:
        pictures = steps.with_test_images(steps.read_labelled(request, known), known, handling)
        pictures = steps.limited(pictures, known, request.skip_bad_files)
        train = pictures.splits["train"]
        fed = fed_by_labels(opened, train) if is_new else opened
        source = UserModel(request.own_model, predictor_for(fed, train), digest)
    else:
        everything = steps.read_unlabelled(request, known)
        source = UserModel(request.own_model, predictor_for(fed_by_its_file(opened, everything), everything), digest)
        if is_new:
            check_pictures_are_good(source.predictor, everything)
        pictures = steps.with_test_images({"all": _self_labelled(source, everything)}, known, handling)
        pictures = steps.limited(replace(pictures, is_labelled=False), known, request.skip_bad_files)

    splits = {name: source.relabelled(split) for name, split in pictures.splits.items()}
    if request.must_improve and is_new:
        check_every_class(source.predictor, splits["train"], has_labels)
        check_above_chance(source.predictor, splits["train"])
    return source, replace(pictures, splits=splits)


def _self_labelled(source: UserModel, pictures: Split) -> Split:
    answers = source.predictor.logits_of(pictures, "Asking the model").argmax(axis=1)
    names = source.opened.classifier.class_names
    return replace(pictures, labels=answers, class_names=tuple(names) if names else None)


def _can_spare_validation(pictures: Pictures) -> bool:
    """Only a folder or a list is the user's own. A published data set is trained on whole."""
    train = pictures.splits["train"]
    is_large_enough = len(train) >= _LEAST_TO_SPARE * len(np.unique(train.labels))
    return "validation" not in pictures.splits and files_of(train) is not None and is_large_enough


def _can_see_harm(pictures: Pictures, seen: Seen | None) -> bool:
    if not pictures.is_labelled:
        return False
    if "validation" in pictures.own_splits:
        return True
    if not seen or seen.doubtful:
        return False
    # A start that held some of these pictures out has left the same ones to validate on.
    return not seen.among(pictures.splits["train"].digests(), "validation").all()


def _damage(settings: Settings, corruptions: Sequence[Corruption]) -> Damage | None:
    """A corruption among the augmentations is trained on alone, unless `Damage`'s own families are asked for too."""
    own = {corruption.name: corruption for corruption in corruptions}
    chosen = [own.get(name, name) for name in settings.against]
    chosen += [name for name in settings.augment if name in CORRUPTIONS]
    if "damage" in settings.augment or settings.against or (settings.steer == "damage" and not chosen):
        return Damage(chosen, share=settings.damage_share)
    if chosen:
        return Damage(chosen, share=settings.damage_share, families=())
    return None
