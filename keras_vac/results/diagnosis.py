"""How field pictures differ from the training ones, and which corruptions to train against."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import in_order, progress
from keras_vac.data.folder import files_of
from keras_vac.data.quality import LEAST_SIDE, Quality, quality_of
from keras_vac.data.split import Split

LEAST_PICTURES = 8
_LEAST_EXCESS, _FALSE_ALARMS, _USUAL_SIDE = 0.25, 0.001, 224


class Fault(NamedTuple):
    """`factor` is the least change of a measure that matters: below 1 for a fall."""

    name: str
    measure: str
    factor: float
    against: tuple[str, ...]


FAULTS = (
    Fault("dark", "brightness", 1 / 1.35, ("low_light",)),
    Fault("overexposed", "highlights", 1.15, ("overexposure",)),
    Fault("low in contrast", "contrast", 1 / 1.3, ("contrast", "fog")),
    Fault("harsh in contrast", "contrast", 1.25, ("overexposure",)),
    Fault("shaken", "streaking", 1.15, ("shake", "motion_blur")),
    Fault("blurred", "sharpness", 1 / 1.3, ("defocus_blur", "low_resolution")),
    Fault("noisy", "noise", 2, ("gaussian_noise", "shot_noise")),
    Fault("compressed", "compression", 1.1, ("jpeg_compression",)),
    *(
        Fault("off colour", cast, factor, ("colour_cast",))
        for cast in ("red_cast", "blue_cast")
        for factor in (1.1, 1 / 1.1)
    ),
)
# The first brings the second with it, which then needs no training of its own.
_SIDE_EFFECTS = (("shaken", "blurred"), ("dark", "noisy"))


class Finding(NamedTuple):
    """`share` of the field pictures, at least, have the fault. `worst` are their numbers, worst first."""

    fault: Fault
    share: float
    worst: list[int]


@dataclass(frozen=True)
class Diagnosis:
    """Each measure's value for every picture, at a short side of `side`."""

    pictures: Split
    field: dict[str, np.ndarray]
    training: dict[str, np.ndarray]
    side: int

    @property
    def files(self) -> list[Path]:
        return files_of(self.pictures) or []

    def findings(self) -> list[Finding]:
        """A one-sided Kolmogorov-Smirnov test against the training pictures, made worse by the fault's factor."""
        found: dict[str, Finding] = {}
        for fault in FAULTS:
            sign = 1 if fault.factor > 1 else -1
            field, limits = (
                sign * self.field[fault.measure],
                sign * fault.factor * self.training[fault.measure],
            )
            excess, chance = stats.ks_2samp(limits, field, alternative="greater", method="asymp")[
                :2
            ]
            is_best = fault.name not in found or excess > found[fault.name].share
            if excess >= _LEAST_EXCESS and chance < _FALSE_ALARMS and is_best:
                found[fault.name] = Finding(
                    fault, float(excess), np.argsort(-field, kind="stable").tolist()
                )
        for cause, effect in _SIDE_EFFECTS:
            if (
                cause in found
                and effect in found
                and found[effect].share < found[cause].share + _LEAST_EXCESS
            ):
                del found[effect]
        return list(found.values())

    def against(self) -> list[str]:
        return list(
            dict.fromkeys(name for finding in self.findings() for name in finding.fault.against)
        )


def diagnose(field: Split, training: Split, side: int | None = None) -> Diagnosis:
    for name, split in {"field": field, "training": training}.items():
        if len(split) < LEAST_PICTURES:
            raise InputError(
                f"{len(split)} {name} pictures are too few to compare. Give {LEAST_PICTURES} or more."
            )
    side = max(side or min(*training.typical_shape()[0], _USUAL_SIDE), LEAST_SIDE)
    return Diagnosis(
        field, _measured(field, side, "field"), _measured(training, side, "training"), side
    )


def _measured(split: Split, side: int, name: str) -> dict[str, np.ndarray]:
    def measure(index: int) -> Quality:
        return quality_of(split.picture(index), side)

    rows = []
    with progress(f"Measuring {name} pictures", len(split)) as advance:
        for row in in_order(partial(measure, index) for index in range(len(split))):
            rows.append(row)
            advance(1)
    return dict(zip(Quality._fields, np.array(rows).T, strict=True))
