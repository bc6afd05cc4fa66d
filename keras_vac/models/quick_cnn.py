"""A network of about 300,000 parameters that trains in minutes on a CPU."""

from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm_relu, conv


def features(x: KerasTensor) -> KerasTensor:
    # From 64 px up the stem strides, so that photographs cost little more than thumbnails.
    stride = min(max(min(x.shape[1:3]) // 32, 1), 4)
    x = conv(x, 16, max(3, 2 * stride - 1), "stem_conv", stride)
    x = batch_norm_relu(x, "stem_norm")
    for stage, filters in enumerate((32, 64, 128), start=1):
        name = f"stage{stage}"
        x = conv(x, filters, 3, f"{name}_conv1")
        x = layers.MaxPooling2D(2, padding="same", name=f"{name}_pool")(x)  # before the norm, to quarter its cost
        x = batch_norm_relu(x, f"{name}_norm1")
        residual = batch_norm_relu(conv(x, filters, 3, f"{name}_conv2"), f"{name}_norm2")
        x = layers.Add(name=f"{name}_add")([x, residual])
    return layers.GlobalAveragePooling2D(name="pool")(x)
