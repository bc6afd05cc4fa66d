"""Keras layers. Importing this package registers them, which `keras.saving.load_model` needs."""

from keras_vac.curriculum import layer  # noqa: F401  For checkpoints of a wrapped model.
from keras_vac.layers.convolutions import Smoothing, StandardisedConv2D
from keras_vac.layers.encoder_block import EncoderBlock
from keras_vac.layers.equalizer import Equalizer
from keras_vac.layers.patch_embedding import PatchEmbedding
from keras_vac.layers.swin import PatchMerging, SwinBlock

__all__ = [
    "EncoderBlock",
    "Equalizer",
    "PatchEmbedding",
    "PatchMerging",
    "Smoothing",
    "StandardisedConv2D",
    "SwinBlock",
]
