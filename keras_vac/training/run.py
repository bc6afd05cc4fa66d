"""One training run, from the user's choices to a finished run folder."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import versions
from keras_vac._utils.gradients import require_gradients
from keras_vac.corruptions.generate import Corruption
from keras_vac.data.folder import check_apart
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import FORMAT
from keras_vac.models.catalog import is_pretrained
from keras_vac.models.pretrained.source import Source
from keras_vac.training.array_feed import ArrayFeed
from keras_vac.training.batches import Batches
from keras_vac.training.checkpoint import Checkpoint, Monitor, best_epoch
from keras_vac.training.folder import RunWriter
from keras_vac.training.hardware import OneDevice, execution_for, uses_tf32
from keras_vac.training.inputs import Inputs, read_inputs
from keras_vac.training.methods import METHODS, Phase
from keras_vac.training.network import Compiler, for_inference, make_model, to_fit
from keras_vac.training.recipes import recorded
from keras_vac.training.settings import Settings
from keras_vac.training.start import Start


def run(
    choices: Mapping[str, Any],
    output: Path,
    *,
    overwrite: bool = False,
    data_dir: str | None = None,
    skip_bad_files: bool = False,
    tensorboard: bool = False,
    own_model: Any = None,
    corruptions: Sequence[Corruption] = (),
    score: Callable[[Path, Inputs], None] | None = None,
) -> bool:
    """Train, or resume, and export. `choices` have passed `check_choices`. Returns whether this worker is the chief.

    `own_model` is one to start from, and `corruptions` those that `against` names. `score` is given the export before
    the run counts as finished, so that a kill there can be resumed too.
    """
    if "adversarial" in choices.get("augment", ()):
        require_gradients("Adversarial training")  # Now, before the run's folder is touched.
    if tensorboard and find_spec("tensorflow") is None:
        raise InputError("Keras writes TensorBoard's logs with TensorFlow, which is missing. Leave --tensorboard out.")
    cluster, feed_for = _for_backend()
    writer = RunWriter(output, overwrite)

    def check() -> bytes:
        check_apart(output, choices.get("data", ""), may_hold=writer.run.checkpoint_file.exists())
        writer.check()
        return json.dumps(writer.unfinished()).encode()

    earlier = json.loads(cluster.from_chief(check))
    with cluster.scope():
        start = Start(own_model, dict(choices), output) if own_model else None
    if start and cluster.replicas > 1 and not start.opened.source:
        raise InputError("A model in memory is tied to one device. Save it, and give the .keras file.")
    settings, inputs = read_inputs(choices, data_dir, skip_bad_files, earlier, start, corruptions)
    place = cluster.worker, cluster.workers, cluster.replicas
    batches = Batches(inputs.train, inputs.class_count, settings, *place, inputs.damage)
    batches.framing = replace(start.predictor.framing, channels=3) if start else settings.framing
    batches.targets = inputs.answers
    feed, steps = feed_for(batches), batches.steps_per_epoch
    execution = execution_for(settings, cluster.device, cluster.replicas, steps)
    hardware = {"backend": keras.backend.backend(), "device": cluster.device, **asdict(execution)}
    hardware |= {"replicas": cluster.replicas, "workers": cluster.workers, "tf32": uses_tf32(cluster.device)}
    with cluster.scope():
        model = start.model if start else make_model(settings, inputs, execution.precision)
        METHODS[settings.method].phases(model, settings)  # It may refuse the network, before the folder is touched.

    with ExitStack() as claim, ExitStack() as borrowed, ExitStack() as thawed:

        def begin() -> bytes:
            claim.enter_context(writer.locked())
            return writer.begin(
                _config(settings, inputs, start) | {"hardware": hardware, "choices": recorded(choices)}, inputs.seen
            )

        stored = cluster.from_chief(begin)
        print(_plan(settings, inputs, model, hardware), flush=True)
        checkpoint = Checkpoint.from_bytes(stored) if stored else Checkpoint()
        if stored:
            print(f"Resuming after epoch {len(checkpoint.history)}", flush=True)

        if start:
            borrowed.enter_context(start.borrowed())
            thawed.enter_context(start.thawed())
        with cluster.scope():
            student, variance = to_fit(model, inputs, batches, start)
            stages = METHODS[settings.method].phases(student, settings)
        save = writer.save if cluster.is_chief else lambda checkpoint: None
        own = METHODS[settings.method].callbacks()
        with_board = tensorboard and cluster.is_chief
        board = keras.callbacks.TensorBoard(writer.run.logs, write_graph=False) if with_board else None
        with Monitor(checkpoint, save, model, feed.curriculum, settings) as monitor:
            options = {
                "callbacks": [callback for callback in (feed.curriculum, *own, board, monitor) if callback],
                "validation_data": feed.validation(inputs.validation) if inputs.validation else None,
                "steps_per_epoch": steps,
            }
            _fit(stages, Compiler(steps, execution, feed.prepared, variance), checkpoint, cluster, feed, **options)

        if checkpoint.best_weights:
            print(f"Keeping epoch {best_epoch(checkpoint.history)}, the best on the validation images", flush=True)
        weights = checkpoint.best_weights or model.get_weights()

        def finish() -> None:
            framing, names = start.predictor.framing if start else settings.framing, inputs.train.class_names
            if start:
                thawed.close()
                model.set_weights(weights)
                trained = replace(start.opened.classifier, model=model, class_names=names, image_size=framing.size)
            else:
                trained = Classifier(
                    for_inference(model, weights), class_names=names, crop_fraction=framing.crop_fraction
                )
            written = writer.write_model(checkpoint, trained)
            borrowed.close()
            if score and not inputs.seen.among(inputs.test.pixel_digests()).all():
                score(written, inputs)
            writer.finish()

        cluster.from_chief(finish)  # The others wait, since a worker that leaves takes the cluster down.
    return cluster.is_chief


def _for_backend() -> tuple[Any, Any]:
    """The devices, and the class that feeds them."""
    if keras.backend.backend() != "tensorflow":
        return OneDevice(), ArrayFeed
    from keras_vac.training.cluster import Cluster
    from keras_vac.training.dataset_feed import DatasetFeed

    return Cluster(), DatasetFeed


def _fit(
    stages: list[Phase], compiled: Compiler, checkpoint: Checkpoint, cluster: Any, feed: Any, **given: Any
) -> None:
    """Train from the checkpoint's epoch to the last."""
    for number, phase in enumerate(phase for phase in stages if phase.last_epoch >= len(checkpoint.history)):
        with cluster.scope():
            model = compiled(phase.model(), phase.settings)
        done = len(checkpoint.history)
        if done and number == 0:  # The checkpoint has the optimizer of the phase that wrote it.
            checkpoint.restore(model)
        if done < phase.last_epoch:
            with feed.reporting_faults():
                cluster.fit(model, feed.training(done), initial_epoch=done, epochs=phase.last_epoch, **given)


def _config(settings: Settings, inputs: Inputs, start: Start | None) -> dict[str, Any]:
    splits = {"train": inputs.train, "validation": inputs.validation or (), "test": inputs.test}
    data = {"images": {name: len(split) for name, split in splits.items()}, "fingerprint": inputs.fingerprint}
    records = [one for one in (inputs.damage and inputs.damage.record(), start and start.opened.trained_on) if one]
    trained_on = {
        key: list(dict.fromkeys(name for one in records for name in one[key])) for key in ("damage", "overlap")
    }
    return {
        "format": FORMAT,
        "settings": asdict(settings),
        "segments": settings.schedule.segments if settings.schedule else None,
        "input": asdict(start.predictor.framing if start else settings.framing),
        **({"feeding": start.feeding(), "from_scratch": start.is_from_scratch} if start else {}),
        **({"trained_on": trained_on} if records else {}),
        "class_names": inputs.train.class_names,
        "data": data | {"copies_together": inputs.copies_together, "stored_side": inputs.stored_side},
        "model_revision": Source(settings.model).commit() if is_pretrained(settings.model) and not start else None,
        "versions": versions(),
    }


def _plan(settings: Settings, inputs: Inputs, model: keras.Model, hardware: dict[str, Any]) -> str:
    height, width = settings.image_size
    curriculum = settings.curriculum
    if settings.schedule and settings.schedule.segments:
        segments = (f"({epochs:.4g}, {sigma:g})" for epochs, sigma in settings.schedule.segments)
        curriculum += f", in (epochs, sigma): {' '.join(segments)}"
    extras = [name for name in (settings.method, *settings.augment, *settings.against) if name != "none"]
    return (
        f"Recipe {settings.recipe}: {settings.model} ({model.count_params():,} parameters) at {height}x{width} px, "
        f"{settings.epochs} epochs, on {hardware['replicas']} {hardware['device']} in {hardware['precision']}\n"
        f"Data: {len(inputs.train):,} training, {len(inputs.validation or ()):,} validation and "
        f"{len(inputs.test):,} test images of {inputs.class_count} classes\n"
        f"Curriculum: {curriculum}{''.join(f'; with {name}' for name in extras)}"
    )
