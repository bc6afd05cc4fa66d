"""Exports for phones and edge devices. Each is run by its real runtime before it is kept."""

import time
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, replacing_all
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split
from keras_vac.formats.base import ModelFormat
from keras_vac.formats.edge import EdgeModel, require_extra
from keras_vac.formats.folders import describes_itself, seen_beside
from keras_vac.formats.litert_model import LiteRtModel
from keras_vac.formats.onnx_model import OnnxModel
from keras_vac.formats.opening import OpenModel
from keras_vac.serving.abstention import RiskTarget, Rule
from keras_vac.serving.calibration import Samples, drift, samples_for
from keras_vac.serving.traced import Traced

_MOST_FLOAT_DRIFT = 0.02
_LEAST_AGREEMENT = 0.9


def check_edge_target(target: Path, overwrite: bool) -> None:
    if _is_onnx(target):
        require_extra("onnx", "onnxruntime", "onnx", "tf2onnx")
    else:
        require_extra("litert", "ai_edge_litert")
    check_replaceable(target, describes_itself)
    check_replaceable(seen_beside(target), Manifest.is_list)
    holds_export = target.exists() and target.stat().st_size > 0
    if holds_export and not overwrite:
        raise InputError(
            f"{target} already holds an export. Give another name, or replace it with --overwrite."
        )


def write_edge(
    opened: OpenModel,
    target: Path,
    quantize: str | None,
    training: Split | None,
    risk_target: RiskTarget | None,
) -> None:
    """Write a `.tflite` or `.onnx` file. The `training` images calibrate int8, and check any."""
    seen = opened.seen
    validation = None
    if risk_target:
        seen = Manifest.union([seen, risk_target.seen])
        validation = risk_target.images
    if quantize == "int8" and training is not None:
        seen = Manifest.union([seen, Manifest.of(training)])

    traced = Traced(opened, opened.trained_on)
    traced.description["has_seen_list"] = bool(seen)
    samples = samples_for(traced, training, validation)
    expected = traced.logits(samples.check)

    with replacing_all(seen_beside(target), target) as (seen_draft, draft):
        seen_draft.write_text(seen.text(), encoding="utf-8")
        model = _convert(traced, draft, quantize, samples)
        logits = model(samples.check)
        _check_conversion(model, traced, logits, expected, quantize)
        if risk_target:
            rule = risk_target.fit(traced, model)
            model = _add_rule(traced, draft, rule)
        if quantize and samples.are_real:
            _check_agreement(_agreement(logits, expected), samples, quantize)
        summary = _summary(model, samples, logits, expected)
    if not seen:
        seen_beside(target).unlink()
    print(summary, flush=True)


def seconds_for_one(model: ModelFormat, image: np.ndarray) -> float:
    """The median of as many calls as fit in a third of a second."""
    moments = [time.perf_counter()]
    while len(moments) < 4 or moments[-1] - moments[0] < 0.3:
        model(image)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))


def _is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def _convert(traced: Traced, draft: Path, quantize: str | None, samples: Samples) -> EdgeModel:
    """Write `draft`, and open it. Each converter needs its extra, and so is imported late."""
    if _is_onnx(draft):
        from keras_vac.serving.onnx import to_onnx

        draft.write_bytes(to_onnx(traced))
        return OnnxModel(draft)
    from keras_vac.serving.int8 import to_int8
    from keras_vac.serving.litert import to_litert

    if quantize == "int8":
        content = to_int8(traced, samples, scratch=draft)
    else:
        content = to_litert(traced, float16=quantize == "float16")
    draft.write_bytes(content)
    return LiteRtModel(draft)


def _add_rule(traced: Traced, draft: Path, rule: Rule) -> EdgeModel:
    if _is_onnx(draft):
        from keras_vac.serving.onnx import to_onnx

        draft.write_bytes(to_onnx(traced, rule))
        return OnnxModel(draft)
    from keras_vac.serving.litert import with_rule

    draft.write_bytes(with_rule(draft.read_bytes(), traced, rule))
    return LiteRtModel(draft)


def _check_conversion(
    model: EdgeModel, traced: Traced, logits: np.ndarray, expected: np.ndarray, quantize: str | None
) -> None:
    """Any file must give finite scores, and one in float32 must give those of its source."""
    is_finite = np.isfinite(model(traced.probes)).all() and np.isfinite(logits).all()
    has_drifted = is_finite and not quantize and drift(logits, expected) > _MOST_FLOAT_DRIFT
    if has_drifted or not is_finite:
        raise InputError(
            f"Converted to {model.file.suffix}, the model gives other answers. Export a SavedModel."
        )


def _agreement(logits: np.ndarray, expected: np.ndarray) -> float:
    return float(np.mean(logits.argmax(axis=1) == expected.argmax(axis=1)))


def _check_agreement(agreement: float, samples: Samples, quantize: str) -> None:
    if agreement >= _LEAST_AGREEMENT:
        return
    advice = "Use --quantize=float16" if quantize == "int8" else "Leave --quantize out"
    raise InputError(
        f"In {quantize}, the model gives its own class for only {agreement:.0%} of "
        f"{len(samples.check)} {samples.name}, so no file was written. {advice}."
    )


def _summary(model: EdgeModel, samples: Samples, logits: np.ndarray, expected: np.ndarray) -> str:
    agreement = _agreement(logits, expected)
    largest_gap = np.abs(logits - expected).max()
    megabytes = model.file.stat().st_size / 1e6
    milliseconds = 1e3 * seconds_for_one(model, samples.check[:1])
    return (
        f"The same class as its source for {agreement:.1%} of {len(samples.check)} {samples.name}; "
        f"logits within {largest_gap:.2g}.\n"
        f"{megabytes:.2f} MB; {milliseconds:.2f} ms for one image on this CPU."
    )
