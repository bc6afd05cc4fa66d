"""One streaming pass over the images, in which every model answers for each changed version."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from keras_vac._utils.progress import in_order, progress
from keras_vac._utils.types import Images, Picture
from keras_vac.evaluation.changes import Change, Chunk, distinct_changes
from keras_vac.evaluation.provenance import Fingerprint
from keras_vac.evaluation.trial import Trial, Trials
from keras_vac.images.framing import Framing, Size

_BATCHES_IN_A_CHUNK = 2
# The same pictures on each canvas. Under None they are as the model sees them.
_Chunks = Mapping[Size | None, Chunk]


def _no_changes(size: Size) -> Iterable[Change]:
    return ()


def _no_progress(amount: int) -> None:
    pass


def score(
    trials: Trials,
    changes_for: Callable[[Size], Iterable[Change]] = _no_changes,
    label: str | None = None,
) -> None:
    """Fill in the trials' answers. With a `label`, show the progress under it.

    Models with the same input see the same changed images, which are made once.
    """
    for framing, group in _by_framing(trials).items():
        changes = distinct_changes(changes_for(framing.size))
        if not label:
            _stream(group, changes, _no_progress)
            continue
        names = ", ".join(trial.name for trial in group)
        total = count_predictions(len(group[0].images), changes)
        with progress(f"{label} {names}", total) as advance:
            _stream(group, changes, advance)


def count_predictions(images: int, changes: Iterable[Change]) -> int:
    """How many one model makes, for that many clean images and their changed versions."""
    changed = sum(int(change.picked(0, images).sum()) for change in distinct_changes(changes))
    return images + changed


def _by_framing(trials: Trials) -> dict[Framing, list[Trial]]:
    groups: dict[Framing, list[Trial]] = {}
    for trial in trials.values():
        groups.setdefault(trial.framing, []).append(trial)
    return groups


def _stream(trials: list[Trial], changes: list[Change], advance: Callable[[int], None]) -> None:
    """Score trials of one framing, holding only a chunk of images at a time."""
    first = trials[0]
    for trial in trials:
        trial.replies = {change.name: _blank_replies(trial, change) for change in changes}
    fingerprint = Fingerprint(first.images.labels)

    for chunks in _read_chunks(first, changes, fingerprint):
        clean = chunks[None]
        for trial in trials:
            trial.clean[clean.span] = trial.predictor.replies(clean.images)
        advance(len(clean.images))

        # Other threads make the next few changes while the models answer for this one.
        size = first.framing.size
        jobs = [partial(change.versions, chunks[change.canvas], size) for change in changes]
        for change, versions in zip(changes, in_order(jobs), strict=True):
            _answer(trials, change, clean, versions)
            advance(len(versions))

    for trial in trials:
        trial.fingerprint = fingerprint.text()


def _blank_replies(trial: Trial, change: Change) -> np.ndarray:
    return np.zeros((len(change.levels), len(trial.images)), trial.predictor.reply_type)


def _read_chunks(
    trial: Trial, changes: list[Change], fingerprint: Fingerprint
) -> Iterator[_Chunks]:
    """Read each picture once: add it to the fingerprint, and frame it on every canvas."""
    framings = {change.canvas: trial.framing_on(change.canvas) for change in changes}
    framings[None] = trial.framing
    count = len(trial.images)
    chunk_size = trial.predictor.batch_size * _BATCHES_IN_A_CHUNK

    for start in range(0, count, chunk_size):
        framed: dict[Size | None, list[Picture]] = {canvas: [] for canvas in framings}
        for index in range(start, min(start + chunk_size, count)):
            picture = trial.images.picture(index)
            fingerprint.add(picture)
            for canvas, framing in framings.items():
                framed[canvas].append(framing(picture))
        yield {
            canvas: Chunk(_read_only_batch(pictures), start, trial.seed)
            for canvas, pictures in framed.items()
        }


def _read_only_batch(pictures: list[Picture]) -> Images:
    batch = np.stack(pictures)
    batch.flags.writeable = False
    return batch


def _answer(trials: list[Trial], change: Change, chunk: Chunk, versions: Images) -> None:
    """Record each model's replies to the changed versions of a chunk."""
    if len(versions) == 0:
        return
    picked = change.picked(chunk.start, len(chunk.images))
    # Under a budget a level has too few images for a batch of its own.
    batch_count = len(change.levels) if picked.all() else 1
    batches = np.split(versions, batch_count)
    for trial in trials:
        replies = [trial.predictor.replies(batch) for batch in batches]
        replies_to_chunk = trial.replies[change.name][:, chunk.span]
        replies_to_chunk[picked] = np.concatenate(replies)
