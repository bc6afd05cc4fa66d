"""The curriculum's entry in the logs, for a feed that draws the sigmas itself."""

import keras

from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.curriculum.schedule import Mix, mean_sigma


class BlurLog(keras.callbacks.Callback):
    """It has `BlurCurriculum`'s `mixes` and `blur_sigma`, and steers nothing."""

    def __init__(self, draws: SigmaDraws) -> None:
        super().__init__()
        self.draws = draws
        self.mixes: dict[int, Mix] = {}

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.mixes[epoch] = self.draws.mix(epoch)
        logs["blur_sigma"] = mean_sigma(self.mixes[epoch])


Curriculum = BlurCurriculum | BlurLog
