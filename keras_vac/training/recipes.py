"""Named bundles of settings, and the choice of one when the user names none."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_vac import models
from keras_vac.curriculum.schedule import Schedule
from keras_vac.errors import InputError, check_name
from keras_vac.images.framing import Size
from keras_vac.training.settings import Settings, check_setting

_SMALL, _PHOTO = 64, 224
_CURRICULUM_OPTIONS = ("sigma_max", "deficit", "cumulative_replay", "sigma_per_batch")

# Raj et al. (2025), from the authors' code.
_CURRICULUM_PAPER = {"batch_size": 128, "optimizer": "nesterov", "learning_rate": 0.1}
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
    "robust": {
        "model": "quick_cnn",
        "equalize": True,
        "augment": ("detail_swap",),
        "epochs": 15,
        "batch_size": 128,
        "optimizer": "muon",
        "learning_rate": 0.02,
        "warmup": 0.05,
        "weight_decay": 0.05,
        "label_smoothing": 0.1,
        "crop": "nudge",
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
    "cifar10": {
        **_CURRICULUM_PAPER,
        "data": "cifar10",
        "model": "preact_resnet18",
        "image_size": 32,
        "epochs": 200,
        "rate_cuts": (0.25, 0.5),
        "weight_decay": 5e-4,
        "crop": "shift",
    },
    "imagenet100": {
        **_CURRICULUM_PAPER,
        "data": "imagenet2012",
        "classes": "imagenet100",
        "model": "resnet18",
        "image_size": 224,
        "epochs": 100,
        "rate_cuts": (0.5,),
        "weight_decay": 1e-4,
        "crop": "resized",
    },
    "cars": {**_PRELAYERNORM_PAPER, "data": "cars196", "learning_rate": 0.01},
    "dogs": {**_PRELAYERNORM_PAPER, "data": "stanford_dogs", "learning_rate": 0.001},
}


def is_pretrained(model: str) -> bool:
    """A hub name has a slash, and a local checkpoint is a folder."""
    return model not in models.names() and ("/" in model or Path(model).is_dir())


def is_transformer(model: str) -> bool:
    """Judged by the name, for choices that are made before the model is built."""
    return any(
        family in Path(model if Path(model).is_dir() else model.partition("@")[0]).name.lower()
        for family in ("vit", "deit", "swin")
    )


def check_choices(choices: Mapping[str, Any]) -> None:
    """Everything that can be refused without reading the data."""
    for name, value in choices.items():
        check_setting(name, value)
    if "recipe" in choices:
        check_name("recipe", choices["recipe"], RECIPES)
    if "model" in choices and not is_pretrained(choices["model"]):
        check_name("model", choices["model"], models.names())
    _check_combination({**RECIPES.get(choices.get("recipe", ""), {}), **choices})


def _check_combination(values: Mapping[str, Any]) -> None:
    """`values` are the user's and the recipe's, without any default that the data decide."""
    curriculum, method = values.get("curriculum", "vac"), values.get("method")
    if curriculum != "none":
        Schedule.named(curriculum, 1, deficit=values.get("deficit"), cumulative=values.get("cumulative_replay", False))
    elif idle := [name for name in _CURRICULUM_OPTIONS if values.get(name) not in (None, False)]:
        raise InputError(f"--{idle[0]} does nothing without a curriculum. Add --curriculum=vac, or leave it out.")
    if method in ("cbs", "fixres") and values.get("model") in models.names() and is_transformer(values["model"]):
        raise InputError(
            f"--method={method} is defined for convolutional networks, and {values['model']} is none. Use a CNN."
        )
    if method == "fixres" and values.get("epochs") == 1:
        raise InputError("--method=fixres trains at a low resolution and then tunes, so it needs at least 2 epochs.")
    if method == "fixres" and values.get("keep") == "best":
        raise InputError(
            "--method=fixres ends by tuning the classifier, which --keep=best could undo. Use --keep=last."
        )


def settle(choices: Mapping[str, Any], picture_size: Size) -> Settings:
    """The user's choices, over the recipe, over what the size of the data's pictures suggests."""
    side = choices.get("image_size")
    recipe = choices.get("recipe") or _recipe_for(choices.get("model", ""), side or min(picture_size))
    values = {**RECIPES[recipe], **choices, "recipe": recipe}
    _check_combination(values)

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
    return "quick-vit" if is_transformer(model) else "quick"
