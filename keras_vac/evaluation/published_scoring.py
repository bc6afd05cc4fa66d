"""The `corruptions` suite on a set that already exists."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from keras_vac.corruptions import BENCHMARK
from keras_vac.data.published import SEVERITIES, open_published
from keras_vac.data.split import Split
from keras_vac.errors import InputError
from keras_vac.evaluation.cells import Cell
from keras_vac.evaluation.classes import match_classes
from keras_vac.evaluation.predictor import Predictor
from keras_vac.evaluation.tally import Tally
from keras_vac.progress import progress


def published_blocks(
    location: str | os.PathLike[str],
    clean: Split,
    predictors: Mapping[str, Predictor],
    limit: int | None,
    seed: int,
    data_dir: str | None,
) -> dict[str, dict[str, Any]]:
    """Each model's block. The set is scored by its own labels, so its order need not be that of the clean images."""
    published = open_published(location, clean, data_dir)
    first = published.cell(BENCHMARK[0], 1).limited(limit, seed)
    tallies = {
        model: Tally(match_classes(first, model, one.opened.classifier.class_names, one.class_count), one.framing.size)
        for model, one in predictors.items()
    }
    # The published pictures are cropped already, and cropping them again is a known way to get wrong scores.
    framings = {model: replace(one.framing, crop_fraction=1.0) for model, one in predictors.items()}
    cells = [Cell("corruptions", name, severity) for name in BENCHMARK for severity in SEVERITIES]
    step = max(one.batch_size for one in predictors.values())

    with progress(f"Scoring {published.source}", len(cells) * len(first)) as advance:
        for cell in cells:
            split = published.cell(cell.name, int(cell.strength)).limited(limit, seed)
            if not np.array_equal(split.labels, first.labels):
                raise InputError(f"{cell.name} {cell.strength} has other labels than the rest. Download the set again.")
            for start in range(0, len(split), step):
                pictures = [split.picture(index) for index in range(start, min(start + step, len(split)))]
                for model, predictor in predictors.items():
                    tallies[model].add(cell, start, predictor.logits(np.stack([*map(framings[model], pictures)])))
                advance(len(pictures))
    origin = {"source": published.source, "table": None}
    return {model: tally.block("corruptions") | origin for model, tally in tallies.items()}
