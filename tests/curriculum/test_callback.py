"""What the model really receives. Each image is one bright pixel, whose height tells its sigma."""

import csv
import math
import threading
import time
import warnings
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_vac import BlurCurriculum, InputError, Schedule

SIZE, IMAGES, BATCH, STEPS = 25, 24, 4, 6
LEVELS = (4, 3, 2, 1, 0)
ONE_LEVEL_AN_EPOCH = Schedule([(1, sigma) for sigma in LEVELS], replay=False)


def peak(sigma):
    radius = math.ceil(3 * sigma)
    return (
        1 / np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).sum() ** 2 if sigma else 1
    )


def sigmas_of(images):
    centres = np.asarray(images)[:, SIZE // 2, SIZE // 2, 0]
    return [
        min(LEVELS, key=lambda sigma: abs(math.log(peak(sigma) / centre))) for centre in centres
    ]


def dots(count=IMAGES):
    images = np.zeros((count, SIZE, SIZE, 1), np.float32)
    images[:, SIZE // 2, SIZE // 2] = 1
    return tf.data.Dataset.from_tensor_slices((images, np.zeros(count, np.float32)))


def of_unknown_length(dataset):
    return dataset.filter(lambda *_: True)


class Witness(keras.Model):
    """Notes the sigmas in each epoch's training batches, and in validation."""

    def __init__(self, **compile_options):
        super().__init__()
        self.dense = keras.layers.Dense(1)
        self.compile("sgd", "mse", jit_compile=False, **compile_options)

    def call(self, images):
        return self.dense(images[:, 0, 0])

    def train_step(self, data):
        tf.numpy_function(lambda images: LOG["train"][-1].extend(sigmas_of(images)), [data[0]], [])
        return {"loss": tf.constant(1.0)}

    def test_step(self, data):
        tf.numpy_function(lambda images: LOG["validation"].extend(sigmas_of(images)), [data[0]], [])
        return {"loss": tf.constant(1.0)}


LOG = {}


def received(dataset, callbacks, model=None, **options):
    LOG.update(train=[], validation=[])
    new_epoch = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: LOG["train"].append([]))
    model = model or Witness()
    LOG["history"] = model.fit(
        dataset, callbacks=[new_epoch, *callbacks], verbose=0, shuffle=False, **options
    ).history
    return LOG["train"]


# Each pipeline with its steps_per_epoch. All of them are prefetched far past the end of an epoch.
PIPELINES = {
    "finite": (lambda apply: apply(dots().batch(BATCH)), None),
    "finite, with its own length as steps": (lambda apply: apply(dots().batch(BATCH)), STEPS),
    "unknown length": (lambda apply: apply(of_unknown_length(dots().batch(BATCH))), None),
    "repeat after": (lambda apply: apply(dots().batch(BATCH)).repeat(), STEPS),
    "repeat before": (lambda apply: apply(dots().batch(BATCH).repeat()), STEPS),
    "repeat, epochs shorter than a pass": (
        lambda apply: apply(dots(40).batch(BATCH)).repeat(),
        STEPS,
    ),
    "repeat, epochs longer than a pass": (
        lambda apply: apply(dots(16).batch(BATCH)).repeat(),
        STEPS,
    ),
    "repeat of unknown length": (
        lambda apply: apply(of_unknown_length(dots().batch(BATCH))).repeat(),
        STEPS,
    ),
    "twice an epoch": (lambda apply: apply(dots(12).batch(BATCH)).repeat(2), None),
    "take after": (lambda apply: apply(dots(400).batch(BATCH)).prefetch(20).take(STEPS), None),
    "take all but the last": (lambda apply: apply(dots(28).batch(BATCH)).take(STEPS), None),
    "take from endless": (lambda apply: apply(dots().batch(BATCH).repeat()).take(STEPS), None),
    "repeat, buffered on both sides": (
        lambda apply: apply(dots(28).batch(BATCH)).prefetch(3).repeat(),
        STEPS,
    ),
    "cache before": (lambda apply: apply(dots().cache().shuffle(9).batch(BATCH)), None),
    "single": (lambda apply: apply(dots()).batch(BATCH), None),
    "single, unknown length": (lambda apply: apply(of_unknown_length(dots())).batch(BATCH), None),
}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.slow
def test_every_batch_has_its_own_epochs_mix(name):
    make, steps = PIPELINES[name]
    curriculum, model = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH), Witness()
    dataset = make(curriculum.apply).prefetch(15)
    for first in (0, 2, 0):
        epochs = received(
            dataset, [curriculum], model, epochs=5, initial_epoch=first, steps_per_epoch=steps
        )
        assert epochs == [[sigma] * IMAGES for sigma in LEVELS[first:]]
        assert LOG["history"]["blur_sigma"] == list(LEVELS[first:])


@pytest.mark.parametrize(
    "name", ["finite", "unknown length", "repeat after", "single", "single, unknown length"]
)
@pytest.mark.slow
def test_a_three_epoch_run_passes_through_every_level(name):
    make, steps = PIPELINES[name]
    curriculum = BlurCurriculum(sigma_max=2)
    first, *_ = received(
        make(curriculum.apply).prefetch(15), [curriculum], epochs=3, steps_per_epoch=steps
    )
    assert first[:5] == [2] * 5  # 0.2 of 24 images
    assert min(first[5:15]) == 1
    assert 0 in first[15:]


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.slow
def test_the_draws_do_not_depend_on_how_far_the_pipeline_reads_ahead(name):
    def run(buffer):
        make, steps = PIPELINES[name]
        curriculum = BlurCurriculum(sigma_max=4)
        dataset = make(curriculum.apply).prefetch(buffer)
        return received(dataset, [curriculum], epochs=6, steps_per_epoch=steps)

    epochs = run(1)
    assert run(15) == epochs
    assert LOG["history"]["blur_sigma"] == pytest.approx([np.mean(epoch) for epoch in epochs])


@pytest.mark.slow
def test_an_iterator_from_before_the_fit_takes_no_batch_from_its_count():
    gate = threading.Event()

    def held_back(number, element):
        """The last element waits until the fit is under way."""
        waited = tf.numpy_function(lambda number: number < 39 or gate.wait(20), [number], tf.bool)
        with tf.control_dependencies([waited]):
            return tf.nest.map_structure(tf.identity, element)

    curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
    source = dots(40 * BATCH).batch(BATCH).enumerate().map(held_back)
    dataset = curriculum.apply(source).repeat().prefetch(9)
    earlier = iter(dataset)
    for _ in range(36):
        next(earlier)
    opener = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: gate.set())
    epochs = received(dataset, [curriculum, opener], epochs=5, steps_per_epoch=STEPS)
    assert epochs == [[sigma] * IMAGES for sigma in LEVELS]


@pytest.mark.slow
def test_a_callback_may_look_at_a_dataset_of_unknown_length():
    curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
    dataset = curriculum.apply(of_unknown_length(dots(60 * BATCH).batch(BATCH)))
    look = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: next(iter(dataset)))
    epochs = received(dataset.repeat(), [curriculum, look], epochs=5, steps_per_epoch=22)
    assert [set(epoch) for epoch in epochs] == [{sigma} for sigma in LEVELS]


@pytest.mark.slow
def test_validating_on_an_endless_training_dataset_itself():
    curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
    dataset = curriculum.apply(dots().batch(BATCH).repeat()).prefetch(2)
    options = {"steps_per_epoch": STEPS, "validation_data": dataset, "validation_steps": 2}
    epochs = received(dataset, [curriculum], epochs=5, **options)
    assert epochs == [[sigma] * IMAGES for sigma in LEVELS]
    assert set(LOG["validation"]) == {0}


@pytest.mark.slow
def test_steps_per_execution_that_overruns_the_epoch():
    curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
    dataset = curriculum.apply(dots().batch(BATCH)).repeat().prefetch(9)
    epochs = received(
        dataset, [curriculum], Witness(steps_per_execution=4), epochs=5, steps_per_epoch=STEPS
    )
    assert [set(epoch) for epoch in epochs] == [{sigma} for sigma in LEVELS]


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(
    ("hide_length", "steps"), [(False, 4), (False, 3), (True, 4), (True, STEPS)]
)
@pytest.mark.slow
def test_data_that_run_out_under_steps_per_epoch(hide_length, steps):
    curriculum, batches = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH), dots().batch(BATCH)
    dataset = curriculum.apply(of_unknown_length(batches) if hide_length else batches).prefetch(9)
    epochs = received(dataset, [curriculum], epochs=5, steps_per_epoch=steps)
    assert all(set(epoch) <= {sigma} for epoch, sigma in zip(epochs, LEVELS, strict=True))
    assert epochs[2] and epochs[4]


def test_replay_frequencies_are_the_published_ones_and_are_logged(tmp_path):
    curriculum, count = BlurCurriculum(sigma_max=2), 4000
    dataset = curriculum.apply(dots(count).batch(200))
    logger = keras.callbacks.CSVLogger(tmp_path / "log.csv")
    stop = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda e, _: setattr(stop.model, "stop_training", e == 40)
    )
    epochs = received(dataset, [curriculum, logger, stop], epochs=200, initial_epoch=39)

    logged = [
        float(row["blur_sigma"])
        for row in csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    ]
    assert logged == pytest.approx([np.mean(epoch) for epoch in epochs])
    for epoch, published in zip(
        epochs, [{2: 0.325, 1: 0.675}, {2: 0.065, 1: 0.135, 0: 0.8}], strict=True
    ):
        assert (
            set(epoch) == set(epoch[:200]) == set(published)
        )  # Images of one batch draw on their own.
        for sigma, share in published.items():
            assert abs(Counter(epoch)[sigma] / count - share) < 4 * math.sqrt(
                share * (1 - share) / count
            )
    assert curriculum.mixes[40] == {sigma: n / count for sigma, n in Counter(epochs[1]).items()}


@pytest.mark.slow
def test_draws_follow_the_seed_differ_by_epoch_and_survive_a_restart():
    def run(seed, pipeline="finite", **options):
        make, steps = PIPELINES[pipeline]
        curriculum = BlurCurriculum(
            schedule=Schedule.from_function(lambda epoch: {2: 0.5, 0: 0.5}), seed=seed
        )
        return received(
            make(curriculum.apply), [curriculum], epochs=3, steps_per_epoch=steps, **options
        )

    keras.utils.set_random_seed(0)
    epochs = run(7)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert run(7, "repeat before") == epochs
    assert run(7, initial_epoch=1) == epochs[1:]
    assert run(8) != epochs


def test_one_sigma_for_a_batch():
    curriculum = BlurCurriculum(
        schedule=Schedule.from_function(lambda epoch: {2: 0.5, 0: 0.5}), per_batch=True
    )
    (epoch,) = received(curriculum.apply(dots(80).batch(BATCH)), [curriculum], epochs=1)
    assert {tuple(batch) for batch in np.reshape(epoch, (-1, BATCH))} == {
        (2,) * BATCH,
        (0,) * BATCH,
    }


@pytest.mark.slow
def test_each_fit_sets_the_length():
    curriculum = BlurCurriculum(sigma_max=2)
    dataset = curriculum.apply(dots().batch(BATCH))
    received(dataset, [curriculum], epochs=1)
    assert curriculum.schedule.segments == Schedule.vac(1).segments
    assert received(dataset, [curriculum], epochs=15)[0] == [2] * IMAGES
    assert curriculum.schedule.segments == ((1, 2), (2, 1), (12, 0))


@pytest.mark.parametrize("name", ["finite", "repeat after"])
@pytest.mark.slow
def test_validation_stays_sharp_even_through_apply(name):
    make, steps = PIPELINES[name]
    curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
    validation = curriculum.apply(dots().batch(BATCH))
    dataset = make(curriculum.apply).prefetch(9)
    epochs = received(
        dataset, [curriculum], epochs=5, steps_per_epoch=steps, validation_data=validation
    )
    assert epochs == [[sigma] * IMAGES for sigma in LEVELS]
    assert LOG["validation"] == [0] * IMAGES * 5


@pytest.mark.slow
def test_backup_and_restore_resumes_at_the_right_level(tmp_path):
    def crash(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def run(*more):
        curriculum, model = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH), Witness()
        model(np.zeros((1, SIZE, SIZE, 1)))
        callbacks = [curriculum, keras.callbacks.BackupAndRestore(tmp_path / "backup"), *more]
        dataset = curriculum.apply(dots().batch(BATCH)).repeat().prefetch(9)
        return received(dataset, callbacks, model, epochs=5, steps_per_epoch=STEPS)

    with pytest.raises(KeyboardInterrupt):
        run(keras.callbacks.LambdaCallback(on_epoch_begin=crash))
    assert run() == [[sigma] * IMAGES for sigma in LEVELS[2:]]


@pytest.mark.slow
def test_early_stopping_inside_the_deficit_warns():
    curriculum = BlurCurriculum(sigma_max=2)
    with pytest.warns(UserWarning, match=r"deficit.*start_from_epoch=8"):
        stopping = keras.callbacks.EarlyStopping("loss", patience=1)
        received(curriculum.apply(dots().batch(BATCH)), [curriculum, stopping], epochs=40)


@pytest.mark.parametrize("piece", [1, 2])
@pytest.mark.slow
def test_training_in_pieces_warns_unless_the_schedule_is_given(piece):
    def in_pieces(curriculum):
        dataset = curriculum.apply(dots().batch(BATCH))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            for first in (0, piece):
                received(dataset, [curriculum], initial_epoch=first, epochs=first + piece)
        return any("schedule=" in str(warning.message) for warning in caught)

    assert in_pieces(BlurCurriculum()) and not in_pieces(BlurCurriculum(schedule=Schedule.vac(4)))


def test_a_loop_of_ones_own():
    curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
    dataset = curriculum.apply(dots().batch(BATCH)).prefetch(9)
    callbacks = keras.callbacks.CallbackList([curriculum], epochs=5, steps=STEPS)
    callbacks.on_train_begin()
    for epoch, sigma in enumerate(LEVELS):
        callbacks.on_epoch_begin(epoch)
        assert [level for images, _ in dataset for level in sigmas_of(images)] == [sigma] * IMAGES
        callbacks.on_epoch_end(epoch, {})


def test_right_use_warns_of_nothing():
    curriculum = BlurCurriculum()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        received(curriculum.apply(dots().batch(BATCH)), [curriculum], epochs=2)
    assert not [warning for warning in caught if "curriculum" in str(warning.message)]


class TestSilentMistakes:
    @pytest.mark.parametrize("name", ["finite", "unknown length", "repeat after", "single"])
    @pytest.mark.slow
    def test_callback_missing(self, name):
        make, steps = PIPELINES[name]
        with (
            pytest.warns(UserWarning, match="missing from callbacks="),
            pytest.raises(tf.errors.OpError, match="missing from callbacks="),
        ):
            received(make(BlurCurriculum().apply), [], epochs=9, steps_per_epoch=steps)
        assert len(LOG["train"]) <= 4

    @pytest.mark.filterwarnings("ignore:The dataset is being read")
    @pytest.mark.slow
    def test_callback_missing_from_a_second_fit_on_endless_data(self, monkeypatch):
        monkeypatch.setattr("keras_vac.curriculum.passes._BATCHES_IN_AN_ENDLESS_READING", 5)
        curriculum = BlurCurriculum()
        dataset = curriculum.apply(dots().batch(BATCH).repeat())
        received(dataset, [curriculum], epochs=1, steps_per_epoch=STEPS)
        with pytest.raises(tf.errors.OpError, match="missing from callbacks="):
            received(dataset, [], epochs=9, steps_per_epoch=STEPS)

    @pytest.mark.slow
    def test_a_look_outside_fit_shows_the_first_level_and_a_whole_reading_warns(self):
        dataset = BlurCurriculum(sigma_max=4).apply(dots(400).batch(BATCH))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            for _ in range(5):
                images, _ = next(iter(dataset))
        assert sigmas_of(images) == [4] * BATCH
        assert not [warning for warning in caught if "outside fit" in str(warning.message)]
        with pytest.warns(UserWarning, match="outside fit"):
            list(dataset)

    @pytest.mark.slow
    def test_batches_dropped_after_apply(self):
        curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
        dataset = curriculum.apply(dots(28).batch(BATCH)).skip(1).prefetch(9)
        (passes,) = curriculum._datasets

        def let_the_buffer_fill(step, logs):
            """A pass that Keras drops before it has ended is counted anew, and does no harm."""
            deadline = time.monotonic() + 10
            while step == 1 and not passes._passes[-1].has_ended and time.monotonic() < deadline:
                time.sleep(0.005)

        waiter = keras.callbacks.LambdaCallback(on_train_batch_begin=let_the_buffer_fill)
        with pytest.raises(InputError, match="Skip, shard or regroup before apply"):
            received(dataset, [curriculum, waiter], epochs=5)

        dataset = curriculum.apply(dots().batch(BATCH))
        reader = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: list(dataset))
        with pytest.raises(InputError, match="let callbacks read the dataset from before apply"):
            received(dataset, [curriculum, reader], epochs=5)

    @pytest.mark.parametrize("name", ["finite", "repeat after"])
    @pytest.mark.slow
    def test_validating_on_the_training_dataset_itself(self, name):
        make, steps = PIPELINES[name]
        curriculum = BlurCurriculum(schedule=ONE_LEVEL_AN_EPOCH)
        dataset = make(curriculum.apply).prefetch(2)
        options = {"steps_per_epoch": steps, "validation_data": dataset, "validation_steps": 2}
        with pytest.raises(InputError, match="Validate on the dataset from before apply"):
            received(dataset, [curriculum], epochs=5, **options)

    def test_apply_never_called(self):
        with pytest.raises(InputError, match="apply was not called"):
            received(dots().batch(BATCH), [BlurCurriculum()], epochs=1)

    @pytest.mark.slow
    def test_result_of_apply_unused(self):
        curriculum, dataset = BlurCurriculum(), dots().batch(BATCH)
        _unused = curriculum.apply(dataset)
        with pytest.raises(InputError, match="not given the dataset that apply returned"):
            received(dataset, [curriculum], epochs=1)
        assert len(LOG["train"][0]) == BATCH

    @pytest.mark.parametrize("steps", [None, STEPS])
    @pytest.mark.slow
    def test_cache_after_apply(self, steps):
        curriculum = BlurCurriculum()
        dataset = curriculum.apply(dots().batch(BATCH)).cache()
        with pytest.raises(InputError, match="Cache first"):
            received(
                dataset.repeat() if steps else dataset,
                [curriculum],
                epochs=3,
                steps_per_epoch=steps,
            )

    @pytest.mark.slow
    def test_single_images_without_end(self):
        curriculum = BlurCurriculum()
        with pytest.raises(InputError, match="Batch first"):
            curriculum.apply(dots().repeat())
        with pytest.raises(InputError, match="Batch first"):
            received(
                curriculum.apply(dots()).repeat().batch(BATCH),
                [curriculum],
                epochs=2,
                steps_per_epoch=5,
            )
