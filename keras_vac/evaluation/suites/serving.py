"""Whether an export that is sent the image files answers as it did in the evaluation."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from keras_vac._utils.progress import progress
from keras_vac._utils.types import Picture
from keras_vac.data.folder import files_of
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.trial import Trial
from keras_vac.images.decode import decode
from keras_vac.images.framing import PIXEL_RANGE
from keras_vac.results.schema import Disagreement, Serving

_FILES_IN_A_BATCH = 32
# The logits for a file, or the export's reason for refusing it.
_Answer = np.ndarray | str


class _FileServer(Protocol):
    """A `ModelFormat` whose `serves_files` is true."""

    def answers_to_files(self, contents: list[bytes]) -> list[_Answer]: ...

    def pixels_of_file(self, content: bytes) -> Picture | None: ...


class ServingSuite(Suite):
    """For files, and for our own exports.

    It skips an export that was scored with some handling that its graph lacks.
    """

    key = "serving"

    def other_predictions(self, trial: Trial) -> float:
        return len(_files_to_serve(trial))

    def block(self, trial: Trial) -> Serving | None:
        files = _files_to_serve(trial)
        if not files:
            return None
        return {"files": len(files), "disagreements": _disagreements(trial, files)}


def _files_to_serve(trial: Trial) -> list[Path]:
    classifier = trial.opened.classifier
    is_fed_as_served = classifier.value_range == PIXEL_RANGE and classifier.preprocess is None
    if trial.opened.model.serves_files and is_fed_as_served:
        return files_of(trial.images) or []
    return []


def _disagreements(trial: Trial, files: Sequence[Path]) -> list[Disagreement]:
    names = trial.classes.names
    disagreements: list[Disagreement] = []
    for index, (content, answer) in enumerate(_serve(trial, files)):
        evaluated = names[trial.answers[index]]
        if isinstance(answer, str):
            served = None
            cause = answer
        else:
            served = names[int(answer.argmax())]
            if served == evaluated:
                continue
            cause = _cause_of_gap(trial, content, answer)
        file = files[index].as_posix()
        disagreements.append(
            {"file": file, "evaluated": evaluated, "served": served, "cause": cause}
        )
    return disagreements


def _serve(trial: Trial, files: Sequence[Path]) -> Iterator[tuple[bytes, _Answer]]:
    """Each file's content, with the export's answer to it."""
    export = cast(_FileServer, trial.opened.model)
    with progress("Serving files", len(files)) as advance:
        for start in range(0, len(files), _FILES_IN_A_BATCH):
            contents = [path.read_bytes() for path in files[start : start + _FILES_IN_A_BATCH]]
            yield from zip(contents, export.answers_to_files(contents), strict=True)
            advance(len(contents))


def _cause_of_gap(trial: Trial, content: bytes, served_logits: np.ndarray) -> str:
    """How far the export's logits and pixels for a file are from the evaluation's."""
    pixels = trial.framing(decode(content))
    logits = trial.predictor.logits(pixels[None])[0]
    second, best = np.sort(logits)[-2:]
    logit_gap = np.abs(served_logits - logits).max()
    gap = f"The logits differ by up to {logit_gap:.3g}, and the best led by {best - second:.3g}."

    export = cast(_FileServer, trial.opened.model)
    served_pixels = export.pixels_of_file(content)
    if served_pixels is None:
        return (
            f"{gap} This export is from a release that misread rotated and some other files; "
            "export it again."
        )
    if served_pixels.shape != pixels.shape:
        return f"{gap} The export takes another size."
    pixel_gap = np.abs(served_pixels - pixels).max()
    return f"{gap} The pixels differ by up to {pixel_gap:.0f} grey levels."
