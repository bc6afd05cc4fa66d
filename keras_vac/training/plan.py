"""From a request to a `Plan`, or to a refusal. Nothing is written or trained before it exists."""

from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import versions
from keras_vac._utils.gradients import require_gradients
from keras_vac._utils.types import TrainedOn
from keras_vac.formats.predictor import framed_pictures
from keras_vac.images.framing import Framing
from keras_vac.records.config import Hardware, RunConfig, recorded_choices
from keras_vac.training.batches import Batches
from keras_vac.training.damaging import can_run_on_a_device
from keras_vac.training.devices import Devices
from keras_vac.training.feed import feed_of
from keras_vac.training.hardware import Execution, execution_for, loses_by_half_precision, uses_tf32
from keras_vac.training.methods import METHODS
from keras_vac.training.precision import usable_precision
from keras_vac.training.preparing import Setup, set_up
from keras_vac.training.request import Request
from keras_vac.training.user_model import open_for_training
from keras_vac.training.xla import can_use_xla

_TRIAL_PICTURES = 8


@dataclass(frozen=True)
class Plan(Setup):
    """A `Setup` with its model built, on these devices."""

    request: Request
    model: keras.Model
    batches: Batches
    execution: Execution
    devices: Devices

    def config(self) -> RunConfig:
        schedule = self.settings.schedule
        origin = self.source.origin()
        return RunConfig(
            settings=self.settings,
            segments=schedule.segments if schedule else None,
            input=self.source.framing(self.settings),
            feeding=origin.feeding,
            from_scratch=origin.from_scratch,
            model_revision=origin.revision,
            trained_on=self._trained_on(origin.trained_on),
            class_names=self.data.train.class_names,
            data=self.data.record(self.fingerprint),
            versions=versions(),
            hardware=self._hardware(),
            choices=recorded_choices(self.request.choices),
        )

    def summary(self) -> str:
        lines = [self._recipe_line(), self._data_line()]
        if self.field:
            lines.append(self.field.summary())
        if self.teacher:
            lines.append(f"Teacher: {self.settings.teacher}")
        return "\n".join([*lines, self._curriculum_line()])

    def _hardware(self) -> Hardware:
        return Hardware(
            backend=keras.backend.backend(),
            device=self.devices.device,
            precision=self.execution.precision,
            xla=self.execution.xla,
            steps_per_execution=self.execution.steps_per_execution,
            replicas=self.devices.replicas,
            workers=self.devices.workers,
            tf32=uses_tf32(self.devices.device),
            damage_on_device=self.execution.damage_on_device,
        )

    def _trained_on(self, before: TrainedOn | None) -> TrainedOn | None:
        """This run's damage, and what the start had already learnt from."""
        if self.damage is None:
            return before
        now = self.damage.record()
        before = before or {"damage": [], "overlap": []}
        return {
            "damage": _without_repeats(now["damage"] + before["damage"]),
            "overlap": _without_repeats(now["overlap"] + before["overlap"]),
        }

    def _recipe_line(self) -> str:
        settings = self.settings
        height, width = settings.image_size
        length = f"{settings.epochs} epochs"
        if settings.steps:
            length += f" of {self.batches.steps_per_epoch:,} steps"
        return (
            f"Recipe {settings.recipe}: {settings.model} "
            f"({self.model.count_params():,} parameters) at {height}x{width} px, {length}, "
            f"on {self.devices.replicas} {self.devices.device} in {self.execution.precision}"
        )

    def _data_line(self) -> str:
        counts = self.data.counts()
        images = f"{counts.train:,} training, {counts.validation:,} validation"
        if self.data.has_own_test:
            images += f" and {counts.test:,} test"
        return f"Data: {images} images of {self.source.class_count} classes"

    def _curriculum_line(self) -> str:
        settings = self.settings
        line = f"Curriculum: {settings.curriculum}"
        if settings.schedule and settings.schedule.segments:
            line += ", in (epochs, sigma):"
            for epochs, sigma in settings.schedule.segments:
                line += f" ({epochs:.4g}, {sigma:g})"
        for name in (settings.method, *settings.augment, *settings.against):
            if name != "none":
                line += f"; with {name}"
        return line


def check_backend(request: Request) -> None:
    if "adversarial" in request.choices.get("augment", ()):
        require_gradients("Adversarial training")
    if request.tensorboard and find_spec("tensorflow") is None:
        raise InputError(
            "Keras writes TensorBoard's logs with TensorFlow, which is missing. "
            "Leave --tensorboard out."
        )


def make_plan(request: Request, devices: Devices, earlier: RunConfig | None) -> Plan:
    """`earlier` is a run that may be resuming."""
    setup = _set_up_on(devices, request, earlier)
    source = setup.source
    settings = setup.settings
    batches = Batches(
        setup.data.train,
        source.class_count,
        settings,
        worker=devices.worker,
        workers=devices.workers,
        replicas=devices.replicas,
        damage=setup.damage,
        model_framing=replace(source.framing(settings), channels=3),
    )
    feed_of(batches)  # It may refuse an augmentation.
    execution = execution_for(settings, devices.device, devices.replicas, batches.steps_per_epoch)
    resumed = earlier if earlier and _is_resumed(earlier, request, setup) else None
    with devices.scope():
        model, execution = _built(setup, execution, devices, resumed)
        METHODS[settings.method].phases(model, settings)  # It may refuse the network.
    if request.own_model:
        execution = _suited_to_a_users_model(execution, setup, model, batches.framing)
    on_device = _damages_on_the_device(setup, execution, devices, resumed)
    execution = replace(execution, damage_on_device=on_device)
    return Plan(
        source=source,
        settings=settings,
        data=setup.data,
        damage=setup.damage,
        field=setup.field,
        teacher=setup.teacher,
        request=request,
        model=model,
        batches=replace(batches, damage_on_device=execution.damage_on_device),
        execution=execution,
        devices=devices,
    )


def _is_resumed(earlier: RunConfig, request: Request, setup: Setup) -> bool:
    return earlier.was_made_by(request.choices) and earlier.data.fingerprint == setup.fingerprint


def _built(
    setup: Setup, execution: Execution, devices: Devices, resumed: RunConfig | None
) -> tuple[keras.Model, Execution]:
    """Only a network's layers show whether the device's precision suits it."""
    build = partial(setup.source.model, setup.settings, setup.data.train)
    if resumed:  # Another release, or another processor, may choose otherwise.
        recorded = resumed.hardware.precision
        return build(recorded), replace(execution, precision=recorded)
    model = build(execution.precision)
    is_our_choice = execution.precision != "float32" and not setup.settings.precision
    if is_our_choice and loses_by_half_precision(model, devices.device):
        return build("float32"), replace(execution, precision="float32")
    return model, execution


def _suited_to_a_users_model(
    execution: Execution, setup: Setup, model: keras.Model, framing: Framing
) -> Execution:
    settings = setup.settings
    sample = setup.data.train.limited(_TRIAL_PICTURES, settings.split_seed)
    images = framed_pictures(sample, range(len(sample)), framing).astype("float32")
    on_pictures = partial(setup.source.logits, model, keras.ops.convert_to_tensor(images), False)
    precision = usable_precision(model, on_pictures, execution.precision, bool(settings.precision))
    if not execution.xla:
        return replace(execution, precision=precision)
    with setup.source.in_training(model, settings):
        logits = partial(setup.source.logits, model, training=True)
        xla = can_use_xla(logits, model, framing.size, was_asked_for=bool(settings.xla))
    return replace(execution, precision=precision, xla=xla)


def _damages_on_the_device(
    setup: Setup, execution: Execution, devices: Devices, resumed: RunConfig | None
) -> bool:
    """A host damages too few pictures a second to feed an accelerator."""
    if resumed:  # Its checkpoint has the layer's seed, or lacks it.
        return resumed.hardware.damage_on_device
    is_compiled_for_one = execution.xla and devices.replicas == 1 and devices.device != "CPU"
    return is_compiled_for_one and can_run_on_a_device(setup.damage, setup.settings)


def _set_up_on(devices: Devices, request: Request, earlier: RunConfig | None) -> Setup:
    opened = None
    if request.own_model:
        if callable(request.own_model.model) and devices.replicas > 1:
            raise InputError(
                "A model in memory is tied to one device. Save it, and give the .keras file."
            )
        with devices.scope():
            opened = open_for_training(request)
    setup = set_up(request, earlier, opened)
    if earlier and request.overwrite and earlier.data.fingerprint != setup.fingerprint:
        # The earlier settings suited other data, or another model.
        return set_up(request, None, opened)
    return setup


def _without_repeats(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))
