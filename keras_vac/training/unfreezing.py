"""Making a user's model trainable for a while, and leaving it as it was."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import keras
import numpy as np

from keras_vac.models.inspection import all_layers

_NORM_MOMENTUM = 0.9  # At most, so that the statistics keep up with a short run.


@contextmanager
def restored_afterwards(variables: Sequence[keras.Variable]) -> Iterator[None]:
    values = [np.array(variable.numpy()) for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)


@contextmanager
def unfrozen(model: keras.Model, seed: int, as_in_inference: bool) -> Iterator[None]:
    """Damage is undone in the early layers, so frozen ones learn too.

    A frozen norm keeps its statistics. With `as_in_inference` every norm does, and there is no
    dropout.
    """
    layers = all_layers(model)
    norms = batch_norms(model)
    frozen_norms = [norm for norm in norms if as_in_inference or not norm.trainable]
    dropouts = [layer for layer in layers if isinstance(layer, keras.layers.Dropout)]

    with ExitStack() as stack:
        # Outer layers are put back first, since they set those within.
        stack.enter_context(_attribute_restored([*layers, *model.weights], "trainable"))
        stack.enter_context(_attribute_restored(norms, "momentum"))
        for layer in layers:  # A model that is trainable already passes nothing on.
            layer.trainable = True
        for norm in norms:
            norm.momentum = min(norm.momentum, _NORM_MOMENTUM)
        for norm in frozen_norms:
            _train_only_scale_and_offset(norm)
        if as_in_inference:
            stack.enter_context(_attribute_restored(dropouts, "rate"))
            for dropout in dropouts:
                dropout.rate = 0.0
        _seed_random_layers(model, seed)
        yield


def batch_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    layers = all_layers(model)
    return [layer for layer in layers if isinstance(layer, keras.layers.BatchNormalization)]


@contextmanager
def _attribute_restored(holders: Sequence[object], name: str) -> Iterator[None]:
    values = [getattr(holder, name) for holder in holders]
    try:
        yield
    finally:
        for holder, value in zip(holders, values, strict=True):
            setattr(holder, name, value)


def _train_only_scale_and_offset(norm: keras.layers.BatchNormalization) -> None:
    """A norm that is not trainable uses its stored statistics, whatever its weights' flags say."""
    weights = norm.trainable_weights
    norm.trainable = False
    for weight in weights:
        weight.trainable = True


def _seed_random_layers(model: keras.Model, seed: int) -> None:
    """Dropout and its like draw a new seed each time that they are built or loaded."""
    weights = {id(weight) for weight in model.weights}
    random = np.random.default_rng(seed)
    for variable in model.variables:
        if variable.name == "seed_generator_state" and id(variable) not in weights:
            variable.assign(np.array([random.integers(2**31), 0], variable.dtype))
