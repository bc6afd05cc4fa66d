"""How a training step is computed on a device: its precision, XLA, and the steps in one call."""

from dataclasses import dataclass, replace
from pathlib import Path

import keras

from keras_vac.models.inspection import all_layers
from keras_vac.records.settings import Settings

_MOST_STEPS_IN_A_CALL = 32
# NVIDIA's compute capabilities from which each half precision has tensor cores.
_BFLOAT16_CAPABILITY = 8
_FLOAT16_CAPABILITY = 7
_DEPTHWISE = (keras.layers.DepthwiseConv2D, keras.layers.SeparableConv2D)


@dataclass(frozen=True)
class Execution:
    precision: str
    xla: bool
    steps_per_execution: int
    damage_on_device: bool = False


def execution_for(
    settings: Settings, device: str, replicas: int, steps_per_epoch: int
) -> Execution:
    """The best for the device, where the settings do not say."""
    if device == "CPU":
        execution = _on_a_cpu(settings)
    else:
        execution = _on_an_accelerator(replicas, steps_per_epoch)
    if settings.precision:
        execution = replace(execution, precision=settings.precision)
    if settings.xla is not None:
        execution = replace(execution, xla=settings.xla)
    return execution


def loses_by_half_precision(model: keras.Model, device: str) -> bool:
    """On a CPU, a MobileNet or an EfficientNet takes about twice as long in bfloat16."""
    return device == "CPU" and any(isinstance(layer, _DEPTHWISE) for layer in all_layers(model))


def uses_tf32(device: str) -> bool:
    """Whether float32 products keep only 10 bits, as both backends arrange on recent GPUs."""
    if device != "GPU" or _compute_capability() < _BFLOAT16_CAPABILITY:
        return False
    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf

    return tf.config.experimental.tensor_float_32_execution_enabled()


def _on_a_cpu(settings: Settings) -> Execution:
    if keras.backend.backend() != "tensorflow":
        return Execution("float32", xla=True, steps_per_execution=1)
    # Only oneDNN, which XLA bypasses, has fast convolutions and makes use of bfloat16. That speeds
    # up matrix products alone, and quick_vit's are too small to repay the slower rest.
    if _cpu_has_bfloat16() and settings.model != "quick_vit":
        return Execution("mixed_bfloat16", xla=False, steps_per_execution=1)
    return Execution("float32", xla=False, steps_per_execution=1)


def _on_an_accelerator(replicas: int, steps_per_epoch: int) -> Execution:
    precision = _accelerator_precision()
    if replicas > 1:  # XLA cannot compile a step that synchronises replicas.
        return Execution(precision, xla=False, steps_per_execution=1)
    # Keras finishes a call past the end of an epoch, so the steps must divide it.
    divisors = [n for n in range(1, _MOST_STEPS_IN_A_CALL + 1) if steps_per_epoch % n == 0]
    return Execution(precision, xla=True, steps_per_execution=max(divisors))


def _accelerator_precision() -> str:
    capability = _compute_capability()
    if capability >= _BFLOAT16_CAPABILITY:
        return "mixed_bfloat16"
    if capability >= _FLOAT16_CAPABILITY:
        return "mixed_float16"
    return "float32"


def _cpu_has_bfloat16() -> bool:
    description = Path("/proc/cpuinfo")
    if not description.exists():
        return False
    flags = description.read_text().split()
    return "avx512_bf16" in flags or "amx_bf16" in flags


def _compute_capability() -> float:
    if keras.backend.backend() == "jax":
        return _jax_compute_capability()
    import tensorflow as tf

    gpu = tf.config.get_visible_devices("GPU")[0]
    details = tf.config.experimental.get_device_details(gpu)
    return details.get("compute_capability", [0])[0]


def _jax_compute_capability() -> float:
    import jax

    device = jax.devices()[0]
    if "cuda" in repr(device).lower():
        return float(device.compute_capability)
    if device.platform == "tpu":
        return _BFLOAT16_CAPABILITY
    return 0
