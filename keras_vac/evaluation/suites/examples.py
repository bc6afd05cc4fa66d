"""Pictures for the report that a model gets right when clean, and wrong when corrupted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.evaluation.changes import Change, Chunk
from keras_vac.evaluation.corrupted import benchmark_images
from keras_vac.evaluation.trial import Trial
from keras_vac.images.framing import thumbnail
from keras_vac.results.schema import Example

_MOST_EXAMPLES = 6
_SEVERITY = 3
_LEVEL = SEVERITIES.index(_SEVERITY)
_UNSUITABLE = -1


class _Candidate(NamedTuple):
    priority: float
    image: int
    corruption: str


def examples_of(trial: Trial, peers: Sequence[Trial], changes: Sequence[Change]) -> list[Example]:
    """A seeded pick among those that most other models get right.

    `peers` are the trials that saw the same corrupted images, this one included. `changes` follow
    the benchmark's order.
    """
    change_of = dict(zip(BENCHMARK, changes, strict=True))
    candidates = []
    for number, (corruption, change) in enumerate(change_of.items()):
        random = np.random.Generator(np.random.PCG64([trial.seed, number]))
        priorities = _priorities(trial, peers, change, random)
        best = int(priorities.argmax())
        if priorities[best] != _UNSUITABLE:
            candidates.append(_Candidate(priorities[best], best, corruption))

    # An image is shown once, under the corruption where its priority is highest.
    by_image = {candidate.image: candidate for candidate in sorted(candidates)}
    shown = list(reversed(by_image.values()))[:_MOST_EXAMPLES]
    return [_example(trial, peers, one, change_of[one.corruption]) for one in shown]


def _priorities(
    trial: Trial, peers: Sequence[Trial], change: Change, random: np.random.Generator
) -> np.ndarray:
    """For each image, how many peers get it right, plus a fraction that breaks ties."""
    count = len(trial.images)
    peers_right = sum(~peer.wrong(change.name)[_LEVEL] for peer in peers)
    priorities = peers_right + random.random(count)
    was_scored = change.picked(0, count)[_LEVEL]
    is_suitable = was_scored & ~trial.wrong() & trial.wrong(change.name)[_LEVEL]
    return np.where(is_suitable, priorities, _UNSUITABLE)


def _example(
    trial: Trial, peers: Sequence[Trial], candidate: _Candidate, change: Change
) -> Example:
    index = candidate.image
    clean = trial.framed([index])
    corrupted = benchmark_images(candidate.corruption, Chunk(clean, index, trial.seed))[_LEVEL]
    predictions = {}
    for peer in peers:
        answer = peer.changed[change.name][_LEVEL, index]
        predictions[peer.name] = peer.classes.names[answer]
    return {
        "index": index,
        "corruption": candidate.corruption,
        "severity": _SEVERITY,
        "label": trial.classes.names[trial.classes.targets[index]],
        "predictions": predictions,
        "clean": thumbnail(clean[0]),
        "corrupted": thumbnail(corrupted[0]),
    }
