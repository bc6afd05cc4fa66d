"""Named bundles of settings, and the choice of one when the user names none."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
_BY_TRIAL = {"optimizer": "relative", "learning_rate": None, "weight_decay": 0.0}
# This keeps what a model knows beyond the pictures at hand, but also holds back one that has more to learn from them.
_HELD_TO_THE_START = {"distil": 3.0, "anchor": 10.0}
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
    # Smoothed labels would lower every probability, and so move any threshold in the owner's program.
    "harden": {**_PRETRAINED, **_DAMAGED, **_BY_TRIAL, "label_smoothing": 0.0, "epochs": 8, "keep": "average"},
    "cifar10": {**_CURRICULUM_PAPER, **_CIFAR10, "epochs": 200, "rate_cuts": (0.25, 0.5)},
    "imagenet100": {**_CURRICULUM_PAPER, **_IMAGENET, "classes": "imagenet100", "epochs": 100, "rate_cuts": (0.5,)},
    "cars": {**_PRELAYERNORM_PAPER, "data": "cars196", "learning_rate": 0.01},
    "dogs": {**_PRELAYERNORM_PAPER, "data": "stanford_dogs", "learning_rate": 0.001},
}
# A pretrained transformer has good features already, which a higher rate or a longer run would wear away.
_GENTLE: dict[str, Any] = {"epochs": 2, "batch_size": 16, "learning_rate": 1e-5, "label_smoothing": 0.0}
_GENTLE |= {"damage_share": 0.6, "crop": "none"}
_FOR_TRANSFORMERS: dict[str, Any] = {"finetune": {"learning_rate": 5e-4}, "robust-finetune": _GENTLE}
# A run that recorded no choices began under these.
_FIRST_RECIPES: dict[str, Any] = RECIPES | {
    "finetune": RECIPES["finetune"] | {"learning_rate": 5e-4},
    "robust": RECIPES["robust"] | {"augment": ("detail_swap",), "curriculum": "vac"},
}


# The length of hardening: this many passes over the pictures, within these many steps.
_PASSES, _LEAST_STEPS, _MOST_STEPS = 8, 400, 4000
_LEAST_STEPS_IF_SMALL = 1200  # A small network has more to learn, and its steps cost little.
_ADAMW_RATE = 1e-3


@dataclass(frozen=True)
class OwnModel:
    """What the settings must know of a model of the user's.

    Attributes:
        settings: Those that follow from it, which go over the recipe's.
        suits_the_recipes: Whether it is one of our networks, for which the recipes' rates were chosen.
    """

    settings: Mapping[str, Any]
    may_be_pretrained_transformer: bool
    is_small: bool
    suits_the_recipes: bool


@dataclass(frozen=True)
class Facts:
    """What is known once the model and the data are open.

    `can_see_harm` says that there will be labelled validation images which the start has not trained on.
    """

    own_model: OwnModel | None = None
    is_transformer: Callable[[str], bool] = is_transformer
    training_images: int = 0
    spares_validation: bool = False
    can_see_harm: bool = True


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


def is_resuming(choices: Mapping[str, Any], earlier: Mapping[str, Any]) -> bool:
    return earlier.get("choices") == recorded(choices)


def resolve_settings(
    choices: Mapping[str, Any],
    picture_size: Size,
    earlier: Mapping[str, Any] | None = None,
    facts: Facts | None = None,
) -> Settings:
    """The user's choices, over the recipe, over what the model and the data suggest.

    `earlier` is the record of a run that may be resuming. The same choices keep the settings that they gave then.
    """
    if earlier and is_resuming(choices, earlier):
        return _as_recorded(earlier["settings"], choices)
    facts = facts or Facts()
    is_first = bool(earlier and "choices" not in earlier)
    recipe = _recipe_name(choices, picture_size, facts, is_first)
    values = {**_recipe_values(recipe, choices, facts, is_first), **_implied(choices), **choices, "recipe": recipe}
    _check_combination(values)

    values |= _rate(values, choices)
    if recipe == "harden" and "epochs" not in choices:
        values.setdefault("steps", _steps(facts, values["batch_size"]))
    # A paper's recipe trains on all that the paper did.
    if facts.spares_validation and not (is_first or "data" in RECIPES[recipe] or values.get("keep") == "average"):
        values.setdefault("validate", True)
    values["image_size"] = _image_size(values, choices, picture_size, facts.own_model)
    # The paper uses 2 at 32 px and 8 at 224 px.
    side = min(values["image_size"])
    values.setdefault("sigma_max", 2 if side <= _SMALL else 4 if side <= 2 * _SMALL else 8)
    return Settings(**values)


def _as_recorded(settings: Mapping[str, Any], choices: Mapping[str, Any]) -> Settings:
    values: dict[str, Any] = {name: tuple(one) if isinstance(one, list) else one for name, one in settings.items()}
    values["data"] = choices.get("data", values["data"])  # The data may move.
    return Settings(**values)


def _recipe_name(choices: Mapping[str, Any], picture_size: Size, facts: Facts, is_first: bool) -> str:
    model = choices.get("model", "")
    is_trained = facts.own_model is not None or bool(model and is_pretrained(model))
    recipe = choices.get("recipe")
    if recipe == "harden" and facts.own_model is None:
        raise InputError(
            "The recipe harden is for a model of your own. Give a run folder or a .keras file as the model."
        )
    if recipe == "robust" and is_trained and not is_first:
        return "robust-finetune"
    if recipe:
        return recipe
    if is_trained:
        return "finetune"
    if choices.get("image_size", min(picture_size)) > _SMALL:
        return "photos"
    return "quick-vit" if is_transformer(model) else "quick"


def _recipe_values(recipe: str, choices: Mapping[str, Any], facts: Facts, is_first: bool) -> dict[str, Any]:
    """The recipe, as it suits the model."""
    values = dict((_FIRST_RECIPES if is_first else RECIPES)[recipe])
    own = facts.own_model
    if own:
        values |= {**own.settings, "probe": False}
    if recipe == "harden" and not facts.can_see_harm:
        values |= _HELD_TO_THE_START
    if recipe in _FOR_TRANSFORMERS:
        model = choices.get("model", values["model"])
        is_gentle = own.may_be_pretrained_transformer if own else facts.is_transformer(model)
        values |= _FOR_TRANSFORMERS[recipe] if is_gentle else {}
    if own and not own.suits_the_recipes and not {"optimizer", "learning_rate"} & choices.keys():
        values |= _BY_TRIAL
    return values


def _steps(facts: Facts, batch_size: int) -> int:
    own = facts.own_model
    steps = min(max(_PASSES * math.ceil(facts.training_images / batch_size), _LEAST_STEPS), _MOST_STEPS)
    if own and own.is_small:
        return max(steps, _LEAST_STEPS_IF_SMALL)
    if own and own.may_be_pretrained_transformer:
        return steps // 2
    return steps


def _rate(values: Mapping[str, Any], choices: Mapping[str, Any]) -> dict[str, Any]:
    """Only `relative` has a trial, and a rate from the user is an absolute one unless they ask for that optimizer."""
    if choices.get("optimizer") == "relative":
        return {"learning_rate": choices.get("learning_rate")}
    if values["optimizer"] == "relative" and "learning_rate" in choices:
        return {"optimizer": "adamw"}
    if values["optimizer"] != "relative" and values["learning_rate"] is None:
        return {"learning_rate": _ADAMW_RATE}
    return {}


def _image_size(
    values: Mapping[str, Any], choices: Mapping[str, Any], picture_size: Size, own_model: OwnModel | None
) -> Size:
    if own_model:
        return own_model.settings["image_size"]
    side = values.get("image_size")
    if "image_size" in choices and "model" not in choices and values["model"] == _DINOV2:
        # The user cannot know which sizes the default takes.
        side = max(choices["image_size"] // _DINOV2_PATCH, 1) * _DINOV2_PATCH
    if side:
        return side, side
    if min(picture_size) <= _SMALL:
        return picture_size
    side = 32 if values["recipe"].startswith("quick") else min(min(picture_size) // 32 * 32, _PHOTO)
    return side, side


def recorded(choices: Mapping[str, Any]) -> dict[str, Any]:
    """As `config.json` holds them. The data may move."""
    return json.loads(json.dumps({name: value for name, value in choices.items() if name != "data"}))
