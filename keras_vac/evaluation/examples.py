"""Real images that a model gets right when clean and wrong when corrupted."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_vac.corruptions import BENCHMARK
from keras_vac.evaluation.cells import Cell, Chunk
from keras_vac.evaluation.tally import Tally
from keras_vac.images.framing import as_pillow

_SEVERITY = 3
_SHOWN = 6
_THUMBNAIL = (128, 128)


@dataclass(frozen=True)
class _Candidate:
    merit: float
    index: int
    predictions: dict[str, str]
    clean: np.ndarray
    corrupted: np.ndarray


class Examples:
    """Keeps one image for each model and corruption: a seeded pick among those that most other models get right."""

    def __init__(self, tallies: Mapping[str, Tally], seed: int) -> None:
        self._tallies, self._seed = tallies, seed
        self._kept: dict[str, dict[str, _Candidate]] = {model: {} for model in tallies}

    def consider(self, cell: Cell, chunk: Chunk, images: np.ndarray, predictions: Mapping[str, np.ndarray]) -> None:
        if cell.suite != "corruptions" or cell.strength != _SEVERITY:
            return
        span = slice(chunk.start, chunk.start + len(images))
        right = {model: predictions[model] == tally.classes.targets[span] for model, tally in self._tallies.items()}
        lots = np.random.Generator(np.random.PCG64([self._seed, BENCHMARK.index(cell.name)]).advance(chunk.start))
        merits = sum(right.values()) + lots.random(len(images))
        for model, tally in self._tallies.items():
            broken = ~right[model] & (tally.clean_predictions[span] == tally.classes.targets[span])
            best = int(np.where(broken, merits, -1).argmax())
            rival = self._kept[model].get(cell.name)
            if broken[best] and (rival is None or merits[best] > rival.merit):
                names = {other: self._tallies[other].classes.names[predictions[other][best]] for other in predictions}
                pictures = chunk.clean[best].copy(), images[best].copy()
                self._kept[model][cell.name] = _Candidate(merits[best], chunk.start + best, names, *pictures)

    def of(self, model: str) -> list[dict[str, Any]]:
        classes = self._tallies[model].classes
        ranked = sorted(self._kept[model].items(), key=lambda item: item[1].merit)
        distinct = {candidate.index: (corruption, candidate) for corruption, candidate in ranked}
        return [
            {
                "index": candidate.index,
                "corruption": corruption,
                "severity": _SEVERITY,
                "label": classes.names[classes.targets[candidate.index]],
                "predictions": candidate.predictions,
                "clean": _png(candidate.clean),
                "corrupted": _png(candidate.corrupted),
            }
            for corruption, candidate in list(distinct.values())[::-1][:_SHOWN]
        ]


def _png(image: np.ndarray) -> str:
    picture = as_pillow(image).copy()
    picture.thumbnail(_THUMBNAIL)
    picture.save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()
