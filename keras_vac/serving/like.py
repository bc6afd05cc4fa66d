"""`--like`: the interface of the file that a user's program runs today."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac.data.split import Split
from keras_vac.formats.base import FileModel, name_of_scores, padded_batches
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.ports import Port
from keras_vac.formats.predictor import Predictor, predictor_for
from keras_vac.formats.scalings import like_photographs
from keras_vac.formats.standardisation import Standardisation
from keras_vac.serving.interface import (
    ABSTAIN,
    CLASS_NAME,
    CLASS_NUMBER,
    ONE_LOGIT,
    Interface,
    Output,
)
from keras_vac.serving.old_feeding import fed_to_agree
from keras_vac.serving.refitting import refitted

_SAME = 0.02  # Between two forms of one set of scores, of which one may be quantised.


@dataclass(frozen=True)
class Replacement:
    """`new` has the size and the order of classes of `old`, which is fed as its program does."""

    old: Predictor
    new: OpenModel

    @property
    def file(self) -> Path:
        assert self.old.opened.source is not None
        return self.old.opened.source

    @property
    def model(self) -> FileModel:
        assert isinstance(self.old.opened.model, FileModel)
        return self.old.opened.model

    def interface(self) -> Interface:
        framing = self.old.framing
        batch_size = self.model.input_port.shape[0] or 2
        batch = padded_batches(like_photographs(framing), batch_size)[0]
        outputs = self.model.every_output(self.old.opened.prepare(batch.copy()))
        scores_name = name_of_scores(outputs)
        probabilities = self.old.probabilities(self.old.logits(batch))

        described = []
        for port in self.model.output_ports:
            if port.name == scores_name:
                holds = self._kind_of_scores(outputs[port.name])
            else:
                holds = self._what_else(port, outputs[port.name], probabilities)
            described.append(Output(port, holds))
        return Interface(
            input=self.model.input_port,
            outputs=tuple(described),
            scores=self._kind_of_scores(outputs[scores_name]),
            standardisation=Standardisation.of(
                self.old.opened.classifier.prepare, framing.channels
            ),
            has_channels_first=self.model.has_channels_first,
        )

    def _kind_of_scores(self, scores: np.ndarray) -> str:
        has_one_unit = scores.size == len(scores)
        if self.old.outputs == "logits" and has_one_unit:
            return ONE_LOGIT
        return self.old.outputs

    def _what_else(self, port: Port, values: np.ndarray, probabilities: np.ndarray) -> str:
        if port.name == ABSTAIN and self.model.can_abstain:
            return ABSTAIN
        rows = values.reshape(len(probabilities), -1)
        if port.dtype == "string" and rows.shape[1] == 1:
            return CLASS_NAME
        is_whole = port.real_dtype.startswith(("int", "uint"))
        if is_whole and np.array_equal(rows, probabilities.argmax(axis=1)[:, None]):
            return CLASS_NUMBER
        if rows.shape == probabilities.shape:
            if np.allclose(rows, probabilities, atol=_SAME):
                return "sigmoids" if self.old.scores_each_class else "probabilities"
            if np.allclose(special.softmax(rows, axis=1), probabilities, atol=_SAME):
                return "logits"
        raise InputError(
            f"The output {port.name!r} of {self.file} is neither its scores nor its answer, so "
            "another model cannot give it. Leave --like out."
        )


def replacement_for(old: OpenModel, new: OpenModel, images: Split | None) -> Replacement:
    """`new` must be fed as it should be. `images` need no labels."""
    size = new.framing().size
    patterns = like_photographs(new.framing()).astype(np.uint8)
    probes = Split.of(patterns, np.zeros(len(patterns), int), None)
    new_predictor = predictor_for(new, images or probes)
    old, order = fed_to_agree(old.sized_if_open(size), new_predictor, images, probes)
    old_predictor = predictor_for(old, images or probes)
    return Replacement(old_predictor, refitted(new, old_predictor.framing, order))
