"""Named bundles of settings. docs/training.md has each one whole, in a table."""

from dataclasses import asdict, dataclass, replace
from typing import Any

DINOV2 = "facebook/dinov2-small"
DINOV2_PATCH = 14


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Values for the fields of `Settings` that have these names. None leaves a field's default.

    Attributes:
        learning_rate: None has a short trial find it.
        data: A paper's own data set.
        image_size: A side in pixels. None follows the data.
    """

    model: str
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float | None
    weight_decay: float
    crop: str
    data: str | None = None
    columns: tuple[str, ...] | None = None
    classes: str | None = None
    resplit: bool | None = None
    split_seed: int | None = None
    image_size: int | None = None
    precision: str | None = None
    equalize: bool | None = None
    curriculum: str | None = None
    augment: tuple[str, ...] | None = None
    damage_share: float | None = None
    teacher: str | None = None
    probe: bool | None = None
    anchor: float | None = None
    distil: float | None = None
    tune: float | None = None
    steps: int | None = None
    warmup: float | None = None
    rate_cuts: tuple[float, ...] | None = None
    label_smoothing: float | None = None
    min_crop_area: float | None = None
    shrink: float | None = None
    flip: bool | None = None
    color_jitter: float | None = None
    keep: str | None = None
    validate: bool | None = None

    def values(self) -> dict[str, Any]:
        """Those that it sets."""
        values = {name: value for name, value in asdict(self).items() if value is not None}
        return values | {"learning_rate": self.learning_rate}


_QUICK = Recipe(
    model="quick_cnn",
    epochs=15,
    batch_size=128,
    optimizer="nesterov",
    learning_rate=0.2,
    weight_decay=5e-4,
    warmup=0.05,
    label_smoothing=0.1,
    crop="shift",
)
_ROBUST = replace(
    _QUICK,
    equalize=True,
    augment=("damage",),
    curriculum="none",
    crop="nudge",
    optimizer="muon",
    learning_rate=0.02,
    weight_decay=0.05,
)
_QUICK_VIT = Recipe(
    model="quick_vit",
    curriculum="none",
    epochs=6,
    batch_size=128,
    optimizer="adamw",
    learning_rate=4e-3,
    weight_decay=0.05,
    warmup=0.25,
    crop="none",
    keep="best",
)
_PHOTOS = Recipe(
    model="resnet18",
    epochs=60,
    batch_size=64,
    optimizer="nesterov",
    learning_rate=0.05,
    weight_decay=5e-4,
    warmup=0.05,
    label_smoothing=0.1,
    crop="resized",
    min_crop_area=0.35,
)
_FINETUNE = replace(
    _PHOTOS,
    model="timm/resnet18.a1_in1k",
    image_size=224,
    epochs=10,
    batch_size=32,
    optimizer="adamw",
    learning_rate=2e-3,
    weight_decay=0.05,
    warmup=0.1,
)
_ROBUST_FINETUNE = replace(
    _FINETUNE,
    model=DINOV2,
    probe=True,
    augment=("damage",),
    curriculum="none",
    epochs=12,
    learning_rate=1e-3,
    keep="best",
    shrink=0.75,
)
_HARDEN = replace(
    _FINETUNE,
    augment=("damage",),
    curriculum="none",
    epochs=8,
    optimizer="relative",
    learning_rate=None,
    weight_decay=0.0,
    # Smoothed labels would lower every probability, and move any threshold in the owner's program.
    label_smoothing=0.0,
    keep="average",
    shrink=0.875,
)

# Raj et al. (2025), from the authors' code.
_CIFAR10 = Recipe(
    data="cifar10",
    model="preact_resnet18",
    image_size=32,
    epochs=200,
    batch_size=128,
    optimizer="nesterov",
    learning_rate=0.1,
    weight_decay=5e-4,
    rate_cuts=(0.25, 0.5),
    crop="shift",
)
_IMAGENET100 = replace(
    _CIFAR10,
    data="imagenet2012",
    classes="imagenet100",
    model="resnet18",
    image_size=224,
    epochs=100,
    weight_decay=1e-4,
    rate_cuts=(0.5,),
    crop="resized",
)

# Kim et al. (2023). They leave the jitter's strength open, and give 0.01 or 0.001 as the rate.
_CARS = Recipe(
    data="cars196",
    resplit=True,
    model="google/vit-base-patch16-224",
    image_size=224,
    curriculum="none",
    epochs=200,
    batch_size=32,
    optimizer="sgd",
    learning_rate=0.01,
    weight_decay=5e-4,
    crop="resized",
    color_jitter=0.4,
    keep="best",
)
_DOGS = replace(_CARS, data="stanford_dogs", learning_rate=0.001)

RECIPES = {
    "quick": _QUICK,
    "robust": _ROBUST,
    "quick-vit": _QUICK_VIT,
    "photos": _PHOTOS,
    "finetune": _FINETUNE,
    "robust-finetune": _ROBUST_FINETUNE,
    "harden": _HARDEN,
    "cifar10": _CIFAR10,
    "imagenet100": _IMAGENET100,
    "cars": _CARS,
    "dogs": _DOGS,
}


def _finetune_gently(recipe: Recipe) -> Recipe:
    return replace(recipe, learning_rate=5e-4)


def _robust_finetune_gently(recipe: Recipe) -> Recipe:
    return replace(
        recipe,
        epochs=2,
        batch_size=16,
        learning_rate=1e-5,
        label_smoothing=0.0,
        damage_share=0.6,
        crop="none",
    )


# A pretrained transformer has good features, which a higher rate or a longer run would wear away.
FOR_PRETRAINED_TRANSFORMERS = {
    "finetune": _finetune_gently,
    "robust-finetune": _robust_finetune_gently,
}


def for_small_field_pictures(recipe: Recipe) -> Recipe:
    """DINOv2 reads a few dozen pixels poorly. Such pictures are often digits, letters or signs."""
    return replace(recipe, model=_FINETUNE.model, image_size=64, crop="nudge", flip=False)
