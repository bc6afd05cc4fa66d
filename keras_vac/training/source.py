"""Where a run's model comes from.

`Scratch` and `Pretrained` are in `new_network.py`, and `UserModel` in `user_model.py`.
`preparing.py` picks one for a request.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import keras

from keras_vac._utils.types import Tensor, TrainedOn
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier
from keras_vac.images.framing import Framing
from keras_vac.records.config import Feeding
from keras_vac.records.settings import Settings


@dataclass(frozen=True)
class Origin:
    """What `RunConfig` records of a source. `trained_on` is the damage that it has learnt from."""

    from_scratch: bool
    revision: str | None = None
    feeding: Feeding | None = None
    trained_on: TrainedOn | None = None


class Source(Protocol):
    @property
    def class_count(self) -> int: ...

    @property
    def gives_logits_of_pixels(self) -> bool:
        """Whether the model itself takes RGB in 0-255 and returns logits."""

    @property
    def scores_each_class(self) -> bool:
        """Whether each logit is that of a sigmoid of its own."""

    def framing(self, settings: Settings) -> Framing: ...

    def model(self, settings: Settings, train: Split, precision: str) -> keras.Model: ...

    def logits(self, model: keras.Model, images: Tensor, training: bool) -> Tensor:
        """For RGB in 0-255."""

    def in_training(self, model: keras.Model, settings: Settings) -> AbstractContextManager[None]:
        """While it lasts, the model may be trained."""

    def lent(self) -> AbstractContextManager[None]:
        """Once it ends, whatever the user gave is as it was."""

    def result(
        self, model: keras.Model, settings: Settings, class_names: tuple[str, ...] | None
    ) -> Classifier:
        """The trained model, to be saved and exported."""

    def save(self, result: Classifier, file: Path) -> None: ...

    def origin(self) -> Origin: ...

    def fingerprint(self, of_data: str) -> str:
        """What must be the same for a run to resume."""
