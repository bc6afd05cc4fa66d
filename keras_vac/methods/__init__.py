"""The curriculum paper's rivals, and the robust recipe's optimizer.

All work with plain `model.fit`.
"""

from keras_vac.methods.adversarial import AdversarialTraining
from keras_vac.methods.cbs import SmoothingCurriculum, with_smoothing
from keras_vac.methods.fixres import at_resolution, freeze_features
from keras_vac.methods.muon import Muon
from keras_vac.methods.superloss import SuperLoss

__all__ = [
    "AdversarialTraining",
    "Muon",
    "SmoothingCurriculum",
    "SuperLoss",
    "at_resolution",
    "freeze_features",
    "with_smoothing",
]
