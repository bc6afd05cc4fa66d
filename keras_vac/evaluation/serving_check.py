"""Whether an export, sent a file's bytes, answers as it did in the evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_vac.classifier import PIXEL_RANGE
from keras_vac.evaluation.predictor import Predictor
from keras_vac.evaluation.tally import Tally
from keras_vac.images.decode import is_turned_by_exif
from keras_vac.progress import progress


def serves_files(predictor: Predictor) -> bool:
    """True for our own exports, unless they were scored with some handling that their graph does not have."""
    opened, classifier = predictor.opened, predictor.opened.classifier
    is_ours = opened.kind == "saved_model" and bool(opened.model.description)
    return is_ours and classifier.value_range == PIXEL_RANGE and classifier.preprocess is None


def serving_block(predictor: Predictor, tally: Tally, files: Sequence[Path]) -> dict[str, Any]:
    names, disagreements = tally.classes.names, []
    with progress("Serving files", len(files)) as advance:
        for path, evaluated in zip(files, tally.clean_predictions.tolist(), strict=True):
            # One at a time, since a file that the graph cannot decode fails its whole batch.
            logits = predictor.opened.model.logits_of_file(path.read_bytes())
            served = None if logits is None else names[logits.argmax()]
            if served != names[evaluated]:
                entry = {"file": path.as_posix(), "evaluated": names[evaluated], "served": served}
                disagreements.append({**entry, "cause": _cause(path, decoded=logits is not None)})
            advance(1)
    return {"files": len(files), "disagreements": disagreements}


def _cause(path: Path, decoded: bool) -> str:
    if not decoded:
        return "TensorFlow cannot decode this file; send it as JPEG or PNG"
    if is_turned_by_exif(path):
        return "the graph ignores the EXIF rotation and sees it sideways; turn it upright before sending"
    return "the graph's pixels differ, by rounding in a near tie or by a CMYK colour profile"
