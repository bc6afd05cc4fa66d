"""What `--field` and `--teacher` add to a run's setup."""

import hashlib
from dataclasses import replace

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac.augment import Damage
from keras_vac.data.manifest import Manifest, all_digests
from keras_vac.field.looks import FieldDamage, looks_of
from keras_vac.field.parts import Field, divide_field
from keras_vac.field.pictures import read_field
from keras_vac.images.framing import Framing
from keras_vac.records.settings import Settings
from keras_vac.training.data import Data
from keras_vac.training.request import Request
from keras_vac.training.source import Source
from keras_vac.training.teacher import Teacher, open_teacher


def field_for(request: Request, settings: Settings, source: Source, data: Data) -> Field | None:
    if not settings.field:
        return None
    numbers = [str(number) for number in range(source.class_count)]
    files = read_field(settings.field, data.train.class_names or numbers, settings.columns)
    return divide_field(
        files,
        data.held_out,
        data.seen,
        settings.split_seed,
        request.skip_bad_files,
        data.stored_side,
    )


def having_seen(data: Data, field: Field) -> Data:
    """A picture with a guessed label is trained on like any other, and may never be scored."""
    seen = Manifest.union([data.seen, Manifest(train=all_digests(field.train))])
    summary = hashlib.sha256("".join([data.fingerprint, *field.train.digests()]).encode())
    summary.update(field.train.labels.tobytes())
    return replace(data, seen=seen, fingerprint=summary.hexdigest()[: len(data.fingerprint)])


def fitted_to(field: Field, damage: Damage | None, data: Data, framing: Framing) -> FieldDamage:
    damage = damage or Damage()
    looks = looks_of(field.stored_train, data.train, replace(framing, channels=3))
    return FieldDamage(damage.against, share=damage.share, families=damage.families, looks=looks)


def teacher_for(settings: Settings, data: Data, is_optional: bool) -> Teacher | None:
    """One that `is_optional` was neither named by the user nor used by a run that is resuming."""
    if settings.teacher == "none":
        return None
    try:
        return open_teacher(settings.teacher, settings.image_size, data.train)
    except InputError as error:
        if not is_optional:
            raise
        console.print(f"Going on without a teacher. {error}")
        return None
