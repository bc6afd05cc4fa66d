import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_vac as vac
from keras_vac.curriculum.layer import blur_layers

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def operations_of(signature):
    """Its own graph only calls the functions that do the work."""
    operations = set()
    for function in signature.graph.as_graph_def().library.function:
        operations.update(node.op for node in function.node_def)
    return operations


@pytest.mark.slow
def test_the_export_of_a_wrapped_model_does_not_blur(tmp_path):
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3)]
    )
    images = np.random.default_rng(0).uniform(0, 255, (4, 8, 8, 3)).astype(np.float32)
    wrapped = vac.BlurCurriculum().wrap(model)
    blur_layers(wrapped)[0].begin_epoch([{2: 1}], steps=1, key=0)  # As in the middle of a run.
    assert np.abs(wrapped(images, training=True) - model(images)).max() > 1

    vac.export(vac.Classifier(wrapped, (0, 255)), tmp_path / "export")
    serve = tf.saved_model.load(tmp_path / "export" / "1").signatures["serve_images"]
    logits = serve(images=tf.constant(images))["logits"]
    np.testing.assert_allclose(logits, model(images), atol=1e-3)
    operations = operations_of(serve)
    assert "MatMul" in operations
    assert "Einsum" not in operations
    stored = tf.train.list_variables(str(tmp_path / "export" / "1" / "variables" / "variables"))
    assert max(np.prod(shape) for _, shape in stored) == 8 * 8 * 3 * 3


def test_apply_and_wrap_together_are_refused(colour_model, pictures):
    curriculum = vac.BlurCurriculum()
    wrapped = curriculum.wrap(colour_model())
    wrapped.compile("sgd", LOSS)
    dataset = curriculum.apply(tf.data.Dataset.from_tensor_slices(pictures(6)).batch(3))
    with pytest.raises(Exception, match="blurred twice"):
        wrapped.fit(dataset, callbacks=[curriculum], shuffle=False, verbose=0)
