"""The device, and how a training step is computed on it: its precision, XLA, and the steps in one call."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import keras

from keras_vac._utils.errors import InputError
from keras_vac.training.settings import Settings

_MOST_STEPS_IN_A_CALL = 32
# NVIDIA's compute capabilities from which each half precision has tensor cores.
_GPU_PRECISIONS = ((8, "mixed_bfloat16"), (7, "mixed_float16"), (0, "float32"))


@dataclass(frozen=True)
class Execution:
    precision: str
    xla: bool
    steps_per_execution: int


def execution_for(settings: Settings, device: str, replicas: int, steps_per_epoch: int) -> Execution:
    on_tensorflow = keras.backend.backend() == "tensorflow"
    if device == "CPU":
        # Only oneDNN, which XLA bypasses, has fast CPU convolutions and makes use of bfloat16 instructions.
        # Those speed up matrix products alone, and quick_vit's are too small to repay the slower rest.
        gains = on_tensorflow and _cpu_has_bfloat16() and settings.model != "quick_vit"
        precision = "mixed_bfloat16" if gains else "float32"
        xla, steps = not on_tensorflow, 1
    else:
        capability = _compute_capability()
        precision = next(name for lowest, name in _GPU_PRECISIONS if capability >= lowest)
        xla = replicas == 1  # XLA cannot compile a step that synchronises replicas.
        # Keras finishes a call past the end of an epoch, so the steps must divide it.
        steps = max(n for n in range(1, _MOST_STEPS_IN_A_CALL + 1) if steps_per_epoch % n == 0) if xla else 1
    return Execution(settings.precision or precision, xla if settings.xla is None else settings.xla, steps)


def uses_tf32(device: str) -> bool:
    """Whether float32 products keep only 10 bits in training, as both backends arrange on recent GPUs."""
    if device != "GPU" or _compute_capability() < 8:
        return False
    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf

    return tf.config.experimental.tensor_float_32_execution_enabled()


def _cpu_has_bfloat16() -> bool:
    description = Path("/proc/cpuinfo")
    return description.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(description.read_text().split())


def _compute_capability() -> float:
    if keras.backend.backend() == "jax":
        import jax

        device = jax.devices()[0]
        return float(device.compute_capability) if "cuda" in repr(device).lower() else 8 * (device.platform == "tpu")
    import tensorflow as tf

    details = tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0])
    return details.get("compute_capability", [0])[0]


class Devices(Protocol):
    """What a run trains on: `replicas` devices of one kind, over `workers` machines."""

    device: str
    worker: int
    workers: int
    replicas: int
    is_chief: bool

    def scope(self) -> AbstractContextManager[None]: ...

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes: ...

    def fit(self, model: keras.Model, batches: Any, **options: Any) -> None: ...


class OneDevice:
    worker, workers, replicas, is_chief = 0, 1, 1, True

    def __init__(self) -> None:
        if os.environ.get("TF_CONFIG"):
            raise InputError("TF_CONFIG is set, and only TensorFlow trains on several machines. Unset KERAS_BACKEND.")
        self.device: str = keras.distribution.list_devices()[0].split(":")[0].upper()

    def scope(self) -> AbstractContextManager[None]:
        return nullcontext()

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes:
        return task() or b""

    def fit(self, model: keras.Model, batches: Any, **options: Any) -> None:
        model.fit(batches, verbose=0, shuffle=False, **options)
