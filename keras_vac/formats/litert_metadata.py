"""The standard metadata of a `.tflite` file, which MediaPipe and ML Kit go by.

They are a FlatBuffer inside the model, and a zip archive of label files after it. The numbers here
are those of fields and kinds in TensorFlow Lite's `metadata_schema.fbs`.
"""

import io
import struct
import zipfile
from collections.abc import Sequence

import flatbuffers
import numpy as np
from flatbuffers.table import Table

from keras_vac._utils.files import without_numbers
from keras_vac.formats.description import Description
from keras_vac.formats.standardisation import Standardisation

METADATA_NAME = "TFLITE_METADATA"
_LABEL_FILE = "labels.txt"

_MODEL_SUBGRAPHS = 3
_MODEL_PARSER_VERSION = 7
_SUBGRAPH_INPUTS = 2
_SUBGRAPH_OUTPUTS = 3
_TENSOR_NAME = 0
_TENSOR_CONTENT = 3
_TENSOR_PROCESS_UNITS = 4
_TENSOR_FILES = 6
_FILE_NAME = 0
_FILE_KIND = 2
_UNION_KIND = 0  # In a content and in a process unit.
_UNION_VALUE = 1
_IMAGE_COLOURS = 0
_NORMALISATION_MEAN = 0
_NORMALISATION_DEVIATION = 1

_AXIS_LABELS = 2
_FEATURES = 1
_IMAGE = 2
_NORMALISATION = 1
_COLOURS_BY_CHANNELS = {3: 1, 1: 2}


def described_by(metadata: bytes, content: bytes) -> Description:
    """The labels and the scaling that they give. `content` is the whole file."""
    model = Table(metadata, struct.unpack_from("<I", metadata)[0])
    description: Description = {}
    for subgraph in _tables(model, _MODEL_SUBGRAPHS)[:1]:
        for tensor in _tables(subgraph, _SUBGRAPH_INPUTS):
            description |= _standardisation_of(tensor)
        for tensor in reversed(_tables(subgraph, _SUBGRAPH_OUTPUTS)):
            description |= _labels_of(tensor, attached_files(content))
    return description


def attached_files(content: bytes) -> dict[str, bytes]:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _standardisation_of(tensor: Table) -> Description:
    for unit in _tables(tensor, _TENSOR_PROCESS_UNITS):
        if _byte(unit, _UNION_KIND) == _NORMALISATION:
            options = Table(unit.Bytes, unit.Indirect(unit.Pos + _offset(unit, _UNION_VALUE)))
            mean = _floats(options, _NORMALISATION_MEAN)
            deviation = _floats(options, _NORMALISATION_DEVIATION)
            if mean and deviation and all(deviation):
                return {"standardisation": Standardisation(mean, deviation).record()}
    return {}


def _labels_of(tensor: Table, files: dict[str, bytes]) -> Description:
    """The first list has the names. Any others translate them."""
    for file in _tables(tensor, _TENSOR_FILES):
        name = file.String(file.Pos + _offset(file, _FILE_NAME)).decode()
        if _byte(file, _FILE_KIND) == _AXIS_LABELS and name in files:
            lines = files[name].decode("utf-8-sig", errors="replace").rstrip().splitlines()
            return {"class_names": without_numbers([line.strip() for line in lines])}
    return {}


def _offset(table: Table, field: int) -> int:
    """0 if the field is absent."""
    return table.Offset(4 + 2 * field)


def _byte(table: Table, field: int) -> int:
    offset = _offset(table, field)
    return table.Bytes[table.Pos + offset] if offset else 0


def _floats(table: Table, field: int) -> tuple[float, ...]:
    offset = _offset(table, field)
    if not offset:
        return ()
    return struct.unpack_from(f"<{table.VectorLen(offset)}f", table.Bytes, table.Vector(offset))


def _tables(table: Table, field: int) -> list[Table]:
    offset = _offset(table, field)
    if not offset:
        return []
    places = range(table.Vector(offset), table.Vector(offset) + 4 * table.VectorLen(offset), 4)
    return [Table(table.Bytes, table.Indirect(place)) for place in places]


def metadata_for(
    input_name: str, channels: int, standardisation: Standardisation, labelled: dict[str, bool]
) -> bytes:
    """`labelled` says of each output whether it has a value for each class."""
    writer = _Writer()
    mean = writer.floats(standardisation.mean)
    deviation = writer.floats(standardisation.deviation)
    options = writer.table({_NORMALISATION_MEAN: mean, _NORMALISATION_DEVIATION: deviation})
    picture = writer.table({}, {_IMAGE_COLOURS: _COLOURS_BY_CHANNELS[channels]})
    image = {
        _TENSOR_NAME: writer.text(input_name),
        _TENSOR_CONTENT: writer.union(_IMAGE, picture),
        _TENSOR_PROCESS_UNITS: writer.vector([writer.union(_NORMALISATION, options)]),
    }
    outputs = [_output(writer, name, has_labels) for name, has_labels in labelled.items()]
    subgraph = {
        _SUBGRAPH_INPUTS: writer.vector([writer.table(image)]),
        _SUBGRAPH_OUTPUTS: writer.vector(outputs),
    }
    model = {
        _MODEL_SUBGRAPHS: writer.vector([writer.table(subgraph)]),
        _MODEL_PARSER_VERSION: writer.text("1.0.0"),
    }
    return writer.finish(writer.table(model))


def _output(writer: "_Writer", name: str, has_labels: bool) -> int:
    fields = {
        _TENSOR_NAME: writer.text(name),
        _TENSOR_CONTENT: writer.union(_FEATURES, writer.table({})),
    }
    if has_labels:
        file = writer.table({_FILE_NAME: writer.text(_LABEL_FILE)}, {_FILE_KIND: _AXIS_LABELS})
        fields[_TENSOR_FILES] = writer.vector([file])
    return writer.table(fields)


def label_file(class_names: Sequence[str]) -> dict[str, bytes]:
    lines = [" ".join(name.splitlines()) + "\n" for name in class_names]
    return {_LABEL_FILE: "".join(lines).encode()}


def with_files(content: bytes, files: dict[str, bytes]) -> bytes:
    """They are not compressed, since a phone reads them in place."""
    stream = io.BytesIO(content)
    with zipfile.ZipFile(stream, "a") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return stream.getvalue()


class _Writer:
    """Each method returns the place of what it wrote, for a later table to refer to."""

    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()

    def text(self, text: str) -> int:
        return self._builder.CreateString(text)

    def floats(self, values: Sequence[float]) -> int:
        return self._builder.CreateNumpyVector(np.array(values, np.float32))

    def vector(self, places: Sequence[int]) -> int:
        self._builder.StartVector(4, len(places), 4)
        for place in reversed(places):
            self._builder.PrependUOffsetTRelative(place)
        return self._builder.EndVector()

    def table(self, places: dict[int, int], kinds: dict[int, int] | None = None) -> int:
        kinds = kinds or {}
        self._builder.StartObject(max([*places, *kinds], default=-1) + 1)
        for field, place in places.items():
            self._builder.PrependUOffsetTRelativeSlot(field, place, 0)
        for field, kind in kinds.items():
            self._builder.PrependUint8Slot(field, kind, 0)
        return self._builder.EndObject()

    def union(self, kind: int, place: int) -> int:
        return self.table({_UNION_VALUE: place}, {_UNION_KIND: kind})

    def finish(self, root: int) -> bytes:
        self._builder.Finish(root, b"M001")
        return bytes(self._builder.Output())
