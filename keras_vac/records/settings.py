"""Everything that decides a training run. Each setting is declared once, with its help and check.

A new field is a flag of `train` and `harden`, an argument of their Python forms, and an entry in
`config.json`. Give it a default under which runs behave as they did, so that stored runs open.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import partial
from typing import Any, get_args, get_origin

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac.augment.crops import CROPS
from keras_vac.augment.keras_cv_layers import PREFIX
from keras_vac.corruptions.generate import CORRUPTIONS
from keras_vac.curriculum.schedule import NAMES, Schedule, halvings
from keras_vac.images.framing import Framing, Size

AUGMENTATIONS = (
    "damage",
    "mixup",
    "cutmix",
    "randaugment",
    "autoaugment",
    "detail_swap",
    "adversarial",
)
METHOD_NAMES = ("none", "cbs", "superloss", "fixres")
MAX_IMAGE_SIZE = 2048
# Random resized crops show objects enlarged, so such a model is tested on a picture's centre.
_CENTRE_CROP = 0.875

# It is given a setting's name and its value, and raises `InputError`.
Check = Callable[[str, Any], object]


def _setting(
    explanation: str,
    *,
    default: object = MISSING,
    check: Check | None = None,
    one_of: tuple[str, ...] = (),
    changes_layers: bool = False,
    holds_paths: bool = False,
) -> Any:
    """One with no default gets its value from the recipe or the data.

    Args:
        explanation: The flag's help. The names of `one_of` take the place of its "{}".
        changes_layers: Whether it would rebuild a model, and so is refused for one of the user's.
        holds_paths: Whether it is a list whose items may have commas, so that its flag is repeated.
    """
    if one_of:
        explanation = explanation.format(", ".join(one_of))
        check = partial(check_name, known=one_of)
    metadata = {
        "help": explanation,
        "check": check,
        "changes_layers": changes_layers,
        "holds_paths": holds_paths,
    }
    return dataclasses.field(default=default, metadata=metadata)


def _check_share(name: str, value: float) -> None:
    _check_range(name, value, 0, 1)


def _check_not_negative(name: str, value: float) -> None:
    if not (math.isfinite(value) and value >= 0):
        raise InputError(f"{name} must be 0 or more, not {value!r}.")


def _check_seed(name: str, value: int) -> None:
    _check_range(name, value, 0, 2**31 - 1)


def _check_image_size(name: str, value: int) -> None:
    _check_range(name, value, 8, MAX_IMAGE_SIZE)


def _check_range(name: str, value: float, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise InputError(f"{name} must be from {lowest} to {highest}, not {value!r}.")


def _check_sigma_max(name: str, value: float) -> None:
    halvings(value)


def _check_augmentation(name: str, value: str) -> None:
    if not value.startswith(PREFIX):
        check_name("augmentation", value, (*AUGMENTATIONS, *CORRUPTIONS))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is a flag of `keras-vac train` and an argument of `vac.train`."""

    data: str = _setting(
        "Give a folder of images, a CSV file of labels, an .npz file, a TFDS name or sample."
    )
    columns: tuple[str, ...] = _setting(
        "A CSV file's headings, if they are unusual: "
        "file=Photo,label=Species,split=Set,group=Camera.",
        default=(),
    )
    recipe: str = _setting("One of {recipes}. Default: by image size and model.")

    # The model.
    model: str = _setting(
        "A network's name, a Hugging Face name, a folder of weights, a run folder or a .keras file."
    )
    image_size: Size = _setting(
        "The side of the model's input, in pixels.", check=_check_image_size
    )
    patch_size: int | None = _setting(
        "The side of a ViT's patches.", default=None, check=check_whole, changes_layers=True
    )
    patch_norm: str | None = _setting(
        "For a ViT: {}. pre is PreLayerNorm.",
        default=None,
        one_of=("none", "pre", "dual"),
        changes_layers=True,
    )

    # The curriculum.
    curriculum: str = _setting("One of {}.", default="vac", one_of=(*NAMES, "none"))
    sigma_max: float = _setting(
        "The first blur, a power of two. Default: 2; 4 above 64 px; 8 above 128.",
        check=_check_sigma_max,
    )
    deficit: float | None = _setting(
        "The share of the run that has no sharp image. Default: 0.2.", default=None
    )
    cumulative_replay: bool = _setting(
        "Weigh replay by cumulative epochs, as the authors' code does.", default=False
    )
    sigma_per_batch: bool = _setting(
        "Draw one sigma for a whole batch, as the authors' code does.", default=False
    )

    # Other ways to robustness.
    method: str = _setting("One of {}.", default="none", one_of=METHOD_NAMES)
    equalize: bool = _setting(
        "Start the model with an Equalizer, which evens out contrast and spectrum.",
        default=False,
        changes_layers=True,
    )
    augment: tuple[str, ...] = _setting(
        f"Any of {', '.join(AUGMENTATIONS)}; a corruption; or KerasCV's keras_cv.GridMask, say.",
        default=(),
        check=_check_augmentation,
    )
    against: tuple[str, ...] = _setting(
        "Corruptions, groups or my_file.py:function to train on most.", default=()
    )
    damage_share: float = _setting(
        "The share of the images that are damaged, unless the curriculum steers that.",
        default=0.7,
        check=_check_share,
    )
    steer: str = _setting(
        "What the curriculum's schedule sets: blur, or the strength of damage.",
        default="blur",
        one_of=("blur", "damage"),
    )

    # What a trained model learns from, and which of its weights learn.
    field: tuple[str, ...] = _setting(
        "A folder or a CSV list of real bad pictures, which need no labels. It may be repeated.",
        default=(),
        holds_paths=True,
    )
    teacher: str = _setting(
        "A model to learn from where it is the better: a Hugging Face name, a model of yours, or "
        "none. Default: DINOv2-small with --field.",
        default="none",
    )
    probe: bool = _setting("First fit the head to the frozen features.", default=False)
    anchor: float = _setting(
        "The weight of a loss that holds the features to their first, clean values.",
        default=0.0,
        check=_check_not_negative,
    )
    distil: float = _setting(
        "The weight of a loss that holds the answers to the first model's, on clean pictures.",
        default=0.0,
        check=_check_not_negative,
    )
    tune: float = _setting(
        "Train only this share of the layers, from the input on, and the head.",
        default=1.0,
        check=_check_share,
    )
    unlabelled: bool = _setting(
        "Ignore subfolders, and learn the model's own answers on clean pictures.", default=False
    )

    # Optimisation.
    epochs: int = _setting("Passes over the training images.", check=check_whole)
    steps: int | None = _setting(
        "Train for this many steps, cut into --epochs equal parts, instead of whole passes.",
        default=None,
        check=check_whole,
    )
    batch_size: int = _setting("Images in a step, over all devices together.", check=check_whole)
    optimizer: str = _setting(
        "One of {}. The SGDs have momentum 0.9; muon is for a CNN; "
        "relative is Adam, scaled to each weight's size.",
        one_of=("sgd", "nesterov", "adamw", "muon", "relative"),
    )
    learning_rate: float | None = _setting(
        "The highest rate, from which it falls along a cosine. "
        "For relative, a short trial finds it.",
        check=_check_not_negative,
    )
    rate_cuts: tuple[float, ...] = _setting(
        "Instead of the cosine, cut the rate tenfold at these shares of the run.",
        default=(),
        check=_check_share,
    )
    warmup: float = _setting(
        "The share of the run during which the rate rises.", default=0.0, check=_check_share
    )
    weight_decay: float = _setting("In PyTorch's sense.", check=_check_not_negative)
    label_smoothing: float = _setting(
        "The share of each label that is spread over all classes.", default=0.0, check=_check_share
    )

    # Crops and colours.
    crop: str = _setting(
        "shift (in a zero border), nudge (less, in a mirrored one), resized or none.", one_of=CROPS
    )
    min_crop_area: float = _setting(
        "The smallest share of a picture that a resized crop keeps.",
        default=0.08,
        check=_check_share,
    )
    shrink: float = _setting(
        "The share of the epochs whose resized crops have three quarters of the side. It is for a "
        "CNN that pools globally, from 128 px, with no curriculum.",
        default=0.0,
        check=_check_share,
    )
    flip: bool = _setting(
        "Mirror half of the images. Turn it off for digits or text.", default=True
    )
    color_jitter: float = _setting(
        "How far brightness, contrast and saturation vary: 0.4 is 40%.",
        default=0.0,
        check=_check_share,
    )

    # Which images train, and which choose the weights.
    keep: str = _setting(
        "The weights to export: last, best on validation images, "
        "or the average of the second half's epochs.",
        default="last",
        one_of=("last", "best", "average"),
    )
    validate: bool = _setting(
        "Score each epoch on validation images, held out if the data have none. "
        "Default: for a folder or a list.",
        default=False,
    )
    balance: bool = _setting("Draw each class equally often, however rare it is.", default=False)
    classes: str = _setting(
        "Keep only these: imagenet100, a text file with one a line, or all.", default="all"
    )
    resplit: bool = _setting("Pool the data's own splits, and divide them 70:15:15.", default=False)
    split_seed: int = _setting(
        "Decides which images are held out, and those of --limit. Default: 0.",
        default=0,
        check=_check_seed,
    )
    limit: int | None = _setting(
        "Use a seeded, class-balanced subset of each split.", default=None, check=check_whole
    )
    seed: int = _setting(
        "Decides the first weights, the order, crops and blur. Default: 0.",
        default=0,
        check=_check_seed,
    )

    # The device.
    precision: str | None = _setting(
        "One of {}. Default: by the device.",
        default=None,
        one_of=("float32", "mixed_bfloat16", "mixed_float16"),
    )
    xla: bool | None = _setting(
        "Compile the training step with XLA. Default: on a single GPU.", default=None
    )

    @property
    def has_tutor(self) -> bool:
        """Whether what it learns from is decided during the run, on validation images."""
        return bool(self.field) or self.teacher != "none"

    @property
    def framing(self) -> Framing:
        if self.crop == "resized":
            return Framing(self.image_size, crop_fraction=_CENTRE_CROP)
        return Framing(self.image_size)

    @property
    def schedule(self) -> Schedule | None:
        if self.curriculum == "none":
            return None
        return Schedule.named(
            self.curriculum,
            self.epochs,
            self.sigma_max,
            self.deficit,
            cumulative=self.cumulative_replay,
        )


FIELDS = {setting.name: setting for setting in fields(Settings)}


def kind_of(name: str) -> type:
    """The type of the value that a user gives for a setting, or of each item of a list."""
    annotation: Any = FIELDS[name].type
    alternatives = get_args(annotation)
    if alternatives:
        return alternatives[0]
    return annotation


def takes_a_list(name: str) -> bool:
    annotation = FIELDS[name].type
    return get_origin(annotation) is tuple and annotation != Size
