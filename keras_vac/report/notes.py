"""The notes that go with the figures: how the models were measured, and hints."""

from keras_vac.corruptions.strengths import BENCHMARK
from keras_vac.report.wording import counted, describe_resizing, listed
from keras_vac.results.schema import Corruptions, Images, Input, Model, Models
from keras_vac.results.statistics import unpack_numbers

_KINDS = {
    "saved_model": "SavedModel",
    "keras": "Keras model",
    "litert": "LiteRT file",
    "onnx": "ONNX file",
}
_COLOURS = {1: "grey", 3: "RGB"}


def settings(models: Models) -> dict[str, dict[str, list[str]]]:
    """How the models were measured: for each topic, each description and the models it fits."""
    describers = {
        "Images": _describe_images,
        "Input": _describe_input,
        "Ran as": _describe_runtime,
        "Corruptions": _describe_corruptions,
        "Overlap": _describe_overlap,
    }
    topics = {}
    for topic, describe in describers.items():
        descriptions: dict[str, list[str]] = {}
        for name, model in models.items():
            description = describe(model)
            if description:
                descriptions.setdefault(description, []).append(name)
        if descriptions:
            topics[topic] = descriptions
    return topics


def notes(models: Models) -> list[str]:
    """`settings` as sentences. One that is true of every model names none."""
    sentences = []
    for topic, descriptions in settings(models).items():
        for description, names in descriptions.items():
            if len(names) == len(models):
                sentences.append(f"{topic}: {description}.")
            else:
                sentences.append(f"{topic} ({listed(names)}): {description}.")
    return sentences


def hints(models: Models) -> list[str]:
    sentences = []
    for name, model in models.items():
        for hint in model.get("hints", []):
            sentences.append(f"Hint for {name}: {hint}")
    return sentences


def is_budgeted(corruptions: Corruptions) -> bool:
    """Whether each image had fewer than all the cells."""
    return "budget_seed" in corruptions


def _describe_images(model: Model) -> str:
    images: Images = model["images"]
    text = f"{images['count']:,}"
    if images["data"]:
        text += f" from {images['data']}"
    text += f", seed {images['seed']}, fingerprint {images['fingerprint'][:8]}"
    if "groups" in images:
        groups = set(unpack_numbers(images["groups"]))
        text += f"; in {counted(len(groups), 'group')}, which the intervals allow for"
    left_out = _left_out(model)
    if left_out:
        text += "; left out as copies or near copies of pictures that training used: "
        text += listed(left_out)
    return text


def _left_out(model: Model) -> list[str]:
    counts = {"these": model["images"].get("left_out")}
    for name, field in model.get("field", {}).items():
        counts[name] = field.get("left_out")
    return [f"{count:,} from {name}" for name, count in counts.items() if count]


def _describe_input(model: Model) -> str:
    model_input: Input = model["input"]
    height, width = model_input["size"]
    low, high = model_input["value_range"]
    channels = model_input["channels"]
    colour = _COLOURS.get(channels, f"with {channels} channels")
    resizing = describe_resizing(model_input)
    preprocess = "no preprocessing"
    if model_input["preprocess"]:
        preprocess = f"then {model_input['preprocess']}"
    return f"{height}x{width} {colour}, {resizing}, values {low:g} to {high:g}, {preprocess}"


def _describe_runtime(model: Model) -> str:
    kind: str = model["kind"]
    text = _KINDS.get(kind, kind)
    if model["device"]:
        text += f" on the {model['device']}"
    return f"{text}, output read as {model['outputs']}"


def _describe_corruptions(model: Model) -> str | None:
    if "corruptions" not in model:
        return None
    corruptions: Corruptions = model["corruptions"]
    text = corruptions["source"]
    if corruptions["table"]:
        text += f" at the {corruptions['table']} strengths"
    if corruptions["source"] == "generated":
        text += " (a fresh draw, not the published files)"
    if is_budgeted(corruptions):
        text += f"; each image in {corruptions['cells']} of the 75 cells"
    return text


def _describe_overlap(model: Model) -> str | None:
    if "trained_on" not in model:
        return None
    damage = ", ".join(model["trained_on"]["damage"])
    resembled = set(BENCHMARK) & set(model["trained_on"]["overlap"])
    return (
        f"trained on {damage}, which resembles {len(resembled)} of mCE's {len(BENCHMARK)} "
        "corruptions. Figures marked † flatter it on damage of other kinds"
    )
