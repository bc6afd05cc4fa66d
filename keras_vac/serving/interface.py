"""What an exported file takes and returns: our own choice, or that of a file that it replaces."""

from dataclasses import dataclass
from typing import NamedTuple

from keras_vac.formats.ports import Port
from keras_vac.formats.standardisation import Standardisation
from keras_vac.images.framing import Framing

# What an output may hold, besides the "logits", "probabilities", "sigmoid" and "sigmoids" of
# `kind_of_scores`.
ONE_LOGIT = "one logit"
CLASS_NUMBER = "class number"
CLASS_NAME = "class name"
ABSTAIN = "abstain"
FOR_EACH_CLASS = ("logits", "probabilities", "sigmoids")


class Output(NamedTuple):
    port: Port
    holds: str

    def __str__(self) -> str:
        if self.port.name == self.holds:
            return str(self.port)
        return f"{self.port} of {self.holds}"


@dataclass(frozen=True)
class Interface:
    """`scores` is what the output holds that we read the answers from."""

    input: Port
    outputs: tuple[Output, ...]
    scores: str = "logits"
    standardisation: Standardisation = Standardisation()  # noqa: RUF009  It is frozen.
    has_channels_first: bool = False

    @property
    def abstains(self) -> bool:
        return any(output.holds == ABSTAIN for output in self.outputs)

    def __str__(self) -> str:
        outputs = "; ".join(str(output) for output in self.outputs)
        return f"It takes {self.input}, as {self.standardisation}, and returns {outputs}."


def onnx_interface(framing: Framing, class_count: int, abstains: bool) -> Interface:
    outputs = [_named("logits", (None, class_count), "float32")]
    if abstains:
        outputs.append(_named(ABSTAIN, (None,), "bool"))
    return Interface(_images(framing), tuple(outputs))


def litert_interface(
    framing: Framing, class_count: int, abstains: bool, scores_each_class: bool
) -> Interface:
    """MediaPipe and ML Kit show the first output, and take only rows of one type."""
    port = Port("probabilities", (None, class_count), "float32")
    outputs = [
        Output(port, "sigmoids" if scores_each_class else "probabilities"),
        _named("logits", port.shape, "float32"),
    ]
    if abstains:
        outputs.append(_named(ABSTAIN, (None, 1), "float32"))
    return Interface(_images(framing), tuple(outputs))


def integer_interface(framing: Framing, class_count: int, scores_each_class: bool) -> Interface:
    """Bytes in and out, for one picture, as on an Edge TPU or a microcontroller."""
    images = Port("images", (1, *framing.size, framing.channels), "uint8", (1.0, 0))
    port = Port("probabilities", (1, class_count), "uint8", (1 / 256, 0))
    holds = "sigmoids" if scores_each_class else "probabilities"
    return Interface(images, (Output(port, holds),), scores=holds)


def _images(framing: Framing) -> Port:
    return Port("images", (None, *framing.size, framing.channels), "float32")


def _named(holds: str, shape: tuple[int | None, ...], dtype: str) -> Output:
    return Output(Port(holds, shape, dtype), holds)
