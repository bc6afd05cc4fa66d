"""EfficientNetV2-L (Tan and Le, 2021), which `keras.applications` has as it was published."""

import keras
from keras import KerasTensor


def features(x: KerasTensor) -> KerasTensor:
    return keras.applications.EfficientNetV2L(
        include_top=False,
        weights=None,
        input_tensor=x,
        input_shape=x.shape[1:],
        pooling="avg",
        include_preprocessing=False,
    ).output
