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
from keras_vac.models.pretrained import timm_config, transformers_config
from keras_vac.models.pretrained.source import Source
from keras_vac.models.pretrained.spec import CheckpointSpec
from keras_vac.models.pretrained.weights import copy_weights


def load_pretrained(
    name: str | os.PathLike[str],
    num_classes: int | None = None,
    patch_norm: str | None = None,
    image_size: ImageSize | None = None,
    images: ArrayLike | None = None,
) -> keras.Model:
    """Load a timm or Transformers checkpoint as one of our models: pixels in 0-255 in, float32
    logits out.

    Args:
        name: A model on the Hugging Face hub, perhaps as `name@revision`, or a folder with
            `config.json` and `model.safetensors`.
        num_classes: If it differs from the checkpoint's, the head is replaced by an untrained one.
        patch_norm: "pre" or "dual" inserts those norms in a ViT, as `insert_patch_norm` does. They
            do not help until the model is fine-tuned.
        image_size: A side or (height, width), if not the checkpoint's. A ViT's position embedding
            is resized.
        images: Some training images in 0-255, at the model's size, to fit the inserted norms on.
    """
    if num_classes is not None:
        check_whole("num_classes", num_classes)
    if patch_norm is not None:
        check_name("patch_norm", patch_norm, PATCH_NORMS)
    if image_size is not None:
        image_size = height_and_width(image_size)

    source = Source(name)
    spec = _read_spec(source)
    if patch_norm is not None and "patch_norm" not in spec.network.arguments:
        raise no_position_embedding(source.name)
    if num_classes is None and not spec.has_head:
        raise InputError(f"{name} has no classification head. Give num_classes to add one.")
    if num_classes is None:
        num_classes = spec.num_classes
    if image_size is None:
        image_size = spec.usual_size or spec.image_size

    # Built first, so that a size that does not fit is refused before a long download.
    with _errors_naming(source):
        model = assemble(spec.name, spec.network, image_size, num_classes, spec.channels)
    inserts_norm = patch_norm not in (None, "none")
    if inserts_norm and images is not None:
        images = image_batch(model, images)

    files = source.weight_files()
    with _errors_naming(source):
        copy_weights(model, spec, files, keep_head=num_classes == spec.num_classes)
    if inserts_norm:
        return insert_patch_norm(model, str(patch_norm), images)
    return model


def pretrained_network(name: str) -> Network:
    """From the checkpoint's configuration, without its weights."""
    return _read_spec(Source(name)).network


def _read_spec(source: Source) -> CheckpointSpec:
    config = source.read_json("config.json") or {}
    if "architecture" in config:
        with _errors_naming(source), _refusing_malformed_config():
            return timm_config.read(config)
    if "model_type" in config:
        preprocessor = source.read_json("preprocessor_config.json")
        with _errors_naming(source), _refusing_malformed_config():
            return transformers_config.read(config, preprocessor)
    raise InputError(
        f"{source.name} has no config.json from timm or Transformers, so its network is unknown."
    )


@contextmanager
def _refusing_malformed_config() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"its configuration does not give {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"its configuration is malformed ({first_line(error)})") from None


@contextmanager
def _errors_naming(source: Source) -> Iterator[None]:
    """Put the checkpoint's name in front of an InputError."""
    try:
        yield
    except InputError as error:
        reason = str(error).rstrip(".")
        raise InputError(f"Cannot load {source.name}: {reason}.") from None
