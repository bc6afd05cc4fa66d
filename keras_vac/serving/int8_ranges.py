"""Giving each tensor of a calibrated LiteRT model the range that rounds it best in int8."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from keras_vac._utils.startup import silenced
from keras_vac._utils.types import Images

_VALUES_PER_TENSOR = 100_000
_SHRINK_FACTORS = 0.85 ** np.arange(28)
_TINY = 1e-12
_HARD_SWISH_FLOOR = -3  # Below that, it gives zero.


def narrow_ranges(
    graph: schema.SubGraphT, kinds: list[str], content: bytes, images: Images
) -> None:
    """The converter spans each tensor's extremes, which leaves few steps for the rest.

    Args:
        graph: It is changed in place.
        kinds: The kind of each of its operators.
        content: The file that it was read from.
        images: Those that calibrated it.
    """
    for index, values in _sample_activations(graph, content, images).items():
        quantization = graph.tensors[index].quantization
        low = min(quantization.min[0], 0)
        high = max(quantization.max[0], 0)
        if _kinds_that_read(index, graph, kinds) == {"HARD_SWISH"}:
            values = np.maximum(values, _HARD_SWISH_FLOOR)
            low = max(low, _HARD_SWISH_FLOOR)
        low, high = _best_range(values, low, high)
        quantization.min = [low]
        quantization.max = [high]


def _sample_activations(
    graph: schema.SubGraphT, content: bytes, images: Images
) -> dict[int, np.ndarray]:
    """Some of the values that each inner tensor takes, a row for each image, by its index."""
    with silenced():
        interpreter = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
        interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    values_per_image = _VALUES_PER_TENSOR // len(images)
    samples: dict[int, list[np.ndarray]] = {index: [] for index in _inner_tensors(graph)}
    for image in images:
        interpreter.set_tensor(graph.inputs[0], image[None])
        interpreter.invoke()
        for index, parts in samples.items():
            values = interpreter.get_tensor(index).ravel()
            parts.append(random.choice(values, values_per_image))
    return {index: np.stack(parts) for index, parts in samples.items()}


def _inner_tensors(graph: schema.SubGraphT) -> list[int]:
    """Those that an operator computes and that have a range, without the graph's outputs."""
    indices = []
    for operator in graph.operators:
        for index in operator.outputs:
            quantization = graph.tensors[index].quantization
            has_range = quantization is not None and quantization.min is not None
            if has_range and index not in graph.outputs:
                indices.append(index)
    return indices


def _kinds_that_read(index: int, graph: schema.SubGraphT, kinds: list[str]) -> set[str]:
    readers = set()
    for operator, kind in zip(graph.operators, kinds, strict=True):
        if index in operator.inputs:
            readers.add(kind)
    return readers


def _best_range(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Shrink the upper end, and then the lower.

    Each image's error counts against its own size. Or a few damaged ones, on which a fragile
    network's values grow a hundredfold, would take all the steps.
    """
    sizes = np.mean(np.square(values), axis=1)
    weights = 1 / np.maximum(sizes, np.median(sizes) + _TINY)

    def error(low: float, high: float) -> float:
        from_clipping = np.mean(np.square(values - np.clip(values, low, high)), axis=1)
        step = (high - low) / 255
        from_rounding = step**2 / 12
        return float(weights @ (from_clipping + from_rounding))

    high *= min(_SHRINK_FACTORS, key=lambda factor: error(low, factor * high))
    low *= min(_SHRINK_FACTORS, key=lambda factor: error(factor * low, high))
    return low, high
