"""Refusing, before the long work, a baseline that the results could not be held to."""

from dataclasses import dataclass

from keras_vac.evaluation.scoring import Trial, fingerprint_of
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.results.gate import baseline_for, check_same_images
from keras_vac.results.schema import Models


@dataclass(eq=False)
class SameImagesAs(Suite):
    stored: Models

    def check(self, trials: Trials) -> None:
        first = next(iter(trials.values()))
        images = {"fingerprint": fingerprint_of(first.images), "seed": first.seed}
        for name in trials:
            check_same_images(baseline_for(name, self.stored), images)

    def block(self, trial: Trial) -> None:
        return None
