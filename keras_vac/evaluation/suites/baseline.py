"""Refusing, before the long work, a baseline that the results could not be held to."""

from dataclasses import dataclass

from keras_vac.evaluation.scoring import Trial, fingerprint_of, provenance_of
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.results.gate import baseline_for, shared_rows
from keras_vac.results.schema import Models


@dataclass(eq=False)
class SameImagesAs(Suite):
    stored: Models

    def check(self, trials: Trials) -> None:
        first = next(iter(trials.values()))
        images = {
            "fingerprint": fingerprint_of(first.images),
            "seed": first.seed,
            **provenance_of(first.images),
        }
        for name in trials:
            shared_rows(baseline_for(name, self.stored)["images"], images)

    def block(self, trial: Trial) -> None:
        return None
