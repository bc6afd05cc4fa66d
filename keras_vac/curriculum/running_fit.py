"""The arguments of the `fit` calls under way.

Keras tells a callback neither its dataset nor whether `steps_per_epoch` was given, and tells a dataset nothing at all.
Both decide what is right here, so they are read from the call stack, by the names in `fit`'s public signature.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields
from types import FrameType
from typing import Any

import keras


@dataclass(frozen=True)
class FitCall:
    x: Any
    steps_per_epoch: int | None
    validation_data: Any
    callbacks: Any

    def callback_list(self) -> list[Any]:
        if isinstance(self.callbacks, keras.callbacks.CallbackList):
            return self.callbacks.callbacks
        return keras.tree.flatten(self.callbacks)


def calling_fit() -> FitCall | None:
    """The `fit` that this thread is inside, or None under a training loop of the user's own."""
    return next(_fits_above(sys._getframe()), None)


def running_fits() -> list[FitCall]:
    """The `fit` calls of all threads. tf.data runs its maps on threads of its own."""
    return [fit for frame in sys._current_frames().values() for fit in _fits_above(frame)]


def _fits_above(frame: FrameType | None) -> Iterator[FitCall]:
    names = [field.name for field in fields(FitCall)]
    while frame is not None:
        if frame.f_code.co_name == "fit":
            arguments = frame.f_locals
            if isinstance(arguments.get("self"), keras.Model) and all(name in arguments for name in names):
                yield FitCall(*(arguments[name] for name in names))
        frame = frame.f_back
