"""Count how often `diagnose` names the kind of damage in the folders that damage_folders.py made.

python scripts/check_diagnose.py TRAINING_PHOTOS DAMAGED
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_vac.data.sources import read_source, unlabelled
from keras_vac.results.diagnosis import diagnose

KINDS = {
    "bright": "overexposed",
    "flat": "low in contrast",
    "harsh": "harsh in contrast",
    "tinted": "off colour",
}
_CLEAN_SAMPLES, _SAMPLE_SIZE = 100, 50


def main(photos: str, damaged: str) -> None:
    splits = read_source(photos, ["train", "test"])
    whole = diagnose(splits["test"], splits["train"].limited(500, 0))
    outcomes = []
    for folder in sorted(Path(damaged).glob("*/*")):
        field = unlabelled([folder])
        own = replace(diagnose(field, field, whole.side), training=whole.training)
        names, kind = (
            [one.fault.name for one in own.findings()],
            KINDS.get(folder.parent.name, folder.parent.name),
        )
        print(f"{folder.parent.name}/{folder.name}: {', '.join(names) or 'nothing'}")
        outcomes += [(kind in names, names == [kind])] if kind != "clean" else []
    named, alone = np.sum(outcomes, axis=0)
    print(
        f"The right kind for {named} of {len(outcomes)} damaged folders, and no other for {alone}."
    )

    random, labels = np.random.default_rng(0), splits["test"].labels
    samples = {
        "samples of clean pictures": [
            random.permutation(len(labels))[:_SAMPLE_SIZE] for _ in range(_CLEAN_SAMPLES)
        ],
        "clean folders of one class": [
            np.flatnonzero(labels == label) for label in np.unique(labels)
        ],
    }
    for name, picks in samples.items():
        fields = (
            {measure: values[pick] for measure, values in whole.field.items()} for pick in picks
        )
        print(
            f"A finding for {sum(bool(replace(whole, field=one).findings()) for one in fields)} of {len(picks)} {name}."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
