"""The damage that a run trains on, and `--steer=damage`, which schedules its strength."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images
from keras_vac.augment import Damage
from keras_vac.corruptions.generate import CORRUPTIONS, Corruption
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.records.settings import Settings


def damage_for(settings: Settings, corruptions: Sequence[Corruption]) -> Damage | None:
    """`corruptions` are those that `against` names.

    A corruption among the augmentations is trained on alone, unless `Damage`'s own families are
    asked for too.
    """
    by_name = {corruption.name: corruption for corruption in corruptions}
    chosen = [by_name.get(name, name) for name in settings.against]
    chosen += [name for name in settings.augment if name in CORRUPTIONS]
    has_nothing_else_to_steer = settings.steer == "damage" and not chosen
    if "damage" in settings.augment or settings.against or has_nothing_else_to_steer:
        return Damage(chosen, share=settings.damage_share)
    if chosen:
        return Damage(chosen, share=settings.damage_share, families=())
    return None


def can_run_on_a_device(damage: Damage | None, settings: Settings) -> bool:
    """Corruptions and a field's looks run on the host, as do the stages that follow the damage."""
    if damage is None or damage.against or settings.field or settings.steer == "damage":
        return False
    return settings.augment == ("damage",)


def check_steering(values: Mapping[str, object]) -> None:
    if values.get("steer") == "damage" and values.get("curriculum") == "none":
        raise InputError("--steer=damage needs a schedule. Add --curriculum=vac, or leave it out.")


@dataclass(frozen=True)
class SteeredDamage:
    """Damage in the blur's place, as strong as the sigmas that the curriculum draws."""

    damage: Damage
    draws: SigmaDraws
    steps_per_epoch: int

    @classmethod
    def of(
        cls, settings: Settings, damage: Damage | None, worker: int, steps_per_epoch: int
    ) -> "SteeredDamage | None":
        schedule = settings.schedule
        if settings.steer != "damage" or damage is None or schedule is None:
            return None
        draws = SigmaDraws(schedule, settings.seed, worker, settings.sigma_per_batch)
        return cls(damage, draws, steps_per_epoch)

    def __call__(self, images: Images, step: int) -> Images:
        epoch, position = divmod(step, self.steps_per_epoch)
        sigmas = self.draws.sigmas(epoch, position, self.steps_per_epoch, len(images))
        return self.draws.damaged(self.damage, images, sigmas, epoch, position)
