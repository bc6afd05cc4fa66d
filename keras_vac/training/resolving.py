"""A run's settings: a recipe, suited to the model and the data, with the user's choices over it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from keras_vac._utils.errors import InputError
from keras_vac.images.framing import Size
from keras_vac.models.catalog import is_pretrained, is_transformer
from keras_vac.records.config import RunConfig
from keras_vac.records.settings import Settings
from keras_vac.training.choices import Choices, check_combination
from keras_vac.training.recipes import (
    DINOV2,
    DINOV2_PATCH,
    FOR_PRETRAINED_TRANSFORMERS,
    RECIPES,
    Recipe,
    for_small_field_pictures,
)

SMALL_SIDE = 64
LARGE_SIDE = 128  # A smaller picture has no detail to spare.
_QUICK_SIDE = 32
_PHOTO_SIDE = 224
_CNN_STRIDE = 32
_ADAMW_RATE = 1e-3

# Hardening makes this many passes over the pictures, within these many steps.
_PASSES = 8
_IMAGES_FOR_ALL_PASSES = 2200  # Four times as many get half the passes.
_LEAST_STEPS = 400
_MOST_STEPS = 4000
_LEAST_STEPS_IF_SMALL = 1200  # A small network has more to learn, and its steps cost little.


@dataclass(frozen=True)
class OwnModel:
    """What the settings must know of a model of the user's.

    Attributes:
        inherited: The settings that pass on from the run that made it, if one did.
        suits_the_recipes: Whether it is one of our networks, for which their rates were chosen.
    """

    image_size: Size
    precision: str
    inherited: Choices
    may_be_pretrained_transformer: bool
    is_small: bool
    suits_the_recipes: bool


@dataclass(frozen=True)
class Facts:
    """What is known once the model and the data are open.

    Attributes:
        is_transformer: Tells it of a network that is named.
        spares_validation: Whether the data can give up some training images to validate on.
        can_see_harm: Whether there are labelled validation images that are new to the start.
    """

    own_model: OwnModel | None = None
    is_transformer: Callable[[str], bool] = is_transformer
    training_images: int = 0
    spares_validation: bool = False
    can_see_harm: bool = True


def resolve_settings(
    choices: Choices,
    picture_size: Size,
    earlier: RunConfig | None = None,
    facts: Facts | None = None,
) -> Settings:
    """`earlier` is a run that may be resuming. Its own command keeps the settings that it had."""
    if earlier and earlier.was_made_by(choices):
        return replace(earlier.settings, data=choices.get("data", earlier.settings.data))

    facts = facts or Facts()
    name = _recipe_name(choices, picture_size, facts)
    recipe = _suited_recipe(name, choices, picture_size, facts)
    values = {**recipe.values(), **choices}
    values["recipe"] = name
    check_combination(values)

    if facts.own_model:
        values["image_size"] = facts.own_model.image_size
    else:
        values["image_size"] = _image_size(name, recipe, choices, picture_size)
    values.setdefault("sigma_max", _sigma_max(values["image_size"]))
    return Settings(**values)


def _recipe_name(choices: Choices, picture_size: Size, facts: Facts) -> str:
    model = choices.get("model", "")
    is_trained = facts.own_model is not None or bool(model and is_pretrained(model))
    named = choices.get("recipe")
    if named == "harden" and facts.own_model is None:
        raise InputError(
            "The recipe harden is for a model of your own. "
            "Give a run folder or a .keras file as the model."
        )
    if named == "robust" and (is_trained or choices.get("field")):
        return "robust-finetune"
    if named:
        return named
    if choices.get("field"):
        return "robust-finetune"
    if is_trained:
        return "finetune"
    if choices.get("image_size", min(picture_size)) > SMALL_SIDE:
        return "photos"
    if is_transformer(model):
        return "quick-vit"
    return "quick"


def _suited_recipe(name: str, choices: Choices, picture_size: Size, facts: Facts) -> Recipe:
    recipe = RECIPES[name]
    if choices.get("field") and "model" not in choices and min(picture_size) <= SMALL_SIDE:
        recipe = for_small_field_pictures(recipe)
    if facts.own_model:
        recipe = _for_own_model(recipe, facts.own_model)
    if name in FOR_PRETRAINED_TRANSFORMERS and _is_pretrained_transformer(recipe, choices, facts):
        recipe = FOR_PRETRAINED_TRANSFORMERS[name](recipe)
    if facts.own_model and name == "harden":
        recipe = _for_hardening(recipe, facts.own_model, choices, facts)
    if choices.get("field") and choices.get("model", recipe.model) != DINOV2:
        recipe = replace(recipe, teacher=DINOV2)
    recipe = _with_optimizer_and_rate(recipe, choices, facts.own_model)

    is_from_a_paper = recipe.data is not None  # It trains on all that the paper did.
    keeps_the_average = choices.get("keep", recipe.keep) == "average"
    if facts.spares_validation and not is_from_a_paper and not keeps_the_average:
        recipe = replace(recipe, validate=True)
    return recipe


def _is_pretrained_transformer(recipe: Recipe, choices: Choices, facts: Facts) -> bool:
    if facts.own_model:
        return facts.own_model.may_be_pretrained_transformer
    model = choices.get("model", recipe.model)
    return is_pretrained(model) and facts.is_transformer(model)


def _for_own_model(recipe: Recipe, model: OwnModel) -> Recipe:
    crop = "nudge" if min(model.image_size) <= SMALL_SIDE else "resized"
    # Nothing says that a foreign model's classes survive a mirror.
    recipe = replace(recipe, flip=False, crop=crop, probe=False)
    if model.precision != "float32":
        recipe = replace(recipe, precision=model.precision)
    return replace(recipe, **model.inherited)


def _for_hardening(recipe: Recipe, model: OwnModel, choices: Choices, facts: Facts) -> Recipe:
    if not facts.can_see_harm:
        # This keeps what the start knows beyond the pictures at hand, but it would hold back a
        # model that has more to learn from them.
        recipe = replace(recipe, distil=3.0, anchor=10.0)
    is_large = min(model.image_size) >= LARGE_SIDE
    if is_large and not model.may_be_pretrained_transformer and not choices.get("field"):
        # Damage is undone in the early layers. A field may be a new scene, which needs them all.
        recipe = replace(recipe, tune=0.75)
        # Smaller crops teach less of damage, and more damaged pictures make up for that.
        recipe = replace(recipe, damage_share=0.9)
    if "epochs" in choices:
        return recipe
    batch_size = choices.get("batch_size", recipe.batch_size)
    return replace(recipe, steps=_hardening_steps(model, facts.training_images, batch_size))


def _hardening_steps(model: OwnModel, images: int, batch_size: int) -> int:
    passes = _PASSES * min(math.sqrt(_IMAGES_FOR_ALL_PASSES / max(images, 1)), 1)
    steps = round(passes * math.ceil(images / batch_size))
    steps = min(max(steps, _LEAST_STEPS), _MOST_STEPS)
    if model.is_small:
        return max(steps, _LEAST_STEPS_IF_SMALL)
    if model.may_be_pretrained_transformer:
        return steps // 2
    return steps


def _with_optimizer_and_rate(recipe: Recipe, choices: Choices, model: OwnModel | None) -> Recipe:
    """Defaults that go with whichever of the two the user has chosen.

    A relative rate and an absolute one differ in kind, so neither serves the other's optimizer.
    The user's own rate is an absolute one, unless they also ask for `relative`.
    """
    if choices.get("optimizer") == "relative":
        return replace(recipe, learning_rate=None)
    wants_an_absolute_rate = "optimizer" in choices or "learning_rate" in choices
    if wants_an_absolute_rate and recipe.optimizer == "relative":
        return replace(recipe, optimizer="adamw", learning_rate=_ADAMW_RATE)
    if not wants_an_absolute_rate and model and not model.suits_the_recipes:
        return replace(recipe, optimizer="relative", learning_rate=None, weight_decay=0.0)
    return recipe


def _image_size(recipe_name: str, recipe: Recipe, choices: Choices, picture_size: Size) -> Size:
    if "image_size" in choices:
        side = choices["image_size"]
        if "model" not in choices and recipe.model == DINOV2:
            # The user cannot know which sizes the default takes.
            side = max(side // DINOV2_PATCH, 1) * DINOV2_PATCH
    elif recipe.image_size:
        side = recipe.image_size
    elif min(picture_size) <= SMALL_SIDE:
        return picture_size
    elif recipe_name.startswith("quick"):
        side = _QUICK_SIDE
    else:
        side = min(min(picture_size) // _CNN_STRIDE * _CNN_STRIDE, _PHOTO_SIDE)
    return side, side


def _sigma_max(image_size: Size) -> int:
    """The paper uses 2 at 32 px and 8 at 224 px."""
    side = min(image_size)
    if side <= SMALL_SIDE:
        return 2
    if side <= 2 * SMALL_SIDE:
        return 4
    return 8
