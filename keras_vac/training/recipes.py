"""Named bundles of settings, and the choice of one when the user names none."""

import json
from collections.abc import Mapping
from typing import Any

from keras_vac import models
from keras_vac._utils.errors import InputError, check_name
from keras_vac.curriculum.schedule import Schedule
from keras_vac.images.framing import Size
from keras_vac.models.catalog import is_pretrained, is_transformer
from keras_vac.training.methods import METHODS
from keras_vac.training.settings import Settings, checked_choices

_SMALL, _PHOTO = 64, 224
_DINOV2, _DINOV2_PATCH = "facebook/dinov2-small", 14
_CURRICULUM_OPTIONS = ("sigma_max", "deficit", "cumulative_replay", "sigma_per_batch")

# Parts that recipes share. docs/training.md has each recipe whole, in a table.
_NESTEROV = {"optimizer": "nesterov", "weight_decay": 5e-4}
_ADAMW, _MUON = {"optimizer": "adamw", "weight_decay": 0.05}, {"optimizer": "muon", "weight_decay": 0.05}
_QUICK = {"model": "quick_cnn", "epochs": 15, "batch_size": 128, "warmup": 0.05, "label_smoothing": 0.1}
_ROBUST = {"equalize": True, "augment": ("damage",), "curriculum": "none", "crop": "nudge"}
_QUICK_VIT = {"model": "quick_vit", "curriculum": "none", "epochs": 6, "batch_size": 128, "warmup": 0.25}
_PHOTOS = {"model": "resnet18", "warmup": 0.05, "label_smoothing": 0.1, "crop": "resized", "min_crop_area": 0.35}
_PRETRAINED = _PHOTOS | {"model": "timm/resnet18.a1_in1k", "image_size": 224, "warmup": 0.1}
_DAMAGED = {"augment": ("damage",), "curriculum": "none", "keep": "best", "batch_size": 32, "learning_rate": 1e-3}
# Raj et al. (2025), from the authors' code.
_CURRICULUM_PAPER = _NESTEROV | {"batch_size": 128, "learning_rate": 0.1}
_CIFAR10 = {"data": "cifar10", "model": "preact_resnet18", "image_size": 32, "crop": "shift"}
_IMAGENET = {"data": "imagenet2012", "model": "resnet18", "image_size": 224, "crop": "resized", "weight_decay": 1e-4}
# Kim et al. (2023). They leave the jitter's strength open, and give 0.01 or 0.001 as the rate.
_VIT = {"model": "google/vit-base-patch16-224", "image_size": 224, "optimizer": "sgd", "weight_decay": 5e-4}
_PRELAYERNORM_PAPER = _VIT | {"curriculum": "none", "epochs": 200, "batch_size": 32, "crop": "resized"}
_PRELAYERNORM_PAPER |= {"color_jitter": 0.4, "keep": "best", "resplit": True}

RECIPES: dict[str, dict[str, Any]] = {
    "quick": {**_QUICK, **_NESTEROV, "learning_rate": 0.2, "crop": "shift"},
    "robust": {**_QUICK, **_ROBUST, **_MUON, "learning_rate": 0.02},
    "quick-vit": {**_QUICK_VIT, **_ADAMW, "learning_rate": 4e-3, "crop": "none", "keep": "best"},
    "photos": {**_PHOTOS, **_NESTEROV, "epochs": 60, "batch_size": 64, "learning_rate": 0.05},
    "finetune": {**_PRETRAINED, **_ADAMW, "epochs": 10, "batch_size": 32, "learning_rate": 2e-3},
    "robust-finetune": {**_PRETRAINED, **_ADAMW, **_DAMAGED, "model": _DINOV2, "probe": True, "epochs": 12},
    "harden": {**_PRETRAINED, **_ADAMW, **_DAMAGED, "epochs": 8},
    "cifar10": {**_CURRICULUM_PAPER, **_CIFAR10, "epochs": 200, "rate_cuts": (0.25, 0.5)},
    "imagenet100": {**_CURRICULUM_PAPER, **_IMAGENET, "classes": "imagenet100", "epochs": 100, "rate_cuts": (0.5,)},
    "cars": {**_PRELAYERNORM_PAPER, "data": "cars196", "learning_rate": 0.01},
    "dogs": {**_PRELAYERNORM_PAPER, "data": "stanford_dogs", "learning_rate": 0.001},
}
# A pretrained transformer has good features already, which a higher rate or a longer run would wear away.
_GENTLE: dict[str, Any] = {"epochs": 2, "batch_size": 16, "learning_rate": 1e-5, "label_smoothing": 0.0}
_GENTLE |= {"damage_share": 0.6, "crop": "none"}
_FOR_TRANSFORMERS: dict[str, Any] = {"finetune": {"learning_rate": 5e-4}, "robust-finetune": _GENTLE, "harden": _GENTLE}
# A run that recorded no choices began under these.
_FIRST_RECIPES: dict[str, Any] = RECIPES | {
    "finetune": RECIPES["finetune"] | {"learning_rate": 5e-4},
    "robust": RECIPES["robust"] | {"augment": ("detail_swap",), "curriculum": "vac"},
}


def check_choices(given: Mapping[str, Any], is_own: bool = False) -> dict[str, Any]:
    """Refuse all that can be refused without reading the data, and return the choices in their settled form."""
    choices = checked_choices(given)
    if "recipe" in choices:
        check_name("recipe", choices["recipe"], RECIPES)
    if "model" in choices and not (is_own or is_pretrained(choices["model"])):
        check_name("model", choices["model"], models.names())
    _check_combination({**RECIPES.get(choices.get("recipe", ""), {}), **_implied(choices), **choices})
    return choices


def _implied(choices: Mapping[str, Any]) -> dict[str, Any]:
    """`robust` takes the curriculum's options without --curriculum, as programs written for it may give them."""
    is_implied = choices.get("recipe") == "robust" and any(choices.get(name) for name in _CURRICULUM_OPTIONS)
    return {"curriculum": "vac"} if is_implied else {}


def _check_combination(values: Mapping[str, Any]) -> None:
    """`values` are the user's and the recipe's, without any default that the data decide."""
    curriculum = values.get("curriculum", "vac")
    if curriculum != "none":
        Schedule.named(curriculum, 1, deficit=values.get("deficit"), cumulative=values.get("cumulative_replay", False))
    elif idle := [name for name in _CURRICULUM_OPTIONS if values.get(name) not in (None, False)]:
        raise InputError(f"--{idle[0]} does nothing without a curriculum. Add --curriculum=vac, or leave it out.")
    if values.get("steer") == "damage" and curriculum == "none":
        raise InputError("--steer=damage needs a schedule. Add --curriculum=vac, or leave it out.")
    if values.get("method") == "fixres" and (values.get("anchor") or values.get("probe")):
        raise InputError(
            "--method=fixres tunes the head at another size. Add --anchor=0 and --noprobe, or leave it out."
        )
    METHODS[values.get("method", "none")].check(values)


def resolve_settings(
    choices: Mapping[str, Any],
    picture_size: Size,
    earlier: Mapping[str, Any] | None = None,
    start: tuple[Mapping[str, Any], bool] | None = None,
) -> Settings:
    """The user's choices, over the recipe, over what the size of the data's pictures suggests.

    Args:
        earlier: The record of a run that may be resuming. The same choices keep the settings that they gave then.
        start: What follows from the user's own model, which goes over the recipe; and whether it may be a
            pretrained transformer.
    """
    if earlier and earlier.get("choices") == recorded(choices):
        then: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in earlier["settings"].items()
        }
        return Settings(**then | {"data": choices.get("data", then["data"])})
    side, model, is_first = (
        choices.get("image_size"),
        choices.get("model", ""),
        bool(earlier and "choices" not in earlier),
    )
    recipe = choices.get("recipe") or ("finetune" if start else _recipe_for(model, side or min(picture_size)))
    if recipe == "robust" and (start or (model and is_pretrained(model))) and not is_first:
        recipe = "robust-finetune"
    if recipe == "harden" and not start:
        raise InputError(
            "The recipe harden is for a model of your own. Give a run folder or a .keras file as the model."
        )
    usual = (_FIRST_RECIPES if is_first else RECIPES)[recipe]
    is_vit = start[1] if start else is_transformer(model or usual["model"])
    own, gentle = {**start[0], "probe": False} if start else {}, _FOR_TRANSFORMERS.get(recipe, {}) if is_vit else {}
    values = {**usual, **own, **gentle, **_implied(choices), **choices, "recipe": recipe}
    if side and values["model"] == _DINOV2 and not model:  # The user cannot know which sizes the default takes.
        values["image_size"] = max(side // _DINOV2_PATCH, 1) * _DINOV2_PATCH
    _check_combination(values)

    if start:
        values["image_size"] = start[0]["image_size"]
    elif side := values.get("image_size"):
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


def recorded(choices: Mapping[str, Any]) -> dict[str, Any]:
    """As `config.json` holds them. The data may move."""
    return json.loads(json.dumps({name: value for name, value in choices.items() if name != "data"}))


def _recipe_for(model: str, side: int) -> str:
    if model and is_pretrained(model):
        return "finetune"
    if side > _SMALL:
        return "photos"
    return "quick-vit" if is_transformer(model) else "quick"
