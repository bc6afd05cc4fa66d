"""A model that the user already has, as the start of a run."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac.data.classes import match_classes
from keras_vac.data.split import Split
from keras_vac.evaluation.predictor import Predictor, predictor_for
from keras_vac.formats.base import softmax
from keras_vac.formats.opening import open_model
from keras_vac.models.catalog import NETWORKS
from keras_vac.models.inspection import all_layers

# What a run decided about its data holds for the run that goes on from it.
_INHERITED = ("classes", "columns", "resplit", "split_seed", "crop", "min_crop_area", "flip")
_RESHAPING = {"equalize": False, "patch_norm": None, "patch_size": None, "precision": None}
_SMALL_SIDE, _MOMENTUM = 64, 0.9


class Start:
    """The model is trained in place, which needs no copy and so suits any make, and is then put back as it was."""

    def __init__(self, model: Any, choices: dict[str, Any], output: Path) -> None:
        self.given, self.opened = model, open_model(model, prefer_keras=True)
        self.model: keras.Model = self.opened.model.keras_model
        if self.model is None:
            raise InputError("Training needs the Keras model: a run folder, a .keras file or a keras.Model.")
        if not self.model.weights:
            raise InputError(f"{self.model.name} has no weights. Give a model that has been built and trained.")
        if self.opened.run and self.opened.run.path == output.resolve():
            raise InputError(f"{output} holds the model to start from, which stays as it is. Choose another --output.")
        reshaping = [name for name, idle in _RESHAPING.items() if choices.get(name, idle) != idle]
        if reshaping := reshaping + ["method"] * (choices.get("method") in ("cbs", "fixres")):
            raise InputError(f"--{reshaping[0]} would change your model's layers, which are kept. Leave it out.")
        if side := choices.get("image_size"):
            self.opened = replace(self.opened, classifier=replace(self.opened.classifier, image_size=side))
        self.config: dict[str, Any] = self.opened.run.config() if self.opened.run else {}
        self.inherited = {name: value for name, value in self.config.get("settings", {}).items() if name in _INHERITED}
        self.digest = hashlib.sha256(b"".join(weight.tobytes() for weight in self.model.get_weights())).hexdigest()

    def meet(self, images: Split) -> dict[str, Any]:
        """Try the model on the data. Returns the settings that follow from it, where the user gives none."""
        self.predictor: Predictor = predictor_for(self.opened, images)
        size, policies = self.predictor.framing.size, {layer.dtype_policy.name for layer in all_layers(self.model)}
        precision = next((name for name in ("mixed_float16", "mixed_bfloat16") if name in policies), "float32")
        # Nothing says that a foreign model's classes survive a mirror.
        usual = {"flip": False, "crop": "nudge" if min(size) <= _SMALL_SIDE else "resized"}
        return {**usual, **self.inherited, "image_size": size, "precision": precision}

    @property
    def is_from_scratch(self) -> bool:
        """Only a run folder can show this. Each run that goes on from it passes it on."""
        return self.config.get("from_scratch", False) or self.config.get("settings", {}).get("model") in NETWORKS

    @property
    def may_be_pretrained_transformer(self) -> bool:
        return self.opened.model.family == "transformer" and not self.is_from_scratch

    def feeding(self) -> dict[str, Any]:
        """How its input is scaled, for whoever opens the run's Keras file."""
        described = self.predictor.description()["input"]
        return {key: described[key] for key in ("value_range", "preprocess")}

    def relabelled(self, split: Split) -> Split:
        """With the model's own classes, in its own order."""
        names = self.opened.classifier.class_names
        classes = match_classes(split, "the model", names, self.predictor.class_count)
        return replace(
            split, labels=classes.targets, class_names=tuple(classes.names) if names or split.class_names else None
        )

    def answers(self, split: Split) -> np.ndarray:
        """Its probabilities for the clean pictures."""
        rows, size, framing = [], self.predictor.batch_size, self.predictor.framing
        with progress("Asking the model", len(split)) as advance:
            for numbers in (range(len(split))[start : start + size] for start in range(0, len(split), size)):
                rows.append(softmax(self.predictor.logits(np.stack([framing(split.picture(n)) for n in numbers]))))
                advance(len(numbers))
        return np.concatenate(rows)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """However the block ends, the model has its own values again."""
        values = [(variable, np.array(variable.numpy())) for variable in self.model.variables]
        try:
            yield
        finally:
            for variable, value in values:
                variable.assign(value)

    @contextmanager
    def thawed(self) -> Iterator[None]:
        """Damage is undone in the early layers, so frozen ones learn too. Batch norms keep up with a short run."""
        layers = [(layer, layer.trainable) for layer in all_layers(self.model)]
        weights = [(weight, weight.trainable) for weight in self.model.weights]
        norms = [(one, one.momentum) for one, _ in layers if isinstance(one, keras.layers.BatchNormalization)]
        try:
            for layer, _ in layers:  # A model that is trainable already passes nothing on.
                layer.trainable = True
            for norm, momentum in norms:
                norm.momentum = min(momentum, _MOMENTUM)
            yield
        finally:
            for holder, trainable in (*layers, *weights):  # Outer layers come first, since they set those within.
                holder.trainable = trainable
            for norm, momentum in norms:
                norm.momentum = momentum
