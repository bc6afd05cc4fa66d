"""The most likely class of each image file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac.data.folder import ImageFiles
from keras_vac.evaluation.predictor import Predictor
from keras_vac.progress import progress
from keras_vac.scores import softmax
from keras_vac.serving.opening import OpenModel

_SAMPLES = 16


def predict_files(opened: OpenModel, files: Sequence[Path]) -> list[tuple[Any, ...]]:
    """(file, class name, probability) for each, decoded and resized as in training."""
    pictures = ImageFiles(files)
    framing = opened.framing()
    predictor = Predictor(opened, framing, [framing(pictures[index]) for index in range(min(len(files), _SAMPLES))])
    names = opened.classifier.class_names or [str(number) for number in range(predictor.class_count)]
    rows = []
    with progress("Predicting", len(files)) as advance:
        for start in range(0, len(files), predictor.batch_size):
            indices = range(start, min(start + predictor.batch_size, len(files)))
            probabilities = softmax(predictor.logits(np.stack([framing(pictures[index]) for index in indices])))
            rows += [
                (files[index].as_posix(), names[row.argmax()], round(float(row.max()), 4))
                for index, row in zip(indices, probabilities, strict=True)
            ]
            advance(len(indices))
    return rows
