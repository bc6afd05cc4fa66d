"""Whether an export, sent a file's bytes, answers as it did in the evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac.classifier import PIXEL_RANGE
from keras_vac.evaluation.predictor import Predictor
from keras_vac.evaluation.tally import Tally
from keras_vac.images.decode import decode
from keras_vac.progress import progress

_FILES_IN_A_BATCH = 32


def serves_files(predictor: Predictor) -> bool:
    """True for our own exports, unless they were scored with some handling that their graph does not have."""
    opened, classifier = predictor.opened, predictor.opened.classifier
    is_ours = opened.kind == "saved_model" and bool(opened.model.description)
    return is_ours and classifier.value_range == PIXEL_RANGE and classifier.preprocess is None


def serving_block(predictor: Predictor, tally: Tally, files: Sequence[Path]) -> dict[str, Any]:
    names, disagreements = tally.classes.names, []
    with progress("Serving files", len(files)) as advance:
        for start in range(0, len(files), _FILES_IN_A_BATCH):
            contents = [path.read_bytes() for path in files[start : start + _FILES_IN_A_BATCH]]
            answers = predictor.opened.model.answers_to_files(contents)
            for index, (content, answer) in enumerate(zip(contents, answers, strict=True), start):
                evaluated = names[tally.clean_predictions[index]]
                served = None if isinstance(answer, str) else names[answer.argmax()]
                if served != evaluated:
                    cause = answer if isinstance(answer, str) else _gap(predictor, content, answer)
                    entry = {"file": files[index].as_posix(), "evaluated": evaluated, "served": served, "cause": cause}
                    disagreements.append(entry)
            advance(len(contents))
    return {"files": len(files), "disagreements": disagreements}


def _gap(predictor: Predictor, content: bytes, served: np.ndarray) -> str:
    pixels = predictor.framing(decode(content))
    logits = predictor.logits(pixels[None])[0]
    second, best = np.sort(logits)[-2:]
    gap = f"The logits differ by up to {np.abs(served - logits).max():.3g}, and the best led by {best - second:.3g}."
    decoded = predictor.opened.model.pixels_of_file(content)
    if decoded is None:
        return f"{gap} This export is from a release that misread rotated and some other files; export it again."
    if decoded.shape != pixels.shape:
        return f"{gap} The export takes another size."
    return f"{gap} The pixels differ by up to {np.abs(decoded - pixels).max():.0f} grey levels."
