"""`Trial`: one model on one set of images, and its answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from keras_vac._utils.types import Images
from keras_vac.data.classes import match_classes
from keras_vac.data.split import Split
from keras_vac.formats.predictor import Predictor
from keras_vac.images.framing import Framing, Size
from keras_vac.results.statistics import Groups


class Trial:
    """One model on one set of images. `score` fills in its answers.

    Attributes:
        answers: The predicted class of each clean image, with its probability in `confidences`.
        abstains: Where a model that can abstain did so.
        changed: For each change's name, the predicted classes as (levels, images). `replies` also
            has the confidences and the abstentions.
        groups: A number for each image, if they come in groups. Every interval must be given them.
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
        self.name = name
        self.predictor = predictor
        self.opened = predictor.opened
        self.framing = predictor.framing
        self.images = images
        self.seed = seed
        output_names = self.opened.classifier.class_names or class_names
        self.classes = match_classes(images, name, output_names, predictor.class_count)
        self.groups = groups_of(images)

        self.clean = np.zeros(len(images), predictor.reply_type)
        # These are views, so they fill as `clean` does.
        self.answers = self.clean["answer"]
        self.confidences = self.clean["confidence"]
        self.abstains = self.clean["abstains"]
        self.replies: dict[str, np.ndarray] = {}
        self.fingerprint = ""
        self.hints: list[str] = []

    @property
    def changed(self) -> dict[str, np.ndarray]:
        return {name: replies["answer"] for name, replies in self.replies.items()}

    def wrong(self, change: str | None = None) -> np.ndarray:
        """Which clean images it got wrong; or which at each level of a change."""
        if change is None:
            return self.answers != self.classes.targets
        return self.changed[change] != self.classes.targets

    def framing_on(self, canvas: Size | None) -> Framing:
        """The model's own framing, or one that fills a canvas with the whole short side."""
        if canvas is None:
            return self.framing
        return replace(self.framing, size=canvas, crop_fraction=1.0)

    def framed(self, numbers: Iterable[int], canvas: Size | None = None) -> Images:
        """Those images as the model sees them, or on a canvas."""
        framing = self.framing_on(canvas)
        return np.stack([framing(self.images.picture(number)) for number in numbers])


# By the name of the model. They share their images and their seed.
Trials = Mapping[str, Trial]


def first_of(trials: Trials) -> Trial:
    """It stands for them all, in what they share."""
    return next(iter(trials.values()))


def groups_of(images: Split) -> Groups:
    """The group of each image, if they come in groups."""
    if images.groups is None:
        return None
    return images.groups[images.rows]


def groups_among(groups: Groups, selected: np.ndarray) -> Groups:
    """The groups of the images that a mask or indices select."""
    if groups is None:
        return None
    return groups[selected]
