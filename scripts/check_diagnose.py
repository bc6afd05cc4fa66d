"""Count how often `diagnose` names the kind of damage in the folders that damage_folders.py made.

python scripts/check_diagnose.py TRAINING_PHOTOS DAMAGED
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_vac.data.sources import read_source, unlabelled
from keras_vac.field.diagnosis import Comparison, compare

# The fault that a kind of folder should be found to have, where the two names differ.
FAULT_OF_KIND = {
    "bright": "overexposed",
    "flat": "low in contrast",
    "harsh": "harsh in contrast",
    "tinted": "off colour",
}
_CLEAN_SAMPLES = 100
_SAMPLE_SIZE = 50


def faults_in(folder: Path, clean: Comparison) -> list[str]:
    """The training pictures' measures are taken from `clean`, so as to be made only once."""
    field = unlabelled([folder])
    measured = compare(field, field, clean.side)
    diagnosis = replace(measured, training=clean.training)
    return [finding.fault.name for finding in diagnosis.findings()]


def check_damaged_folders(root: Path, clean: Comparison) -> None:
    damaged = 0
    named = 0
    named_alone = 0
    for folder in sorted(root.glob("*/*")):
        kind = folder.parent.name
        faults = faults_in(folder, clean)
        print(f"{kind}/{folder.name}: {', '.join(faults) or 'nothing'}")
        if kind == "clean":
            continue
        expected = FAULT_OF_KIND.get(kind, kind)
        damaged += 1
        if expected in faults:
            named += 1
        if faults == [expected]:
            named_alone += 1
    print(
        f"The right kind for {named} of {damaged} damaged folders, and no other for {named_alone}."
    )


def count_false_alarms(clean: Comparison, subsets: list[np.ndarray], description: str) -> None:
    """Each subset holds indices of clean pictures."""
    alarms = 0
    separations = 0
    field_outlines, training_outlines = clean.outlines
    for indices in subsets:
        field = {measure: values[indices] for measure, values in clean.field.items()}
        subset = replace(clean, field=field, outlines=(field_outlines[indices], training_outlines))
        alarms += bool(subset.findings())
        separations += subset.separation().is_clear
    print(f"Of {len(subsets)} {description}: a fault in {alarms}, a difference in {separations}.")


def main(photos: str, damaged: str) -> None:
    splits = read_source(photos, ["train", "test"])
    clean = compare(splits["test"], splits["train"].limited(500, 0))
    check_damaged_folders(Path(damaged), clean)

    labels = splits["test"].labels
    random = np.random.default_rng(0)
    samples = [random.permutation(len(labels))[:_SAMPLE_SIZE] for _ in range(_CLEAN_SAMPLES)]
    count_false_alarms(clean, samples, "samples of clean pictures")
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    count_false_alarms(clean, classes, "clean folders of one class")


if __name__ == "__main__":
    main(*sys.argv[1:])
