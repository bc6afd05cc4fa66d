"""Everything that decides a training run. Each setting is declared once, with its flag's help and its check."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, get_args, get_origin

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac.augment.crops import CROPS
from keras_vac.augment.keras_cv_layers import PREFIX
from keras_vac.corruptions.generate import CORRUPTIONS
from keras_vac.curriculum.schedule import NAMES, Schedule, halvings
from keras_vac.images.framing import Framing, Size
from keras_vac.training.methods import METHODS

AUGMENTATIONS = ("damage", "mixup", "cutmix", "randaugment", "autoaugment", "detail_swap", "adversarial")
MAX_IMAGE_SIZE = 2048
Check = Callable[[str, Any], object]


def _setting(explanation: str, check: Check | tuple[str, ...] | None = None, default: Any = MISSING) -> Any:
    """A tuple lists the names that are allowed. One with no default gets its value from the recipe or the data."""
    if isinstance(check, tuple):
        explanation, check = explanation.format(", ".join(check)), partial(check_name, known=check)
    return field(default=default, metadata={"help": explanation, "check": check})


def _within(lowest: float, highest: float, name: str, value: float) -> None:
    if not (math.isfinite(value) and lowest <= value <= highest):
        allowed = f"{lowest} or more" if highest == math.inf else f"from {lowest} to {highest}"
        raise InputError(f"{name} must be {allowed}, not {value!r}.")


def _augmentation(_: str, name: str) -> None:
    if not name.startswith(PREFIX):
        check_name("augmentation", name, (*AUGMENTATIONS, *CORRUPTIONS))


_share, _positive, _seed = partial(_within, 0, 1), partial(_within, 0, math.inf), partial(_within, 0, 2**31 - 1)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is a flag of `keras-vac train` and an argument of `vac.train`. `config.json` records them all."""

    data: str = _setting("Give a folder of images, a CSV file of labels, an .npz file, a TFDS name or sample.")
    columns: tuple[str, ...] = _setting(
        "A CSV file's headings, if they are unusual: file=Photo,label=Species,split=Set,group=Camera.", None, ()
    )
    recipe: str = _setting("One of {recipes}. Default: by image size and model.")
    model: str = _setting("A network's name, a Hugging Face name, a folder of weights, a run folder or a .keras file.")
    image_size: Size = _setting("The side of the model's input, in pixels.", partial(_within, 8, MAX_IMAGE_SIZE))
    patch_size: int | None = _setting("The side of a ViT's patches.", check_whole, None)
    patch_norm: str | None = _setting("For a ViT: {}. pre is PreLayerNorm.", ("none", "pre", "dual"), None)
    curriculum: str = _setting("One of {}.", (*NAMES, "none"), "vac")
    sigma_max: float = _setting(
        "The first blur, a power of two. Default: 2; 4 above 64 px; 8 above 128.", lambda _, value: halvings(value)
    )
    deficit: float | None = _setting("The share of the run that has no sharp image. Default: 0.2.", None, None)
    cumulative_replay: bool = _setting("Weigh replay by cumulative epochs, as the authors' code does.", None, False)
    sigma_per_batch: bool = _setting("Draw one sigma for a whole batch, as the authors' code does.", None, False)
    method: str = _setting("One of {}.", tuple(METHODS), "none")
    equalize: bool = _setting("Start the model with an Equalizer, which evens out contrast and spectrum.", None, False)
    augment: tuple[str, ...] = _setting(
        f"Any of {', '.join(AUGMENTATIONS)}; a corruption; or KerasCV's keras_cv.GridMask, say.", _augmentation, ()
    )
    against: tuple[str, ...] = _setting("Corruptions, groups or my_file.py:function to train on most.", None, ())
    damage_share: float = _setting("The share of the images that are damaged.", _share, 0.7)
    steer: str = _setting(
        "What the curriculum's schedule sets: blur, or the strength of damage.", ("blur", "damage"), "blur"
    )
    probe: bool = _setting("First fit the head to the frozen features.", None, False)
    anchor: float = _setting(
        "The weight of a loss that holds the features to their first, clean values.", _positive, 0.0
    )
    distil: float = _setting(
        "The weight of a loss that holds the answers to the first model's, on clean pictures.", _positive, 0.0
    )
    tune: float = _setting("Train only this share of the layers, from the input on, and the head.", _share, 1.0)
    unlabelled: bool = _setting("Ignore subfolders, and learn the model's own answers on clean pictures.", None, False)
    epochs: int = _setting("Passes over the training images.", check_whole)
    steps: int | None = _setting(
        "Train for this many steps, cut into --epochs equal parts, instead of whole passes.", check_whole, None
    )
    batch_size: int = _setting("Images in a step, over all devices together.", check_whole)
    optimizer: str = _setting(
        "One of {}. The SGDs have momentum 0.9; muon is for a CNN; relative is Adam, scaled to each weight's size.",
        ("sgd", "nesterov", "adamw", "muon", "relative"),
    )
    learning_rate: float | None = _setting(
        "The highest rate, from which it falls along a cosine. For relative, a short trial finds it.", _positive
    )
    rate_cuts: tuple[float, ...] = _setting(
        "Instead of the cosine, cut the rate tenfold at these shares of the run.", _share, ()
    )
    warmup: float = _setting("The share of the run during which the rate rises.", _share, 0.0)
    weight_decay: float = _setting("In PyTorch's sense.", _positive)
    label_smoothing: float = _setting("The share of each label that is spread over all classes.", _share, 0.0)
    crop: str = _setting("shift (in a zero border), nudge (less, in a mirrored one), resized or none.", CROPS)
    min_crop_area: float = _setting("The smallest share of a picture that a resized crop keeps.", _share, 0.08)
    flip: bool = _setting("Mirror half of the images. Turn it off for digits or text.", None, True)
    color_jitter: float = _setting("How far brightness, contrast and saturation vary: 0.4 is 40%.", _share, 0.0)
    keep: str = _setting(
        "The weights to export: last, best on validation images, or the average of the second half's epochs.",
        ("last", "best", "average"),
        "last",
    )
    validate: bool = _setting(
        "Score each epoch on validation images, held out if the data have none. Default: for a folder or a list.",
        None,
        False,
    )
    balance: bool = _setting("Draw each class equally often, however rare it is.", None, False)
    classes: str = _setting("Keep only these: imagenet100, a text file with one a line, or all.", None, "all")
    resplit: bool = _setting("Pool the data's own splits, and divide them 70:15:15.", None, False)
    split_seed: int = _setting("Decides which images are held out, and those of --limit. Default: 0.", _seed, 0)
    limit: int | None = _setting("Use a seeded, class-balanced subset of each split.", check_whole, None)
    seed: int = _setting("Decides the first weights, the order, crops and blur. Default: 0.", _seed, 0)
    precision: str | None = _setting(
        "One of {}. Default: by the device.", ("float32", "mixed_bfloat16", "mixed_float16"), None
    )
    xla: bool | None = _setting("Compile the training step with XLA. Default: on a single GPU.", None, None)

    @property
    def framing(self) -> Framing:
        # Random resized crops show objects enlarged, so such a model is tested on the centre of a picture.
        return Framing(self.image_size, crop_fraction=0.875 if self.crop == "resized" else 1.0)

    @property
    def schedule(self) -> Schedule | None:
        if self.curriculum == "none":
            return None
        return Schedule.named(
            self.curriculum, self.epochs, self.sigma_max, self.deficit, cumulative=self.cumulative_replay
        )


FIELDS = {one.name: one for one in fields(Settings)}
DEFAULTS = {name: one.default for name, one in FIELDS.items() if one.default is not MISSING}


def kind_of(name: str) -> tuple[type, bool]:
    """The type that a user gives for a setting, and whether it is a list of those."""
    annotation: Any = FIELDS[name].type
    return (get_args(annotation) or [annotation])[0], get_origin(annotation) is tuple and annotation != Size


def checked_choices(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the user set, from flags or from Python, in the form that `Settings` holds."""
    choices = {}
    for name, value in given.items():
        check_name("setting", name, FIELDS)
        if value is None:
            continue
        if not kind_of(name)[1]:
            choices[name] = _checked(name, value)
            continue
        items = value.split(",") if isinstance(value, str) else value if hasattr(value, "__iter__") else [value]
        choices[name] = tuple(_checked(name, item) for item in items if item not in ("none", ""))
        if kind_of(name)[0] is str and len(set(choices[name])) < len(choices[name]):
            raise InputError(f"--{name} names one of {', '.join(choices[name])} twice. Name each once.")
    return choices


def _checked(name: str, value: Any) -> Any:
    kind, is_list = kind_of(name)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if is_list and kind is float:  # A list flag gives text.
        with suppress(ValueError, TypeError):
            value = float(value)
    if not isinstance(value, Integral if kind is int else Real if kind is float else kind) or isinstance(
        value, bool
    ) != (kind is bool):
        wanted = {int: "a whole number", float: "a number", bool: "True or False", str: "a name or a path"}[kind]
        raise InputError(f"{name} takes {wanted}, not {value!r:.60}.")
    if check := FIELDS[name].metadata["check"]:
        check(name, kind(value))
    return kind(value)
