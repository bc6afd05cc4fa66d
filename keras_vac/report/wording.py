"""How figures, settings and the verdict are worded, so that every view says them alike."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from keras_vac.corruptions.generate import NAMED_GROUPS
from keras_vac.corruptions.strengths import BENCHMARK
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.results.comparison import Score, gap, measure_name, ranking, scores
from keras_vac.results.schema import Models, blocks_of
from keras_vac.results.statistics import unpack_numbers

_UNEVEN = 2  # The largest class over the smallest.
_KINDS = {
    "saved_model": "SavedModel",
    "keras": "Keras model",
    "litert": "LiteRT file",
    "onnx": "ONNX file",
}

MAY_BE_SEEN = (
    "The clean errors cannot be compared, since the original model may have trained on these images. For figures that "
    "can, put pictures that it has never seen in a folder named test, beside one named train, and run this again."
)


def printable(text: str) -> str:
    """Spell out control characters, which would steer a terminal, and a file name's undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(
        spelt_out(c) if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") else c for c in text
    )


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
    describers = {
        "Images": _images,
        "Input": _input,
        "Ran as": _ran_as,
        "Corruptions": _corruptions,
    }
    describers["Overlap"] = _overlap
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
    return [
        f"Hint for {name}: {hint}"
        for name, model in models.items()
        for hint in model.get("hints", [])
    ]


def overlap_mark(model: Mapping[str, Any], suite: str) -> str:
    """A dagger, if the model was trained on damage that resembles this suite, or any corruption in it."""
    name = suite.removeprefix("conditions.").removesuffix(", mean")
    scored = BENCHMARK if suite == "corruptions" else NAMED_GROUPS.get(name, ())
    return "†" * any(
        one in model.get("trained_on", {}).get("overlap", ()) for one in (name, *scored)
    )


def _overlap(model: Mapping[str, Any]) -> str | None:
    if "trained_on" not in model:
        return None
    count = len({*BENCHMARK} & {*model["trained_on"]["overlap"]})
    return (
        f"trained on {', '.join(model['trained_on']['damage'])}, which resembles {count} of mCE's {len(BENCHMARK)} "
        "corruptions. Figures marked † flatter it on damage of other kinds"
    )


def serving_summary(name: str, serving: Mapping[str, Any]) -> str:
    files, disagreements = counted(serving["files"], "file"), len(serving["disagreements"])
    outcome = (
        f"disagrees with evaluation on {disagreements:,} of"
        if disagreements
        else "agrees with evaluation on"
    )
    return f"Serving {name} {outcome} {files}."


def _images(model: Mapping[str, Any]) -> str:
    images = model["images"]
    origin = f" from {images['data']}" if images["data"] else ""
    text = f"{images['count']:,}{origin}, seed {images['seed']}, fingerprint {images['fingerprint'][:8]}"
    if "groups" in images:
        text += f"; in {counted(len(set(unpack_numbers(images['groups']))), 'group')}, which the intervals allow for"
    counts = {"these": images.get("left_out")} | {
        name: one.get("left_out") for name, one in model.get("field", {}).items()
    }
    if left_out := [f"{count:,} from {name}" for name, count in counts.items() if count]:
        text += f"; left out as copies or near copies of pictures that training used: {listed(left_out)}"
    return text


def _input(model: Mapping[str, Any]) -> str:
    given = model["input"]
    (height, width), (low, high) = given["size"], given["value_range"]
    colour = {1: "grey", 3: "RGB"}.get(given["channels"], f"with {given['channels']} channels")
    fitting = _fitting(given)
    preprocess = f"then {given['preprocess']}" if given["preprocess"] else "no preprocessing"
    return f"{height}x{width} {colour}, {fitting}, values {low:g} to {high:g}, {preprocess}"


def _fitting(given: Mapping[str, Any]) -> str:
    if given["resize"] != "crop":
        return "squashed to fit"
    return "centre crop" + (
        "" if given["crop_fraction"] == 1 else f" of {100 * given['crop_fraction']:.3g}%"
    )


def framed_apart(pair: Models) -> list[str]:
    """A warning, if two models were shown different parts of the pictures."""
    fittings = {name: _fitting(model["input"]) for name, model in pair.items()}
    if len({*fittings.values()}) == 1:
        return []
    each = "; ".join(f"{name}: {fitting}" for name, fitting in fittings.items())
    return [
        f"They are cropped differently ({each}), which can cause a gap by itself. See --crop_fraction and --resize."
    ]


def _ran_as(model: Mapping[str, Any]) -> str:
    device = f" on the {model['device']}" if model["device"] else ""
    return f"{_KINDS.get(model['kind'], model['kind'])}{device}, output read as {model['outputs']}"


def _corruptions(model: Mapping[str, Any]) -> str | None:
    if "corruptions" not in model:
        return None
    source, table = model["corruptions"]["source"], model["corruptions"]["table"]
    strengths = f" at the {table} strengths" if table else ""
    fresh = " (a fresh draw, not the published files)" if source == "generated" else ""
    cells = model["corruptions"]["cells"]
    return f"{source}{strengths}{fresh}" + f"; each image in {cells} of the 75 cells" * is_budgeted(
        model
    )


def is_budgeted(model: Mapping[str, Any]) -> bool:
    return "budget_seed" in model.get("corruptions", {})


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    suite: str
    scores: list[Score]  # Those that it speaks of; lowest error first, if they are ranked.
    ranked: bool = False


def balanced_errors(models: Models) -> dict[str, tuple[float, Sequence[float]]]:
    """With their intervals, for the models whose images have uneven classes."""
    return {
        name: (clean["balanced_error"], clean["balanced_interval"])
        for name, clean in blocks_of(models, "clean").items()
        if {"balanced_error", "balanced_interval"} <= clean.keys()
        and (sizes := [one["images"] for one in clean["classes"]])
        and max(sizes) > _UNEVEN * min(sizes)
    }


def verdict(models: Models) -> Verdict:
    """Where classes are uneven the balanced error comes first, since the plain one hides the rare classes."""
    judged = _judged(models)
    if _may_be_seen(models):
        return judged
    if not (balanced := sorted(balanced_errors(models).items(), key=lambda item: item[1][0])):
        return judged
    (name, (error, _)), lowest = balanced[0], ", the lowest" * (len(balanced) > 1)
    each = "; ".join(
        f"{name} {figure(error)}% (95% interval {span(ends)})" for name, (error, ends) in balanced
    )
    why = f"The classes are uneven, and the balanced error weighs them alike: {each}."
    headline = f"The balanced error of {name} is {figure(error)}%{lowest}."
    return replace(judged, headline=headline, details=[why, judged.headline, *judged.details])


def _judged(models: Models) -> Verdict:
    """Judge on the first that two models share of mCE, a field folder, a condition, a sweep and clean error."""
    blocks = [
        (key, own) for key in ("field", "conditions") for own in blocks_of(models, key).values()
    ]
    own = [
        f"{key}.{n}"
        for key, one in blocks
        for n in one
        if "per_image" in one[n] and "group" not in one[n]
    ]
    for suite in (suites := ["corruptions", *own, *SWEEPS, "clean"]):
        if len(ranked := ranking(models, suite)) > 1:
            return _comparison(models, suite, ranked)
    suite = next(suite for suite in suites if len(blocks_of(models, suite)) == len(models))
    everyone = list(scores(models, suite).values())
    if len(everyone) == 1:
        return _one_model(models, suite, everyone[0])
    headline = "These models were scored on different images, so they are not ranked."
    details = [
        f"{score.model}: {measure_name(suite)} {_with_interval(score)}." for score in everyone
    ]
    return Verdict(
        headline, [*details, "Evaluate them together for a paired comparison."], suite, everyone
    )


def _one_model(models: Models, suite: str, score: Score) -> Verdict:
    headline = f"The {measure_name(suite)} of {score.model} is {figure(score.error)}%."
    details = [
        f"Its 95% interval is {span(score.interval)}, over {counted(score.per_image.size, 'image')}."
    ]
    if suite != "clean":
        details.append(
            f"Its clean error is {_with_interval(scores(models, 'clean')[score.model])}."
        )
    if suite == "corruptions":
        errors = models[score.model]["corruptions"]["errors"]
        means = {corruption: sum(row) / len(row) for corruption, row in errors.items()}
        worst = max(means, key=means.__getitem__)
        details.append(f"It is weakest under {worst}, with {figure(means[worst])}% error.")
    return Verdict(headline, details, suite, [score])


def _comparison(models: Models, suite: str, ranked: list[Score]) -> Verdict:
    if suite == "clean" and _may_be_seen(models):
        return Verdict(
            "These models are not ranked: one may have trained on these images.", [], suite, ranked
        )
    best, rival = ranked[:2]
    measure, lead = measure_name(suite), gap(rival, best)
    if lead.within_noise:
        headline = f"{best.model} and {rival.model} are within noise of each other on {measure}."
    else:
        lowest = "lowest" if len(ranked) > 2 else "lower"
        headline = f"{best.model} has the {lowest} {measure}, {figure(lead.points)} points below {rival.model}."
    details = [
        f"{'They lead the field, at' if lead.within_noise and len(ranked) > 2 else 'That is'} "
        f"{figure(best.error)}% against {figure(rival.error)}%. The paired 95% interval of the gap is "
        f"{span(lead.interval)} points, over {counted(best.per_image.size, 'image')}."
    ]
    if suite != "clean" and not _may_be_seen(models):
        clean = scores(models, "clean")
        details += _price(clean[best.model], clean[rival.model])
    details += framed_apart({name: models[name] for name in (best.model, rival.model)})
    return Verdict(headline, details + _left_out(models, suite, ranked), suite, ranked, ranked=True)


def _may_be_seen(models: Models) -> bool:
    return any(model["images"].get("may_be_seen") for model in models.values())


def _price(best: Score, rival: Score) -> list[str]:
    if not best.comparable_with(rival):
        return []
    cost = gap(best, rival)
    evidence = f"{figure(best.error)}% against {figure(rival.error)}%, paired interval {span(cost.interval, True)}"
    if cost.within_noise:
        return [f"Their clean errors are within noise of each other ({evidence})."]
    if cost.points > 0:
        return [f"{best.model} costs {figure(cost.points)} points of clean error ({evidence})."]
    return [
        f"{best.model} is also {figure(-cost.points)} points better on clean images ({evidence})."
    ]


def _left_out(models: Models, suite: str, ranked: list[Score]) -> list[str]:
    scored, reasons = scores(models, suite), dict[str, list[str]]()
    for name in models:
        if name not in scored:
            reasons.setdefault(f"no {measure_name(suite)}", []).append(name)
        elif scored[name].images != ranked[0].images:
            reasons.setdefault("scored on different images", []).append(name)
        elif scored[name].conditions != ranked[0].conditions:
            reasons.setdefault("scored at different strengths or in other cells", []).append(name)
    sentences = [f"Not ranked: {listed(names)} ({reason})." for reason, names in reasons.items()]
    if suite != "corruptions" and len(blocks_of(models, "corruptions")) > 1:
        sentences.append(
            "The mCE figures are not compared, because they come from different corrupted images."
        )
    return sentences


def _with_interval(score: Score) -> str:
    return f"{figure(score.error)}% (95% interval {span(score.interval)})"
