"""A network's weights as the constants of its graph.

TensorFlow then folds each batch norm into its convolution as it loads them, and oneDNN lays each
kernel out once. But tracing and saving copy a graph many times over. So a graph that is to be saved
has hollow constants, which are filled in the written file.
"""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from keras_vac.models.inspection import all_layers
from keras_vac.serving.portable import nodes_of

Function = Callable[[tf.Tensor], tf.Tensor]
# By the names of their nodes.
Fillings = Mapping[str, np.ndarray]

_MOST_CONSTANTS = 30_000_000
_LEAST_HOLLOW = 1024  # A trace may look at the values of a smaller weight.


def gains_by_constants(network: keras.Model) -> bool:
    """Only a convolutional network does, and a large one would be slow to load."""
    convolves = any(isinstance(layer, keras.layers.Conv2D) for layer in all_layers(network))
    return convolves and network.count_params() <= _MOST_CONSTANTS


def fillings_of(network: keras.Model) -> Fillings:
    fillings = {}
    for number, value in enumerate(network.get_weights()):
        if value.dtype == np.float32 and value.size >= _LEAST_HOLLOW:
            fillings[_name_of(number)] = value
    return fillings


def with_constants(function: Function, network: keras.Model, hollow: Fillings) -> Function:
    """The same function of the network. A `hollow` constant is NaN until it is filled."""
    values = network.get_weights()

    def constant(number: int, value: np.ndarray) -> tf.Tensor:
        if _name_of(number) in hollow:
            return tf.constant(np.nan, tf.float32, value.shape, _name_of(number))
        return tf.constant(value)

    def frozen(images: tf.Tensor) -> tf.Tensor:
        constants = [constant(number, value) for number, value in enumerate(values)]
        state = list(zip(network.weights, constants, strict=True))
        with keras.StatelessScope(state):
            return function(images)

    return frozen


def fill(graph: GraphDef, fillings: Fillings) -> None:
    for node in nodes_of(graph):
        if node.name in fillings:
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(fillings[node.name]))


def _name_of(number: int) -> str:
    return f"weight_{number}_constant"
