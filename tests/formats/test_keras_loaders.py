"""Resizing with no antialiasing, as Keras's loaders do."""

import io

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_vac as vac
from keras_vac.images.decode import decode
from keras_vac.images.framing import Framing
from keras_vac.serving.decoding import batch_decoder
from keras_vac.training.preparing import set_up
from keras_vac.training.request import request_for
from keras_vac.training.user_model import open_for_training


@pytest.mark.parametrize("shape", [(53, 71), (7, 9), (40, 11)])
def test_the_pixels_are_those_of_kerass_loaders(shape, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    Image.fromarray(image).save(tmp_path / "x.png")
    (batch,) = keras.utils.image_dataset_from_directory(tmp_path, None, image_size=(16, 12))
    np.testing.assert_allclose(Framing((16, 12), resize="bilinear")(image), batch[0], atol=0.51)
    loaded = keras.utils.load_img(tmp_path / "x.png", target_size=(16, 12))
    np.testing.assert_array_equal(Framing((16, 12), resize="nearest")(image), loaded)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "channels"), [("bilinear", 3), ("nearest", 1)])
def test_an_export_decodes_to_the_same_pixels(mode, channels):
    framing = Framing((16, 12), channels, mode)
    served = batch_decoder(framing)
    random = np.random.default_rng(0)
    for orientation in range(1, 9):
        shape = (*random.integers(5, 60, 2), 1 + orientation % 4)
        picture = Image.fromarray(random.integers(0, 256, shape, np.uint8).squeeze())
        exif = Image.Exif()
        exif[0x0112] = orientation
        file = io.BytesIO()
        picture.save(file, "PNG", exif=exif)
        expected = framing(decode(file.getvalue()))
        np.testing.assert_array_equal(served(tf.constant([file.getvalue()]))[0], expected)


@pytest.mark.slow
def test_a_model_of_textures_is_found_to_need_it_and_trained_so(tmp_path):
    """It calls a picture rough if neighbours differ, which antialiasing would hide."""
    steps = np.zeros((1, 2, 3, 1), np.float32)
    steps[0, :, 0, 0] = [1, -1]
    stages = [keras.layers.Conv2D(1, (1, 2), activation="relu", use_bias=False)]
    stages += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((16, 16, 3)), *stages])
    model.set_weights([steps, np.array([[1.0, 0]]), np.array([0, 8.0])])
    random = np.random.default_rng(0)
    for number in range(40):
        name, deviation = [("rough", 60), ("smooth", 6)][number % 2]
        (tmp_path / "photos" / name).mkdir(parents=True, exist_ok=True)
        pixels = random.normal(128, deviation, (128, 128, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"photos/{name}/{number}.png")

    scored = vac.evaluate({"m": model}, tmp_path / "photos", "clean").to_dict()["models"]["m"]
    assert scored["clean"]["error"] == 0
    assert scored["input"]["resize"] == "bilinear"
    request = request_for(tmp_path / "photos", tmp_path / "run", {"model": model})
    data = set_up(request, opened=open_for_training(request)).data
    assert data.train.picture(0).shape == (128, 128, 3)
