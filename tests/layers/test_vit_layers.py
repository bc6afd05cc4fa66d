import itertools

import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy
from scipy.special import erf, softmax

from keras_vac import InputError
from keras_vac.layers import (
    EncoderBlock,
    PatchEmbedding,
    PatchMerging,
    StandardisedConv2D,
    SwinBlock,
)


def randomised(layer, shape):
    """The built layer, with weights far from the initial ones, and an input for it."""
    random = np.random.default_rng(0)
    layer.build(shape)
    layer.set_weights([random.normal(0, 0.4, weight.shape) for weight in layer.weights])
    return layer, random.normal(size=shape).astype("float32")


def norm(layer, x):
    gamma, beta = layer.get_weights()
    mean = x.mean(-1, keepdims=True)
    variance = x.var(-1, keepdims=True)
    return (x - mean) / np.sqrt(variance + layer.epsilon) * gamma + beta


def dense(layer, x):
    kernel, *bias = layer.get_weights()
    return x @ kernel + sum(bias)


def block_by_hand(block, tokens, bias=0):
    """One image's (tokens, width), a head at a time."""
    qkv = dense(block.qkv, norm(block.attention_norm, tokens))
    query, key, value = (np.stack(np.split(part, block.heads, -1)) for part in np.split(qkv, 3, -1))
    scores = query @ key.swapaxes(1, 2) / np.sqrt(query.shape[-1]) + bias
    heads = softmax(scores, -1) @ value
    tokens = tokens + dense(block.attention_out, np.hstack(list(heads)))
    hidden = dense(block.mlp_in, norm(block.mlp_norm, tokens))
    return tokens + dense(block.mlp_out, hidden * (1 + erf(hidden / np.sqrt(2))) / 2)


@pytest.mark.parametrize("patch_norm", ["none", "pre", "dual"])
@pytest.mark.parametrize(("channels", "class_token"), [(3, True), (1, False)])
def test_patch_embedding_follows_its_formula(patch_norm, channels, class_token):
    layer, images = randomised(PatchEmbedding(6, 4, patch_norm, class_token), (2, 8, 12, channels))
    corners = itertools.product((0, 4), (0, 4, 8))
    patches = [images[:, top : top + 4, left : left + 4] for top, left in corners]
    x = np.stack(patches, axis=1).reshape(2, 6, -1)
    if patch_norm == "dual":
        x = norm(layer.pixel_norm, x)
    x = dense(layer.projection, x)
    if patch_norm != "none":
        x = norm(layer.token_norm, x)
    if class_token:
        x = np.concatenate([np.tile(layer.token.numpy(), (2, 1, 1)), x], axis=1)
    np.testing.assert_allclose(layer(images), x + layer.position.numpy(), atol=1e-5)


@pytest.mark.parametrize(("patch_norm", "moves"), [("none", True), ("pre", False), ("dual", False)])
def test_only_the_plain_embedding_moves_when_the_projected_patches_are_scaled(patch_norm, moves):
    layer, images = randomised(PatchEmbedding(16, 4, patch_norm), (2, 8, 12, 3))
    before = convert_to_numpy(layer(images))
    kernel, bias = layer.projection.get_weights()
    layer.projection.set_weights([3 * kernel, 3 * bias + 0.7])
    change = np.abs(convert_to_numpy(layer(images)) - before).max()
    if moves:
        assert change > 1
    else:
        assert change < 1e-4


def test_dual_sees_faint_patches_under_mixed_precision():
    layer, images = randomised(PatchEmbedding(16, 4, "dual", dtype="mixed_bfloat16"), (2, 8, 8, 3))
    faint = layer(200 + images / 5)  # bfloat16 steps by 1 at 200
    assert keras.backend.standardize_dtype(faint.dtype) == "bfloat16"
    np.testing.assert_allclose(
        keras.ops.cast(faint, "float32"), keras.ops.cast(layer(images), "float32"), atol=0.05
    )


def test_encoder_block_follows_its_formula_and_drops_only_in_training():
    block, tokens = randomised(EncoderBlock(3, 10, dropout=0.5, epsilon=0.01), (2, 5, 12))
    expected = np.stack([block_by_hand(block, image) for image in tokens])
    np.testing.assert_allclose(block(tokens), expected, atol=1e-4)
    assert np.abs(convert_to_numpy(block(tokens, training=True)) - expected).max() > 0.1


@pytest.mark.parametrize(
    ("height", "width", "shifted", "window", "shift"),
    [(8, 12, False, 4, 0), (8, 12, True, 4, 2), (3, 6, True, 3, 0)],
)
def test_swin_block_is_full_attention_confined_to_windows(height, width, shifted, window, shift):
    block, maps = randomised(
        SwinBlock(2, 10, window_size=4, shifted=shifted), (2, height, width, 6)
    )
    y, x = np.indices((height, width)).reshape(2, -1)
    window_of = (y - shift) // window * 100 + (x - shift) // window
    table = block.offset_bias.numpy().reshape(7, 7, 2)
    down = np.clip(y[:, None] - y + 3, 0, 6)
    across = np.clip(x[:, None] - x + 3, 0, 6)
    offsets = table[down, across].transpose(2, 0, 1)
    bias = np.where(window_of[:, None] == window_of, offsets, -np.inf)
    expected = np.stack([block_by_hand(block, image.reshape(-1, 6), bias) for image in maps])
    np.testing.assert_allclose(block(maps), expected.reshape(maps.shape), atol=1e-4)


def test_patch_merging_joins_neighbours_column_by_column_and_pads_odd_sides():
    layer, maps = randomised(PatchMerging(), (2, 3, 4, 5))
    padded = np.pad(maps, ((0, 0), (0, 1), (0, 0), (0, 0)))
    corners = [padded[:, y::2, x::2] for y, x in ((0, 0), (1, 0), (0, 1), (1, 1))]
    joined = np.concatenate(corners, axis=-1)
    expected = dense(layer.reduction, norm(layer.norm, joined))
    np.testing.assert_allclose(layer(maps), expected, atol=1e-5)


def test_standardised_convolution_standardises_each_filter():
    layer, images = randomised(StandardisedConv2D(4, 3, use_bias=False), (2, 3, 3, 2))
    kernel = layer.get_weights()[0].reshape(-1, 4)
    expected = images.reshape(2, -1) @ ((kernel - kernel.mean(0)) / kernel.std(0))
    np.testing.assert_allclose(layer(images)[:, 0, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: PatchEmbedding(8, 4), (8, 11, 3), "does not divide the image size 8×11.*8×12"),
        (lambda: PatchEmbedding(8, 4), (None, None, 3), "one known size"),
        (lambda: PatchEmbedding(8, 4, "duel"), (8, 8, 3), "Did you mean 'dual'"),
        (lambda: PatchEmbedding(8, 1, "dual"), (8, 8, 1), "one grey pixel"),
        (lambda: PatchEmbedding(8, 0), (8, 8, 3), "patch_size must be a whole number"),
        (lambda: EncoderBlock(3, 8), (4, 8), "3 heads do not divide"),
        (lambda: EncoderBlock(2, 8), (None, 8), "one known size"),
        (lambda: EncoderBlock(2, 8, dropout=1), (4, 8), "dropout must be"),
    ],
)
def test_bad_arguments_are_refused_in_one_line(make, shape, message):
    with pytest.raises(InputError, match=message) as error:
        make()(keras.Input(shape))
    assert "\n" not in str(error.value)
