"""Compiling a model as its Keras 2 file was."""

from collections.abc import Collection, Iterator
from types import ModuleType

import keras

from keras_vac._utils.types import JsonObject

_LOSS_OPTIONS = ("from_logits", "label_smoothing", "alpha", "gamma")
_METRIC_OPTIONS = ("name", "k", "threshold", "thresholds", "top_k", "class_id", "from_logits")
_OPTIMIZER_OPTIONS = ("learning_rate", "momentum", "nesterov", "weight_decay")


def compile_as_stored(model: keras.Model, training: JsonObject) -> None:
    """With its loss, its metrics, and its optimizer at its rate. Only Keras's own will do."""
    loss = _stock(keras.losses, training["loss"], _LOSS_OPTIONS)
    keras.losses.get(loss)  # `compile` would put off refusing an unknown name.
    optimizer = training.get("optimizer_config") or training["optimizer"]
    metrics = list(_metrics(training.get("metrics") or []))
    model.compile(_stock(keras.optimizers, optimizer, _OPTIMIZER_OPTIONS), loss, metrics=metrics)


def _metrics(stored: list | JsonObject | str) -> Iterator[object]:
    """There may be a list for each output."""
    if isinstance(stored, list):
        for item in stored:
            yield from _metrics(item)
    elif isinstance(stored, dict) and stored["class_name"] == "MeanMetricWrapper":
        yield stored["config"]["name"]  # It was given by that name.
    else:
        yield _stock(keras.metrics, stored, _METRIC_OPTIONS)


def _stock(module: ModuleType, stored: JsonObject | str, kept: Collection[str]) -> object:
    if isinstance(stored, str):
        return stored
    config = stored["config"]
    if "lr" in config:
        config = config | {"learning_rate": config["lr"]}
    options = {name: config[name] for name in kept if name in config}
    class_name = stored["class_name"].removeprefix("Custom>")
    return getattr(module, class_name)(**options)
