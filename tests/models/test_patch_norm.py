import keras
import numpy as np
import pytest
from keras.ops import convert_to_numpy
from scipy.ndimage import gaussian_filter

from keras_vac import InputError, models
from keras_vac.layers import EncoderBlock, PatchEmbedding

pytestmark = pytest.mark.filterwarnings("ignore:.*not help until")

IMAGES = np.random.default_rng(0).uniform(60, 200, (40, 16, 24, 3)).astype("float32")


def trained_vit(patch_norm="none"):
    """A user's own ViT, nested.

    Its tokens are far from unit scale, so that a norm left at its default would wreck it.
    """
    embedding = PatchEmbedding(32, 4, patch_norm, name="embedding")
    stem = keras.Sequential(
        [keras.Input(IMAGES.shape[1:]), keras.layers.Rescaling(1 / 127.5, -1), embedding],
        name="stem",
    )
    images = keras.Input(IMAGES.shape[1:])
    tokens = EncoderBlock(2, 16)(stem(images))
    logits = keras.layers.Dense(5)(tokens[:, 1])
    model = keras.Model(images, logits, name="mine")
    random = np.random.default_rng(0)
    model.set_weights(
        [random.normal(weight.name == "gamma", 0.2, weight.shape) for weight in model.weights]
    )
    embedding.projection.set_weights([10 * weight for weight in embedding.projection.get_weights()])
    return model


def embedding_of(model):
    return model.get_layer("stem").get_layer("embedding")


def distance(model, other, images=IMAGES[30:]):
    ours = convert_to_numpy(model(images))
    theirs = convert_to_numpy(other(images))
    return np.std(theirs - ours) / ours.std(axis=0).mean()


@pytest.mark.parametrize(("before", "after"), [("none", "pre"), ("none", "dual"), ("pre", "dual")])
@pytest.mark.slow
def test_the_copy_stays_near_the_original_which_is_untouched(before, after):
    model = trained_vit(before)
    weights = model.get_weights()
    with pytest.warns(UserWarning, match="not help until the model is fine-tuned"):
        copy = models.insert_patch_norm(model, after, IMAGES[:30])
    assert (copy.name, embedding_of(copy).patch_norm) == ("mine", after)
    assert distance(model, copy) < 0.4
    copy.set_weights([weight * 0 for weight in copy.get_weights()])
    for old, new in zip(weights, model.get_weights(), strict=True):
        np.testing.assert_array_equal(old, new)


def test_without_images_it_still_beats_the_default_scale():
    model = trained_vit()
    copy = models.insert_patch_norm(model, "pre")
    smooth = gaussian_filter(IMAGES - IMAGES.mean(), (0, 2, 2, 1))
    smooth = 120 + 70 * smooth / smooth.std()
    fitted = distance(model, copy, smooth)
    embedding_of(copy).token_norm.set_weights([np.ones(32), np.zeros(32)])
    assert fitted < 0.75 * distance(model, copy, smooth)


def test_bad_input_is_refused():
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.embedding = PatchEmbedding(4, 4)

    model = trained_vit("pre")
    with pytest.raises(InputError, match="adds no norm"):
        models.insert_patch_norm(model, "pre")
    with pytest.raises(InputError, match=r"of shape \(16, 24, 3\)"):
        models.insert_patch_norm(model, "dual", IMAGES[:, :8])
    with pytest.raises(InputError, match="not all flat"):
        models.insert_patch_norm(model, "dual", IMAGES * 0)
    with pytest.raises(InputError, match="needs a position embedding"):
        models.insert_patch_norm(keras.Sequential([keras.layers.Conv2D(1, 1)]))
    with pytest.raises(InputError, match="cannot be swapped"):
        models.insert_patch_norm(Subclassed())
