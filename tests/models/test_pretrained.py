"""Tiny checkpoints in PyTorch's conventions.

Forward passes in NumPy read them by PyTorch's names, and say what a loaded model must return.
"""

import json
import math
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import erf, expit, softmax

import keras_vac as vac
from keras_vac import InputError
from keras_vac.models import load_pretrained

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 16, 16, 3)).astype("float32")
PIXELS = (IMAGES / 255 - MEAN) / STD
LABELS = {"id2label": dict.fromkeys("01234", "")}


class Reference(NamedTuple):
    config: dict
    tensors: dict
    outputs: np.ndarray


def relu(x):
    return x.clip(0)


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def silu(x):
    return x * expit(x)


def hard_sigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def hard_silu(x):
    return x * hard_sigmoid(x)


def standardised(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def windows(x, size, stride, padding, fill=0):
    """(batch, rows, columns, channels, size, size). `padding` is a number, or "same"."""
    if padding == "same":
        last_step = x.shape[1] % stride or stride
        total = max(size - last_step, 0)
        sides = (total // 2, total - total // 2)
    else:
        sides = (padding, padding)
    x = np.pad(x, ((0, 0), sides, sides, (0, 0)), constant_values=fill)
    return sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def convolve(x, weight, stride, padding):
    return np.tensordot(
        windows(x, weight.shape[-1], stride, padding), weight, ([3, 4, 5], [1, 2, 3])
    )


def max_pool(x, padding):
    return windows(x, 3, 2, padding, fill=-np.inf).max((4, 5))


class Checkpoint(dict):
    """Tensors that come into being, at random, as a forward pass asks for them."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def tensor(self, name, *shape):
        self[name] = self.random.normal(0, 0.3, shape).astype("float32")
        return self[name]

    def bias(self, name, x):
        return x + self.tensor(f"{name}.bias", x.shape[-1])

    def linear(self, name, x, units, bias=True):
        x = x @ self.tensor(f"{name}.weight", units, x.shape[-1]).T
        if bias:
            x = self.bias(name, x)
        return x

    def conv(self, name, x, filters, size=1, stride=1, padding=0):
        weight = self.tensor(f"{name}.weight", filters, x.shape[-1], size, size)
        return convolve(x, weight, stride, padding)

    def depthwise(self, name, x, size, stride, padding):
        weight = self.tensor(f"{name}.weight", x.shape[-1], 1, size, size)
        return (windows(x, size, stride, padding) * weight[:, 0]).sum((4, 5))

    def pointwise(self, name, x, filters):
        """A 1×1 convolution with a bias."""
        return self.bias(name, self.conv(name, x, filters))

    def affine(self, name, x):
        return self.bias(name, x * self.tensor(f"{name}.weight", x.shape[-1]))

    def layer_norm(self, name, x):
        return self.affine(name, standardised(x, -1, 1e-6))

    def batch_norm(self, name, x):
        channels = x.shape[-1]
        variance = self.random.uniform(0.02, 0.5, channels).astype("float32")
        mean = self.tensor(f"{name}.running_mean", channels)
        self[f"{name}.running_var"] = variance
        self[f"{name}.num_batches_tracked"] = np.array(7)
        return self.affine(name, (x - mean) / np.sqrt(variance + 1e-5))

    def patches(self, name, width, size):
        x = self.conv(name, PIXELS, width, size, stride=size)
        x = self.bias(name, x)
        return x.reshape(len(x), -1, width)

    def token_and_positions(self, token_name, positions_name, x):
        count, _, width = x.shape
        token = self.tensor(token_name, 1, 1, width)
        x = np.concatenate([token.repeat(count, 0), x], 1)
        return x + self.tensor(positions_name, 1, *x.shape[1:])

    def query_key_value(self, name, x):
        parts = ("query", "key", "value")
        return [self.linear(f"{name}.{part}", x, x.shape[-1]) for part in parts]

    def timm_block(self, name, x, bias=0):
        width = x.shape[-1]
        y = self.layer_norm(f"{name}.norm1", x)
        y = self.linear(f"{name}.attn.qkv", y, 3 * width)
        y = attention(*np.split(y, 3, -1), heads=2, bias=bias)
        x = x + self.linear(f"{name}.attn.proj", y, width)
        y = self.layer_norm(f"{name}.norm2", x)
        y = gelu(self.linear(f"{name}.mlp.fc1", y, 4 * width))
        return x + self.linear(f"{name}.mlp.fc2", y, width)

    def transformers_block(self, name, x, attention_name="attention", bias=0):
        width = x.shape[-1]
        y = self.layer_norm(f"{name}.layernorm_before", x)
        parts = self.query_key_value(f"{name}.attention.{attention_name}", y)
        y = attention(*parts, heads=2, bias=bias)
        x = x + self.linear(f"{name}.attention.output.dense", y, width)
        y = self.layer_norm(f"{name}.layernorm_after", x)
        y = gelu(self.linear(f"{name}.intermediate.dense", y, 4 * width))
        return x + self.linear(f"{name}.output.dense", y, width)

    def dinov2_block(self, name, x):
        width = x.shape[-1]
        y = self.layer_norm(f"{name}.norm1", x)
        y = attention(*self.query_key_value(f"{name}.attention.attention", y), heads=1)
        y = self.linear(f"{name}.attention.output.dense", y, width)
        x = x + y * self.tensor(f"{name}.layer_scale1.lambda1", width)
        y = self.layer_norm(f"{name}.norm2", x)
        y = gelu(self.linear(f"{name}.mlp.fc1", y, 4 * width))
        y = self.linear(f"{name}.mlp.fc2", y, width)
        return x + y * self.tensor(f"{name}.layer_scale2.lambda1", width)


def attention(query, key, value, heads, bias=0):
    count, tokens, width = query.shape
    by_head = (count, tokens, heads, -1)
    scores = np.einsum("nqhd,nkhd->nhqk", query.reshape(by_head), key.reshape(by_head))
    weights = softmax(scores / np.sqrt(width / heads) + bias, -1)
    attended = np.einsum("nhqk,nkhd->nqhd", weights, value.reshape(by_head))
    return attended.reshape(query.shape)


def timm_config(architecture, **model_args):
    return {
        "architecture": architecture,
        "num_classes": 5,
        "model_args": model_args,
        "pretrained_cfg": {"input_size": [3, 16, 16], "mean": MEAN, "std": STD},
    }


def timm_vit():
    tensors = Checkpoint()
    x = tensors.patches("patch_embed.proj", 8, 4)
    x = tensors.token_and_positions("cls_token", "pos_embed", x)
    for index in range(2):
        x = tensors.timm_block(f"blocks.{index}", x)
    x = tensors.layer_norm("norm", x)
    config = timm_config("vit_tiny_patch4_16", embed_dim=8, depth=2, num_heads=2)
    return Reference(config, tensors, tensors.linear("head", x[:, 0], 5))


def transformers_vit():
    tensors = Checkpoint()
    x = tensors.patches("vit.embeddings.patch_embeddings.projection", 8, 4)
    x = tensors.token_and_positions(
        "vit.embeddings.cls_token", "vit.embeddings.position_embeddings", x
    )
    for index in range(2):
        x = tensors.transformers_block(f"vit.encoder.layer.{index}", x)
    x = tensors.layer_norm("vit.layernorm", x)
    config = {
        "model_type": "vit",
        "hidden_size": 8,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 32,
        "patch_size": 4,
        "image_size": 16,
        "layer_norm_eps": 1e-6,
        **LABELS,
    }
    return Reference(config, tensors, tensors.linear("classifier", x[:, 0], 5))


def dinov2():
    """A bare backbone. Its outputs are the class token and the mean patch."""
    tensors = Checkpoint()
    x = tensors.patches("embeddings.patch_embeddings.projection", 8, 4)
    x = tensors.token_and_positions("embeddings.cls_token", "embeddings.position_embeddings", x)
    tensors.tensor("embeddings.mask_token", 1, 8)
    for index in range(3):
        x = tensors.dinov2_block(f"encoder.layer.{index}", x)
    x = tensors.layer_norm("layernorm", x)
    config = {
        "model_type": "dinov2",
        "architectures": ["Dinov2Model"],
        "hidden_size": 8,
        "num_hidden_layers": 3,
        "num_attention_heads": 1,
        "patch_size": 4,
        "image_size": 16,
    }
    return Reference(config, tensors, np.hstack([x[:, 0], x[:, 1:].mean(1)]))


# Each stage is a single window. Shifted windows are tested with the layer.
SWIN_SIZES = {"embed_dim": 8, "depths": [1, 1], "num_heads": [2, 2], "window_size": 4}


def relative_position_bias(tensors, name, side):
    rows, columns = np.divmod(np.arange(side**2), side)
    index = (rows[:, None] - rows + 3) * 7 + columns[:, None] - columns + 3
    tensors[f"{name}.relative_position_index"] = index
    table = tensors.tensor(f"{name}.relative_position_bias_table", 49, 2)
    return table[index].transpose(2, 0, 1)


def patch_merging(tensors, name, x):
    grid = x.reshape(2, 4, 4, 8)
    corners = [grid[:, ::2, ::2], grid[:, 1::2, ::2], grid[:, ::2, 1::2], grid[:, 1::2, 1::2]]
    x = np.concatenate(corners, -1).reshape(2, 4, 32)
    x = tensors.layer_norm(f"{name}.norm", x)
    return tensors.linear(f"{name}.reduction", x, 16, bias=False)


def timm_swin():
    tensors = Checkpoint()
    x = tensors.patches("patch_embed.proj", 8, 4)
    x = tensors.layer_norm("patch_embed.norm", x)
    for stage, side in enumerate((4, 2)):
        if stage == 1:
            x = patch_merging(tensors, "layers.1.downsample", x)
        block = f"layers.{stage}.blocks.0"
        bias = relative_position_bias(tensors, f"{block}.attn", side)
        x = tensors.timm_block(block, x, bias)
    x = tensors.layer_norm("norm", x).mean(1)
    config = timm_config("swin_tiny_patch4_window7_224", **SWIN_SIZES)
    return Reference(config, tensors, tensors.linear("head.fc", x, 5))


def transformers_swin():
    tensors = Checkpoint()
    x = tensors.patches("swin.embeddings.patch_embeddings.projection", 8, 4)
    x = tensors.layer_norm("swin.embeddings.norm", x)
    for stage, side in enumerate((4, 2)):
        if stage == 1:
            x = patch_merging(tensors, "swin.encoder.layers.0.downsample", x)
        block = f"swin.encoder.layers.{stage}.blocks.0"
        bias = relative_position_bias(tensors, f"{block}.attention.self", side)
        x = tensors.transformers_block(block, x, "self", bias)
    x = tensors.layer_norm("swin.layernorm", x).mean(1)
    config = {"model_type": "swin", "patch_size": 4, "image_size": 16, **SWIN_SIZES, **LABELS}
    return Reference(config, tensors, tensors.linear("classifier", x, 5))


def resnet_features(tensors, names):
    """`names(stage, part)` gives the names of a convolution and of its norm.

    A part is "stem", "shortcut", or the index of a convolution in a stage's one bottleneck.
    """

    def conv_norm(stage, part, x, filters, size, stride):
        conv, norm = names(stage, part)
        x = tensors.conv(conv, x, filters, size, stride, padding=size // 2)
        return tensors.batch_norm(norm, x)

    x = relu(conv_norm(0, "stem", PIXELS, 64, 7, 2))
    x = max_pool(x, padding=1)
    for stage, width in enumerate((3, 5)):
        stride = stage + 1
        shortcut = conv_norm(stage, "shortcut", x, 4 * width, 1, stride)
        x = relu(conv_norm(stage, 0, x, width, 1, 1))
        x = relu(conv_norm(stage, 1, x, width, 3, stride))
        x = relu(conv_norm(stage, 2, x, 4 * width, 1, 1) + shortcut)
    return x.mean((1, 2))


def timm_resnet():
    def names(stage, part):
        block = f"layer{stage + 1}.0"
        if part == "stem":
            return "conv1", "bn1"
        if part == "shortcut":
            return f"{block}.downsample.0", f"{block}.downsample.1"
        return f"{block}.conv{part + 1}", f"{block}.bn{part + 1}"

    tensors = Checkpoint()
    features = resnet_features(tensors, names)
    config = timm_config("resnet50", layers=[1, 1], channels=[3, 5])
    return Reference(config, tensors, tensors.linear("fc", features, 5))


def transformers_resnet():
    def names(stage, part):
        block = f"resnet.encoder.stages.{stage}.layers.0"
        special = {"stem": "resnet.embedder.embedder", "shortcut": f"{block}.shortcut"}
        unit = special.get(part, f"{block}.layer.{part}")
        return f"{unit}.convolution", f"{unit}.normalization"

    tensors = Checkpoint()
    features = resnet_features(tensors, names)
    config = {
        "model_type": "resnet",
        "layer_type": "bottleneck",
        "depths": [1, 1],
        "hidden_sizes": [12, 20],
        "embedding_size": 64,
        **LABELS,
    }
    return Reference(config, tensors, tensors.linear("classifier.1", features, 5))


class DeepCheckpoint(Checkpoint):
    """For networks of many layers: its weights keep the signal's size."""

    def __init__(self, batch_norm_epsilon=1e-5):
        super().__init__()
        self.batch_norm_epsilon = batch_norm_epsilon

    def tensor(self, name, *shape):
        divisor = 3
        if len(shape) > 1:
            divisor = np.prod(shape[1:]) ** 0.5
        self[name] = self.random.standard_normal(shape, "float32") / np.float32(divisor)
        return self[name]

    def affine(self, name, x):
        gain = self.random.uniform(0.5, 1.5, x.shape[-1]).astype("float32")
        self[f"{name}.weight"] = gain
        return self.bias(name, x * gain)

    def batch_norm(self, name, x):
        # These very images' statistics, as after training. Others would let the signal fade.
        mean = np.float32(x.mean((0, 1, 2)))
        variance = np.float32(x.var((0, 1, 2)) + 0.1)
        self[f"{name}.running_mean"] = mean
        self[f"{name}.running_var"] = variance
        return self.affine(name, (x - mean) / np.sqrt(variance + self.batch_norm_epsilon))

    def conv_norm(self, conv, norm, x, filters, size=1, stride=1, padding=0):
        return self.batch_norm(norm, self.conv(conv, x, filters, size, stride, padding))

    def squeeze_and_excite(self, name, x, filters, activation, gate):
        means = x.mean((1, 2), keepdims=True)
        squeezed = activation(self.pointwise(f"{name}.conv_reduce", means, filters))
        return x * gate(self.pointwise(f"{name}.conv_expand", squeezed, x.shape[-1]))


def with_shortcut(x, residual):
    if x.shape == residual.shape:
        return x + residual
    return residual


def hybrid_vit(pixels):
    tensors = DeepCheckpoint()

    def conv_norm(name, suffix, x, filters, size, stride=1):
        name = f"patch_embed.backbone.{name}"
        weight = tensors.tensor(f"{name}.conv{suffix}.weight", filters, x.shape[-1], size, size)
        x = convolve(x, standardised(weight, (1, 2, 3), 0), stride, "same")
        groups = x.reshape(len(x), -1, 32, filters // 32)
        x = standardised(groups, (1, 3), 1e-5).reshape(x.shape)
        return tensors.affine(f"{name}.norm{suffix}", x)

    x = relu(conv_norm("stem", "", pixels, 64, 7, 2))
    x = max_pool(x, "same")
    for stage, depth in enumerate((3, 4, 6, 3)):
        width = 64 * 2**stage
        for block in range(depth):
            name = f"stages.{stage}.blocks.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            y = relu(conv_norm(name, 1, x, width, 1))
            y = relu(conv_norm(name, 2, y, width, 3, stride))
            y = conv_norm(name, 3, y, 4 * width, 1)
            if block == 0:
                x = conv_norm(f"{name}.downsample", "", x, 4 * width, 1, stride)
            x = relu(x + y)
    x = tensors.pointwise("patch_embed.proj", x, 8).reshape(2, 4, 8)
    x = tensors.token_and_positions("cls_token", "pos_embed", x)
    x = tensors.timm_block("blocks.0", x)
    x = tensors.layer_norm("norm", x)
    config = timm_config("vit_large_r50_s32_224", embed_dim=8, depth=1, num_heads=2)
    return Reference(config, tensors, tensors.linear("head", x[:, 0], 5))


# Blocks, the first block's stride, expansion, channels.
EFFICIENTNET_V2_L = [
    (4, 1, 1, 32),
    (7, 2, 4, 64),
    (7, 2, 4, 96),
    (10, 2, 4, 192),
    (19, 1, 6, 224),
    (25, 2, 6, 384),
    (7, 1, 6, 640),
]


def efficientnet_v2_l(pixels):
    tensors = DeepCheckpoint(batch_norm_epsilon=1e-3)
    conv_norm = partial(tensors.conv_norm, padding="same")

    def plain(name, x, inner, width, stride):
        return silu(conv_norm(f"{name}.conv", f"{name}.bn1", x, width, 3, stride))

    def fused(name, x, inner, width, stride):
        y = silu(conv_norm(f"{name}.conv_exp", f"{name}.bn1", x, inner, 3, stride))
        return conv_norm(f"{name}.conv_pwl", f"{name}.bn2", y, width)

    def inverted(name, x, inner, width, stride):
        y = silu(conv_norm(f"{name}.conv_pw", f"{name}.bn1", x, inner))
        y = tensors.depthwise(f"{name}.conv_dw", y, 3, stride, "same")
        y = silu(tensors.batch_norm(f"{name}.bn2", y))
        y = tensors.squeeze_and_excite(f"{name}.se", y, x.shape[-1] // 4, silu, expit)
        return conv_norm(f"{name}.conv_pwl", f"{name}.bn3", y, width)

    branches = [plain, fused, fused, inverted, inverted, inverted, inverted]
    x = silu(conv_norm("conv_stem", "bn1", pixels, 32, 3, 2))
    for stage, (depth, first_stride, expansion, width) in enumerate(EFFICIENTNET_V2_L):
        for block in range(depth):
            stride = first_stride if block == 0 else 1
            inner = expansion * x.shape[-1]
            residual = branches[stage](f"blocks.{stage}.{block}", x, inner, width, stride)
            x = with_shortcut(x, residual)
    x = silu(conv_norm("conv_head", "bn2", x, 1280)).mean((1, 2))
    config = timm_config("tf_efficientnetv2_l")
    return Reference(config, tensors, tensors.linear("classifier", x, 5))


def phone_block(tensors, name, x, size, stride, inner, width, activation, excite):
    """In the first stage it has no expansion, and so other names."""
    y = x
    depthwise_norm = f"{name}.bn1"
    projection = (f"{name}.conv_pw", f"{name}.bn2")
    if not name.startswith("blocks.0."):
        y = activation(tensors.conv_norm(f"{name}.conv_pw", f"{name}.bn1", x, inner))
        depthwise_norm = f"{name}.bn2"
        projection = (f"{name}.conv_pwl", f"{name}.bn3")
    y = tensors.depthwise(f"{name}.conv_dw", y, size, stride, size // 2)
    y = activation(tensors.batch_norm(depthwise_norm, y))
    if excite is not None:
        y = tensors.squeeze_and_excite(f"{name}.se", y, *excite)
    return with_shortcut(x, tensors.conv_norm(*projection, y, width))


# From the paper's table. For each block of each stage: kernel, stride, expansion, channels.
MOBILENET_V3_SMALL = [
    [(3, 2, 1, 16)],
    [(3, 2, 4.5, 24), (3, 1, 3.67, 24)],
    [(5, 2, 4, 40), (5, 1, 6, 40), (5, 1, 6, 40)],
    [(5, 1, 3, 48), (5, 1, 3, 48)],
    [(5, 2, 6, 96), (5, 1, 6, 96), (5, 1, 6, 96)],
]


def mobilenet_v3_small(pixels):
    tensors = DeepCheckpoint()
    x = hard_silu(tensors.conv_norm("conv_stem", "bn1", pixels, 16, 3, 2, padding=1))
    for stage, blocks in enumerate(MOBILENET_V3_SMALL):
        activation = relu if stage < 2 else hard_silu
        for block, (size, stride, expansion, width) in enumerate(blocks):
            name = f"blocks.{stage}.{block}"
            inner = round(expansion * x.shape[-1])
            excite = None
            if stage != 1:
                excite = (8 * math.ceil(inner / 32), relu, hard_sigmoid)
            x = phone_block(tensors, name, x, size, stride, inner, width, activation, excite)
    x = hard_silu(tensors.conv_norm("blocks.5.0.conv", "blocks.5.0.bn1", x, 576))
    x = x.mean((1, 2), keepdims=True)
    x = hard_silu(tensors.pointwise("conv_head", x, 1024)).mean((1, 2))
    config = timm_config("mobilenetv3_small_100")
    return Reference(config, tensors, tensors.linear("classifier", x, 5))


# From the paper's table. Blocks, kernel, the first block's stride, expansion, channels.
EFFICIENTNET_B0 = [
    (1, 3, 1, 1, 16),
    (2, 3, 2, 6, 24),
    (2, 5, 2, 6, 40),
    (3, 3, 2, 6, 80),
    (3, 5, 1, 6, 112),
    (4, 5, 2, 6, 192),
    (1, 3, 1, 6, 320),
]


def efficientnet_b0(pixels):
    tensors = DeepCheckpoint()
    x = silu(tensors.conv_norm("conv_stem", "bn1", pixels, 32, 3, 2, padding=1))
    for stage, (depth, size, first_stride, expansion, width) in enumerate(EFFICIENTNET_B0):
        for block in range(depth):
            name = f"blocks.{stage}.{block}"
            stride = first_stride if block == 0 else 1
            inner = expansion * x.shape[-1]
            excite = (x.shape[-1] // 4, silu, expit)
            x = phone_block(tensors, name, x, size, stride, inner, width, silu, excite)
    x = silu(tensors.conv_norm("conv_head", "bn2", x, 1280)).mean((1, 2))
    return Reference(timm_config("efficientnet_b0"), tensors, tensors.linear("classifier", x, 5))


def write(folder, config, tensors):
    (folder / "config.json").write_text(json.dumps(config))
    if "model_type" in config:
        preprocessor = {"image_mean": MEAN, "image_std": STD, "size": {"shortest_edge": 16}}
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    save_file(dict(tensors), folder / "model.safetensors")
    return folder


def write_network(folder, network):
    config, tensors, _ = network()
    return write(folder, config, tensors)


def assert_refused(name, message, **arguments):
    with pytest.raises(InputError, match=message) as error:
        load_pretrained(name, **arguments)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "network",
    [timm_vit, timm_swin, timm_resnet, transformers_vit, transformers_swin, transformers_resnet],
)
@pytest.mark.slow
def test_logits_match_a_forward_pass_in_numpy(network, tmp_path):
    config, tensors, logits = network()
    model = load_pretrained(write(tmp_path, config, tensors))
    np.testing.assert_allclose(model(IMAGES), logits, atol=1e-4 * logits.std())
    assert np.abs(logits[0] - logits[1]).max() > 1e-3 * logits.std()


@pytest.mark.parametrize(
    "network",
    [
        hybrid_vit,
        pytest.param(efficientnet_v2_l, marks=pytest.mark.exhaustive),
        mobilenet_v3_small,
        efficientnet_b0,
    ],
)
@pytest.mark.slow
def test_the_deep_networks_give_the_checkpoints_logits(network, tmp_path):
    brightest = np.reshape([255, 90], (2, 1, 1, 1))
    images = np.random.default_rng(0).uniform(0, brightest, (2, 64, 64, 3)).astype("float32")
    config, tensors, logits = network(np.float32((images / 255 - MEAN) / STD))
    config["pretrained_cfg"]["input_size"] = [3, 64, 64]
    model = load_pretrained(write(tmp_path, config, tensors))
    (tmp_path / "model.safetensors").unlink()  # It is large, and pytest keeps its folders.
    between_images = np.abs(logits[0] - logits[1]).max()
    np.testing.assert_allclose(model(images), logits, atol=between_images / 100)


@pytest.mark.slow
def test_dinov2_gives_its_features_and_takes_other_sizes_and_norms(tmp_path):
    config, tensors, features = dinov2()
    model = load_pretrained(write(tmp_path, config, tensors), num_classes=16, image_size=16)
    model.get_layer("head").set_weights([np.eye(16), np.zeros(16)])
    np.testing.assert_allclose(model(IMAGES), features, atol=1e-4)
    with pytest.warns(UserWarning, match="fine-tuned"):
        other = load_pretrained(tmp_path, num_classes=2, image_size=(24, 12), patch_norm="pre")
    assert other.get_layer("embedding").grid == (6, 3)
    assert other.get_layer("block0").layer_scale


def pytorch_bicubic(source, target):
    """The (target, source) matrix of Keys's kernel with a = -0.75, and no antialiasing."""
    matrix = np.zeros((target, source))
    for row in range(target):
        centre = (row + 0.5) * source / target - 0.5
        for tap in range(math.floor(centre) - 1, math.floor(centre) + 3):
            distance = abs(centre - tap)
            if distance <= 1:
                weight = 1.25 * distance**3 - 2.25 * distance**2 + 1
            else:
                weight = -0.75 * (distance**3 - 5 * distance**2 + 8 * distance - 4)
            matrix[row, np.clip(tap, 0, source - 1)] += weight
    return matrix


def test_dinov2s_positions_are_resized_as_pytorch_would(tmp_path):
    config, tensors, _ = dinov2()
    model = load_pretrained(write(tmp_path, config, tensors), num_classes=2, image_size=(24, 12))
    old = tensors["embeddings.position_embeddings"][0]
    new = model.get_layer("embedding").position.numpy()
    grid = old[1:].reshape(4, 4, 8)
    expected = np.einsum("yr,xc,rcd->yxd", pytorch_bicubic(4, 6), pytorch_bicubic(4, 3), grid)
    np.testing.assert_array_equal(new[0], old[0])
    np.testing.assert_allclose(new[1:], expected.reshape(18, 8), atol=1e-5)


@pytest.mark.parametrize(
    "choices, moving",
    [({}, [True, True, True]), ({"tune": 1 / 3, "anchor": 1.0}, [True, False, False])],
)
@pytest.mark.slow
def test_robust_finetune_fits_the_head_and_tunes_the_chosen_blocks(npz, tmp_path, choices, moving):
    first = load_pretrained(write_network(tmp_path, dinov2), num_classes=3, image_size=16)
    run = vac.train(
        npz, tmp_path / "run", recipe="robust", model=tmp_path, image_size=16, epochs=1, **choices
    )
    tuned = vac.load_model(run)

    def has_moved(name):
        before = first.get_layer(name).qkv.kernel
        after = tuned.get_layer(name).qkv.kernel
        return not np.array_equal(before, after)

    assert [has_moved(f"block{index}") for index in range(3)] == moving
    assert all(weight.trainable for weight in tuned.weights)
    assert vac.evaluate({"m": run}, npz, "clean").to_dict()["models"]["m"]["clean"]["error"] == 0


def test_shards_in_bfloat16_are_read(tmp_path):
    config, tensors, logits = timm_vit()
    write(tmp_path, config, tensors)
    (tmp_path / "model.safetensors").unlink()
    names = list(tensors)
    weight_map = {}
    for index in range(2):
        shard = {name: tensors[name].astype(ml_dtypes.bfloat16) for name in names[index::2]}
        save_file(shard, tmp_path / f"part{index}.safetensors")
        weight_map.update(dict.fromkeys(shard, f"part{index}.safetensors"))
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    np.testing.assert_allclose(load_pretrained(tmp_path)(IMAGES), logits, atol=0.02)
    (tmp_path / "part1.safetensors").unlink()
    assert_refused(tmp_path, "lacks part1.safetensors")


def test_the_head_is_replaced_only_for_another_number_of_classes(tmp_path):
    config, tensors, logits = timm_vit()
    model = load_pretrained(write(tmp_path, config, tensors), num_classes=5)
    np.testing.assert_allclose(model(IMAGES), logits, atol=1e-4)
    model = load_pretrained(tmp_path, num_classes=3)
    assert model.output_shape == (None, 3)
    np.testing.assert_array_equal(model.get_layer("final_norm").gamma, tensors["norm.weight"])


def test_a_bare_backbone_needs_num_classes(tmp_path):
    config, tensors, _ = transformers_vit()
    backbone = {
        name.removeprefix("vit."): value
        for name, value in tensors.items()
        if name.startswith("vit.")
    }
    write(
        tmp_path,
        config | {"architectures": ["ViTModel"]},
        backbone | {"pooler.dense.bias": np.zeros(8, "float32")},
    )
    assert_refused(tmp_path, "no classification head. Give num_classes")
    model = load_pretrained(tmp_path, num_classes=3)
    np.testing.assert_array_equal(model.get_layer("final_norm").gamma, backbone["layernorm.weight"])


def test_positions_are_resized_as_pillow_would(tmp_path):
    config, tensors, _ = timm_vit()
    model = load_pretrained(write(tmp_path, config, tensors), image_size=(12, 28))
    old = tensors["pos_embed"][0]
    new = model.get_layer("embedding").position.numpy()
    planes = [
        Image.fromarray(plane.reshape(4, 4)).resize((7, 3), Image.Resampling.BICUBIC)
        for plane in old[1:].T
    ]
    np.testing.assert_array_equal(new[0], old[0])
    np.testing.assert_allclose(new[1:], np.stack(planes, -1).reshape(21, 8), atol=1e-5)


@pytest.mark.slow
def test_patch_norm_is_fitted_on_the_images_given(tmp_path):
    write_network(tmp_path, timm_vit)
    with pytest.warns(UserWarning, match="not help"):
        strong = load_pretrained(tmp_path, patch_norm="pre", images=IMAGES)
        faint = load_pretrained(tmp_path, patch_norm="pre", images=120 + IMAGES / 20)

    def mean_scale(model):
        return model.get_layer("embedding").token_norm.gamma.numpy().mean()

    assert mean_scale(strong) > 2 * abs(mean_scale(faint))
    assert load_pretrained(tmp_path, patch_norm="none").get_layer("embedding").token_norm is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"norm.bias": None}, r"1 missing \(norm.bias\)"),
        ({"dist_token": np.zeros(8, "float32")}, r"1 left over \(dist_token\)"),
        (
            {"head.weight": np.zeros((8, 5), "float32")},
            r"head.weight has the shape \(8, 5\).*\(5, 8\)",
        ),
        ({"pos_embed": np.zeros((1, 10, 8), "float32")}, r"pos_embed has the shape \(1, 10, 8\)"),
        ({"norm.bias": np.zeros(8, "int8")}, "quantised"),
    ],
)
@pytest.mark.slow
def test_weights_are_never_loaded_in_part(changes, message, tmp_path):
    config, tensors, _ = timm_vit()
    tensors = {name: value for name, value in (tensors | changes).items() if value is not None}
    assert_refused(write(tmp_path, config, tensors), message)


@pytest.mark.parametrize(
    ("network", "changes", "message"),
    [
        (timm_vit, {"architecture": "coatnet_0"}, "its architecture is coatnet_0"),
        (timm_vit, {"model_args": {"act_layer": "relu"}}, "model_args set act_layer"),
        (timm_vit, {"global_pool": "avg"}, "global_pool is 'avg'"),
        (timm_vit, {"pretrained_cfg": {}}, "does not give 'input_size'"),
        (timm_vit, {"pretrained_cfg": {"input_size": 16}}, "malformed"),
        (transformers_vit, {"model_type": "bert"}, "its model_type is bert"),
        (transformers_vit, {"hidden_act": "relu"}, "hidden_act is 'relu'"),
    ],
)
def test_a_network_that_we_would_compute_differently_is_refused(
    network, changes, message, tmp_path
):
    config, tensors, _ = network()
    assert_refused(write(tmp_path, config | changes, tensors), message)


def test_options_that_do_not_fit_are_refused(tmp_path):
    assert_refused(write_network(tmp_path, timm_swin), "position embedding", patch_norm="pre")
    assert_refused(write_network(tmp_path, timm_vit), "patch size 4 does not divide", image_size=18)
    assert_refused(tmp_path, "Unknown patch_norm", patch_norm="post")
    assert_refused(tmp_path, "images of shape", patch_norm="pre", images=IMAGES[:, :8])


def test_broken_folders_are_refused(tmp_path):
    assert_refused(tmp_path / "absent", "neither a folder nor a hub name")
    assert_refused(tmp_path, "has no model.safetensors")
    (tmp_path / "pytorch_model.bin").write_bytes(b"never read")
    assert_refused(tmp_path, "pickled ones .* are never loaded")
    assert_refused(tmp_path / "pytorch_model.bin", "pickled ones .* are never loaded")
    weights = write_network(tmp_path, transformers_vit) / "model.safetensors"
    assert_refused(weights, "Name the folder")
    weights.write_bytes(weights.read_bytes()[:-100])
    assert_refused(tmp_path, "damaged")
    (tmp_path / "preprocessor_config.json").unlink()
    assert_refused(tmp_path, "no preprocessor_config.json")
    (tmp_path / "config.json").write_text("{")
    assert_refused(tmp_path, "Cannot read config.json")
    (tmp_path / "config.json").unlink()
    assert_refused(tmp_path, "has no config.json")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub whose files, and whose cache, are `tmp_path`. Set `error` to make it fail."""
    state = SimpleNamespace(error=None, asked=[])

    def metadata(url, timeout):
        if state.error:
            raise state.error

    def download(name, filename, revision, local_files_only):
        state.source = name, revision
        state.asked.append(filename)
        assert local_files_only == bool(state.error)
        if not (tmp_path / filename).exists():
            not_found = LocalEntryNotFoundError if local_files_only else EntryNotFoundError
            raise not_found(filename)
        return str(tmp_path / filename)

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", metadata)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return state


@pytest.mark.parametrize("error", [None, ConnectionError("no route")])
@pytest.mark.slow
def test_a_hub_model_loads_online_and_from_the_cache(error, hub, tmp_path):
    config, tensors, logits = transformers_vit()
    write(tmp_path, config, tensors)
    hub.error = error
    np.testing.assert_allclose(load_pretrained("someone/vit")(IMAGES), logits, atol=1e-4)


@pytest.mark.slow
def test_a_revision_is_asked_for_and_its_commit_recorded(hub, tmp_path, npz, command):
    write_network(tmp_path, transformers_vit)
    flags = (
        f"--data={npz}",
        f"--output={tmp_path / 'run'}",
        "--epochs=1",
        "--limit=6",
        f"--image_size={IMAGES.shape[1]}",
    )
    assert command("train", "--model=someone/vit@refs/pr/1", *flags)[0] == 0
    assert hub.source == ("someone/vit", "refs/pr/1")
    assert json.loads((tmp_path / "run/config.json").read_text())["model_revision"] == tmp_path.name


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_cached_model_loads_whatever_the_hub_answers(status, hub, tmp_path, monkeypatch):
    config, tensors, logits = transformers_vit()
    write(tmp_path, config, tensors)
    hub.error = ConnectionError("refused")
    hub.error.response = SimpleNamespace(status_code=status)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda *_, **__: str(tmp_path / "config.json")
    )
    np.testing.assert_allclose(load_pretrained("someone/vit")(IMAGES), logits, atol=1e-4)


def test_hub_failures_are_told_apart(hub, tmp_path):
    hub.error = ConnectionError("no route")
    assert_refused("someone/vit", "cannot be reached")
    hub.error.response = SimpleNamespace(status_code=401)
    assert_refused("someone/vit", "no such model")
    hub.error = None
    write_network(tmp_path, timm_vit)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    assert_refused("someone/vit", "pickled ones .* are never loaded")
    assert "pytorch_model.bin" not in hub.asked
