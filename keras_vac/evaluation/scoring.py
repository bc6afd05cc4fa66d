"""One streaming pass over the images, for all the models that take the same input."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.data.split import Split
from keras_vac.evaluation.cache import CorruptionCache
from keras_vac.evaluation.cells import Chunk, cells_of, images_by_cell
from keras_vac.evaluation.examples import Examples
from keras_vac.evaluation.predictor import Predictor
from keras_vac.evaluation.tally import Tally
from keras_vac.images.framing import Framing, Size
from keras_vac.progress import progress

_BATCHES_IN_A_CHUNK = 2


def score(
    split: Split,
    predictors: Mapping[str, Predictor],
    tallies: Mapping[str, Tally],
    suites: Sequence[str],
    seed: int,
    cache: CorruptionCache,
) -> tuple[Examples, str]:
    """Fill the tallies. Returns the examples, and a fingerprint of the pictures as they were before any resizing."""
    first = next(iter(predictors.values()))
    framing, chunk_size = first.framing, first.batch_size * _BATCHES_IN_A_CHUNK
    framings = _framings(framing, suites)
    examples = Examples({model: tallies[model] for model in predictors}, seed)
    # Classes are numbered by first appearance, so that the same images under other class numbers still pair up.
    _, first_seen, classes = np.unique(split.labels, return_index=True, return_inverse=True)
    fingerprint = hashlib.sha256(first_seen[classes].astype("<i8").tobytes())

    cells = sum(len(cells_of(suite, framing.size)) for suite in suites)
    with progress(f"Scoring {', '.join(predictors)}", len(split) * cells) as advance:
        for start in range(0, len(split), chunk_size):
            framed: dict[Size, list[np.ndarray]] = {size: [] for size in framings}
            for picture in map(split.picture, range(start, min(start + chunk_size, len(split)))):
                fingerprint.update(picture.tobytes())
                for size, frame in framings.items():
                    framed[size].append(frame(picture))
            chunk = Chunk(start, framing.size, {size: np.stack(images) for size, images in framed.items()})
            for cell, images in images_by_cell(chunk, suites, seed, cache):
                predictions = {
                    model: tallies[model].add(cell, start, predictor.logits(images))
                    for model, predictor in predictors.items()
                }
                examples.consider(cell, chunk, images, predictions)
                advance(len(images))
    return examples, fingerprint.hexdigest()[:24]


def _framings(framing: Framing, suites: Sequence[str]) -> dict[Size, Framing]:
    """The model's own framing, and one of the whole short side for each sweep that needs a larger canvas."""
    canvases = {SWEEPS[suite].canvas(framing.size) for suite in suites if suite in SWEEPS}
    return {size: replace(framing, size=size, crop_fraction=1.0) for size in canvases} | {framing.size: framing}
