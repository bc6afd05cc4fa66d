"""A run's data: read, divided, checked, and fingerprinted so that a resumed run can tell they are the same."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac.augment import Damage
from keras_vac.corruptions.generate import CORRUPTIONS, Corruption
from keras_vac.data.folder import ImageFiles, files_of
from keras_vac.data.sources import (
    SPLITS,
    class_list,
    gather_files,
    is_unlabelled,
    read_source,
    resplit,
    with_test_split,
    without_bad_files,
)
from keras_vac.data.split import Seen, Split
from keras_vac.data.store import HEADROOM, stored
from keras_vac.training.recipes import RECIPES, resolve_settings
from keras_vac.training.settings import Settings
from keras_vac.training.start import Start

_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Inputs:
    train: Split
    validation: Split | None
    test: Split
    class_count: int
    seen: Seen
    fingerprint: str
    copies_together: bool
    damage: Damage | None = None
    answers: np.ndarray | None = None  # For pictures with no labels: the first model's probabilities.
    stored_side: int | None = None


def read_inputs(
    choices: Mapping[str, Any],
    data_dir: str | None,
    skip_bad_files: bool,
    earlier: Mapping[str, Any] | None = None,
    start: Start | None = None,
    corruptions: Sequence[Corruption] = (),
) -> tuple[Settings, Inputs]:
    """The settings come back too, since the size of the pictures decides some of them.

    Args:
        earlier: The record of a run that may be resuming.
        start: The user's own model.
        corruptions: The user's own, which `against` names.
    """
    known = {**RECIPES.get(choices.get("recipe", ""), {}), **(start.inherited if start else {}), **choices}
    if not known.get("data"):
        raise InputError("--data is missing. Give a folder of images, a CSV file, an .npz file, a TFDS name or sample.")
    # A run from before copies were kept on one side of a split goes on with the images that it had.
    copies_together = not earlier or bool(earlier["data"].get("copies_together"))
    split_seed, folder, answers = known.get("split_seed", 0), Path(known["data"]).expanduser(), None
    columns = known.get("columns", ())
    if known.get("unlabelled") or (start and is_unlabelled(folder)):
        if not start:
            raise InputError("--unlabelled needs a trained model. Give a run folder or a .keras file as the model.")
        files = gather_files([folder], skip_bad_files, columns)
        start.meet(pictures := Split.of(ImageFiles(files), np.zeros(len(files), int), None))
        answers, names = start.answers(pictures), start.opened.classifier.class_names
        splits = {"all": Split.of(pictures.pictures, answers.argmax(axis=1), tuple(names) if names else None)}
    else:
        splits = read_source(known["data"], SPLITS, data_dir, class_list(known.get("classes")), columns)
    splits = (resplit if known.get("resplit") else with_test_split)(splits, split_seed, copies_together)
    if "train" not in splits:
        raise InputError(f"{known['data']} has no training images. Add a train folder beside the others.")
    class_count = 0 if start else _class_count(splits)
    # The subset follows the split's seed, so that runs with different seeds learn from the same images.
    splits = {name: split.limited(known.get("limit"), split_seed) for name, split in splits.items()}
    splits = without_bad_files(splits, skip_bad_files)

    follows = (start.meet(splits["train"]), start.may_be_pretrained_transformer) if start else None
    settings = resolve_settings(choices, splits["train"].typical_shape()[0], earlier, follows)
    if start:
        splits, class_count = {name: start.relabelled(one) for name, one in splits.items()}, start.predictor.class_count
    if (settings.keep == "best" or settings.validate) and "validation" not in splits:
        splits["train"], splits["validation"] = splits["train"].divided(
            [_VALIDATION_SHARE], split_seed, copies_together
        )
    used = [splits[name] for name in ("train", "validation") if name in splits]
    digests = [digest for split in used if files_of(split) for digest in split.digests()]
    seen, fingerprint = Seen.of(*used), _fingerprint(used, digests)
    if start:
        seen, fingerprint = Seen.union([seen, start.opened.seen]), f"{fingerprint} and model {start.digest[:12]}"
    for name in (name for name in ("validation", "test") if name in splits):
        if copies := int(seen.among(splits[name].pixel_digests(), name).sum()):
            effect = "They are left out of the score" if name == "test" else "They flatter the validation accuracy"
            console.print(
                f"Warning: {copies:,} of the {len(splits[name]):,} {name} images are copies of ones "
                f"that training uses. {effect}."
            )
    damage, answers = _damage(settings, corruptions), None if answers is None else answers[splits["train"].rows]
    if settings.balance and "validation" in splits:  # Or the best epoch would be the one that favours the big classes.
        splits["validation"] = splits["validation"].take(splits["validation"].evened(np.random.default_rng(split_seed)))
    # A run from before photographs were stored goes on with them at their full size.
    is_older = earlier and not earlier["data"].get("stored_side")
    side = None if is_older else math.ceil(HEADROOM * max(settings.image_size))
    validation = stored(splits["validation"], side) if "validation" in splits else None
    parts = stored(splits["train"], side), validation, splits["test"]
    return settings, Inputs(*parts, class_count, seen, fingerprint, copies_together, damage, answers, side)


def _damage(settings: Settings, corruptions: Sequence[Corruption]) -> Damage | None:
    """A corruption among the augmentations is trained on alone, unless `Damage`'s own families are asked for too."""
    own = {corruption.name: corruption for corruption in corruptions}
    aims = [own.get(name, name) for name in settings.against] + [
        name for name in settings.augment if name in CORRUPTIONS
    ]
    if "damage" in settings.augment or settings.against or (settings.steer == "damage" and not aims):
        return Damage(aims, share=settings.damage_share)
    return Damage(aims, share=settings.damage_share, families=()) if aims else None


def _class_count(splits: dict[str, Split]) -> int:
    train = splits["train"]
    present = np.unique(train.labels)
    count = len(train.class_names) if train.class_names else int(present[-1]) + 1
    if len(present) < 2:
        only = train.class_names[present[0]] if train.class_names else str(present[0])
        raise InputError(f"The training images have a single class, {only!r}. A classifier needs at least two.")
    if not train.class_names and len(present) < count:
        raise InputError(
            f"The training labels run up to {count - 1}, out of range for their {len(present)} classes: no image has "
            f"label {np.setdiff1d(np.arange(count), present)[0]}. Number the classes from 0, or add class_names."
        )
    for name, split in splits.items():
        if split.labels.max() >= count:
            raise InputError(
                f"The {name} label {split.labels.max()} is out of range: the training labels run from 0 to "
                f"{count - 1}. Number the classes alike in every split."
            )
    return count


def _fingerprint(splits: list[Split], file_digests: list[str]) -> str:
    summary = hashlib.sha256("".join(file_digests).encode())
    for split in splits:
        summary.update(split.labels.tobytes())
        if not file_digests:
            # Arrays are read whole. Pictures that must be decoded are sampled.
            stride = 1 if isinstance(split.pictures, np.ndarray) else max(len(split) // 200, 1)
            for index in range(0, len(split), stride):
                summary.update(split.picture(index).tobytes())
    return summary.hexdigest()[:24]
