"""Which array of a Keras 2 file belongs to which variable."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import h5py
import keras

from keras_vac.formats.keras2.graph import Part
from keras_vac.formats.keras2.stored import as_text

# Where a .keras archive keeps a model's layers: from Keras 2.14, and before.
_LAYER_FOLDERS = ("layers", "_layer_checkpoint_dependencies")
_NUMBERED = re.compile(r"(.+?)(?:_(\d+))?")

# A group of an archive, by the names on the way to it.
_Tree = dict[str, "_Tree | h5py.Dataset"]


class Slot(NamedTuple):
    variable: keras.Variable
    array: h5py.Dataset


def slots_in_hdf5(model: Part, content: h5py.File) -> Iterator[Slot]:
    """Each of the model's own parts has a group, with the arrays that were being trained first."""
    for part in model.children:
        layers = list(dict.fromkeys(part.layers()))
        variables = [variable for layer in layers for variable in layer.trainable_weights]
        variables += [variable for layer in layers for variable in layer.non_trainable_weights]
        if variables:
            group = content["model_weights"][part.name]
            arrays = [group[name] for name in _weight_names(group)]
            yield from _paired(variables, arrays, part.name)


def _weight_names(group: h5py.Group) -> list[str]:
    """A long list is stored in numbered pieces."""
    keys = [key for key in group.attrs if key.startswith("weight_names")]
    keys.sort(key=lambda key: (len(key), key))
    return [as_text(name) for key in keys for name in group.attrs[key]]


def slots_in_archive(model: Part, content: h5py.File) -> Iterator[Slot]:
    return _slots_of_model(model, _tree_of(content))


def _tree_of(content: h5py.File) -> _Tree:
    """Only the groups that hold arrays. On Windows, their names were joined by backslashes."""
    tree: dict = {}

    def add(path: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            *folders, name = re.split(r"[/\\]", path)
            branch = tree
            for folder in folders:
                branch = branch.setdefault(folder, {})
            branch[name] = item

    content.visititems(add)
    return tree


def _slots_of_model(model: Part, tree: _Tree) -> Iterator[Slot]:
    """A layer's group is named by its class, and numbered among those of that class."""
    groups = next((tree[name] for name in _LAYER_FOLDERS if name in tree), {})
    by_class = defaultdict(list)
    for name in sorted(groups, key=_number):
        by_class[_class_key(name)].append(groups[name])

    for part in model.children:
        if not any(layer.weights for layer in part.layers()):
            continue
        remaining = by_class[part.kind.lower()]
        if not remaining:
            raise ValueError(f"it has no weights for its layer {part.name!r}")
        if part.children:
            yield from _slots_of_model(part, remaining.pop(0))
        else:
            yield from _slots_of_layer(part.layer, remaining.pop(0))


def _number(name: str) -> int:
    match = _NUMBERED.fullmatch(name)
    assert match is not None
    return int(match[2] or 0)


def _class_key(name: str) -> str:
    return re.sub(r"_\d+$", "", name).replace("_", "")


def _slots_of_layer(layer: keras.Layer, tree: dict) -> Iterator[Slot]:
    """An attention layer has no arrays of its own, and a group for each of its projections."""
    if "vars" in tree:
        arrays = [tree["vars"][number] for number in sorted(tree["vars"], key=int)]
        yield from _paired(layer.weights, arrays, layer.name)
        return
    for name, branch in tree.items():
        yield from _slots_of_layer(getattr(layer, name.lstrip("_")), branch)


def _paired(variables: list[keras.Variable], arrays: list[h5py.Dataset], name: str) -> list[Slot]:
    if [tuple(variable.shape) for variable in variables] != [array.shape for array in arrays]:
        raise ValueError(f"the weights of its layer {name!r} do not fit that layer")
    if any(array.external or array.is_virtual for array in arrays):
        raise ValueError(f"the weights of its layer {name!r} lie in another file")
    return [Slot(variable, array) for variable, array in zip(variables, arrays, strict=True)]
