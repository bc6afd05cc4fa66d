"""`load_pretrained`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import keras
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_name, check_whole, first_line
from keras_vac.layers.patch_embedding import PATCH_NORMS
from keras_vac.models.catalog import (
    ImageSize,
    Network,
    assemble,
    height_and_width,
    no_position_embedding,
)
from keras_vac.models.inspection import image_batch
from keras_vac.models.patch_norm import insert_patch_norm
from keras_vac.models.pretrained import timm_layout, transformers_layout
from keras_vac.models.pretrained.source import Source
from keras_vac.models.pretrained.weights import Blueprint, copy_weights


def load_pretrained(
    name: str | os.PathLike[str],
    num_classes: int | None = None,
    patch_norm: str | None = None,
    image_size: ImageSize | None = None,
    images: ArrayLike | None = None,
) -> keras.Model:
    """Load a timm or Transformers checkpoint as one of our models: pixels in 0-255 in, float32 logits out.

    Args:
        name: A model on the Hugging Face hub, perhaps as `name@revision`, or a folder with `config.json` and
            `model.safetensors`.
        num_classes: If it differs from the checkpoint's, the head is replaced by an untrained one.
        patch_norm: "pre" or "dual" inserts those norms in a ViT, as `insert_patch_norm` does. They do not help until
            the model is fine-tuned.
        image_size: A side or (height, width), if not the checkpoint's. A ViT's position embedding is resized.
        images: Some training images in 0-255, at the model's size, to fit the inserted norms on.
    """
    if num_classes is not None:
        check_whole("num_classes", num_classes)
    if patch_norm is not None:
        check_name("patch_norm", patch_norm, PATCH_NORMS)
    size = None if image_size is None else height_and_width(image_size)
    source = Source(name)
    blueprint = _read_blueprint(source)
    if patch_norm is not None and "patch_norm" not in blueprint.network.shape:
        raise no_position_embedding(source.name)
    if not (num_classes or blueprint.num_classes):
        raise InputError(f"{name} has no classification head. Give num_classes to add one.")

    # Built before the weights are fetched, so that a size that does not fit is refused before a long download.
    num_classes = num_classes or blueprint.num_classes
    with _blaming(source):
        model = assemble(
            blueprint.name,
            blueprint.network,
            size or blueprint.usual_size or blueprint.image_size,
            num_classes,
            blueprint.channels,
        )
    inserts_norm = patch_norm not in (None, "none")
    if inserts_norm and images is not None:
        images = image_batch(model, images)
    files = source.weight_files()
    with _blaming(source):
        copy_weights(model, blueprint, files, keep_head=num_classes == blueprint.num_classes)
    return insert_patch_norm(model, str(patch_norm), images) if inserts_norm else model


def pretrained_network(name: str) -> Network:
    """From the checkpoint's configuration, without its weights."""
    return _read_blueprint(Source(name)).network


def _read_blueprint(source: Source) -> Blueprint:
    config = source.settings("config.json")
    if config is None or not config.keys() & {"architecture", "model_type"}:
        raise InputError(
            f"{source.name} has no config.json from timm or Transformers, so its network is unknown."
        )
    preprocessor = None if "architecture" in config else source.settings("preprocessor_config.json")
    with _blaming(source):
        try:
            if "architecture" in config:
                return timm_layout.read(config)
            return transformers_layout.read(config, preprocessor)
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"its configuration does not give {error}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"its configuration is malformed ({first_line(error)})") from None


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    """Put the checkpoint's name in front of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot load {source.name}: {str(error).rstrip('.')}.") from None
