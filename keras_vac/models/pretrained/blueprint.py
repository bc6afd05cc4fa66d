"""What a checkpoint's configuration says, in our terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from keras_vac.models.catalog import Network

_LEAVES = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


@dataclass(frozen=True)
class Blueprint:
    """The network that a checkpoint belongs to, and where in the checkpoint each of its weights is.

    Attributes:
        network: With the checkpoint's own normalisation and sizes.
        num_classes: Of its head; 0 if it has none.
        modules: From a regular expression for one of our layers ("block3/qkv") or weights ("embedding/position") to
            the checkpoint's name for it. In a name, {0} is what the first group matched, {0-1} that number less one,
            and a name with {qkv} stands for three tensors that we hold as one.
    """

    name: str
    network: Network
    image_size: tuple[int, int]
    channels: int
    num_classes: int
    modules: Mapping[str, str]

    def tensor_names(self, weight_path: str) -> list[str]:
        layer, _, leaf = weight_path.rpartition("/")
        ours, suffix = (layer, f".{_LEAVES[leaf]}") if leaf in _LEAVES else (weight_path, "")
        for pattern, template in self.modules.items():
            if match := re.fullmatch(pattern, ours):
                name = _fill(template, match.groups()) + suffix
                return (
                    [name.replace("{qkv}", part) for part in ("query", "key", "value")] if "{qkv}" in name else [name]
                )
        raise LookupError(f"No rule names the weight {weight_path} of {self.name}.")


def _fill(template: str, groups: tuple[str, ...]) -> str:
    def value(slot: re.Match[str]) -> str:
        group = groups[int(slot[1])]
        return str(int(group) + int(slot[2])) if slot[2] else group

    return re.sub(r"\{(\d)(-\d)?\}", value, template)
