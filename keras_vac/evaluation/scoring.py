"""One streaming pass over the images, in which every model answers for each changed version of them."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import in_order, progress
from keras_vac.corruptions.generate import checked_like
from keras_vac.data.classes import match_classes
from keras_vac.data.folder import files_of
from keras_vac.data.split import Split, digest
from keras_vac.formats.predictor import Predictor
from keras_vac.images.framing import Framing, Size
from keras_vac.results.statistics import pack_numbers

_FINGERPRINT_LENGTH = 24
_BATCHES_IN_A_CHUNK = 2


@dataclass(frozen=True)
class Chunk:
    """Consecutive uint8 images, from number `start` on, and the evaluation's seed. They are shared, so read-only."""

    images: np.ndarray
    start: int
    seed: int

    @cached_property
    def digest(self) -> str:
        return digest(self.images.tobytes())


@dataclass(frozen=True)
class Change:
    """Changed images that a suite needs.

    Args:
        name: Changes of one name are made once, however many suites ask.
        levels: A number or a word for each version.
        make: From a `Chunk` to a uint8 batch at the model's size for each level. It runs on any thread.
        canvas: The size at which it needs the pictures, if not the model's.
    """

    name: str
    levels: Sequence[float | str]
    make: Callable[[Chunk], Iterable[np.ndarray]]
    canvas: Size | None = None

    def picked(self, start: int, count: int) -> np.ndarray:
        """Booleans of shape (levels, images): those that `make` gives for a chunk."""
        return np.ones((len(self.levels), count), bool)

    def versions(self, chunk: Chunk, size: Size) -> np.ndarray:
        """Level after level, in one batch."""
        versions, counts = (
            list(self.make(chunk)),
            self.picked(chunk.start, len(chunk.images)).sum(axis=1).tolist(),
        )
        if len(versions) != len(self.levels):
            raise InputError(
                f"{self.name} made {len(versions)} batches for {len(self.levels)} levels. Make one for each."
            )
        shapes = ((count, *size, chunk.images.shape[-1]) for count in counts)
        return np.concatenate(
            [checked_like(s, one, self.name) for s, one in zip(shapes, versions, strict=True)]
        )


class Trial:
    """One model on one set of images. `score` fills in its answers.

    Attributes:
        answers: The predicted class of each clean image, with its probability in `confidences`.
        abstains: Where a model that can abstain did so.
        changed: For each change's name, the predicted classes as (levels, images). `replies` also has the other two.
        groups: A number for each image, if they come in groups. An interval must then be told.
        fingerprint: Of the pictures as they were before any resizing, and of their labels.
        hints: Sentences for the user, to which a suite may add.
    """

    def __init__(
        self,
        name: str,
        predictor: Predictor,
        images: Split,
        seed: int,
        class_names: Sequence[str] | None = None,
    ) -> None:
        self.name, self.predictor, self.images, self.seed = name, predictor, images, seed
        self.opened, self.framing = predictor.opened, predictor.framing
        self.classes = match_classes(
            images, name, self.opened.classifier.class_names or class_names, predictor.class_count
        )
        self.clean = np.zeros(len(images), predictor.reply_type)
        self.answers, self.confidences, self.abstains = (
            self.clean[key] for key in ("answer", "confidence", "abstains")
        )
        self.replies: dict[str, np.ndarray] = {}
        self.groups = None if images.groups is None else images.groups[images.rows]
        self.fingerprint = ""
        self.hints: list[str] = []

    @property
    def changed(self) -> dict[str, np.ndarray]:
        return {name: replies["answer"] for name, replies in self.replies.items()}

    def wrong(self, change: str | None = None) -> np.ndarray:
        """Which clean images it got wrong; or which at each level of a change."""
        return (self.answers if change is None else self.changed[change]) != self.classes.targets

    def framed(self, numbers: Iterable[int], canvas: Size | None = None) -> np.ndarray:
        return np.stack(
            [_on_canvas(self.framing, canvas)(self.images.picture(number)) for number in numbers]
        )


def score(
    trials: Mapping[str, Trial], changes_for: Callable[[Size], Iterable[Change]], label: str | None
) -> None:
    """The trials share their images. Models with the same input see the same changed ones, which are made once."""
    for framing in dict.fromkeys(trial.framing for trial in trials.values()):
        group = [trial for trial in trials.values() if trial.framing == framing]
        changes = list({change.name: change for change in changes_for(framing.size)}.values())
        total = predictions(len(group[0].images), changes)
        names = ", ".join(trial.name for trial in group)
        with progress(f"{label} {names}", total) if label else nullcontext(int) as advance:
            _stream(group, changes, advance)


def predictions(images: int, changes: Iterable[Change]) -> int:
    """How many one model makes."""
    return images + sum(
        {change.name: int(change.picked(0, images).sum()) for change in changes}.values()
    )


def _stream(trials: list[Trial], changes: list[Change], advance: Callable[[int], object]) -> None:
    split, framing, chunk_size = (
        trials[0].images,
        trials[0].framing,
        trials[0].predictor.batch_size * _BATCHES_IN_A_CHUNK,
    )
    framings = {
        canvas: _on_canvas(framing, canvas)
        for canvas in (None, *(change.canvas for change in changes))
    }
    for trial in trials:
        trial.replies = {
            change.name: np.tile(trial.clean, (len(change.levels), 1)) for change in changes
        }
    fingerprint = _labels_digest(split)

    for start in range(0, len(split), chunk_size):
        span, framed = slice(start, start + chunk_size), []
        for picture in map(split.picture, range(len(split))[span]):
            fingerprint.update(picture.tobytes())
            framed.append([frame(picture) for frame in framings.values()])
        chunks = {
            canvas: Chunk(np.stack([row[n] for row in framed]), start, trials[0].seed)
            for n, canvas in enumerate(framings)
        }
        for chunk in chunks.values():
            chunk.images.flags.writeable = False
        for trial in trials:
            trial.clean[span] = trial.predictor.replies(chunks[None].images)
        advance(len(framed))
        # Other threads make the next few changes while the models answer for this one.
        jobs = [partial(change.versions, chunks[change.canvas], framing.size) for change in changes]
        for change, versions in zip(changes, in_order(jobs), strict=True):
            picked = change.picked(start, len(framed))
            # Under a budget a level has too few images for a batch of its own.
            batches = np.split(versions, len(picked) if picked.all() else 1)
            for trial in trials if len(versions) else ():
                replies = np.concatenate([trial.predictor.replies(batch) for batch in batches])
                trial.replies[change.name][:, span][picked] = replies
            advance(len(versions))
    for trial in trials:
        trial.fingerprint = fingerprint.hexdigest()[:_FINGERPRINT_LENGTH]


def _labels_digest(split: Split) -> Any:
    """Classes are numbered by first appearance, so that the same images under other class numbers still pair up."""
    _, first_seen, classes = np.unique(split.labels, return_index=True, return_inverse=True)
    return hashlib.sha256(first_seen[classes].astype("<i8").tobytes())


def fingerprint_of(split: Split) -> str:
    """What `score` will find, for those who must know it first."""
    digest = _labels_digest(split)
    for index in range(len(split)):
        digest.update(split.picture(index).tobytes())
    return digest.hexdigest()[:_FINGERPRINT_LENGTH]


def provenance_of(split: Split) -> dict[str, Any]:
    """What `results.json` needs to pair these images with others', and to say what was kept from them."""
    found: dict[str, Any] = {}
    if split.left_out:
        found["left_out"] = split.left_out
    if split.groups is not None:
        found["groups"] = pack_numbers(np.unique(split.groups[split.rows], return_inverse=True)[1])
    if files_of(split):
        names = [split.class_names[label] if split.class_names else label for label in split.labels]
        keys = (
            f"{content} {name}".encode()
            for content, name in zip(split.digests(), names, strict=True)
        )
        found["ids"] = pack_numbers(np.array([zlib.crc32(key) for key in keys]))
    return found


def _on_canvas(framing: Framing, canvas: Size | None) -> Framing:
    """A canvas takes the whole short side."""
    return framing if canvas is None else replace(framing, size=canvas, crop_fraction=1.0)
