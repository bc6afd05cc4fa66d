"""What `write_edge` asks of LiteRT and of ONNX."""

from collections.abc import Callable
from typing import Protocol

from keras_vac._utils.progress import progress
from keras_vac._utils.types import Images
from keras_vac.serving.abstention import Rule

# With more drift than this, more layers are left in float.
_MOST_DRIFT = 0.02
_FLOAT_LAYER_COUNTS = (0, 1, 2, 3, 5, 8, 12, 18, 27)


class Quantiser(Protocol):
    layer_count: int

    def quantise(self, float_layers: int) -> bytes:
        """The network in int8, but for that many of its first layers."""


class Converter(Protocol):
    def network(self, quantize: str | None, calibration: Images) -> bytes:
        """In any form but "int8"."""

    def quantiser(self, calibration: Images) -> Quantiser: ...

    def finished(self, network: bytes, rule: Rule | None) -> bytes:
        """The file, with its outputs, its names and its description."""


def best_int8(quantiser: Quantiser, drift_of: Callable[[bytes], float]) -> bytes:
    """Quantise all but as many of the first layers as must stay in float.

    Those are the most fragile, and have the fewest weights.
    """
    counts = [count for count in _FLOAT_LAYER_COUNTS if count <= quantiser.layer_count // 2]
    contents = {}
    drifts = {}
    with progress("Quantising", len(counts)) as advance:
        for count in counts:
            contents[count] = quantiser.quantise(float_layers=count)
            drifts[count] = drift_of(contents[count])
            advance(1)
            if drifts[count] <= _MOST_DRIFT:
                break

    good_enough = max(_MOST_DRIFT, 1.1 * min(drifts.values()))
    fewest = min(count for count in drifts if drifts[count] <= good_enough)
    if fewest:
        print(f"The first {fewest} of {quantiser.layer_count} layers stay in float.")
    return contents[fewest]
