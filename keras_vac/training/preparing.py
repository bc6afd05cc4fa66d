"""The source, the settings and the data of a run, each of which depends on the others."""

from dataclasses import dataclass, replace

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.augment import Damage
from keras_vac.data.folder import files_of
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split
from keras_vac.field.parts import Field
from keras_vac.formats.feeding import fed_by_its_file, fed_by_labels
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.predictor import predictor_for
from keras_vac.records.config import RunConfig
from keras_vac.records.settings import Settings
from keras_vac.training.adapting import field_for, fitted_to, having_seen, teacher_for
from keras_vac.training.choices import with_named_recipe
from keras_vac.training.damaging import damage_for
from keras_vac.training.data import Data, ready_for_training
from keras_vac.training.new_network import is_transformer_by_config, new_network
from keras_vac.training.readiness import (
    check_above_chance,
    check_every_class,
    check_pictures_are_good,
)
from keras_vac.training.reading import Handling, Pictures, Reader, class_count_of
from keras_vac.training.request import Request
from keras_vac.training.resolving import Facts, OwnModel, resolve_settings
from keras_vac.training.source import Source
from keras_vac.training.teacher import Teacher
from keras_vac.training.user_model import (
    UserModel,
    fed_as_before,
    inherited_settings,
    weights_digest,
)

_LEAST_TO_SPARE = 5  # Training pictures for each class, on average.


@dataclass(frozen=True)
class Setup:
    """All that the request and the data decide, on whatever device."""

    source: Source
    settings: Settings
    data: Data
    damage: Damage | None
    field: Field | None
    teacher: Teacher | None

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint(self.data.fingerprint)


def set_up(
    request: Request, earlier: RunConfig | None = None, opened: OpenModel | None = None
) -> Setup:
    """`earlier` is a run that may be resuming, and `opened` is the user's own model."""
    if opened is None:
        return _for_a_new_network(request, earlier)
    return _for_a_users_model(request, earlier, opened)


def _for_a_new_network(request: Request, earlier: RunConfig | None) -> Setup:
    reader = Reader.of(request, with_named_recipe(request.choices), Handling.of(earlier))
    if reader.ignores_labels:
        raise InputError(
            "--unlabelled needs a trained model. Give a run folder or a .keras file as the model."
        )
    pictures = reader.divided(reader.labelled())
    class_count = class_count_of(pictures.splits)
    pictures = reader.limited(pictures)

    nothing_seen = Manifest()
    settings = _settings(request, earlier, pictures, nothing_seen, own_model=None)
    data = ready_for_training(pictures, settings, nothing_seen, request.must_improve)
    source = new_network(settings.model, class_count)
    return _completed(request, earlier, source, settings, data)


def _for_a_users_model(request: Request, earlier: RunConfig | None, opened: OpenModel) -> Setup:
    known = {**with_named_recipe(request.choices), **inherited_settings(opened), **request.choices}
    reader = Reader.of(request, known, Handling.of(earlier))
    # A run that resumes has passed the checks, and has found how its model is fed.
    is_resuming = False
    if earlier and _resumes(earlier, request, opened):
        is_resuming = True
        opened = fed_as_before(opened, earlier)

    if reader.has_labels:
        source, pictures = _with_labelled_pictures(request, reader, opened, is_resuming)
    else:
        source, pictures = _with_unlabelled_pictures(request, reader, opened, is_resuming)
    splits = {name: source.relabelled(split) for name, split in pictures.splits.items()}
    pictures = replace(pictures, splits=splits)
    if not source.predictor.framing.antialiases:  # A reduced copy would be smoother than it knows.
        pictures = replace(pictures, handling=replace(pictures.handling, reduces_photographs=False))
    if request.must_improve and not is_resuming:
        check_every_class(source.predictor, splits["train"], pictures.is_labelled)
        check_above_chance(source.predictor, splits["train"])

    settings = _settings(request, earlier, pictures, source.seen, source.facts())
    data = ready_for_training(pictures, settings, source.seen, request.must_improve)
    return _completed(request, earlier, source, settings, data)


def _completed(
    request: Request, earlier: RunConfig | None, source: Source, settings: Settings, data: Data
) -> Setup:
    """With the damage, the field pictures and the teacher."""
    damage = damage_for(settings, request.corruptions)
    field = field_for(request, settings, source, data)
    if field:
        damage = fitted_to(field, damage, data, source.framing(settings))
        data = having_seen(data, field)

    is_resuming = earlier is not None and earlier.was_made_by(request.choices)
    is_optional = not is_resuming and "teacher" not in request.choices
    teacher = teacher_for(settings, data, is_optional)
    if teacher is None:
        settings = replace(settings, teacher="none")
    return Setup(source, settings, data, damage, field, teacher)


def _resumes(earlier: RunConfig, request: Request, opened: OpenModel) -> bool:
    has_the_same_weights = weights_digest(opened) in earlier.data.fingerprint
    return has_the_same_weights and earlier.was_made_by(request.choices)


def _with_labelled_pictures(
    request: Request, reader: Reader, opened: OpenModel, is_resuming: bool
) -> tuple[UserModel, Pictures]:
    pictures = reader.limited(reader.divided(reader.labelled()))
    train = pictures.splits["train"]
    if not is_resuming:
        opened = fed_by_labels(opened, train)
    return UserModel.of(request, predictor_for(opened, train)), pictures


def _with_unlabelled_pictures(
    request: Request, reader: Reader, opened: OpenModel, is_resuming: bool
) -> tuple[UserModel, Pictures]:
    everything = reader.unlabelled()
    opened = fed_by_its_file(opened, everything)
    source = UserModel.of(request, predictor_for(opened, everything))
    if not is_resuming:
        check_pictures_are_good(source.predictor, everything)
    pictures = reader.divided({"all": _labelled_by(source, everything)})
    return source, reader.limited(replace(pictures, is_labelled=False))


def _labelled_by(source: UserModel, pictures: Split) -> Split:
    answers = source.predictor.logits_of(pictures, "Asking the model").argmax(axis=1)
    names = source.opened.classifier.class_names
    return replace(pictures, labels=answers, class_names=tuple(names) if names else None)


def _settings(
    request: Request,
    earlier: RunConfig | None,
    pictures: Pictures,
    seen: Manifest | None,
    own_model: OwnModel | None,
) -> Settings:
    train = pictures.splits["train"]
    facts = Facts(
        own_model=own_model,
        is_transformer=is_transformer_by_config,
        training_images=len(train),
        spares_validation=request.spares_validation and _can_spare_validation(pictures),
        can_see_harm=_can_see_harm(pictures, seen),
    )
    picture_size, _ = train.typical_shape()
    return resolve_settings(request.choices, picture_size, earlier, facts)


def _can_spare_validation(pictures: Pictures) -> bool:
    """Only a folder or a list is the user's own. A published data set is trained on whole."""
    train = pictures.splits["train"]
    if "validation" in pictures.splits or files_of(train) is None:
        return False
    return len(train) >= _LEAST_TO_SPARE * len(np.unique(train.labels))


def _can_see_harm(pictures: Pictures, seen: Manifest | None) -> bool:
    if not pictures.is_labelled:
        return False
    if "validation" in pictures.own_splits:
        return True
    if not seen or seen.doubtful:
        return False
    # A start that held some of these pictures out has left the same ones to validate on.
    return not seen.was_trained_on(pictures.splits["train"].digests()).all()
