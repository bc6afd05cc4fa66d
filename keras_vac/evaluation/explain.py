"""Several models' Grad-CAM maps on the same images."""

from pathlib import Path
from typing import Any

import numpy as np

from keras_vac.corruptions import corrupt
from keras_vac.evaluation.classes import match_classes
from keras_vac.evaluation.grad_cam import maps_of, open_for_grad_cam
from keras_vac.evaluation.held_out import Selection
from keras_vac.evaluation.naming import by_name
from keras_vac.evaluation.predictor import predictor_for
from keras_vac.report.heat_overlays import Explanation, save_explanations


def explain(
    models: Any,
    data: str,
    output: Path,
    *,
    corruption: str | None,
    severity: int,
    limit: int,
    seed: int,
    data_dir: str | None,
    skip_bad_files: bool,
) -> None:
    """Draw a seeded, class-balanced sample of test images, each with every model's map for the class it predicts."""
    opened = {name: open_for_grad_cam(model) for name, model in by_name(models).items()}
    selection = Selection(limit=limit, seed=seed, data_dir=data_dir, skip_bad_files=skip_bad_files)
    _, images = selection.images(data, list(opened.values()))
    explanations = {}
    for name, model in opened.items():
        predictor = predictor_for(model, images)
        classes = match_classes(images, name, model.classifier.class_names, predictor.class_count)
        seen = np.stack([predictor.framing(images.picture(index)) for index in range(len(images))])
        if corruption:
            seen = corrupt(seen, corruption, severity, seed)
        predictions = predictor.logits(seen).argmax(axis=1)
        truths, answers = ([classes.names[n] for n in numbers.tolist()] for numbers in (classes.targets, predictions))
        explanations[name] = Explanation(seen, maps_of(predictor, seen, predictions), truths, answers)
    save_explanations(explanations, f"{corruption}, severity {severity}" if corruption else "clean", output)
