"""The blur inside the model. These tests also run on JAX, with no TensorFlow installed."""

import keras
import numpy as np
import pytest
from keras import ops
from scipy import ndimage

import keras_vac as vac
from keras_vac.curriculum.layer import blur_layers

IMAGE = np.random.default_rng(0).integers(0, 256, (12, 20, 3)).astype(np.float32)
SIGMAS = (2, 1, 0)
BLURRED = np.array(
    [ndimage.gaussian_filter(IMAGE, (s, s, 0), mode="mirror", truncate=3) for s in SIGMAS]
)


class Witness(keras.layers.Layer):
    """Counts the images it gets that equal SciPy's blur at each sigma.

    It also counts the times it is traced for training.
    """

    def __init__(self):
        super().__init__(dtype="float32")
        self.counts = self.add_weight(shape=(3,), initializer="zeros", trainable=False)
        self.traces = 0

    def call(self, images, training=False):
        if training:
            self.traces += 1
            matches = ops.max(ops.abs(images[:, None] - BLURRED), axis=(2, 3, 4)) < 1e-3
            self.counts.assign_add(ops.sum(ops.cast(matches, "float32"), axis=0))
        return ops.mean(images, axis=(1, 2)) / 255


class Photos(keras.utils.PyDataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return np.repeat(IMAGE[None], 100, axis=0), np.zeros((100, 1), np.float32)


def witnessed(curriculum, **compiling):
    witness = Witness()
    model = keras.Sequential([keras.Input(IMAGE.shape), witness, keras.layers.Dense(1)])
    wrapped = curriculum.wrap(model)
    wrapped.compile("sgd", "mse", **compiling)
    return wrapped, witness


def fit(wrapped, witness, curriculum, data=None, **options):
    """For each epoch, how many of its 1,000 images reached the model at each sigma."""
    totals = [witness.counts.numpy().copy()]
    note = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: totals.append(witness.counts.numpy().copy())
    )
    data = data or {
        "x": np.repeat(IMAGE[None], 1000, axis=0),
        "y": np.zeros((1000, 1)),
        "batch_size": 100,
    }
    history = wrapped.fit(**data, callbacks=[note, curriculum], verbose=0, **options)
    return np.diff(totals, axis=0), history.history


@pytest.mark.parametrize("data", [None, {"x": Photos()}], ids=["arrays", "PyDataset"])
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.slow
def test_each_epoch_gets_its_mix_under_xla_with_no_retracing(data, policy):
    curriculum = vac.BlurCurriculum(schedule=vac.Schedule([(1, 2), (1, 1), (2, 0)]))
    keras.config.set_dtype_policy(policy)
    try:
        wrapped, witness = witnessed(curriculum, jit_compile=True)
    finally:
        keras.config.set_dtype_policy("float32")
    fit(wrapped, witness, curriculum, data, epochs=3)
    traces = witness.traces
    counts, history = fit(wrapped, witness, curriculum, data, epochs=4)
    assert witness.traces == traces <= 2
    assert counts.sum(axis=1).tolist() == [1000] * 4
    assert counts[0, 0] == 1000 and counts[1, 2] == 0
    np.testing.assert_allclose(
        counts[1:] / 1000, [[0.5, 0.5, 0], [0.25, 0.25, 0.5], [0.25, 0.25, 0.5]], atol=0.05
    )
    assert counts[2].tolist() != counts[3].tolist()
    np.testing.assert_allclose(history["blur_sigma"], counts @ SIGMAS / 1000)


@pytest.mark.slow
def test_the_mix_changes_inside_an_epoch_even_within_one_call():
    curriculum = vac.BlurCurriculum(
        schedule=vac.Schedule([(0.25, 2), (0.5, 1), (1.25, 0)], replay=False)
    )
    counts, _ = fit(*witnessed(curriculum, steps_per_execution=5), curriculum, epochs=2)
    assert counts.tolist() == [[250, 500, 250], [0, 0, 1000]]


@pytest.mark.slow
def test_draws_follow_the_seed_and_the_epoch_alone():
    def last_epoch(seed, **options):
        curriculum = vac.BlurCurriculum(sigma_max=2, seed=seed)
        return fit(*witnessed(curriculum), curriculum, epochs=3, **options)[0][-1].tolist()

    assert last_epoch(0) == last_epoch(0, initial_epoch=2) != last_epoch(1)


@pytest.mark.slow
def test_per_batch_blurs_whole_batches_alike():
    curriculum = vac.BlurCurriculum(
        schedule=vac.Schedule.from_function(lambda _: {2: 0.5, 0: 0.5}), per_batch=True
    )
    counts, _ = fit(*witnessed(curriculum), curriculum, epochs=2)
    assert not (counts % 100).any() and 0 < counts[:, 0].sum() < 2000


@pytest.mark.slow
def test_a_wrapped_model_predicts_as_the_plain_one_and_reloads(colour_model, pictures, tmp_path):
    model = colour_model()
    images, labels = pictures(12)
    curriculum = vac.BlurCurriculum(schedule=vac.Schedule([(1, 4)]))
    wrapped = curriculum.wrap(model)
    wrapped.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    before = model.get_weights()[0]
    wrapped.fit(images, labels, callbacks=[curriculum], verbose=0)
    assert not np.array_equal(model.get_weights()[0], before)

    # As in the middle of a run: its end turned the blur off.
    blur_layers(wrapped)[0].begin_epoch([{4: 1}], steps=1, key=0)
    in_training = ops.convert_to_numpy(wrapped(images, training=True))
    assert np.abs(in_training - model.predict_on_batch(images)).max() > 1e-3
    wrapped.save(tmp_path / "wrapped.keras")
    for other in (wrapped, vac.load_model(tmp_path / "wrapped.keras")):
        np.testing.assert_array_equal(
            other.predict_on_batch(images), model.predict_on_batch(images)
        )


def test_mistakes_name_their_cure(colour_model, pictures):
    curriculum = vac.BlurCurriculum()
    images, labels = pictures(6)
    model = colour_model()
    wrapped = curriculum.wrap(model)
    for one in (model, wrapped):
        one.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    weights = model.get_weights()
    with pytest.raises(vac.InputError, match="missing from callbacks="):
        wrapped.fit(images, labels, verbose=0)
    np.testing.assert_array_equal(model.get_weights()[0], weights[0])
    with pytest.raises(vac.InputError, match=r"blurs nothing.*wrap"):
        model.fit(images, labels, callbacks=[curriculum], verbose=0)
    with pytest.raises(vac.InputError, match="steps_per_epoch"):
        wrapped.fit(
            (batch for batch in [(images, labels)] * 4),
            callbacks=[curriculum],
            shuffle=False,
            verbose=0,
        )
    with pytest.raises(vac.InputError, match="wrapped already"):
        curriculum.wrap(wrapped)
    with pytest.raises(vac.InputError, match=r"keras\.Input"):
        curriculum.wrap(keras.Sequential([keras.layers.Flatten()]))
