"""Exports for phones and edge devices. Each is run by its real runtime before it is kept."""

from pathlib import Path

from keras_vac._utils.files import replacing_all
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split
from keras_vac.formats.edge import require_extra
from keras_vac.formats.folders import seen_beside
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.serving import interface as interfaces
from keras_vac.serving.abstention import RiskTarget, Rule
from keras_vac.serving.calibration import samples_for
from keras_vac.serving.checking import Checker, logits_of
from keras_vac.serving.converter import Converter, best_int8
from keras_vac.serving.like import Replacement
from keras_vac.serving.traced import Traced
from keras_vac.serving.wiring import Wiring

CALIBRATED = ("int8", "integer")
# It stands in while the network is tried, before the true one is fitted to it.
_IDLE_RULE = Rule(temperature=1.0, threshold=0.0, least_contrast=-1.0, least_structure=-2.0)


def require_converter(target: Path) -> None:
    """Each needs its extra, and so is imported late."""
    if _is_onnx(target):
        require_extra("onnx", "onnxruntime", "onnx", "tf2onnx")
    else:
        require_extra("litert", "ai_edge_litert")


def quantisation_of(file: Path) -> str | None:
    if _is_onnx(file):
        from keras_vac.serving import onnx

        return onnx.quantisation_of(file)
    from keras_vac.serving import litert

    return litert.quantisation_of(file)


def write_edge(
    opened: OpenModel,
    target: Path,
    quantize: str | None,
    training: Split | None,
    risk_target: RiskTarget | None,
    replacement: Replacement | None,
) -> None:
    """Write a `.tflite` or `.onnx` file. The `training` images calibrate int8, and check any."""
    seen = opened.seen
    validation = None
    if risk_target:
        seen = Manifest.union([seen, risk_target.seen])
        validation = risk_target.images
    if quantize in CALIBRATED and training is not None:
        seen = Manifest.union([seen, Manifest.of(training)])

    traced = Traced(opened, opened.trained_on, is_for_device=True)
    traced.description["has_seen_list"] = bool(seen)
    if replacement:
        interface = replacement.interface()
    else:
        interface = _own_interface(traced, target, quantize, abstains=risk_target is not None)
    wiring = Wiring(traced, interface)
    samples = samples_for(traced, training, validation)
    checker = Checker(wiring, samples, replacement)
    converter = _converter(wiring, target, replacement.file if replacement else None)

    with replacing_all(seen_beside(target), target) as (seen_draft, draft):
        seen_draft.write_text(seen.text(), encoding="utf-8")

        def written(network: bytes) -> Path:
            draft.write_bytes(converter.finished(network, _IDLE_RULE if risk_target else None))
            return draft

        if quantize == "int8":
            quantiser = converter.quantiser(samples.calibration)
            network = best_int8(quantiser, lambda attempt: checker.drift_of(written(attempt)))
        else:
            network = converter.network(quantize, samples.calibration)
        summary = checker.check(written(network), quantize)
        if risk_target:
            rule = risk_target.fit(traced, logits_of(open_model(draft)))
            draft.write_bytes(converter.finished(network, rule))
            open_model(draft)  # It must still load.
    if not seen:
        seen_beside(target).unlink()
    print(summary, flush=True)


def _own_interface(
    traced: Traced, target: Path, quantize: str | None, abstains: bool
) -> interfaces.Interface:
    count = len(traced.class_names)
    if _is_onnx(target):
        return interfaces.onnx_interface(traced.framing, count, abstains)
    if quantize == "integer":
        return interfaces.integer_interface(traced.framing, count, traced.scores_each_class)
    return interfaces.litert_interface(traced.framing, count, abstains, traced.scores_each_class)


def _converter(wiring: Wiring, target: Path, old: Path | None) -> Converter:
    if _is_onnx(target):
        from keras_vac.serving.onnx import OnnxConverter

        return OnnxConverter(wiring, old)
    from keras_vac.serving.litert import LiteRtConverter

    return LiteRtConverter(wiring, old)


def _is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"
