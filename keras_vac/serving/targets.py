"""Where an export may be written, and in what form. All is checked before any work."""

from pathlib import Path

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.files import check_replaceable, check_writable
from keras_vac.data.manifest import Manifest
from keras_vac.formats.folders import (
    DESCRIPTION,
    EDGE_SUFFIXES,
    KERAS_SUFFIXES,
    describes_itself,
    newest_version,
    seen_beside,
)
from keras_vac.formats.opening import OpenModel
from keras_vac.serving.edge import require_converter

# As the description has it, be that a file of its own or a part of the model's.
_ABSTENTION_ENTRY = b'"abstention": {'
_QUANTISATIONS = {".tflite": ("int8", "dynamic", "float16", "integer"), ".onnx": ("int8",)}
_FORMS = {".tflite": "a .tflite file", ".onnx": "an .onnx file"} | dict.fromkeys(
    KERAS_SUFFIXES, "an .h5 file"
)
_FOLDER = "a SavedModel"


def is_edge_file(path: Path) -> bool:
    return path.suffix.lower() in EDGE_SUFFIXES


def is_keras_file(path: Path) -> bool:
    return path.suffix.lower() in KERAS_SUFFIXES


def check_quantize(quantize: str | None, output: Path) -> None:
    if quantize in (None, "none"):
        return
    check_name("quantisation", quantize, (*_QUANTISATIONS[".tflite"], "none"))
    if quantize not in _QUANTISATIONS.get(output.suffix.lower(), ()):
        raise InputError(
            f"--quantize={quantize} is for LiteRT. End the output's name in .tflite, or leave it "
            "out."
        )


def check_same_form(output: Path, old: Path | None) -> None:
    if old is None:
        if is_keras_file(output):
            raise InputError(
                f"Only a copy of a Keras 2 file can be exported as {output.name}: name it as "
                "--like. A run's own Keras model is its model.keras."
            )
        return
    form = _FORMS.get(old.suffix.lower(), _FOLDER)
    if _FORMS.get(output.suffix.lower(), _FOLDER) != form:
        raise InputError(f"{old} is {form}, and {output} must be one too. Change its ending.")
    if output.resolve() == old.resolve() and old.is_file():
        raise InputError(f"{old} is the file to copy the interface of. Choose another --output.")


def checked_target(output: Path, version: int, overwrite: bool, old: Path | None) -> Path:
    """The file, or the version's folder, once it is known that it may be written."""
    if is_edge_file(output) or is_keras_file(output):
        if version != 1:
            raise InputError("--version is for a SavedModel. Put the version in the file's name.")
        _check_file(output, overwrite)
        return output
    # A program that loads the old folder itself will load the new one so.
    has_no_versions = old is not None and newest_version(old) == old and not old.name.isdecimal()
    folder = output if has_no_versions and version == 1 else output / str(version)
    _check_folder(folder, overwrite)
    return folder


def _check_file(target: Path, overwrite: bool) -> None:
    if is_edge_file(target):
        require_converter(target)
        check_replaceable(seen_beside(target), Manifest.is_list)
    check_replaceable(target, describes_itself)
    holds_export = target.exists() and target.stat().st_size > 0
    if holds_export and not overwrite:
        raise InputError(
            f"{target} already holds an export. Give another name, or replace it with --overwrite."
        )


def _check_folder(target: Path, overwrite: bool) -> None:
    check_writable(target)
    if not target.exists():
        return
    if not (target / DESCRIPTION).exists():
        raise InputError(
            f"{target} exists, and keras-vac did not write it. Give another folder or --version."
        )
    if not overwrite:
        raise InputError(
            f"{target} already holds an export. Give a higher --version, or replace it with "
            "--overwrite."
        )


def check_none_abstains(opened: OpenModel, target: Path) -> None:
    """Refuse an export that would take `abstain` away from a program that reads it."""
    if any(_records_abstention(file) for file in _earlier_descriptions(target)):
        earlier = "The export that this one follows"
    elif opened.model.can_abstain:
        earlier = "Its source"
    else:
        return
    raise InputError(
        f"{earlier} can abstain, and this one could not. Add --max_risk and --data, or "
        "--max_risk=100 to drop that."
    )


def _earlier_descriptions(target: Path) -> list[Path]:
    """The files that would describe the export that is replaced, and the last version."""
    if is_edge_file(target):
        return [target]
    files = [target / DESCRIPTION]
    last_version = newest_version(target.parent)
    if last_version:
        files.append(last_version / DESCRIPTION)
    return files


def _records_abstention(file: Path) -> bool:
    return file.is_file() and _ABSTENTION_ENTRY in file.read_bytes()
