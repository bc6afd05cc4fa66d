"""The settings that a row is trained with: its own, and the user's flags that apply to it."""

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.types import JsonObject
from keras_vac.curriculum.schedule import WITH_DEFICIT, WITH_REPLAY
from keras_vac.experiments.study import Row, Study
from keras_vac.models.catalog import is_pretrained, is_transformer
from keras_vac.training.choices import Choices
from keras_vac.training.recipes import RECIPES


def choices_for(row: Row, table: Study, given: Choices) -> JsonObject:
    """`given` are the user's flags, which are the same for every row."""
    choices = {"recipe": row.recipe, **given, **_own_choices(row, given)}
    _check_recipe(choices["recipe"])
    choices.setdefault("data", RECIPES[choices["recipe"]].data)
    if choices["data"] is None:
        raise InputError(
            f"--data is missing, and the recipe {choices['recipe']} has none of its own. Give it."
        )
    for option in _options_not_taken_by(choices.get("curriculum", "vac")):
        choices.pop(option, None)
    compares_families = any("patch_norm" in other.choices for other in table.rows)
    if compares_families:
        _pick_family(choices, wants_vit="patch_norm" in row.choices)
    return choices


def _own_choices(row: Row, given: Choices) -> JsonObject:
    """What the row sets. A flag that contradicts it is refused."""
    own = {}
    for name, value in row.choices.items():
        is_replaced = name in row.replaceable and name in given
        if not is_replaced:
            own[name] = value
    for name, value in given.items():
        if name in own and value != own[name]:
            raise InputError(
                f"--{name} is what this table's rows set. Leave it out, or pick rows with --rows."
            )
    return own


def _check_recipe(recipe: str) -> None:
    check_name("recipe", recipe, RECIPES)
    if recipe == "harden":
        raise InputError(
            "The recipe harden goes on from a trained model, and a table trains its own. "
            "Choose another."
        )


def _options_not_taken_by(curriculum: str) -> list[str]:
    """A row leaves these out, so that one flag can serve a table of several curricula."""
    if curriculum == "none":
        return ["sigma_max", "sigma_per_batch", "deficit", "cumulative_replay"]
    options = []
    if curriculum not in WITH_DEFICIT:
        options.append("deficit")
    if curriculum not in WITH_REPLAY:
        options.append("cumulative_replay")
    return options


def _pick_family(choices: JsonObject, wants_vit: bool) -> None:
    """Change `choices` to a network of the wanted family.

    `prelayernorm` needs a ViT and a CNN, and a recipe has one of them. The other is its
    counterpart.
    """
    if not wants_vit:
        choices.pop("patch_size", None)
    if choices["recipe"] in ("quick", "quick-vit"):
        choices["recipe"] = "quick-vit" if wants_vit else "quick"
    recipes_model = RECIPES[choices["recipe"]].model
    model = choices.get("model", recipes_model)
    if is_transformer(model) == wants_vit:
        return
    if is_transformer(recipes_model) == wants_vit:
        del choices["model"]
    elif wants_vit:
        _use_vit_counterpart(choices, model)
    else:
        choices["model"] = "timm/resnet50.a1_in1k" if is_pretrained(model) else "resnet18"


def _use_vit_counterpart(choices: JsonObject, cnn: str) -> None:
    if is_pretrained(cnn):
        choices["model"] = "google/vit-base-patch16-224"
        return
    choices["model"] = "vit_tiny"
    if choices["recipe"] == "cifar10":
        choices.setdefault("patch_size", 4)
