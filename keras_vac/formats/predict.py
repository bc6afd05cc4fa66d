"""`predict`: the command's Python form."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_vac._utils.files import PathLike
from keras_vac._utils.progress import console
from keras_vac.data.folder import ImageFiles
from keras_vac.data.sources import gather_files
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier, ModelLike
from keras_vac.formats.feeding import fed_by_its_file
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.formats.predictor import ONE_LABEL, Predictor, framed_pictures, over_split

_SAMPLES = 16


class Prediction(NamedTuple):
    file: str
    class_name: str
    probability: float
    abstains: bool


def predict(
    model: "ModelLike | Classifier",
    images: PathLike | Sequence[PathLike],
    *,
    columns: Sequence[str] = (),
    skip_bad_files: bool = False,
) -> list[Prediction]:
    """Classify image files, each decoded and resized as in training.

    Args:
        model: Any that `evaluate` takes.
        images: One or more files, folders or CSV lists.
        columns: A CSV file's headings, if they are unusual.
        skip_bad_files: Leave out unreadable image files instead of refusing them.

    Returns:
        For each file, a named tuple of `file`, `class_name`, `probability` and `abstains`.
    """
    if isinstance(images, str | os.PathLike):
        images = [images]
    files = gather_files([Path(path).expanduser() for path in images], skip_bad_files, columns)
    return predict_files(fed_by_its_file(open_model(model)), files)


def predict_files(opened: OpenModel, files: Sequence[Path]) -> list[Prediction]:
    images = Split.of(ImageFiles(files), np.zeros(len(files), int), None)
    framing = opened.framing()
    samples = framed_pictures(images, range(min(len(files), _SAMPLES)), framing)
    predictor = Predictor(opened, framing, list(samples))
    if predictor.scores_each_class:
        console.print(f"Note on the model: {ONE_LABEL}")
    numbers = [str(number) for number in range(predictor.class_count)]
    names = opened.classifier.class_names or numbers

    replies = over_split(predictor.replies, images, framing, predictor.batch_size, "Predicting")
    predictions = []
    for file, reply in zip(files, replies.tolist(), strict=True):
        answer, confidence, abstains = reply
        probability = round(confidence, 4)
        predictions.append(Prediction(file.as_posix(), names[answer], probability, abstains))
    return predictions
