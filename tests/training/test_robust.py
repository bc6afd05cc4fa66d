import numpy as np
import pytest
import tensorflow as tf

import keras_vac as vac


@pytest.mark.slow
def test_the_robust_recipe_learns_and_serves_its_equalizer(npz, pictures, command, tmp_path):
    flags = ["--recipe=robust", "--epochs=8", "--batch_size=16", "--precision=mixed_bfloat16"]
    assert command("train", f"--data={npz}", f"--output={tmp_path}", *flags)[0] == 0
    images, labels = pictures(30, seed=2)
    images, model = images.astype("float32"), vac.load_model(tmp_path)
    serve = tf.saved_model.load(str(tmp_path / "saved_model/1")).signatures["serve_images"]
    logits = serve(images=images)["logits"].numpy()
    assert logits.argmax(axis=1).tolist() == labels.tolist()
    np.testing.assert_allclose(logits, model(images), atol=1e-3)

    means = images.mean(axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(
        serve(images=means + 4 * (images - means))["logits"], logits, atol=0.1
    )
    assert vac.grad_cam(model, images[:2].astype("uint8")).shape == (2, 2, 2)


def test_the_curriculums_options_need_the_curriculum(npz, tmp_path, refusal):
    flags = f"--data={npz}", f"--output={tmp_path}", "--recipe=robust", "--sigma_max=4"
    assert "Add --curriculum=vac" in refusal("train", *flags)
