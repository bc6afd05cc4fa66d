"""The shape of `results.json`, and the check that a file has it. Keys that are not listed here pass untouched."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from keras_vac.report.counts import unpack_counts

FORMAT = 1
SWEEPS = ("contrast", "brightness", "blur", "gamma", "saturation", "hue", "rotation", "translation")
ATTACKS = ("fgsm", "pgd")
SEVERITIES = (1, 2, 3, 4, 5)

Results = dict[str, Any]
Models = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _Value:
    description: str
    accepts: Callable[[Any], bool]


@dataclass(frozen=True)
class _List:
    item: object
    length: int | None = None
    may_be_empty: bool = True


@dataclass(frozen=True)
class _Map:
    """An object whose keys are names that we do not choose."""

    value: object
    may_be_empty: bool = True


@dataclass(frozen=True)
class _Optional:
    """A key that may be left out."""

    shape: object


def _or_null(value: _Value) -> _Value:
    return _Value(f"{value.description} or null", lambda given: given is None or value.accepts(given))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _is_sigma(text: str) -> bool:
    try:
        return 0 <= float(text) < math.inf
    except ValueError:
        return False


_TEXT = _Value("text", lambda value: isinstance(value, str))
_NUMBER = _Value("a number", _is_number)
_PERCENT = _Value("a percentage", lambda value: _is_number(value) and -1e-3 < value < 100.001)
_COUNT = _Value("a whole number", lambda value: type(value) is int and 0 <= value < 2**63)
_POSITIVE = _Value("a whole number above 0", lambda value: _COUNT.accepts(value) and value > 0)
_SHARES = _Value(
    "the share of images at each sigma",
    lambda mix: isinstance(mix, dict) and all(_is_sigma(sigma) and _is_number(mix[sigma]) for sigma in mix),
)
_INTERVAL = _List(_NUMBER, length=2)
_FACTORS = _List(_NUMBER, may_be_empty=False)

_CLEAN = {
    "error": _PERCENT,
    "interval": _INTERVAL,
    "images": _POSITIVE,
    "per_image": _TEXT,
    "classes": _List({"name": _TEXT, "images": _COUNT, "error": _or_null(_PERCENT)}),
    "calibration": {"ece": _PERCENT, "bins": _List({"confidence": _PERCENT, "accuracy": _PERCENT, "images": _COUNT})},
}
_EXAMPLE = {
    "index": _COUNT,
    "corruption": _TEXT,
    "severity": _POSITIVE,
    "label": _TEXT,
    "predictions": _Map(_TEXT),
    "clean": _TEXT,
    "corrupted": _TEXT,
}
_CORRUPTIONS = {
    "mce": _PERCENT,
    "interval": _INTERVAL,
    "non_blur_mce": _PERCENT,
    "non_blur_interval": _INTERVAL,
    "groups": _Map(_PERCENT),
    "errors": _Map(_List(_PERCENT, length=len(SEVERITIES)), may_be_empty=False),
    "intervals": _Map(_List(_INTERVAL, length=len(SEVERITIES))),
    "source": _TEXT,
    "table": _or_null(_TEXT),
    "cells": _POSITIVE,
    "per_image": _TEXT,
    "images": _Optional(_POSITIVE),
    "alexnet_mce": _Optional(_NUMBER),
    "examples": _Optional(_List(_EXAMPLE)),
}
_SWEEP = {
    "factors": _FACTORS,
    "neutral": _NUMBER,
    "axis": _TEXT,
    "log_scale": _Value("true or false", lambda value: isinstance(value, bool)),
    "errors": _List(_PERCENT),
    "intervals": _List(_INTERVAL),
    "mean_error": _PERCENT,
    "interval": _INTERVAL,
    "rise": _NUMBER,
    "cells": _POSITIVE,
    "per_image": _TEXT,
}
_ATTACK = {
    "epsilons": _FACTORS,
    "success_rates": _List(_or_null(_PERCENT)),
    "intervals": _List(_INTERVAL),
    "images": _COUNT,
    "steps": _POSITIVE,
}
_DISAGREEMENT = {"file": _TEXT, "evaluated": _TEXT, "served": _or_null(_TEXT), "cause": _TEXT}
_MODEL = {
    "source": _or_null(_TEXT),
    "kind": _TEXT,
    "device": _or_null(_TEXT),
    "family": _or_null(_TEXT),
    "input": {
        "size": _List(_POSITIVE, length=2),
        "channels": _POSITIVE,
        "value_range": _INTERVAL,
        "preprocess": _or_null(_TEXT),
        "resize": _TEXT,
        "crop_fraction": _NUMBER,
    },
    "outputs": _TEXT,
    "images": {
        "data": _or_null(_TEXT),
        "count": _POSITIVE,
        "seed": _Value("a whole number", lambda value: type(value) is int),
        "fingerprint": _TEXT,
    },
    "hints": _Optional(_List(_TEXT)),
    "clean": _CLEAN,
    "corruptions": _Optional(_CORRUPTIONS),
    **dict.fromkeys(SWEEPS, _Optional(_SWEEP)),
    "ecpe": _Optional({"factors": _FACTORS, "values": _List(_NUMBER), "intervals": _List(_INTERVAL), "images": _COUNT}),
    **dict.fromkeys(ATTACKS, _Optional(_ATTACK)),
    "serving": _Optional({"files": _COUNT, "disagreements": _List(_DISAGREEMENT)}),
    "training": _Optional({"curriculum": _TEXT, "epochs": _COUNT, "mix": _List(_SHARES)}),
}
_RESULTS = {"versions": _Map(_TEXT), "models": _Map(_MODEL, may_be_empty=False)}


def having(models: Models, block: str) -> Models:
    """The `block` of each model that has one, by the model's name."""
    return {name: model[block] for name, model in models.items() if block in model}


def first_fault(results: Results) -> str | None:
    """The first way in which `results` departs from the format, or None."""
    return next(_shape_faults(results, _RESULTS, ""), None) or next(_contradictions(results["models"]), None)


def _shape_faults(value: Any, shape: object, where: str) -> Iterator[str]:
    if isinstance(shape, _Optional):
        yield from _shape_faults(value, shape.shape, where)
    elif isinstance(shape, _Value):
        if not shape.accepts(value):
            yield f"{where} must be {shape.description}"
    elif not isinstance(value, list if isinstance(shape, _List) else dict):
        yield f"{where} must be {'a list' if isinstance(shape, _List) else 'an object'}"
    elif isinstance(shape, _List | _Map) and not value and not shape.may_be_empty:
        yield f"{where} is empty"
    elif isinstance(shape, _List):
        if shape.length not in (None, len(value)):
            yield f"{where} must hold {shape.length} values"
        for index, item in enumerate(value):
            yield from _shape_faults(item, shape.item, f"{where}[{index}]")
    elif isinstance(shape, _Map):
        for key, item in dict(value).items():
            yield from _shape_faults(item, shape.value, f"{where}.{key}")
    elif isinstance(shape, dict):
        for key, part in shape.items():
            path = f"{where}.{key}" if where else key
            if key in value:
                yield from _shape_faults(value[key], part, path)
            elif not isinstance(part, _Optional):
                yield f"{path} is missing"


def _contradictions(models: Models) -> Iterator[str]:
    for name, corruptions in having(models, "corruptions").items():
        if corruptions["errors"].keys() != corruptions["intervals"].keys():
            yield f"models.{name}.corruptions needs intervals for each corruption"
    for curve, values in (dict.fromkeys(SWEEPS, "errors") | {"ecpe": "values"}).items():
        for name, block in having(models, curve).items():
            if not len(block["factors"]) == len(block[values]) == len(block["intervals"]):
                yield f"models.{name}.{curve} needs one value and one interval for each factor"
    for suite in ATTACKS:
        for name, block in having(models, suite).items():
            if not len(block["epsilons"]) == len(block["success_rates"]) == len(block["intervals"]):
                yield f"models.{name}.{suite} needs one rate and one interval for each epsilon"
    for suite in ("clean", "corruptions", *SWEEPS):
        for name, block in having(models, suite).items():
            if not _holds_counts(block["per_image"], most=1 if suite == "clean" else block["cells"]):
                yield f"models.{name}.{suite}.per_image is damaged"


def _holds_counts(packed: str, most: int) -> bool:
    try:
        counts = unpack_counts(packed)
    except ValueError:
        return False
    return counts.size > 0 and int(counts.max()) <= most
