"""A figure of several models' Grad-CAM maps, side by side."""

from pathlib import Path

import numpy as np

from keras_vac.corruptions import corrupt
from keras_vac.data.classes import match_classes
from keras_vac.evaluation.grad_cam import maps_of, open_for_grad_cam
from keras_vac.evaluation.names import OneOrMoreModels, by_name
from keras_vac.evaluation.selection import Selection
from keras_vac.formats.feeding import fed_by_labels
from keras_vac.formats.predictor import predictor_for
from keras_vac.report.grad_cam_figure import Explanation, save_explanations


def explain(
    models: OneOrMoreModels,
    data: str,
    output: Path,
    selection: Selection,
    *,
    corruption: str | None,
    severity: int,
) -> None:
    """Draw a seeded, class-balanced sample of test images, with every model's map of each.

    A map is for the class that its model predicts.
    """
    opened = {name: open_for_grad_cam(model) for name, model in by_name(models).items()}
    sample = selection.images(data, list(opened.values()))

    explanations = {}
    for name, model in opened.items():
        fed = fed_by_labels(model, sample.whole or sample, name)
        predictor = predictor_for(fed, sample)
        classes = match_classes(sample, name, model.classifier.class_names, predictor.class_count)
        framing = predictor.framing
        images = np.stack([framing(sample.picture(index)) for index in range(len(sample))])
        if corruption:
            images = corrupt(images, corruption, severity, selection.seed)
        predictions = predictor.logits(images).argmax(axis=1)
        explanations[name] = Explanation(
            images=images,
            maps=maps_of(predictor, images, predictions),
            truths=[classes.names[number] for number in classes.targets.tolist()],
            answers=[classes.names[number] for number in predictions.tolist()],
        )

    condition = f"{corruption}, severity {severity}" if corruption else "clean"
    save_explanations(explanations, condition, output)
