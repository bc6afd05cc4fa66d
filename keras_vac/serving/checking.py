"""Holding a written file, run by its real runtime, to its source and to the file it replaces."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images
from keras_vac.formats.base import FileModel, ModelFormat, as_logits, kind_of_scores
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.serving.calibration import Samples, drift
from keras_vac.serving.like import Replacement
from keras_vac.serving.wiring import Wiring

_MOST_FLOAT_DRIFT = 0.02
_LEAST_AGREEMENT = 0.9
_MILDER = {
    "integer": "--quantize=int8",
    "int8": "--quantize=dynamic",
    "dynamic": "--quantize=float16",
}


class Checker:
    def __init__(self, wiring: Wiring, samples: Samples, replacement: Replacement | None) -> None:
        self._wiring = wiring
        self._samples = samples
        self._replacement = replacement
        self._expected = wiring.traced.logits(samples.check)

    def drift_of(self, file: Path) -> float:
        return drift(logits_of(open_model(file))(self._samples.check), self._expected)

    def check(self, file: Path, quantize: str | None) -> str:
        """Refuse a file that is not sound. Otherwise, return what to tell of it."""
        opened = open_model(file)
        logits = logits_of(opened)(self._samples.check)
        is_finite = np.isfinite(logits_of(opened)(self._wiring.traced.probes)).all()
        is_finite = is_finite and np.isfinite(logits).all()
        is_exact = not quantize and not self._wiring.interface.input.quantisation
        if not is_finite or (is_exact and drift(logits, self._expected) > _MOST_FLOAT_DRIFT):
            raise InputError(
                f"Converted to {file.suffix or 'that form'}, the model gives other answers. "
                "Export a SavedModel."
            )
        if quantize and self._samples.are_real:
            self._check_agreement(_agreement(logits, self._expected), quantize, file)

        lines = [str(self._wiring.interface), self._on_the_source(logits)]
        if self._replacement:
            lines.append(self._on_the_old_file(opened, logits, self._replacement))
        if file.is_file():
            one_input = opened.prepare(self._samples.check[:1])
            milliseconds = 1e3 * seconds_for_one(opened.model, one_input)
            megabytes = file.stat().st_size / 1e6
            lines.append(f"{megabytes:.2f} MB; {milliseconds:.2f} ms for one image on this CPU.")
        return "\n".join(lines)

    def _check_agreement(self, agreement: float, quantize: str, file: Path) -> None:
        if agreement >= _LEAST_AGREEMENT:
            return
        milder = _MILDER.get(quantize) if file.suffix.lower() == ".tflite" else None
        raise InputError(
            f"In {quantize}, the model gives its own class for only {agreement:.0%} of "
            f"{len(self._expected)} {self._samples.name}, so no file was written. "
            f"Use {milder or '--quantize=none'}."
        )

    def _on_the_source(self, logits: np.ndarray) -> str:
        gaps = special.softmax(logits, axis=1) - special.softmax(self._expected, axis=1)
        return (
            f"The same class as its source for {_agreement(logits, self._expected):.1%} of "
            f"{len(logits)} {self._samples.name}; probabilities within {np.abs(gaps).max():.2g}."
        )

    def _on_the_old_file(self, new: OpenModel, logits: np.ndarray, replacement: Replacement) -> str:
        old = replacement.model
        assert isinstance(new.model, FileModel)
        old_ports = [old.input_port, *old.output_ports]
        new_ports = [new.model.input_port, *new.model.output_ports]
        if new_ports != old_ports:
            raise InputError(
                f"The new file would have {'; '.join(map(str, new_ports))}, where "
                f"{replacement.file} has {'; '.join(map(str, old_ports))}. Leave --like out."
            )
        agreement = _agreement(logits, replacement.old.logits(self._samples.check))
        return f"The interface of {replacement.file}, and its class for {agreement:.1%} of them."


def logits_of(opened: OpenModel) -> Callable[[Images], np.ndarray]:
    """For one of our exports, as a function of pixels."""

    def logits(images: Images) -> np.ndarray:
        scores = np.asarray(opened.model(opened.prepare(images)), np.float32)
        scores = scores.reshape(len(images), -1)
        return as_logits(scores, kind_of_scores(scores, opened.last_activation))

    return logits


def seconds_for_one(model: ModelFormat, image: np.ndarray) -> float:
    """The median of as many calls as fit in a third of a second."""
    moments = [time.perf_counter()]
    while len(moments) < 4 or moments[-1] - moments[0] < 0.3:
        model(image)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))


def _agreement(logits: np.ndarray, expected: np.ndarray) -> float:
    return float(np.mean(logits.argmax(axis=1) == expected.argmax(axis=1)))
