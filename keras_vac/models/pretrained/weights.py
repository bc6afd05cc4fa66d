"""Copying a checkpoint's tensors into a model: all of them, or an error."""

import math
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import cv2
import keras
import numpy as np
from safetensors import SafetensorError, safe_open

from keras_vac._utils.errors import InputError, first_line
from keras_vac.layers import PatchEmbedding
from keras_vac.models.pretrained.spec import CheckpointSpec

# PyTorch saves these beside the weights. They count steps, follow from the architecture, or serve
# pretraining.
_NOT_WEIGHTS = (".num_batches_tracked", ".relative_position_index", ".attn_mask", ".mask_token")
# What a bare Transformers backbone has in place of a head. Its classifiers do not use it either.
_POOLER = {"pooler.dense.weight", "pooler.dense.bias"}
_HYBRID_RESNET_STRIDE = 32
_NAMES_SHOWN = 3

# Rows and columns of patches.
Grid = tuple[int, int]


class _Target(NamedTuple):
    """One of our weights, and the checkpoint's tensors that fill it."""

    layer: keras.Layer
    weight: keras.Variable
    tensor_names: list[str]


def copy_weights(
    model: keras.Model, spec: CheckpointSpec, files: Sequence[Path], keep_head: bool
) -> None:
    targets = _targets(model, spec)
    try:
        with ExitStack() as stack:
            file_of = {}
            for path in files:
                file = stack.enter_context(safe_open(path, "numpy"))
                file_of.update(dict.fromkeys(file.keys(), file))
            _check_names(targets, file_of, spec)
            for target in targets:
                if target.layer.name == "head" and not keep_head:
                    continue
                tensors = [file_of[name].get_tensor(name) for name in target.tensor_names]
                _check_tensors(tensors, target, spec)
                target.weight.assign(_to_keras_layout(tensors, target, spec))
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"its safetensors file is damaged ({first_line(error)}); fetch it again"
        ) from None


def _targets(model: keras.Model, spec: CheckpointSpec) -> list[_Target]:
    targets = []
    for layer in model.layers:
        if layer.name == "head" and not spec.has_head:
            continue
        for weight in layer.weights:
            start = weight.path.index(f"{layer.name}/")
            tensor_names = spec.tensor_names(weight.path[start:])
            targets.append(_Target(layer, weight, tensor_names))
    return targets


def _check_names(
    targets: Sequence[_Target], present: Collection[str], spec: CheckpointSpec
) -> None:
    needed = []
    for target in targets:
        needed.extend(target.tensor_names)
    missing = [name for name in needed if name not in present]
    unused = set(present) - set(needed)
    if not spec.has_head:
        unused -= _POOLER
    left_over = sorted(name for name in unused if not name.endswith(_NOT_WEIGHTS))

    faults = []
    if missing:
        faults.append(f"{len(missing)} missing ({_first_few(missing)})")
    if left_over:
        faults.append(f"{len(left_over)} left over ({_first_few(left_over)})")
    if faults:
        raise InputError(
            f"its tensors do not match the {spec.name} of its config.json: {' and '.join(faults)}"
        )


def _first_few(names: list[str]) -> str:
    shown = names[:_NAMES_SHOWN]
    if len(names) > _NAMES_SHOWN:
        shown.append("…")
    return ", ".join(shown)


def _check_tensors(tensors: list[np.ndarray], target: _Target, spec: CheckpointSpec) -> None:
    name = target.tensor_names[0]
    first_axis, *other_axes = _pytorch_shape(target, spec)
    expected = (first_axis // len(tensors), *other_axes)
    for tensor in tensors:
        if tensor.shape != expected:
            raise InputError(
                f"{name} has the shape {tensor.shape}, where its config.json implies {expected}"
            )
        if tensor.dtype.kind in "iub":
            raise InputError(f"{name} holds {tensor.dtype}; quantised weights are not supported")


def _pytorch_shape(target: _Target, spec: CheckpointSpec) -> tuple[int, ...]:
    shape = tuple(target.weight.shape)
    if target.weight.name == "position":
        rows, columns = _trained_grid(target.layer, spec)
        _, width = shape
        return 1, 1 + rows * columns, width
    if target.weight.name == "token":
        return 1, *shape
    if target.weight.name == "kernel":
        return _pytorch_kernel_shape(target.layer, shape)
    return shape


def _pytorch_kernel_shape(layer: keras.Layer, shape: tuple[int, ...]) -> tuple[int, ...]:
    *window, inputs, outputs = shape
    if isinstance(layer, PatchEmbedding):  # Its projection is a convolution there.
        channels = inputs // layer.patch_size**2
        return outputs, channels, layer.patch_size, layer.patch_size
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        return inputs, 1, *window
    return outputs, inputs, *window


def _to_keras_layout(
    tensors: list[np.ndarray], target: _Target, spec: CheckpointSpec
) -> np.ndarray:
    value = np.concatenate(tensors).astype("float32")
    if target.weight.name == "position":
        return _resize_positions(value[0], target.layer, spec)
    if target.weight.name == "kernel" and value.ndim == 4:
        value = value.transpose(2, 3, 1, 0)
    elif target.weight.name == "kernel":
        value = value.T
    return value.reshape(target.weight.shape)


def _trained_grid(embedding: PatchEmbedding, spec: CheckpointSpec) -> Grid:
    stride = embedding.patch_size
    if spec.network.builder == "hybrid_vit":
        stride = _HYBRID_RESNET_STRIDE
    height, width = spec.image_size
    return math.ceil(height / stride), math.ceil(width / stride)


def _resize_positions(
    positions: np.ndarray, embedding: PatchEmbedding, spec: CheckpointSpec
) -> np.ndarray:
    """Resample the patches' positions as a picture. The first row, the class token's, stays."""
    trained_grid = _trained_grid(embedding, spec)
    if trained_grid == embedding.grid:
        return positions
    width = positions.shape[1]
    picture = positions[1:].reshape(*trained_grid, width)
    if spec.network.builder == "dinov2":  # As it was published.
        resized = _plain_bicubic(picture, embedding.grid)
    else:
        resized = _antialiased_bicubic(picture, embedding.grid)
    return np.concatenate([positions[:1], resized.reshape(-1, width)])


def _plain_bicubic(picture: np.ndarray, grid: Grid) -> np.ndarray:
    """PyTorch's, whose kernel OpenCV shares."""
    rows, columns = grid
    planes = picture.transpose(2, 0, 1)
    resized = [
        cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_CUBIC) for plane in planes
    ]
    return np.stack(resized, axis=-1)


def _antialiased_bicubic(picture: np.ndarray, grid: Grid) -> np.ndarray:
    resized = keras.ops.image.resize(picture, grid, interpolation="bicubic", antialias=True)
    return keras.ops.convert_to_numpy(resized)
