import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_vac as vac

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def test_the_export_of_a_wrapped_model_does_not_blur(tmp_path):
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3)]
    )
    images = np.random.default_rng(0).uniform(0, 255, (4, 8, 8, 3)).astype(np.float32)
    vac.export(vac.Classifier(vac.BlurCurriculum().wrap(model), (0, 255)), tmp_path / "export")
    serve = tf.saved_model.load(tmp_path / "export" / "1").signatures["serve_images"]
    np.testing.assert_allclose(
        serve(images=tf.constant(images))["logits"], model(images), atol=1e-3
    )
    assert not any(op.type == "Einsum" for op in serve.graph.get_operations())
    stored = tf.train.list_variables(str(tmp_path / "export" / "1" / "variables" / "variables"))
    assert max(np.prod(shape) for _, shape in stored) == 8 * 8 * 3 * 3


def test_apply_and_wrap_together_are_refused(colour_model, pictures):
    curriculum = vac.BlurCurriculum()
    wrapped = curriculum.wrap(colour_model())
    wrapped.compile("sgd", LOSS)
    dataset = curriculum.apply(tf.data.Dataset.from_tensor_slices(pictures(6)).batch(3))
    with pytest.raises(Exception, match="blurred twice"):
        wrapped.fit(dataset, callbacks=[curriculum], shuffle=False, verbose=0)
