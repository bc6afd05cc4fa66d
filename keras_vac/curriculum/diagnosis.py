"""Naming a mistake in how `fit` was called. Keras tells a dataset nothing, so this reads the call stack.

No draw or logged value depends on what is found here.
"""

import sys
from collections.abc import Iterable
from typing import Any

import keras

from keras_vac._utils.errors import InputError

USAGE = "model.fit(curriculum.apply(dataset), callbacks=[curriculum])"
WRAP_USAGE = "curriculum.wrap(model).fit(x, y, callbacks=[curriculum])"
BATCH_FIRST = (
    "The curriculum cannot know where an epoch stops among single images that repeat without end, or under "
    "steps_per_epoch. Batch first: curriculum.apply(dataset.batch(batch_size))."
)


def running_fits() -> list[dict[str, Any]]:
    """The arguments of the `fit` calls of all threads, since tf.data runs its maps on threads of its own."""
    fits = []
    for frame in sys._current_frames().values():
        while frame.f_back:
            names = dict(frame.f_locals) if frame.f_code.co_name == "fit" else {}  # Python 3.13 gives no dict.
            if isinstance(names.get("self"), keras.Model) and {"x", "steps_per_epoch", "callbacks"} <= names.keys():
                fits.append(names)
            frame = frame.f_back
    return fits


def listed(callbacks: Any) -> list[Any]:
    return callbacks.callbacks if isinstance(callbacks, keras.callbacks.CallbackList) else keras.tree.flatten(callbacks)


def check_among_callbacks(curriculum: Any) -> bool:
    """Whether a `fit` is reading. Some backends look at a batch before they call any callback, which is no mistake."""
    fits = running_fits()
    if fits and not any(curriculum in listed(fit["callbacks"]) for fit in fits):
        raise InputError(f"The curriculum is missing from callbacks=, so its blur would never lift. Use {USAGE}.")
    return bool(fits)


def check_fit(curriculum: Any, maps: Iterable[Any]) -> None:
    """Refuse single images that are not read once an epoch, and let loggers listed earlier see `blur_sigma`."""
    for fit in (fit for fit in running_fits() if curriculum in listed(fit["callbacks"])):
        callbacks, dataset, steps = listed(fit["callbacks"]), fit["x"], fit["steps_per_epoch"]
        callbacks.insert(0, callbacks.pop(callbacks.index(curriculum)))
        singles = maps and not any(blur_map.batched for blur_map in maps)
        if singles and steps and hasattr(dataset, "cardinality") and steps != int(dataset.cardinality()):
            images_per_epoch = steps * len(keras.tree.flatten(next(iter(dataset)))[0])
            if all(blur_map.length != images_per_epoch for blur_map in maps):
                raise InputError(BATCH_FIRST)
