"""Names for the values that pass between all parts of the package."""

from typing import Any, TypeAlias

import numpy as np
from typing_extensions import TypedDict

# Of whichever backend is running. Keras publishes no type that covers them all.
Tensor: TypeAlias = Any
# One picture, (height, width, channels).
Picture: TypeAlias = np.ndarray
# A batch, (count, height, width, channels), in 0-255.
Images: TypeAlias = np.ndarray
# What `json.loads` gives for an object whose keys are not ours to declare.
JsonObject: TypeAlias = dict[str, Any]


class TrainedOn(TypedDict):
    """The damage that a model has learnt from, and the scored corruptions that it resembles."""

    damage: list[str]
    overlap: list[str]
