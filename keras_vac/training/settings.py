"""Everything that decides a training run."""

import math
from dataclasses import dataclass

from keras_vac.augment.crops import CROPS
from keras_vac.augment.keras_cv_layers import PREFIX
from keras_vac.curriculum.ablations import NAMES
from keras_vac.curriculum.schedule import Schedule, halvings
from keras_vac.errors import InputError, check_name, check_whole
from keras_vac.images.framing import Framing, Size

CHOICES = {
    "curriculum": (*NAMES, "none"),
    "method": ("none", "cbs", "superloss", "fixres"),
    "optimizer": ("sgd", "nesterov", "adamw", "muon"),
    "crop": CROPS,
    "keep": ("last", "best"),
    "patch_norm": ("none", "pre", "dual"),
    "precision": ("float32", "mixed_bfloat16", "mixed_float16"),
}
AUGMENTATIONS = ("mixup", "cutmix", "randaugment", "autoaugment", "detail_swap", "adversarial")
MAX_IMAGE_SIZE = 2048
_COUNTS = ("epochs", "batch_size", "patch_size", "limit")
_SEEDS = ("seed", "split_seed")
_SHARES = ("warmup", "label_smoothing", "color_jitter", "min_crop_area")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`keras-vac train --help` explains each field. `config.json` records them all."""

    data: str
    recipe: str
    model: str
    image_size: Size
    patch_size: int | None = None
    patch_norm: str | None = None
    curriculum: str = "vac"
    sigma_max: float
    deficit: float | None = None
    cumulative_replay: bool = False
    sigma_per_batch: bool = False
    method: str = "none"
    equalize: bool = False
    augment: tuple[str, ...] = ()
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    rate_cuts: tuple[float, ...] = ()
    warmup: float = 0.0
    weight_decay: float
    label_smoothing: float = 0.0
    crop: str
    min_crop_area: float = 0.08
    flip: bool = True
    color_jitter: float = 0.0
    keep: str = "last"
    classes: str = "all"
    resplit: bool = False
    split_seed: int = 0
    limit: int | None = None
    seed: int = 0
    precision: str | None = None
    xla: bool | None = None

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


def check_setting(name: str, value: object) -> None:
    """Refuse a value that a user gave for a field of `Settings`."""
    if name in CHOICES:
        check_name(name, value, CHOICES[name])
    elif name in _COUNTS:
        check_whole(name, value)
    elif name == "image_size":
        _check_range(name, value, 8, MAX_IMAGE_SIZE)
    elif name in _SEEDS:
        _check_range(name, value, 0, 2**31 - 1)
    elif name in _SHARES:
        _check_range(name, value, 0, 1)
    elif name in ("learning_rate", "weight_decay"):
        _check_range(name, value, 0, math.inf)
    elif name == "sigma_max" and isinstance(value, int | float):
        halvings(value)
    elif name == "rate_cuts" and isinstance(value, tuple):
        for share in value:
            _check_range("Each of rate_cuts", share, 0, 1)
    elif name == "augment" and isinstance(value, tuple):
        for augmentation in value:
            if not augmentation.startswith(PREFIX):
                check_name("augmentation", augmentation, AUGMENTATIONS)
            if value.count(augmentation) > 1:
                raise InputError(f"--augment names {augmentation} twice. Name each once.")


def _check_range(name: str, value: object, lowest: float, highest: float) -> None:
    if not (isinstance(value, int | float) and math.isfinite(value) and lowest <= value <= highest):
        allowed = f"{lowest} or more" if highest == math.inf else f"from {lowest} to {highest}"
        raise InputError(f"{name} must be {allowed}, not {value!r}.")
