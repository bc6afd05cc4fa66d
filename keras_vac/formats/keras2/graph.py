"""Wiring a Keras 2 model's layers together again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import keras

from keras_vac._utils.types import JsonObject, Tensor
from keras_vac.formats.keras2.layers import keras3_name, upgraded_layers
from keras_vac.formats.keras2.operations import OPERATION_CLASSES, upgraded_operation

_FUNCTIONAL = ("Functional", "Model")
_MODELS = ("Sequential", *_FUNCTIONAL)
_CONSTANT = "_CONSTANT_VALUE"


@dataclass(frozen=True)
class Part:
    """A stored layer, operation or model.

    Attributes:
        name: As the file has it.
        kind: Its class, as the file has it.
        steps: What stands for it now, to be called one after another.
        children: A model's parts, in the file's order, which is that of their weights.
    """

    name: str
    kind: str
    steps: list[Callable[..., Tensor]]
    children: list["Part"] = field(default_factory=list)

    @property
    def layer(self) -> keras.Layer:
        return self.steps[0]

    def layers(self) -> Iterator[keras.Layer]:
        """At any depth, without the models that hold them."""
        if self.children:
            for child in self.children:
                yield from child.layers()
        elif isinstance(self.layer, keras.Layer):
            yield self.layer

    def __call__(self, inputs: Tensor, **options: object) -> Tensor:
        first, *others = self.steps
        outputs = first(inputs, **options)
        for step in others:
            outputs = step(outputs)
        return outputs


def rebuilt(entry: JsonObject) -> Part:
    """The whole model, built, with its weights yet to be read."""
    if entry["class_name"] in _FUNCTIONAL:
        return _functional(entry)
    if entry["class_name"] == "Sequential":
        return _sequential(entry, is_nested=False)
    raise ValueError(f"it is a {entry['class_name']}, which only its owner's code can build")


def _part(entry: JsonObject) -> Part:
    kind = entry["class_name"]
    if kind == "Sequential":
        return _sequential(entry, is_nested=True)
    if kind in _FUNCTIONAL:
        return _functional(entry)
    return Part(entry["config"]["name"], kind, [*upgraded_layers(entry)])


def _sequential(entry: JsonObject, is_nested: bool) -> Part:
    """A nested one is built when it is called."""
    config = _model_config(entry)
    children = [_part(one) for one in config["layers"] if one["class_name"] != "InputLayer"]
    steps = [step for child in children for step in child.steps]
    if not is_nested:
        steps.insert(0, _input_of_sequential(entry))
    model = keras.Sequential(steps, name=keras3_name(config["name"]))
    return Part(config["name"], entry["class_name"], [model], children)


def _model_config(entry: JsonObject) -> JsonObject:
    """Up to Keras 2.2.2, a Sequential's was just its list of layers."""
    config = entry["config"]
    if isinstance(config, list):
        return {"name": entry.get("name", f"{config[0]['config']['name']}_model"), "layers": config}
    return config


def _input_of_sequential(entry: JsonObject) -> keras.KerasTensor:
    """Older files have no input layer, and give the shape with the first layer or the model."""
    first = entry
    while first["class_name"] in _MODELS:
        first = _model_config(first)["layers"][0]
    if first["class_name"] == "InputLayer":
        return _input(first["config"])
    shape = first["config"].get("batch_input_shape")
    shape = shape or _model_config(entry).get("build_input_shape")
    shape = shape or entry.get("build_config", {}).get("input_shape")
    if not shape:
        raise ValueError("it does not give the shape of its input")
    return keras.Input(shape[1:])


def _input(config: JsonObject) -> keras.KerasTensor:
    shape = config["batch_input_shape"][1:]
    return keras.Input(shape, dtype=config.get("dtype"), name=keras3_name(config["name"]))


def _functional(entry: JsonObject) -> Part:
    config = entry["config"]
    wiring = _Wiring(config)
    inputs = wiring.resolved(config["input_layers"])
    outputs = wiring.resolved(config["output_layers"])
    model = keras.Model(inputs, outputs, name=keras3_name(config["name"]))
    return Part(config["name"], entry["class_name"], [model], list(wiring.parts.values()))


class _Wiring:
    """A tensor is stored as [a layer's name, which call of it, which output, options]."""

    def __init__(self, config: JsonObject) -> None:
        self._entries = {entry["name"]: entry for entry in config["layers"]}
        self._outputs: dict[tuple[str, int], Tensor] = {}
        self.parts: dict[str, Part] = {}
        for name, entry in self._entries.items():
            if entry["class_name"] == "InputLayer":
                self._outputs[name, 0] = _input(entry["config"])
            elif entry["class_name"] in OPERATION_CLASSES:
                operation = upgraded_operation(entry, taken_names=self._entries)
                self.parts[name] = Part(name, entry["class_name"], [operation])
            else:
                self.parts[name] = _part(entry)

        # Most nested models count their own making as their first call.
        calls = [entry["inbound_nodes"] for entry in config["layers"]]
        self._first_call: dict[str, int] = {}
        for name, call, *_ in self._references([calls, config["output_layers"]]):
            self._first_call[name] = min(call, self._first_call.get(name, call))
        # In the file's order, so that a deep network needs no deep recursion.
        for name in self.parts:
            self._output(name, 0)

    def resolved(self, value: object) -> Tensor:
        """With tensors in the place of references. A list of one becomes that one."""
        if isinstance(value, dict):
            return {key: self.resolved(item) for key, item in value.items()}
        if not isinstance(value, list) or not any(self._references(value)):
            return value
        if not self._is_reference(value):
            items = [self.resolved(item) for item in value]
            return items[0] if len(items) == 1 else items
        name, call, position = value[:3]
        if name == _CONSTANT:
            return position
        outputs = self._output(name, call - self._first_call.get(name, 0))
        return outputs[position] if isinstance(outputs, list) else outputs

    def _output(self, name: str, call: int) -> Tensor:
        if (name, call) not in self._outputs:
            node = self._entries[name]["inbound_nodes"][call]
            first = next(self._references(node))
            options = first[3] if len(first) > 3 else {}
            part = self.parts[name]
            self._outputs[name, call] = part(self.resolved(node), **self.resolved(options))
        return self._outputs[name, call]

    def _is_reference(self, value: list) -> bool:
        if len(value) not in (3, 4) or not isinstance(value[0], str):
            return False
        return value[0] in self._entries or value[0] == _CONSTANT

    def _references(self, value: object) -> Iterator[list]:
        """At any depth, the outer ones first."""
        if isinstance(value, dict):
            value = list(value.values())
        if not isinstance(value, list):
            return
        if self._is_reference(value):
            yield value
        for item in value:
            yield from self._references(item)
