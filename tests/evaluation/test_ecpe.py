import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy

import keras_vac as vac
from keras_vac.corruptions.sweeps import contrast
from keras_vac.layers import EncoderBlock, PatchEmbedding

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 8, 12, 3), "uint8")


def trained(model):
    random = np.random.default_rng(0)
    model.set_weights(
        [random.normal(weight.name == "gamma", 0.3, weight.shape) for weight in model.weights]
    )
    return model


def small_vit(patch_norm="none", *between, channels=3):
    embedding = PatchEmbedding(6, 4, patch_norm, name="embedding")
    stack = [
        keras.layers.Rescaling(1 / 127.5, -1),
        embedding,
        *between,
        EncoderBlock(2, 4, name="block"),
    ]
    return trained(keras.Sequential([keras.Input((8, 12, channels)), *stack]))


@pytest.mark.parametrize("patch_norm", ["none", "pre", "dual"])
@pytest.mark.slow
def test_agrees_with_finite_differences(patch_norm):
    model = small_vit(patch_norm)
    embedding = model.get_layer("embedding")
    norm = model.get_layer("block").attention_norm
    position = embedding.position.numpy()
    step = 0.005

    def sums(nudge):
        embedding.position.assign(position + nudge.reshape(position.shape))
        rows = convert_to_numpy(embedding(IMAGES / 127.5 - 1)).reshape(-1, 6)
        return convert_to_numpy(norm(rows)).reshape(len(IMAGES), -1).sum(axis=1, dtype="float64")

    values = vac.ecpe(model, IMAGES)
    gradients = np.stack(
        [(sums(nudge) - sums(-nudge)) / (2 * step) for nudge in step * np.eye(position.size)]
    )
    np.testing.assert_allclose(values, np.maximum(gradients, 0).sum(axis=0), rtol=2e-3)
    assert np.ptp(values) > 0.02 * values.mean()


@pytest.mark.slow
def test_is_zero_until_trained_and_the_same_for_any_batch_size():
    model = vac.models.build("quick_vit", image_size=(8, 12), num_classes=2)
    np.testing.assert_array_equal(vac.ecpe(model, IMAGES), np.zeros(5))
    logits = convert_to_numpy(trained(model)(IMAGES))
    values = vac.ecpe(model, IMAGES)
    assert (values > 0).all()
    for batch_size in (1, 2):
        np.testing.assert_allclose(
            vac.ecpe(model, IMAGES, batch_size=batch_size), values, rtol=1e-5
        )
    np.testing.assert_allclose(vac.ecpe(model, IMAGES[3]), values[3:4], rtol=1e-5)
    np.testing.assert_array_equal(model(IMAGES), logits)


def test_falls_with_contrast_only_without_the_norm():
    def ratio(patch_norm):
        model = small_vit(patch_norm)
        return vac.ecpe(model, 127.5 + 4 * (IMAGES - 127.5)).sum() / vac.ecpe(model, IMAGES).sum()

    assert ratio("none") < 0.7
    assert ratio("pre") == pytest.approx(1, abs=0.1)


def test_finds_the_embedding_in_nested_and_subclassed_models():
    class Subclassed(keras.Model):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def call(self, images):
            return self.inner(255 * images)

    inner = small_vit("pre", keras.layers.Dropout(0.5), channels=1)
    grey = IMAGES[..., :1]
    images = keras.Input((8, 12, 1))
    subclassed = Subclassed(inner)
    subclassed(grey / 255)
    for outer in (keras.Model(images, inner(255 * images)), subclassed):
        np.testing.assert_allclose(
            vac.ecpe(outer, grey / 255), vac.ecpe(inner, grey[..., 0]), rtol=1e-4
        )


@pytest.mark.slow
def test_the_suite_follows_the_contrast_and_passes_over_a_cnn(colour_model):
    head = [keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(3)]
    vit = keras.Sequential([keras.Input((8, 12, 3)), small_vit(), *head])
    models = {
        "vit": vac.Classifier(vit, (0, 255)),
        "cnn": vac.Classifier(colour_model((8, 12)), (0, 255)),
    }
    scored = vac.evaluate(models, (IMAGES, np.arange(5) % 3), ["ecpe"]).to_dict()["models"]
    block = scored["vit"]["ecpe"]
    expected = [vac.ecpe(vit, contrast(IMAGES, factor)).mean() for factor in block["factors"]]
    assert block["values"] == pytest.approx(expected, rel=1e-4)
    assert max(expected) > 1.1 * min(expected)
    assert "ecpe" not in scored["cnn"]
    assert "needs a position embedding" in scored["cnn"]["hints"][0]


def test_bad_input_is_refused():
    cnn = keras.Sequential(
        [keras.Input((8, 12, 3)), keras.layers.Conv2D(2, 1), keras.layers.LayerNormalization()]
    )
    with pytest.raises(vac.InputError, match="needs a position embedding"):
        vac.ecpe(cnn, IMAGES)
    with pytest.raises(vac.InputError, match="needs a Keras model"):
        vac.ecpe("runs/vit/saved_model", IMAGES)
    with pytest.raises(vac.InputError, match="has none there"):
        vac.ecpe(small_vit("none", keras.layers.Dense(6)), IMAGES)
    with pytest.raises(vac.InputError, match="batch_size"):
        vac.ecpe(small_vit(), IMAGES, batch_size=0)
    for images in (IMAGES[:0], IMAGES[:, :4]):
        with pytest.raises(vac.InputError, match="one or more images of shape"):
            vac.ecpe(small_vit(), images)
