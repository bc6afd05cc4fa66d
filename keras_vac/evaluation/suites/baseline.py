"""Refusing, before the long work, a baseline that the results could not be held to."""

from keras_vac.evaluation.provenance import fingerprint_of, provenance_of
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.trial import Trial, Trials, first_of
from keras_vac.results.gate import baseline_for, shared_rows
from keras_vac.results.schema import Models


class SameImagesAs(Suite):
    """It only checks, and adds nothing to the results."""

    def __init__(self, stored: Models) -> None:
        self._stored = stored

    def check(self, trials: Trials) -> None:
        trial = first_of(trials)
        images = {
            "fingerprint": fingerprint_of(trial.images),
            "seed": trial.seed,
            **provenance_of(trial.images),
        }
        for name in trials:
            baseline = baseline_for(name, self._stored)
            shared_rows(baseline["images"], images)  # It refuses images that cannot be paired.

    def block(self, trial: Trial) -> None:
        return None
