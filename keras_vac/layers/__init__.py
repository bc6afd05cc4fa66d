"""Keras layers. Importing this package registers them, which `keras.saving.load_model` needs."""

from keras_vac.layers.encoder_block import EncoderBlock
from keras_vac.layers.patch_embedding import PATCH_NORMS, PatchEmbedding

__all__ = ["PATCH_NORMS", "EncoderBlock", "PatchEmbedding"]
