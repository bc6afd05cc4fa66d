"""Tiny checkpoints in PyTorch's conventions, and forward passes in NumPy that read them by PyTorch's names."""

import json
from functools import partial
from types import SimpleNamespace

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


class Checkpoint(dict):
    """Tensors that come into being, at random, as a forward pass asks for them."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def tensor(self, name, *shape):
        self[name] = self.random.normal(0, 0.3, shape).astype("float32")
        return self[name]

    def linear(self, name, x, units, bias=True):
        x = x @ self.tensor(f"{name}.weight", units, x.shape[-1]).T
        return x + self.tensor(f"{name}.bias", units) if bias else x

    def conv(self, name, x, filters, size, stride, pad):
        windows = padded_windows(x, size, stride, pad)
        return np.einsum(
            "nyxcij,fcij->nyxf",
            windows,
            self.tensor(f"{name}.weight", filters, x.shape[-1], size, size),
        )

    def affine(self, name, x):
        return x * self.tensor(f"{name}.weight", x.shape[-1]) + self.tensor(
            f"{name}.bias", x.shape[-1]
        )

    def layer_norm(self, name, x):
        return self.affine(
            name, (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        )

    def batch_norm(self, name, x):
        self[f"{name}.num_batches_tracked"] = np.array(7)
        variance = self[f"{name}.running_var"] = self.random.uniform(0.02, 0.5, x.shape[-1]).astype(
            "float32"
        )
        return self.affine(
            name, (x - self.tensor(f"{name}.running_mean", x.shape[-1])) / np.sqrt(variance + 1e-5)
        )

    def patches(self, name, width, size):
        x = self.conv(name, PIXELS, width, size, size, 0) + self.tensor(f"{name}.bias", width)
        return x.reshape(len(x), -1, width)

    def block(self, name, x, layout, attention="attention", bias=0):
        timm = layout == "timm"
        width = x.shape[-1]
        normed = self.layer_norm(name + (".norm1" if timm else ".layernorm_before"), x)
        if timm:
            parts = np.split(self.linear(f"{name}.attn.qkv", normed, 3 * width), 3, -1)
        else:
            parts = [
                self.linear(f"{name}.attention.{attention}.{p}", normed, width)
                for p in ("query", "key", "value")
            ]
        query, key, value = (part.reshape(*x.shape[:2], 2, -1) for part in parts)
        weights = softmax(np.einsum("nqhd,nkhd->nhqk", query, key) / np.sqrt(width / 2) + bias, -1)
        mixed = np.einsum("nhqk,nkhd->nqhd", weights, value).reshape(x.shape)
        x = x + self.linear(
            name + (".attn.proj" if timm else ".attention.output.dense"), mixed, width
        )
        hidden = self.layer_norm(name + (".norm2" if timm else ".layernorm_after"), x)
        hidden = self.linear(
            name + (".mlp.fc1" if timm else ".intermediate.dense"), hidden, 4 * width
        )
        hidden = hidden * (1 + erf(hidden / np.sqrt(2))) / 2
        return x + self.linear(name + (".mlp.fc2" if timm else ".output.dense"), hidden, width)


def padded_windows(x, size, stride, pad, fill=0):
    x = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)), constant_values=fill)
    return sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def timm_config(architecture, **model_args):
    preprocessing = {"input_size": [3, 16, 16], "mean": MEAN, "std": STD}
    return {
        "architecture": architecture,
        "num_classes": 5,
        "model_args": model_args,
        "pretrained_cfg": preprocessing,
    }


def vit(layout):
    tensors, timm = Checkpoint(), layout == "timm"
    x = tensors.patches(
        "patch_embed.proj" if timm else "vit.embeddings.patch_embeddings.projection", 8, 4
    )
    token = tensors.tensor("cls_token" if timm else "vit.embeddings.cls_token", 1, 1, 8)
    x = np.concatenate([token.repeat(2, 0), x], 1)
    x = x + tensors.tensor("pos_embed" if timm else "vit.embeddings.position_embeddings", 1, 17, 8)
    for index in range(2):
        x = tensors.block(f"blocks.{index}" if timm else f"vit.encoder.layer.{index}", x, layout)
    x = tensors.layer_norm("norm" if timm else "vit.layernorm", x)[:, 0]
    config = {
        "model_type": "vit",
        "hidden_size": 8,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        **LABELS,
    }
    config |= {"intermediate_size": 32, "patch_size": 4, "image_size": 16, "layer_norm_eps": 1e-6}
    if timm:
        config = timm_config("vit_tiny_patch4_16", embed_dim=8, depth=2, num_heads=2)
    return config, tensors, tensors.linear("head" if timm else "classifier", x, 5)


def dinov2():
    """Its head reads the class token and the mean patch."""
    tensors = Checkpoint()
    x = tensors.patches("embeddings.patch_embeddings.projection", 8, 4)
    x = np.concatenate([tensors.tensor("embeddings.cls_token", 1, 1, 8).repeat(2, 0), x], 1)
    x = x + tensors.tensor("embeddings.position_embeddings", 1, 17, 8)
    tensors.tensor("embeddings.mask_token", 1, 8)
    for at in (f"encoder.layer.{index}." for index in range(3)):
        normed = tensors.layer_norm(at + "norm1", x)
        query, key, value = (
            tensors.linear(f"{at}attention.attention.{p}", normed, 8)
            for p in ("query", "key", "value")
        )
        mixed = softmax(query @ key.swapaxes(1, 2) / np.sqrt(8), -1) @ value
        x = x + tensors.linear(at + "attention.output.dense", mixed, 8) * tensors.tensor(
            at + "layer_scale1.lambda1", 8
        )
        hidden = tensors.linear(at + "mlp.fc1", tensors.layer_norm(at + "norm2", x), 32)
        hidden = hidden * (1 + erf(hidden / np.sqrt(2))) / 2
        x = x + tensors.linear(at + "mlp.fc2", hidden, 8) * tensors.tensor(
            at + "layer_scale2.lambda1", 8
        )
    x = tensors.layer_norm("layernorm", x)
    config = {
        "model_type": "dinov2",
        "architectures": ["Dinov2Model"],
        "hidden_size": 8,
        "num_hidden_layers": 3,
    }
    return (
        config | {"num_attention_heads": 1, "patch_size": 4, "image_size": 16},
        tensors,
        np.hstack([x[:, 0], x[:, 1:].mean(1)]),
    )


def test_dinov2_gives_its_features_and_takes_other_sizes_and_norms(tmp_path):
    config, tensors, features = dinov2()
    model = load_pretrained(write(tmp_path, config, tensors), num_classes=16, image_size=16)
    model.get_layer("head").set_weights([np.eye(16), np.zeros(16)])
    np.testing.assert_allclose(model(IMAGES), features, atol=1e-4)
    with pytest.warns(UserWarning, match="fine-tuned"):
        other = load_pretrained(tmp_path, num_classes=2, image_size=(24, 12), patch_norm="pre")
    assert other.get_layer("embedding").grid == (6, 3) and other.get_layer("block0").layer_scale


@pytest.mark.parametrize(
    "choices, moving",
    [({}, [True, True, True]), ({"tune": 1 / 3, "anchor": 1.0}, [True, False, False])],
)
def test_robust_finetune_fits_the_head_and_tunes_the_chosen_blocks(npz, tmp_path, choices, moving):
    first = load_pretrained(write(tmp_path, *dinov2()[:2]), num_classes=3, image_size=16)
    run = vac.train(
        npz, tmp_path / "run", recipe="robust", model=tmp_path, image_size=16, epochs=1, **choices
    )
    tuned = vac.load_model(run)
    moved = [
        not np.array_equal(*(m.get_layer(f"block{n}").qkv.kernel for m in (first, tuned)))
        for n in range(3)
    ]
    assert moved == moving and all(weight.trainable for weight in tuned.weights)
    assert vac.evaluate({"m": run}, npz, "clean").to_dict()["models"]["m"]["clean"]["error"] == 0


class Deep(Checkpoint):
    """For TensorFlow-style networks of many layers: "same" padding, and weights that keep the signal's size."""

    def tensor(self, name, *shape):
        self[name] = self.random.standard_normal(shape, "float32") / np.float32(
            np.prod(shape[1:]) ** 0.5 if shape[1:] else 3
        )
        return self[name]

    def affine(self, name, x):
        gain = self[f"{name}.weight"] = self.random.uniform(0.5, 1.5, x.shape[-1]).astype("float32")
        return x * gain + self.tensor(f"{name}.bias", x.shape[-1])

    def same(self, name, x, filters, size, stride=1, depthwise=False, standardised=False):
        weight = self.tensor(f"{name}.weight", filters, 1 if depthwise else x.shape[-1], size, size)
        if standardised:
            weight = (weight - weight.mean((1, 2, 3), keepdims=True)) / weight.std(
                (1, 2, 3), keepdims=True
            )
        windows = same_windows(x, size, stride)
        return (
            (windows * weight[:, 0]).sum((4, 5))
            if depthwise
            else np.tensordot(windows, weight, ([3, 4, 5], [1, 2, 3]))
        )


def same_windows(x, size, stride, fill=0):
    pad = max(size - (x.shape[1] % stride or stride), 0)
    x = np.pad(x, ((0, 0), *[(pad // 2, pad - pad // 2)] * 2, (0, 0)), constant_values=fill)
    return sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def hybrid_vit(pixels):
    tensors = Deep()

    def unit(name, suffix, x, *shape):
        x = tensors.same(f"patch_embed.backbone.{name}.conv{suffix}", x, *shape, standardised=True)
        groups = x.reshape(len(x), -1, 32, x.shape[-1] // 32)
        groups = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(
            groups.var((1, 3), keepdims=True) + 1e-5
        )
        return tensors.affine(f"patch_embed.backbone.{name}.norm{suffix}", groups.reshape(x.shape))

    x = same_windows(unit("stem", "", pixels, 64, 7, 2).clip(0), 3, 2, -np.inf).max((4, 5))
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            name, width, stride = (
                f"stages.{stage}.blocks.{block}",
                64 * 2**stage,
                2 if stage and not block else 1,
            )
            y = unit(name, 2, unit(name, 1, x, width, 1).clip(0), width, 3, stride).clip(0)
            x = (
                unit(name, 3, y, 4 * width, 1)
                + (x if block else unit(f"{name}.downsample", "", x, 4 * width, 1, stride))
            ).clip(0)
    x = (
        tensors.same("patch_embed.proj", x, 8, 1) + tensors.tensor("patch_embed.proj.bias", 8)
    ).reshape(2, 4, 8)
    x = np.concatenate([tensors.tensor("cls_token", 1, 1, 8).repeat(2, 0), x], 1) + tensors.tensor(
        "pos_embed", 1, 5, 8
    )
    x = tensors.layer_norm("norm", tensors.block("blocks.0", x, "timm"))[:, 0]
    return (
        timm_config("vit_large_r50_s32_224", embed_dim=8, depth=1, num_heads=2),
        tensors,
        tensors.linear("head", x, 5),
    )


def efficientnet(pixels):
    tensors = Deep()

    def unit(conv, norm, x, *shape, activated=True, **options):
        x = tensors.same(conv, x, *shape, **options)
        # These very images' statistics, as after training. Others would let the signal fade.
        mean, variance = (
            np.float32(moment) for moment in (x.mean((0, 1, 2)), x.var((0, 1, 2)) + 0.1)
        )
        tensors.update({f"{norm}.running_mean": mean, f"{norm}.running_var": variance})
        x = tensors.affine(norm, (x - mean) / np.sqrt(variance + 1e-3))
        return x * expit(x) if activated else x

    def excited(name, x, width):
        y = tensors.same(f"{name}.conv_reduce", x.mean((1, 2), keepdims=True), width, 1)
        y = y + tensors.tensor(f"{name}.conv_reduce.bias", width)
        y = tensors.same(f"{name}.conv_expand", y * expit(y), x.shape[-1], 1)
        return x * expit(y + tensors.tensor(f"{name}.conv_expand.bias", x.shape[-1]))

    x = unit("conv_stem", "bn1", pixels, 32, 3, 2)
    stages = [
        (4, 1, 1, 32),
        (7, 2, 4, 64),
        (7, 2, 4, 96),
        (10, 2, 4, 192),
        (19, 1, 6, 224),
        (25, 2, 6, 384),
        (7, 1, 6, 640),
    ]
    for stage, (depth, first_stride, expansion, width) in enumerate(stages):
        for block in range(depth):
            at, stride, inner = (
                f"blocks.{stage}.{block}.",
                1 if block else first_stride,
                expansion * x.shape[-1],
            )
            if stage == 0:
                y = unit(at + "conv", at + "bn1", x, width, 3)
            elif stage < 3:
                y = unit(at + "conv_exp", at + "bn1", x, inner, 3, stride)
            else:
                y = unit(at + "conv_pw", at + "bn1", x, inner, 1)
                y = excited(
                    at + "se",
                    unit(at + "conv_dw", at + "bn2", y, inner, 3, stride, depthwise=True),
                    x.shape[-1] // 4,
                )
            if stage:
                y = unit(
                    at + "conv_pwl",
                    at + ("bn2" if stage < 3 else "bn3"),
                    y,
                    width,
                    1,
                    activated=False,
                )
            x = x + y if x.shape == y.shape else y
    x = unit("conv_head", "bn2", x, 1280, 1).mean((1, 2))
    return timm_config("tf_efficientnetv2_l"), tensors, tensors.linear("classifier", x, 5)


def phone(pixels, architecture):
    """From the papers' tables: (blocks, kernel, stride, expansion, channels) for each part of each stage."""
    tensors, is_v3 = Deep(), architecture.startswith("mobile")
    v3 = [
        [(1, 3, 2, 1, 16)],
        [(1, 3, 2, 4.5, 24), (1, 3, 1, 3.67, 24)],
        [(1, 5, 2, 4, 40), (2, 5, 1, 6, 40)],
    ]
    v3 += [[(2, 5, 1, 3, 48)], [(3, 5, 2, 6, 96)]]
    b0 = [
        (1, 3, 1, 1, 16),
        (2, 3, 2, 6, 24),
        (2, 5, 2, 6, 40),
        (3, 3, 2, 6, 80),
        (3, 5, 1, 6, 112),
        (4, 5, 2, 6, 192),
    ]
    gate = (lambda x: np.clip(x / 6 + 0.5, 0, 1)) if is_v3 else expit
    swish, relu = (lambda x: x * gate(x)), (lambda x: x.clip(0))

    def unit(conv, norm, x, filters, size=1, stride=1):
        weight = tensors.tensor(
            f"{conv}.weight", filters, 1 if "_dw" in conv else x.shape[-1], size, size
        )
        windows = padded_windows(x, size, stride, size // 2)
        x = (
            (windows * weight[:, 0]).sum((4, 5))
            if "_dw" in conv
            else np.tensordot(windows, weight, ([3, 4, 5], [1, 2, 3]))
        )
        if norm is None:
            return x + tensors.tensor(f"{conv}.bias", filters)
        mean, variance = (
            np.float32(moment) for moment in (x.mean((0, 1, 2)), x.var((0, 1, 2)) + 0.1)
        )
        tensors.update({f"{norm}.running_mean": mean, f"{norm}.running_var": variance})
        return tensors.affine(norm, (x - mean) / np.sqrt(variance + 1e-5))

    x = swish(unit("conv_stem", "bn1", pixels, 16 if is_v3 else 32, 3, 2))
    for stage, parts in enumerate(v3 if is_v3 else [[part] for part in (*b0, (1, 3, 1, 6, 320))]):
        for block, (size, stride, expansion, width) in enumerate(
            part[1:] for part in parts for _ in range(part[0])
        ):
            at, inner, active = (
                f"blocks.{stage}.{block}.",
                round(expansion * x.shape[-1]),
                relu if is_v3 and stage < 2 else swish,
            )
            y = active(unit(at + "conv_pw", at + "bn1", x, inner)) if stage else x
            y = active(
                unit(
                    at + "conv_dw",
                    at + ("bn2" if stage else "bn1"),
                    y,
                    inner,
                    size,
                    1 if block else stride,
                )
            )
            if not (is_v3 and stage == 1):
                few = -(-inner // 32) * 8 if is_v3 else x.shape[-1] // 4
                means = (relu if is_v3 else swish)(
                    unit(at + "se.conv_reduce", None, y.mean((1, 2), keepdims=True), few)
                )
                y = y * gate(unit(at + "se.conv_expand", None, means, inner))
            y = unit(
                at + ("conv_pwl" if stage else "conv_pw"),
                at + ("bn3" if stage else "bn2"),
                y,
                width,
            )
            x = x + y if x.shape == y.shape else y
    if is_v3:
        x = swish(unit("blocks.5.0.conv", "blocks.5.0.bn1", x, 576)).mean((1, 2), keepdims=True)
    x = swish(unit("conv_head", None if is_v3 else "bn2", x, 1024 if is_v3 else 1280)).mean((1, 2))
    return timm_config(architecture), tensors, tensors.linear("classifier", x, 5)


PHONES = [
    partial(phone, architecture=name) for name in ("mobilenetv3_small_100", "efficientnet_b0")
]


@pytest.mark.parametrize("network", [hybrid_vit, efficientnet, *PHONES])
def test_the_deep_networks_give_the_checkpoints_logits(network, tmp_path):
    images = (
        np.random.default_rng(0).uniform(0, [[[[255]]], [[[90]]]], (2, 64, 64, 3)).astype("float32")
    )
    config, tensors, logits = network(np.float32((images / 255 - MEAN) / STD))
    config["pretrained_cfg"]["input_size"] = [3, 64, 64]
    found = load_pretrained(write(tmp_path, config, tensors))(images)
    (tmp_path / "model.safetensors").unlink()  # It is large, and pytest keeps its folders.
    np.testing.assert_allclose(found, logits, atol=np.abs(logits[0] - logits[1]).max() / 100)


def swin(layout):
    """Each stage is a single window. Shifted windows are tested with the layer."""
    tensors, timm = Checkpoint(), layout == "timm"
    x = tensors.patches(
        "patch_embed.proj" if timm else "swin.embeddings.patch_embeddings.projection", 8, 4
    )
    x = tensors.layer_norm("patch_embed.norm" if timm else "swin.embeddings.norm", x)
    for stage, side in enumerate((4, 2)):
        if stage:
            merge = "layers.1.downsample" if timm else "swin.encoder.layers.0.downsample"
            grid = x.reshape(2, 4, 4, 8)
            x = np.concatenate(
                [grid[:, row::2, column::2] for column in (0, 1) for row in (0, 1)], -1
            )
            x = tensors.linear(
                f"{merge}.reduction",
                tensors.layer_norm(f"{merge}.norm", x.reshape(2, 4, 32)),
                16,
                False,
            )
        block = f"layers.{stage}.blocks.0" if timm else f"swin.encoder.layers.{stage}.blocks.0"
        attention = block + (".attn" if timm else ".attention.self")
        rows, columns = np.divmod(np.arange(side**2), side)
        index = (rows[:, None] - rows + 3) * 7 + columns[:, None] - columns + 3
        tensors[f"{attention}.relative_position_index"] = index
        bias = tensors.tensor(f"{attention}.relative_position_bias_table", 49, 2)[index].transpose(
            2, 0, 1
        )
        x = tensors.block(block, x, layout, "self", bias)
    x = tensors.layer_norm("norm" if timm else "swin.layernorm", x).mean(1)
    sizes = {"embed_dim": 8, "depths": [1, 1], "num_heads": [2, 2], "window_size": 4}
    config = {"model_type": "swin", "patch_size": 4, "image_size": 16, **sizes, **LABELS}
    if timm:
        config = timm_config("swin_tiny_patch4_window7_224", **sizes)
    return config, tensors, tensors.linear("head.fc" if timm else "classifier", x, 5)


def resnet(layout):
    tensors, timm = Checkpoint(), layout == "timm"

    def unit(timm_names, transformers_name, x, filters, size, stride):
        names = (
            timm_names
            if timm
            else (f"resnet.{transformers_name}.{part}" for part in ("convolution", "normalization"))
        )
        conv, norm = names
        return tensors.batch_norm(norm, tensors.conv(conv, x, filters, size, stride, size // 2))

    x = np.maximum(unit(("conv1", "bn1"), "embedder.embedder", PIXELS, 64, 7, 2), 0)
    x = padded_windows(x, 3, 2, 1, -np.inf).max(axis=(-1, -2))
    for stage, width in enumerate((3, 5)):
        block, layer = f"layer{stage + 1}.0", f"encoder.stages.{stage}.layers.0"
        shortcut = unit(
            (f"{block}.downsample.0", f"{block}.downsample.1"),
            f"{layer}.shortcut",
            x,
            4 * width,
            1,
            stage + 1,
        )
        for index, sizes in enumerate([(width, 1, 1), (width, 3, stage + 1), (4 * width, 1, 1)]):
            x = unit(
                (f"{block}.conv{index + 1}", f"{block}.bn{index + 1}"),
                f"{layer}.layer.{index}",
                x,
                *sizes,
            )
            x = np.maximum(x + shortcut if index == 2 else x, 0)
    config = {
        "model_type": "resnet",
        "layer_type": "bottleneck",
        "depths": [1, 1],
        "hidden_sizes": [12, 20],
        **LABELS,
    }
    config = (
        timm_config("resnet50", layers=[1, 1], channels=[3, 5])
        if timm
        else config | {"embedding_size": 64}
    )
    return config, tensors, tensors.linear("fc" if timm else "classifier.1", x.mean((1, 2)), 5)


def write(folder, config, tensors):
    (folder / "config.json").write_text(json.dumps(config))
    if "model_type" in config:
        preprocessor = {"image_mean": MEAN, "image_std": STD, "size": {"shortest_edge": 16}}
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    save_file(dict(tensors), folder / "model.safetensors")
    return folder


def assert_refused(name, message, **arguments):
    with pytest.raises(InputError, match=message) as error:
        load_pretrained(name, **arguments)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("layout", ["timm", "transformers"])
@pytest.mark.parametrize("network", [vit, swin, resnet])
def test_logits_match_a_forward_pass_in_numpy(network, layout, tmp_path):
    config, tensors, logits = network(layout)
    model = load_pretrained(write(tmp_path, config, tensors))
    np.testing.assert_allclose(model(IMAGES), logits, atol=1e-4 * logits.std())
    assert np.abs(logits[0] - logits[1]).max() > 1e-3 * logits.std()


def test_shards_in_bfloat16_are_read(tmp_path):
    config, tensors, logits = vit("timm")
    (write(tmp_path, config, tensors) / "model.safetensors").unlink()
    homes = {name: f"part{index % 2}.safetensors" for index, name in enumerate(tensors)}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    for shard in set(homes.values()):
        save_file(
            {n: t.astype(ml_dtypes.bfloat16) for n, t in tensors.items() if homes[n] == shard},
            tmp_path / shard,
        )
    np.testing.assert_allclose(load_pretrained(tmp_path)(IMAGES), logits, atol=0.02)
    (tmp_path / "part1.safetensors").unlink()
    assert_refused(tmp_path, "lacks part1.safetensors")


def test_the_head_is_replaced_only_for_another_number_of_classes(tmp_path):
    config, tensors, logits = vit("timm")
    np.testing.assert_allclose(
        load_pretrained(write(tmp_path, config, tensors), 5)(IMAGES), logits, atol=1e-4
    )
    model = load_pretrained(tmp_path, num_classes=3)
    assert model.output_shape == (None, 3)
    np.testing.assert_array_equal(model.get_layer("final_norm").gamma, tensors["norm.weight"])


def test_a_bare_backbone_needs_num_classes(tmp_path):
    config, tensors, _ = vit("transformers")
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
    config, tensors, _ = vit("timm")
    model = load_pretrained(write(tmp_path, config, tensors), image_size=(12, 28))
    old, new = tensors["pos_embed"][0], model.get_layer("embedding").position.numpy()
    planes = [
        Image.fromarray(plane.reshape(4, 4)).resize((7, 3), Image.Resampling.BICUBIC)
        for plane in old[1:].T
    ]
    np.testing.assert_array_equal(new[0], old[0])
    np.testing.assert_allclose(new[1:], np.stack(planes, -1).reshape(21, 8), atol=1e-5)


def test_patch_norm_is_fitted_on_the_images_given(tmp_path):
    write(tmp_path, *vit("timm")[:2])
    with pytest.warns(UserWarning, match="not help"):
        strong, faint = (
            load_pretrained(tmp_path, patch_norm="pre", images=x)
            for x in (IMAGES, 120 + IMAGES / 20)
        )
    strong, faint = (
        model.get_layer("embedding").token_norm.gamma.numpy().mean() for model in (strong, faint)
    )
    assert strong > 2 * abs(faint)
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
def test_weights_are_never_loaded_in_part(changes, message, tmp_path):
    config, tensors, _ = vit("timm")
    tensors = {name: value for name, value in (tensors | changes).items() if value is not None}
    assert_refused(write(tmp_path, config, tensors), message)


@pytest.mark.parametrize(
    ("layout", "changes", "message"),
    [
        ("timm", {"architecture": "coatnet_0"}, "its architecture is coatnet_0"),
        ("timm", {"model_args": {"act_layer": "relu"}}, "model_args set act_layer"),
        ("timm", {"global_pool": "avg"}, "global_pool is 'avg'"),
        ("timm", {"pretrained_cfg": {}}, "does not give 'input_size'"),
        ("timm", {"pretrained_cfg": {"input_size": 16}}, "malformed"),
        ("transformers", {"model_type": "bert"}, "its model_type is bert"),
        ("transformers", {"hidden_act": "relu"}, "hidden_act is 'relu'"),
    ],
)
def test_a_network_that_we_would_compute_differently_is_refused(layout, changes, message, tmp_path):
    config, tensors, _ = vit(layout)
    assert_refused(write(tmp_path, config | changes, tensors), message)


def test_options_that_do_not_fit_are_refused(tmp_path):
    assert_refused(write(tmp_path, *swin("timm")[:2]), "position embedding", patch_norm="pre")
    assert_refused(write(tmp_path, *vit("timm")[:2]), "patch size 4 does not divide", image_size=18)
    assert_refused(tmp_path, "Unknown patch_norm", patch_norm="post")
    assert_refused(tmp_path, "images of shape", patch_norm="pre", images=IMAGES[:, :8])


def test_broken_folders_are_refused(tmp_path):
    assert_refused(tmp_path / "absent", "neither a folder nor a hub name")
    assert_refused(tmp_path, "has no model.safetensors")
    (tmp_path / "pytorch_model.bin").write_bytes(b"never read")
    assert_refused(tmp_path, "pickled ones .* are never loaded")
    assert_refused(tmp_path / "pytorch_model.bin", "pickled ones .* are never loaded")
    weights = write(tmp_path, *vit("transformers")[:2]) / "model.safetensors"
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
            raise (LocalEntryNotFoundError if local_files_only else EntryNotFoundError)(filename)
        return str(tmp_path / filename)

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", metadata)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return state


@pytest.mark.parametrize("error", [None, ConnectionError("no route")])
def test_a_hub_model_loads_online_and_from_the_cache(error, hub, tmp_path):
    config, tensors, logits = vit("transformers")
    write(tmp_path, config, tensors)
    hub.error = error
    np.testing.assert_allclose(load_pretrained("someone/vit")(IMAGES), logits, atol=1e-4)


def test_a_revision_is_asked_for_and_its_commit_recorded(hub, tmp_path, npz, command):
    write(tmp_path, *vit("transformers")[:2])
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
    config, tensors, logits = vit("transformers")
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
    (write(tmp_path, *vit("timm")[:2]) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    assert_refused("someone/vit", "pickled ones .* are never loaded")
    assert "pytorch_model.bin" not in hub.asked
