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
from keras_vac.field.telling_apart import Separation, outline_of, separation_of

LEAST_PICTURES = 8
_LEAST_SHARE = 0.25  # Of the field pictures, for a fault to count.
_ALPHA = 0.001  # The chance of a false alarm in each test.
_LARGEST_DEFAULT_SIDE = 224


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
    Fault("off colour", "red_cast", 1.1, ("colour_cast",)),
    Fault("off colour", "red_cast", 1 / 1.1, ("colour_cast",)),
    Fault("off colour", "blue_cast", 1.1, ("colour_cast",)),
    Fault("off colour", "blue_cast", 1 / 1.1, ("colour_cast",)),
)
# The first brings the second with it, which then needs no training of its own.
_SIDE_EFFECTS = (("shaken", "blurred"), ("dark", "noisy"))


class Finding(NamedTuple):
    """At least `share` of the field pictures have the fault.

    `worst` has the pictures' indices, worst first.
    """

    fault: Fault
    share: float
    worst: list[int]


@dataclass(frozen=True)
class Comparison:
    """Each measure's value for every picture, at a short side of `side`.

    `outlines` has the rows that `separation` goes by: the field's, and the training pictures'.
    """

    pictures: Split
    field: dict[str, np.ndarray]
    training: dict[str, np.ndarray]
    outlines: tuple[np.ndarray, np.ndarray]
    side: int

    @property
    def files(self) -> list[Path]:
        return files_of(self.pictures) or []

    def findings(self) -> list[Finding]:
        """The faults that the field pictures have, each by the measure that shows it most."""
        found: dict[str, Finding] = {}
        for fault in FAULTS:
            finding = self._test(fault)
            if finding is None:
                continue
            if fault.name not in found or finding.share > found[fault.name].share:
                found[fault.name] = finding

        for cause, effect in _SIDE_EFFECTS:
            has_both = cause in found and effect in found
            if has_both and found[effect].share < found[cause].share + _LEAST_SHARE:
                del found[effect]
        return list(found.values())

    def against(self) -> list[str]:
        """The corruptions to train against, each named once."""
        names: list[str] = []
        for finding in self.findings():
            names += finding.fault.against
        return list(dict.fromkeys(names))

    def separation(self) -> Separation:
        """It also shows differences that no measure names, such as another scene."""
        return separation_of(*self.outlines)

    def _test(self, fault: Fault) -> Finding | None:
        """A one-sided Kolmogorov-Smirnov test of the field pictures.

        It is against the training pictures, made worse by the fault's factor.
        """
        sign = 1 if fault.factor > 1 else -1  # So that higher is worse.
        field = sign * self.field[fault.measure]
        limits = sign * fault.factor * self.training[fault.measure]
        test = stats.ks_2samp(limits, field, alternative="greater", method="asymp")
        if test.statistic >= _LEAST_SHARE and test.pvalue < _ALPHA:
            worst = np.argsort(-field, kind="stable").tolist()
            return Finding(fault, float(test.statistic), worst)
        return None


def compare(field: Split, training: Split, side: int | None = None) -> Comparison:
    _check_enough(field, "field")
    _check_enough(training, "training")
    if not side:
        typical_size = training.typical_shape()[0]
        side = min(*typical_size, _LARGEST_DEFAULT_SIDE)
    side = max(side, LEAST_SIDE)
    field_measures, field_outlines = _measured(field, side, "field")
    training_measures, training_outlines = _measured(training, side, "training")
    outlines = (field_outlines, training_outlines)
    return Comparison(field, field_measures, training_measures, outlines, side)


def _check_enough(split: Split, name: str) -> None:
    if len(split) < LEAST_PICTURES:
        raise InputError(
            f"{len(split)} {name} pictures are too few to compare. Give {LEAST_PICTURES} or more."
        )


def _measured(split: Split, side: int, name: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each measure's values, and a row of `outline_of` for each picture."""

    def measure(index: int) -> tuple[Quality, np.ndarray]:
        picture = split.picture(index)
        return quality_of(picture, side), outline_of(picture)

    jobs = (partial(measure, index) for index in range(len(split)))
    qualities = []
    outlines = []
    with progress(f"Measuring {name} pictures", len(split)) as advance:
        for quality, outline in in_order(jobs):
            qualities.append(quality)
            outlines.append(outline)
            advance(1)
    by_measure = np.array(qualities).T
    return dict(zip(Quality._fields, by_measure, strict=True)), np.array(outlines)
