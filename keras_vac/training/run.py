"""One run, from the request to a finished run folder: plan, fit, choose, write."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import keras

from keras_vac._utils.errors import NotImproved
from keras_vac.data.folder import check_apart
from keras_vac.training.checkpoint import Checkpoint, Diverged
from keras_vac.training.choosing import choose
from keras_vac.training.fitting import fit
from keras_vac.training.folder import RunWriter
from keras_vac.training.hardware import Devices, OneDevice
from keras_vac.training.plan import Plan, check_backend, make_plan
from keras_vac.training.request import Request


def run(request: Request, report: Callable[[Plan, Path], None] | None = None) -> bool:
    """Train, or resume, and export. Returns whether this worker is the chief, which alone writes.

    `report` is given the export before the run counts as finished, so that a kill there can be resumed too.
    """
    check_backend(request)
    devices = _devices()
    writer = RunWriter(request.output, request.overwrite)
    earlier = json.loads(devices.from_chief(lambda: _earlier_record(request, writer)))
    plan = make_plan(request, devices, earlier)

    with ExitStack() as claim:
        checkpoint = _begin(plan, writer, claim)
        with plan.source.lent():
            outcome = _trained(plan, writer, checkpoint)
            export = devices.from_chief(lambda: _write(plan, writer, checkpoint, outcome)).decode()
        # The others wait, since a worker that leaves takes the cluster down.
        devices.from_chief(lambda: _finish(plan, writer, Path(export), report))
    return devices.is_chief


def _devices() -> Devices:
    if keras.backend.backend() != "tensorflow":
        return OneDevice()
    from keras_vac.training.cluster import Cluster

    return Cluster()


def _earlier_record(request: Request, writer: RunWriter) -> bytes:
    check_apart(request.output, request.choices.get("data", ""), may_hold=writer.run.checkpoint_file.exists())
    writer.check()
    return json.dumps(writer.unfinished()).encode()


def _begin(plan: Plan, writer: RunWriter, claim: ExitStack) -> Checkpoint:
    """Claim the folder for as long as `claim` lasts."""

    def begin() -> bytes:
        claim.enter_context(writer.locked())
        return writer.begin(plan.config(), plan.data.seen)

    stored = plan.devices.from_chief(begin)
    print(plan.summary(), flush=True)
    if not stored:
        return Checkpoint()
    checkpoint = Checkpoint.from_bytes(stored)
    print(f"Resuming after epoch {len(checkpoint.history)}", flush=True)
    return checkpoint


def _trained(plan: Plan, writer: RunWriter, checkpoint: Checkpoint) -> dict[str, object]:
    """Leave the chosen weights in the plan's model, and return what was found on the way."""
    start_weights = plan.model.get_weights() if plan.request.must_improve else []
    try:
        found = fit(plan, writer, checkpoint)
        return found | choose(plan, checkpoint, start_weights)
    except (Diverged, NotImproved) as fault:
        if not plan.request.must_improve:
            raise
        plan.devices.from_chief(writer.abandon)
        reason = f"{fault.cause} Leave --learning_rate out, or lower it." if isinstance(fault, Diverged) else fault
        raise NotImproved(f"No model was written, and yours is as it was. {reason}") from None


def _write(plan: Plan, writer: RunWriter, checkpoint: Checkpoint, outcome: dict[str, object]) -> bytes:
    result = plan.source.result(plan.model, plan.settings, plan.data.train.class_names)
    writer.record(outcome)
    return str(writer.write_model(checkpoint, result, plan.source.save)).encode()


def _finish(plan: Plan, writer: RunWriter, export: Path, report: Callable[[Plan, Path], None] | None) -> None:
    if report:
        report(plan, export)
    writer.finish()
