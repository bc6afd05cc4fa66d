"""How figures, names and settings are written, so that every view says them alike."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from keras_vac.report.schema import Models

_KINDS = {"saved_model": "SavedModel", "keras": "Keras model", "function": "function"}


def printable(text: str) -> str:
    """Spell out control characters, which would steer a terminal, and a file name's undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(spelt_out(c) if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text)


def spelt_out(character: str) -> str:
    return character.encode("unicode_escape").decode("ascii")


def figure(value: float, signed: bool = False) -> str:
    """One decimal, or two where one would show as zero something that is not."""
    decimals = 2 if 0.005 <= abs(value) < 0.05 else 1
    return f"{value:{'+' if signed else ''}z.{decimals}f}"


def span(interval: Sequence[float], signed: bool = False) -> str:
    return f"{figure(interval[0], signed)} to {figure(interval[1], signed)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def heading(key: str) -> str:
    """`jpeg_compression` as `JPEG compression`."""
    return key.replace("_", " ").capitalize().replace("Jpeg", "JPEG")


def settings(models: Models) -> dict[str, dict[str, list[str]]]:
    """How the models were measured: for each topic, each description and the models that it is true of."""
    describers: dict[str, Callable[[dict[str, Any]], str | None]] = {
        "Images": _images,
        "Input": _input,
        "Ran as": _ran_as,
        "Corruptions": _corruptions,
    }
    topics: dict[str, dict[str, list[str]]] = {}
    for topic, describe in describers.items():
        for name, model in models.items():
            if description := describe(model):
                topics.setdefault(topic, {}).setdefault(description, []).append(name)
    return topics


def notes(models: Models) -> list[str]:
    """`settings` as sentences. One that is true of every model names none."""
    return [
        f"{topic}{'' if len(names) == len(models) else f' ({listed(names)})'}: {description}."
        for topic, descriptions in settings(models).items()
        for description, names in descriptions.items()
    ]


def hints(models: Models) -> list[str]:
    return [f"Hint for {name}: {hint}" for name, model in models.items() for hint in model.get("hints", [])]


def serving_summary(name: str, serving: dict[str, Any]) -> str:
    files, disagreements = counted(serving["files"], "file"), len(serving["disagreements"])
    outcome = f"disagrees with evaluation on {disagreements:,} of" if disagreements else "agrees with evaluation on"
    return f"Serving {name} {outcome} {files}."


def _images(model: dict[str, Any]) -> str:
    images = model["images"]
    origin = f" from {images['data']}" if images["data"] else ""
    return f"{images['count']:,}{origin}, seed {images['seed']}, fingerprint {images['fingerprint'][:8]}"


def _input(model: dict[str, Any]) -> str:
    given = model["input"]
    (height, width), (low, high) = given["size"], given["value_range"]
    colour = {1: "grey", 3: "RGB"}.get(given["channels"], f"with {given['channels']} channels")
    fitting = "squashed to fit"
    if given["resize"] == "crop":
        fitting = "centre crop" + ("" if given["crop_fraction"] == 1 else f" of {100 * given['crop_fraction']:.3g}%")
    preprocess = f"then {given['preprocess']}" if given["preprocess"] else "no preprocessing"
    return f"{height}x{width} {colour}, {fitting}, values {low:g} to {high:g}, {preprocess}"


def _ran_as(model: dict[str, Any]) -> str:
    device = f" on the {model['device']}" if model["device"] else ""
    return f"{_KINDS.get(model['kind'], model['kind'])}{device}, output read as {model['outputs']}"


def _corruptions(model: dict[str, Any]) -> str | None:
    if "corruptions" not in model:
        return None
    source, table = model["corruptions"]["source"], model["corruptions"]["table"]
    strengths = f" at the {table} strengths" if table else ""
    return f"{source}{strengths}" + (" (a fresh draw, not the published files)" if source == "generated" else "")
