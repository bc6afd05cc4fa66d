"""Networks of stock Keras layers. keras-vac only supplies those that come with weights."""

from pathlib import Path

import keras
import tensorflow as tf
from keras import layers

import keras_vac as vac


def _backbone(name: str, side: int) -> keras.Model:
    """From pixels in 0-255 to pooled features."""
    network = vac.models.load_pretrained(name, image_size=side)
    return keras.Model(network.input, network.get_layer("head").input, name="backbone")


def with_new_head(name: str, side: int, classes: int, frozen: bool) -> keras.Model:
    """As in the transfer-learning tutorial: a nested backbone under a softmax."""
    backbone = _backbone(name, side)
    backbone.trainable = not frozen
    images = keras.Input((side, side, 3))
    features = backbone(images, training=False) if frozen else backbone(images)
    classifier = layers.Dense(classes, "softmax")
    dropout = layers.Dropout(0.2)
    return keras.Model(images, classifier(dropout(features)))


def _normed(filters: int) -> list[keras.Layer]:
    return [
        layers.Conv2D(filters, 3, padding="same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(),
    ]


def with_norms(classes: int) -> keras.Model:
    """It takes 0-1."""
    body = []
    for filters in (16, 32, 64):
        body += [*_normed(filters), layers.MaxPooling2D()]
    head = [
        *_normed(128),
        layers.GlobalAveragePooling2D(),
        layers.Dropout(0.2),
        layers.Dense(classes, "softmax"),
    ]
    return keras.Sequential([keras.Input((32, 32, 3)), *body, *head])


def _plain_body() -> list[keras.Layer]:
    body = []
    for filters in (16, 32, 64):
        body += [
            layers.Conv2D(filters, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
        ]
    return [*body, layers.Dropout(0.2), layers.Flatten(), layers.Dense(128, "relu")]


def without_norms(classes: int) -> keras.Model:
    """The image-classification tutorial's. It takes 0-255 and returns logits."""
    return keras.Sequential(
        [keras.Input((32, 32, 3)), layers.Rescaling(1 / 255), *_plain_body(), layers.Dense(classes)]
    )


def grey_with_sigmoid() -> keras.Model:
    """It takes 0-1."""
    return keras.Sequential([keras.Input((32, 32, 1)), *_plain_body(), layers.Dense(1, "sigmoid")])


def trained_on_cifar10() -> keras.Model:
    """A residual CNN with the weights of the shipped `vanilla`.

    That had 15 epochs on all 50,000 training pictures.
    """
    root = Path(__file__).parents[2]
    exported = tf.saved_model.load(root / "saved_models" / "vanilla" / "1")
    values = {variable.name.removesuffix(":0"): variable.numpy() for variable in exported.weights}
    model = vac.models.build("quick_cnn", image_size=32, num_classes=10)
    for layer in model.layers:
        for weight in layer.weights:
            weight.assign(values[f"{layer.name}/{weight.name}"])
    return model
