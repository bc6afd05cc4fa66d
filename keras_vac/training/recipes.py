"""Named bundles of settings, and the choice of one when the user names none."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_vac import models
from keras_vac.errors import check_name
from keras_vac.images.framing import Size
from keras_vac.training.settings import Settings, check_setting

_SMALL, _PHOTO = 64, 224

# Kim et al. (2023). They leave the jitter's strength open, and give 0.01 or 0.001 as the rate.
_PRELAYERNORM_PAPER = {
    "model": "google/vit-base-patch16-224",
    "image_size": 224,
    "curriculum": "none",
    "epochs": 200,
    "batch_size": 32,
    "optimizer": "sgd",
    "weight_decay": 5e-4,
    "crop": "resized",
    "color_jitter": 0.4,
    "keep": "best",
    "resplit": True,
}

RECIPES: dict[str, dict[str, Any]] = {
    "quick": {
        "model": "quick_cnn",
        "epochs": 15,
        "batch_size": 128,
        "optimizer": "nesterov",
        "learning_rate": 0.2,
        "warmup": 0.05,
        "weight_decay": 5e-4,
        "label_smoothing": 0.1,
        "crop": "shift",
    },
    "quick-vit": {
        "model": "quick_vit",
        "curriculum": "none",
        "epochs": 6,
        "batch_size": 128,
        "optimizer": "adamw",
        "learning_rate": 4e-3,
        "warmup": 0.25,
        "weight_decay": 0.05,
        "crop": "none",
        "keep": "best",
    },
    "photos": {
        "model": "resnet18",
        "epochs": 60,
        "batch_size": 64,
        "optimizer": "nesterov",
        "learning_rate": 0.05,
        "warmup": 0.05,
        "weight_decay": 5e-4,
        "label_smoothing": 0.1,
        "crop": "resized",
        "min_crop_area": 0.35,
    },
    "finetune": {
        "model": "timm/resnet18.a1_in1k",
        "image_size": 224,
        "epochs": 10,
        "batch_size": 32,
        "optimizer": "adamw",
        "learning_rate": 5e-4,
        "warmup": 0.1,
        "weight_decay": 0.05,
        "label_smoothing": 0.1,
        "crop": "resized",
        "min_crop_area": 0.35,
    },
    "cars": {**_PRELAYERNORM_PAPER, "data": "cars196", "learning_rate": 0.01},
    "dogs": {**_PRELAYERNORM_PAPER, "data": "stanford_dogs", "learning_rate": 0.001},
}


def is_pretrained(model: str) -> bool:
    """A hub name has a slash, and a local checkpoint is a folder."""
    return model not in models.names() and ("/" in model or Path(model).is_dir())


def check_choices(choices: Mapping[str, Any]) -> None:
    """Everything that can be refused without reading the data."""
    for name, value in choices.items():
        check_setting(name, value)
    if "recipe" in choices:
        check_name("recipe", choices["recipe"], RECIPES)
    if "model" in choices and not is_pretrained(choices["model"]):
        check_name("model", choices["model"], models.names())


def settle(choices: Mapping[str, Any], picture_size: Size) -> Settings:
    """The user's choices, over the recipe, over what the size of the data's pictures suggests."""
    side = choices.get("image_size")
    recipe = choices.get("recipe") or _recipe_for(choices.get("model", ""), side or min(picture_size))
    values = {**RECIPES[recipe], **choices, "recipe": recipe}

    if side := values.get("image_size"):
        values["image_size"] = side, side
    elif min(picture_size) <= _SMALL:
        values["image_size"] = picture_size
    else:
        side = 32 if recipe.startswith("quick") else min(min(picture_size) // 32 * 32, _PHOTO)
        values["image_size"] = side, side
    # The paper uses 2 at 32 px and 8 at 224 px.
    side = min(values["image_size"])
    values.setdefault("sigma_max", 2 if side <= _SMALL else 4 if side <= 2 * _SMALL else 8)
    return Settings(**values)


def _recipe_for(model: str, side: int) -> str:
    if model and is_pretrained(model):
        return "finetune"
    if side > _SMALL:
        return "photos"
    return "quick-vit" if any(family in model for family in ("vit", "deit", "swin")) else "quick"
