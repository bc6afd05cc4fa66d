"""What a checkpoint's configuration says, in our terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from keras_vac.models.catalog import Network

# How the names of our layers start in a network of stages. It has a group for each number.
STAGE_AND_BLOCK = r"stage(\d)_block(\d+)"
# PyTorch's names for the weights of Keras's layers.
_PARAMETER_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


@dataclass(frozen=True)
class CheckpointSpec:
    """The network that a checkpoint belongs to, and where in the checkpoint each of its weights is.

    Attributes:
        network: With the checkpoint's own normalisation and sizes.
        image_size: What its position embedding, if it has one, was made for.
        num_classes: Of its head; 0 if it has none.
        name_rules: From a regular expression for one of our layers ("block3/qkv") or weights
            ("embedding/position") to the checkpoint's name for it. The first that matches is used.
            In a name, {0} is what the first group matched, {0-1} that number less one, and a name
            with {qkv} stands for three tensors that we hold as one.
        usual_size: The size that it is run at, if that is not `image_size`.
    """

    name: str
    network: Network
    image_size: tuple[int, int]
    channels: int
    num_classes: int
    name_rules: Mapping[str, str]
    usual_size: tuple[int, int] | None = None

    @property
    def has_head(self) -> bool:
        return bool(self.num_classes)

    def tensor_names(self, weight_path: str) -> list[str]:
        """The checkpoint's tensors that make up one of our weights, such as "block3/qkv/kernel"."""
        name = self._translate(weight_path)
        if "{qkv}" in name:
            return [name.replace("{qkv}", part) for part in ("query", "key", "value")]
        return [name]

    def _translate(self, weight_path: str) -> str:
        ours = weight_path
        suffix = ""
        layer_path, _, weight_name = weight_path.rpartition("/")
        if weight_name in _PARAMETER_NAMES:  # Then the rule is for its layer.
            ours = layer_path
            suffix = f".{_PARAMETER_NAMES[weight_name]}"
        for pattern, template in self.name_rules.items():
            match = re.fullmatch(pattern, ours)
            if match:
                return _fill(template, match.groups()) + suffix
        raise LookupError(f"No rule names the weight {weight_path} of {self.name}.")


def prefixed(our_prefix: str, their_prefix: str, rules: Mapping[str, str]) -> dict[str, str]:
    """Turn the rules for the inside of a block into rules for a whole network."""
    return {our_prefix + ours: their_prefix + theirs for ours, theirs in rules.items()}


def _fill(template: str, groups: tuple[str, ...]) -> str:
    def value(slot: re.Match[str]) -> str:
        group = groups[int(slot["index"])]
        if slot["offset"]:
            return str(int(group) + int(slot["offset"]))
        return group

    return re.sub(r"\{(?P<index>\d)(?P<offset>-\d)?\}", value, template)
