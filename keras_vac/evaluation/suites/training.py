"""How the model was trained, which every evaluation gives where it is known."""

from keras_vac._utils.types import TrainedOn
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.trial import Trial
from keras_vac.results.schema import Training


class TrainingSuite(Suite):
    """A run's curriculum, and each epoch's share of images at each sigma."""

    key = "training"

    def block(self, trial: Trial) -> Training | None:
        run = trial.opened.run
        if not run:
            return None
        settings = run.config().settings
        # An epoch that logged no mix had every image at sigma 0.
        mixes = [mix or {"0": 1.0} for mix in run.blur_mixes()]
        return {"curriculum": settings.curriculum, "epochs": settings.epochs, "mix": mixes}


class OverlapSuite(Suite):
    """The damage that the model trained on, and the scored corruptions that this resembles."""

    key = "trained_on"

    def block(self, trial: Trial) -> TrainedOn | None:
        return trial.opened.trained_on or None
