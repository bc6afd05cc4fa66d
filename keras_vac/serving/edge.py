"""Exports for phones and edge devices. Each is run by its real runtime before it is put in place."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, replacing_all
from keras_vac._utils.progress import progress
from keras_vac.augment import Damage
from keras_vac.data.manifest import Manifest
from keras_vac.data.sources import (
    SPLITS,
    in_memory,
    pooled,
    read_source,
    with_test_split,
    without_bad_files,
)
from keras_vac.data.split import Split
from keras_vac.formats.base import ModelFormat, softmax
from keras_vac.formats.edge import EdgeModel, require_extra
from keras_vac.formats.folders import describes_itself, seen_beside
from keras_vac.formats.litert_model import LiteRtModel
from keras_vac.formats.onnx_model import OnnxModel
from keras_vac.formats.opening import OpenModel
from keras_vac.serving.abstention import RiskTarget, Rule
from keras_vac.serving.traced import Traced

_EXTRAS = {
    ".tflite": ("litert", "ai_edge_litert"),
    ".onnx": ("onnx", "onnxruntime", "onnx", "tf2onnx"),
}
_IMAGES, _CALIBRATION_DAMAGE = 400, 0.5
# The share of the probability that int8 may move between classes, on average, before more layers are left in float.
_DRIFT = 0.02
_FLOAT_DRIFT, _POOR_AGREEMENT = 0.02, 0.9


def check_edge_target(target: Path, overwrite: bool) -> None:
    require_extra(*_EXTRAS[target.suffix.lower()])
    check_replaceable(target, describes_itself)
    check_replaceable(seen_beside(target), Manifest.is_list)
    if target.exists() and target.stat().st_size and not overwrite:
        raise InputError(
            f"{target} already holds an export. Give another name, or replace it with --overwrite."
        )


def write_edge(
    opened: OpenModel,
    target: Path,
    quantize: str | None,
    used: Split | None,
    bound: RiskTarget | None,
) -> None:
    """`used` are training images, which calibrate int8 and check any file."""
    seen = Manifest.union([opened.seen, bound.seen]) if bound else opened.seen
    traced = Traced(opened, opened.trained_on)
    if used is None and bound:
        trial = np.array(
            [traced.framing(bound.images.picture(n)) for n in range(min(len(bound.images), 100))],
            "f4",
        )
        calibration, what = trial, "validation images"
    elif used is None:
        calibration, trial, what = (
            traced.probes,
            traced.probes,
            "patterns (--data gives real pictures)",
        )
    else:
        framed = np.stack([traced.framing(used.picture(index)) for index in range(len(used))])
        framed = np.random.default_rng(0).permutation(framed)
        calibration, trial = (
            _damaged(framed[::2], _CALIBRATION_DAMAGE),
            _damaged(framed[len(framed) > 1 :: 2], 0.5),
        )
        what = "training images, half of them damaged"
        seen = Manifest.union([seen, Manifest.of(used)]) if quantize == "int8" else seen
    traced.description["has_seen_list"] = bool(seen)
    expected = traced(trial)

    with replacing_all(seen_beside(target), target) as (seen_draft, draft):
        seen_draft.write_text(seen.text(), encoding="utf-8")
        model = _convert(traced, draft, quantize, calibration, trial)
        logits = model(trial)
        if not np.isfinite([*model(traced.probes), *logits]).all() or (
            not quantize and _drift(logits, expected) > _FLOAT_DRIFT
        ):
            raise InputError(
                f"Converted to {target.suffix}, the model gives other answers. Export a SavedModel."
            )
        if bound:
            model = _with_rule(traced, draft, bound.fit(traced, model))
        agreement = np.mean(logits.argmax(axis=1) == expected.argmax(axis=1))
        if quantize and (used or bound) and agreement < _POOR_AGREEMENT:
            cure = "Use --quantize=float16" if quantize == "int8" else "Leave --quantize out"
            raise InputError(
                f"In {quantize}, the model gives its own class for only {agreement:.0%} of {len(trial)} {what}, so no "
                f"file was written. {cure}."
            )
        summary = (
            f"The same class as its source for {agreement:.1%} of {len(trial)} {what}; logits within "
            f"{np.abs(logits - expected).max():.2g}.\n{draft.stat().st_size / 1e6:.2f} MB; "
            f"{1e3 * seconds_for_one(model, trial[:1]):.2f} ms for one image on this CPU."
        )
    if not seen:
        seen_beside(target).unlink()
    print(summary, flush=True)


def _convert(
    traced: Traced, draft: Path, quantize: str | None, calibration: np.ndarray, trial: np.ndarray
) -> EdgeModel:
    if draft.suffix.lower() == ".onnx":
        from keras_vac.serving.onnx import to_onnx  # Each converter needs its extra.

        draft.write_bytes(to_onnx(traced))
        return OnnxModel(draft)
    from keras_vac.serving.litert import Int8, to_litert

    if quantize == "int8":
        draft.write_bytes(_best_int8(Int8(traced, calibration), draft, trial, traced(trial)))
    else:
        draft.write_bytes(to_litert(traced, float16=quantize == "float16"))
    return LiteRtModel(draft)


def _with_rule(traced: Traced, draft: Path, rule: Rule) -> EdgeModel:
    if draft.suffix.lower() == ".onnx":
        from keras_vac.serving.onnx import to_onnx

        draft.write_bytes(to_onnx(traced, rule))
        return OnnxModel(draft)
    from keras_vac.serving.litert import with_rule

    draft.write_bytes(with_rule(draft.read_bytes(), traced, rule))
    return LiteRtModel(draft)


def training_images(
    opened: OpenModel, data: Any, columns: Sequence[str], needed: bool
) -> Split | None:
    """Never test images: those that the model is known to have learnt from, or else the data's training part."""
    if data is None and needed and opened.run:
        recorded = opened.run.config().settings.data
        data = recorded if recorded == "sample" or Path(recorded).exists() else None
    if data is None:
        if needed:
            raise InputError("int8 is calibrated on training images. Give them as --data.")
        return None
    if not isinstance(data, str | os.PathLike):
        return in_memory(data).limited(_IMAGES, 0)
    splits = read_source(os.fspath(data), SPLITS, columns=columns)
    images = with_test_split(splits, 0).get("train")
    if opened.seen:
        sample = pooled(splits).limited(10 * _IMAGES, 0)
        if (is_known := opened.seen.among(sample.digests(), "validation")).any():
            images = sample.take(np.flatnonzero(is_known))
    if images is None:
        raise InputError(
            f"{data} has no training images, and test images are never used here. Add a train folder."
        )
    return without_bad_files({"train": images.limited(_IMAGES, 0)}, skip_bad_files=True)["train"]


def _damaged(images: np.ndarray, share: float) -> np.ndarray:
    damage, random = Damage(share=share), np.random.default_rng(0)
    return np.array([damage.change(image, random) for image in images], np.float32)


def _best_int8(int8: Any, draft: Path, trial: np.ndarray, expected: np.ndarray) -> bytes:
    """The first layers are the most fragile and have the fewest weights, so as many of them stay in float as must."""
    counts = [count for count in (0, 1, 2, 3, 5, 8, 12, 18, 27) if count <= int8.layers // 2]
    tried = {}
    with progress("Quantising", len(counts)) as advance:
        for count in counts:
            draft.write_bytes(content := int8(count))
            tried[count] = _drift(LiteRtModel(draft)(trial), expected), content
            advance(1)
            if tried[count][0] <= _DRIFT:
                break
    least = min(drift for drift, _ in tried.values())
    count = next(count for count, (drift, _) in tried.items() if drift <= max(_DRIFT, 1.1 * least))
    print(
        f"In int8, but for the first {count} of {int8.layers} layers."
        if count
        else "Every layer is in int8."
    )
    return tried[count][1]


def _drift(logits: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(softmax(logits) - softmax(expected)).sum(axis=1).mean() / 2)


def seconds_for_one(model: ModelFormat, image: np.ndarray) -> float:
    """The median of as many calls as fit in a third of a second."""
    moments = [time.perf_counter()]
    while len(moments) < 4 or moments[-1] - moments[0] < 0.3:
        model(image)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))
