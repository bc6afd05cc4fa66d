"""What a checkpoint's configuration says in our terms, and copying its tensors into a model: all, or an error."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import cv2
import keras
import numpy as np
from safetensors import SafetensorError, safe_open

from keras_vac._utils.errors import InputError, first_line
from keras_vac.layers import PatchEmbedding
from keras_vac.models.catalog import Network

_LEAVES = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


@dataclass(frozen=True)
class Blueprint:
    """The network that a checkpoint belongs to, and where in the checkpoint each of its weights is.

    Attributes:
        network: With the checkpoint's own normalisation and sizes.
        num_classes: Of its head; 0 if it has none.
        modules: From a regular expression for one of our layers ("block3/qkv") or weights ("embedding/position") to
            the checkpoint's name for it. In a name, {0} is what the first group matched, {0-1} that number less one,
            and a name with {qkv} stands for three tensors that we hold as one.
    """

    name: str
    network: Network
    image_size: tuple[int, int]
    channels: int
    num_classes: int
    modules: Mapping[str, str]
    usual_size: tuple[int, int] | None = (
        None  # If it is not the size that the position embedding was made for.
    )

    def tensor_names(self, weight_path: str) -> list[str]:
        layer, _, leaf = weight_path.rpartition("/")
        ours, suffix = (layer, f".{_LEAVES[leaf]}") if leaf in _LEAVES else (weight_path, "")
        for pattern, template in self.modules.items():
            if match := re.fullmatch(pattern, ours):
                name = _fill(template, match.groups()) + suffix
                return (
                    [name.replace("{qkv}", part) for part in ("query", "key", "value")]
                    if "{qkv}" in name
                    else [name]
                )
        raise LookupError(f"No rule names the weight {weight_path} of {self.name}.")


def _fill(template: str, groups: tuple[str, ...]) -> str:
    def value(slot: re.Match[str]) -> str:
        group = groups[int(slot[1])]
        return str(int(group) + int(slot[2])) if slot[2] else group

    return re.sub(r"\{(\d)(-\d)?\}", value, template)


# PyTorch saves these beside the weights; they count steps, follow from the architecture, or serve pretraining.
_NOT_WEIGHTS = (".num_batches_tracked", ".relative_position_index", ".attn_mask", ".mask_token")
# What a bare Transformers backbone has in place of a head. Its classifiers do not use it either.
_POOLER = ("pooler.dense.weight", "pooler.dense.bias")


def copy_weights(
    model: keras.Model, blueprint: Blueprint, files: Sequence[Path], keep_head: bool
) -> None:
    plan = [
        (layer, weight, blueprint.tensor_names(weight.path[weight.path.index(f"{layer.name}/") :]))
        for layer in model.layers
        for weight in layer.weights
        if blueprint.num_classes or layer.name != "head"
    ]
    try:
        with ExitStack() as stack:
            opened = [stack.enter_context(safe_open(file, "numpy")) for file in files]
            homes = {name: file for file in opened for name in file.keys()}  # noqa: SIM118 (it is not a dict)
            _check_names([name for _, _, names in plan for name in names], homes, blueprint)
            for layer, weight, names in plan:
                if keep_head or layer.name != "head":
                    tensors = [homes[name].get_tensor(name) for name in names]
                    weight.assign(_convert(tensors, names[0], layer, weight, blueprint))
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"its safetensors file is damaged ({first_line(error)}); fetch it again"
        ) from None


def _check_names(needed: Sequence[str], present: Collection[str], blueprint: Blueprint) -> None:
    unused = set(present) - set(needed) - set(() if blueprint.num_classes else _POOLER)
    faults = {
        "missing": [name for name in needed if name not in present],
        "left over": sorted(name for name in unused if not name.endswith(_NOT_WEIGHTS)),
    }
    found = [
        f"{len(names)} {fault} ({', '.join(names[:3])}{', …' if names[3:] else ''})"
        for fault, names in faults.items()
        if names
    ]
    if found:
        raise InputError(
            f"its tensors do not match the {blueprint.name} of its config.json: {' and '.join(found)}"
        )


def _convert(
    tensors: list[np.ndarray],
    name: str,
    layer: keras.Layer,
    weight: keras.Variable,
    blueprint: Blueprint,
) -> np.ndarray:
    expected = _pytorch_shape(layer, weight, blueprint)
    expected = (expected[0] // len(tensors), *expected[1:])
    for tensor in tensors:
        if tensor.shape != expected:
            raise InputError(
                f"{name} has the shape {tensor.shape}, where its config.json implies {expected}"
            )
        if tensor.dtype.kind in "iub":
            raise InputError(f"{name} holds {tensor.dtype}; quantised weights are not supported")
    value = np.concatenate(tensors).astype("float32")
    if weight.name == "position":
        return _resize_positions(
            value[0], _trained_grid(layer, blueprint), layer.grid, blueprint.network.builder
        )
    if weight.name == "kernel" and value.ndim == 4:
        value = value.transpose(2, 3, 1, 0)
    elif weight.name == "kernel":
        value = value.T
    return value.reshape(weight.shape)


def _pytorch_shape(
    layer: keras.Layer, weight: keras.Variable, blueprint: Blueprint
) -> tuple[int, ...]:
    shape = tuple(weight.shape)
    if weight.name == "position":
        rows, columns = _trained_grid(layer, blueprint)
        return 1, 1 + rows * columns, shape[1]
    if weight.name == "token":
        return 1, *shape
    if weight.name != "kernel":
        return shape
    if isinstance(layer, PatchEmbedding):
        return shape[1], shape[0] // layer.patch_size**2, layer.patch_size, layer.patch_size
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        return shape[2], 1, *shape[:2]
    return shape[-1], shape[-2], *shape[:-2]


def _trained_grid(embedding: PatchEmbedding, blueprint: Blueprint) -> tuple[int, int]:
    stride = 32 if blueprint.network.builder == "hybrid_vit" else embedding.patch_size
    height, width = blueprint.image_size
    return -(-height // stride), -(-width // stride)


def _resize_positions(
    positions: np.ndarray, old: tuple[int, int], new: tuple[int, int], builder: str
) -> np.ndarray:
    """Resample the patches' positions as a picture. The first row is the class token's, and stays."""
    if old == new:
        return positions
    if (
        builder == "dinov2"
    ):  # It was published with PyTorch's plain bicubic, whose kernel OpenCV shares.
        planes = [
            cv2.resize(plane.reshape(old), new[::-1], interpolation=cv2.INTER_CUBIC)
            for plane in positions[1:].T
        ]
        return np.concatenate([positions[:1], np.reshape(planes, (len(planes), -1)).T])
    grid = keras.ops.image.resize(
        positions[1:].reshape(*old, -1), new, interpolation="bicubic", antialias=True
    )
    return np.concatenate(
        [positions[:1], keras.ops.convert_to_numpy(grid).reshape(-1, positions.shape[1])]
    )
