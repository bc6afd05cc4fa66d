"""One model's mistakes, and the figures that `results.json` gives for them."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from keras_vac.corruptions import BENCHMARK, GROUPS
from keras_vac.corruptions.strengths import table_for
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.evaluation.cells import CLEAN, SEVERITIES, Cell
from keras_vac.evaluation.classes import Classes
from keras_vac.images.framing import Size
from keras_vac.report import mean_interval, pack_counts, wilson_interval
from keras_vac.scores import softmax

_CALIBRATION_BINS = 15
# As published with ImageNet-C, in the benchmark's order.
_ALEXNET_ERRORS = (
    *(0.886428, 0.894468, 0.922640),
    *(0.819880, 0.826268, 0.785948, 0.798360),
    *(0.866816, 0.826572, 0.819324, 0.564592),
    *(0.853204, 0.646056, 0.717840, 0.606500),
)


class Tally:
    """Holds one count for each cell, and one byte for each image and suite."""

    def __init__(self, classes: Classes, size: Size) -> None:
        self.classes, self._size = classes, size
        self.count = len(classes.targets)
        self.clean_predictions = np.zeros(self.count, np.int32)
        self._confidences = np.zeros(self.count, np.float32)
        self._wrong: Counter[Cell] = Counter()
        self._wrong_cells: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(self.count, np.uint8))

    def add(self, cell: Cell, start: int, logits: np.ndarray) -> np.ndarray:
        """Count the mistakes among images from number `start` on, and return the predictions."""
        images = slice(start, start + len(logits))
        predictions = logits.argmax(axis=1)
        wrong = predictions != self.classes.targets[images]
        self._wrong[cell] += int(wrong.sum())
        if cell.suite not in SWEEPS or cell.strength != SWEEPS[cell.suite].neutral:
            self._wrong_cells[cell.suite][images] += wrong
        if cell.name in GROUPS["blur"]:
            self._wrong_cells["blur corruptions"][images] += wrong
        if cell == CLEAN:
            self.clean_predictions[images] = predictions
            self._confidences[images] = softmax(np.nan_to_num(logits).astype(np.float64)).max(axis=1)
        return predictions

    def block(self, suite: str) -> dict[str, Any]:
        if suite == "clean":
            return self._clean()
        return self._corruptions() if suite == "corruptions" else self._sweep(suite)

    def _clean(self) -> dict[str, Any]:
        wrong, targets = self._wrong_cells["clean"], self.classes.targets
        sizes, mistakes = np.bincount(targets), np.bincount(targets, wrong)
        return {
            "error": self._error(CLEAN),
            "interval": self._interval(CLEAN),
            "images": self.count,
            "classes": [
                {"name": self.classes.names[c], "images": int(sizes[c]), "error": float(100 * mistakes[c] / sizes[c])}
                for c in np.flatnonzero(sizes).tolist()
            ],
            "calibration": _calibration(self._confidences, right=wrong == 0),
            "per_image": pack_counts(wrong),
        }

    def _corruptions(self) -> dict[str, Any]:
        rows = {name: [Cell("corruptions", name, severity) for severity in SEVERITIES] for name in BENCHMARK}
        errors = {name: [self._error(cell) for cell in row] for name, row in rows.items()}
        cells, blur_cells = len(BENCHMARK) * len(SEVERITIES), len(GROUPS["blur"]) * len(SEVERITIES)
        wrong = self._wrong_cells["corruptions"]
        non_blur = (wrong - self._wrong_cells["blur corruptions"]) / (cells - blur_cells)
        is_imagenet = len(self.classes.names) == len(np.unique(self.classes.targets)) == 1000
        relative = [np.mean(errors[name]) / alexnet for name, alexnet in zip(BENCHMARK, _ALEXNET_ERRORS, strict=True)]
        return {
            **(
                {"alexnet_mce": float(np.mean(relative))}
                if is_imagenet and table_for(*self._size) == "imagenet"
                else {}
            ),
            "mce": float(100 * wrong.mean() / cells),
            "interval": mean_interval(wrong / cells),
            "non_blur_mce": float(100 * non_blur.mean()),
            "non_blur_interval": mean_interval(non_blur),
            "groups": {group: float(np.mean([errors[name] for name in names])) for group, names in GROUPS.items()},
            "errors": errors,
            "intervals": {name: [self._interval(cell) for cell in row] for name, row in rows.items()},
            "source": "generated",
            "table": table_for(*self._size),
            "cells": cells,
            "images": self.count,
            "per_image": pack_counts(wrong),
        }

    def _sweep(self, suite: str) -> dict[str, Any]:
        sweep, wrong = SWEEPS[suite], self._wrong_cells[suite]
        curve = [
            cell if (cell := Cell(suite, suite, strength)) in self._wrong else CLEAN for strength in sweep.strengths
        ]
        cells = len(curve) - 1
        mean_error = float(100 * wrong.mean() / cells)
        return {
            "factors": list(sweep.strengths),
            "neutral": sweep.neutral,
            "axis": sweep.axis,
            "log_scale": sweep.log_scale,
            "errors": [self._error(cell) for cell in curve],
            "intervals": [self._interval(cell) for cell in curve],
            "mean_error": mean_error,
            "interval": mean_interval(wrong / cells),
            "rise": mean_error - self._error(curve[sweep.strengths.index(sweep.neutral)]),
            "cells": cells,
            "per_image": pack_counts(wrong),
        }

    def _error(self, cell: Cell) -> float:
        return 100 * self._wrong[cell] / self.count

    def _interval(self, cell: Cell) -> list[float]:
        return wilson_interval(self._wrong[cell], self.count)


def _calibration(confidences: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """Expected calibration error: the gap between confidence and accuracy in equal bins, weighted by their images."""
    places = np.minimum((confidences * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    bins = [
        {
            "confidence": 100 * float(confidences[members].mean()),
            "accuracy": 100 * float(right[members].mean()),
            "images": int(members.sum()),
        }
        for members in (places == place for place in np.unique(places))
    ]
    gaps = sum(abs(one["confidence"] - one["accuracy"]) * one["images"] for one in bins)
    return {"ece": gaps / len(right), "bins": bins}
