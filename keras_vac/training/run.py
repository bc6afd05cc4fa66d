"""One run, from the request to a finished run folder: plan, fit, choose, write."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from keras_vac._utils.errors import NotImproved
from keras_vac.data.folder import check_apart
from keras_vac.field.pictures import check_outside_the_field
from keras_vac.formats.folders import newest_version
from keras_vac.records.config import RunConfig
from keras_vac.training.checkpoint import Checkpoint
from keras_vac.training.choosing import choose_against_the_start, choose_trained
from keras_vac.training.devices import Devices, find_devices
from keras_vac.training.fitting import Fitted, fit
from keras_vac.training.folder import RunWriter
from keras_vac.training.monitor import Diverged
from keras_vac.training.plan import Plan, check_backend, make_plan
from keras_vac.training.request import Request

_NOTHING_WRITTEN = "No model was written, and yours is as it was."


@dataclass(frozen=True)
class Run:
    """A plan whose folder is claimed. Every worker takes each step, and only the chief writes."""

    plan: Plan
    writer: RunWriter
    checkpoint: Checkpoint

    def fit_and_export(self) -> Path:
        """Returns what to score: the export, or without TensorFlow the Keras file."""
        with self.plan.source.lent():
            if self.plan.request.must_improve:
                fitted = self._fit_to_beat_the_start()
            else:
                fitted = self._fit()
            export = self.plan.devices.from_chief(partial(self._write, fitted))
        return Path(export.decode())

    def on_the_chief(self, task: Callable[[], None]) -> None:
        """The others wait, since a worker that leaves takes the cluster down."""
        self.plan.devices.from_chief(task)

    def say_where_it_is(self) -> None:
        if not self.plan.devices.is_chief:
            return
        folder = self.writer.run
        newest = newest_version(folder.saved_model)
        if not folder.export.exists():
            command = f"keras-vac export {folder.path} --output={folder.saved_model}"
            print(f"To serve it, run this with TensorFlow: {command}")
        elif newest != folder.export:
            print(
                f"SavedModel: {folder.export}. "
                f"A server would take {newest} instead, which this run did not write."
            )
        else:
            print(f"SavedModel: {folder.saved_model}")

    def _fit(self) -> Fitted:
        fitted = fit(self.plan, self.writer, self.checkpoint)
        choose_trained(self.plan, self.checkpoint)
        return fitted

    def _fit_to_beat_the_start(self) -> Fitted:
        start_weights = self.plan.model.get_weights()
        try:
            fitted = fit(self.plan, self.writer, self.checkpoint)
            choice = choose_against_the_start(self.plan, self.checkpoint, start_weights)
            return replace(fitted, outcome=fitted.outcome | choice)
        except Diverged as fault:
            reason = f"{fault.cause} Leave --learning_rate out, or lower it."
        except NotImproved as fault:
            reason = str(fault)
        self.on_the_chief(self.writer.abandon)
        raise NotImproved(f"{_NOTHING_WRITTEN} {reason}")

    def _write(self, fitted: Fitted) -> bytes:
        plan = self.plan
        config = replace(plan.config(), outcome=fitted.outcome)
        result = plan.source.result(plan.model, plan.settings, plan.data.train.class_names)
        export = self.writer.write_model(config, self.checkpoint, result, plan.source.save)
        if plan.field:
            self.writer.write_to_label(plan.field, fitted.worth_labelling)
        return str(export).encode()


@contextmanager
def started(request: Request) -> Iterator[Run]:
    """Plan a run and claim its folder. It counts as finished once the block ends without a fault.

    A kill within the block, even during a report, can therefore be resumed.
    """
    check_backend(request)
    devices = find_devices()
    writer = RunWriter(request.output, request.overwrite)
    plan = make_plan(request, devices, _earlier_run(request, writer, devices))

    with ExitStack() as lock:
        stored = devices.from_chief(partial(_claim, plan, writer, lock))
        print(plan.summary(), flush=True)
        checkpoint = Checkpoint()
        if stored:
            checkpoint = Checkpoint.from_bytes(stored)
            print(f"Resuming after epoch {len(checkpoint.history)}", flush=True)
        yield Run(plan, writer, checkpoint)
        devices.from_chief(writer.finish)


def run_without_report(request: Request) -> None:
    with started(request) as run:
        run.fit_and_export()


def _earlier_run(request: Request, writer: RunWriter, devices: Devices) -> RunConfig | None:
    """The run that this one may be resuming. Only the chief's disk need hold it."""

    def read() -> bytes | None:
        is_resuming = writer.run.checkpoint_file.exists()
        check_apart(request.output, request.choices.get("data", ""), may_hold=is_resuming)
        check_outside_the_field(request.output, request.choices.get("field", ()))
        writer.check()
        config = writer.unfinished()
        if config is None:
            return None
        return json.dumps(config.to_json()).encode()

    message = devices.from_chief(read)
    if not message:
        return None
    return RunConfig.from_json(json.loads(message), writer.run.config_file)


def _claim(plan: Plan, writer: RunWriter, lock: ExitStack) -> bytes:
    """Hold the folder for as long as `lock` lasts. Returns the checkpoint to resume, if any."""
    lock.enter_context(writer.locked())
    return writer.begin(plan.config(), plan.data.seen)
