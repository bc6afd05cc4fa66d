"""How figures, names and warnings are worded, so that every view says them alike."""

import unicodedata
from collections.abc import Iterable, Sequence

from keras_vac.corruptions.generate import NAMED_GROUPS
from keras_vac.corruptions.strengths import BENCHMARK
from keras_vac.results.schema import Input, Model, Models, Serving

MAY_BE_SEEN = (
    "The clean errors cannot be compared, since the original model may have trained on these "
    "images. For figures that can, put pictures that it has never seen in a folder named test, "
    "beside one named train, and run this again."
)
# Unicode's control characters, surrogates, and separators of lines and paragraphs.
_UNPRINTABLE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def printable(text: str) -> str:
    """Escape control characters, which steer a terminal, and a file name's undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if unicodedata.category(character) in _UNPRINTABLE_CATEGORIES:
        return escaped(character)
    return character


def escaped(character: str) -> str:
    return character.encode("unicode_escape").decode("ascii")


def figure(value: float, signed: bool = False) -> str:
    """One decimal, or two where one would show as zero something that is not."""
    decimals = 2 if 0.005 <= abs(value) < 0.05 else 1
    sign = "+" if signed else ""
    return f"{value:{sign}z.{decimals}f}"


def span(interval: Sequence[float], signed: bool = False) -> str:
    return f"{figure(interval[0], signed)} to {figure(interval[1], signed)}"


def bracketed(interval: Sequence[float] | None, signed: bool = False) -> str:
    if not interval:
        return ""
    return f"[{figure(interval[0], signed)}, {figure(interval[1], signed)}]"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    if not others:
        return last
    return f"{', '.join(others)} and {last}"


def heading(key: str) -> str:
    """`jpeg_compression` as `JPEG compression`."""
    return key.replace("_", " ").capitalize().replace("Jpeg", "JPEG")


def overlap_mark(model: Model, suite: str) -> str:
    """A dagger, if the model trained on damage like this suite, or like any corruption in it."""
    name = suite.removeprefix("conditions.").removesuffix(", mean")
    members = BENCHMARK if suite == "corruptions" else NAMED_GROUPS.get(name, ())
    overlap = model.get("trained_on", {}).get("overlap", ())
    if any(scored in overlap for scored in (name, *members)):
        return "†"
    return ""


def serving_summary(name: str, serving: Serving) -> str:
    files = counted(serving["files"], "file")
    disagreements = len(serving["disagreements"])
    if disagreements:
        return f"Serving {name} disagrees with evaluation on {disagreements:,} of {files}."
    return f"Serving {name} agrees with evaluation on {files}."


def describe_resizing(model_input: Input) -> str:
    if model_input["resize"] == "squash":
        return "squashed to fit"
    if model_input["resize"] != "crop":
        return f"squashed to fit ({model_input['resize']}, with no antialiasing)"
    if model_input["crop_fraction"] == 1:
        return "centre crop"
    return f"centre crop of {100 * model_input['crop_fraction']:.3g}%"


def framed_apart(pair: Models) -> list[str]:
    """A warning, if two models were shown different parts of the pictures."""
    resizings = {name: describe_resizing(model["input"]) for name, model in pair.items()}
    if len(set(resizings.values())) == 1:
        return []
    each = "; ".join(f"{name}: {resizing}" for name, resizing in resizings.items())
    return [
        f"They are cropped differently ({each}), which can cause a gap by itself. "
        "See --crop_fraction and --resize."
    ]
