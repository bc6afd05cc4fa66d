"""Usage: keras-vac corrupt FOLDER_OR_FILE --output=DIR_OR_PICTURE [FLAGS]

Write corrupted copies of images. If --output ends in .png or .jpg, write one contact sheet instead.
"""

import os
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.files import check_replaceable, check_writable
from keras_vac.cli.parsing import given_paths, required_path
from keras_vac.cli.shared_flags import define_settings, define_skip_flag
from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.generate import CORRUPTIONS, NAMED_GROUPS
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.data.corrupted_copies import is_sheet_file, write_copies, write_sheet
from keras_vac.data.sources import gather_files
from keras_vac.training.choices import checked_choices

_SEVERITIES = [str(severity) for severity in SEVERITIES]
_SEVERITY_OF_COPIES = "3"
_SHEET_SUFFIXES = (".png", ".jpg", ".jpeg")


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "data", None, "The folder or file, if it is not given as an argument.", values
    )
    flags.DEFINE_string(
        "output", None, "Name a new folder for the copies, or a .png or .jpg for a sheet.", values
    )
    flags.DEFINE_list(
        "corruption",
        None,
        "One or several, such as fog,snow or camera. Default: the 15 of mCE.",
        values,
    )
    flags.DEFINE_list(
        "severity",
        None,
        "One or several of 1 to 5. Default: 3 for copies, all for a sheet.",
        values,
    )
    flags.DEFINE_integer(
        "image_size", None, "Resize and crop to this side first.", flag_values=values
    )
    flags.DEFINE_integer("seed", 0, "Decides the random draws.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace a sheet at --output.", values)
    define_settings(values, ["columns"])
    define_skip_flag(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    sources = given_paths([*arguments, values.data])
    if len(sources) != 1:
        raise InputError("Give one folder of images, or one image file.")
    source = sources[0]
    output = required_path(values, "output")
    is_sheet = output.suffix.lower() in _SHEET_SUFFIXES
    names = _corruption_names(values.corruption)
    severities = _severities(values.severity, is_sheet)
    checked_choices({"seed": values.seed, "image_size": values.image_size})
    if is_sheet:
        _check_sheet_output(source, output, values.overwrite)
    else:
        _check_folder_output(source, output)

    files = gather_files([source], values.skip_bad_files, values.columns or ())
    if is_sheet:
        write_sheet(files, output, names, severities, values.image_size, values.seed)
        print(f"Wrote {output}")
    else:
        root, files = _under_one_folder(source, files)
        count = write_copies(
            files, root, output.resolve(), names, severities, values.image_size, values.seed
        )
        print(f"Wrote {count:,} images to {output}")


def _corruption_names(given: list[str] | None) -> list[str]:
    """Each once, with a group's name replaced by its members'."""
    names: list[str] = []
    for name in given or BENCHMARK:
        names.extend(NAMED_GROUPS.get(name, [name]))
    for name in names:
        check_name("corruption", name, CORRUPTIONS)
    return list(dict.fromkeys(names))


def _severities(given: list[str] | None, is_sheet: bool) -> list[int]:
    if not given:
        given = _SEVERITIES if is_sheet else [_SEVERITY_OF_COPIES]
    for severity in given:
        check_name("severity", severity, _SEVERITIES)
    return [int(severity) for severity in dict.fromkeys(given)]


def _check_sheet_output(source: Path, output: Path, overwrite: bool) -> None:
    check_writable(output.parent)
    _check_outside(source, output)
    check_replaceable(output, is_sheet_file)
    if output.exists() and not overwrite:
        raise InputError(
            f"{output} exists. Choose another --output, or replace it with --overwrite."
        )


def _check_folder_output(source: Path, output: Path) -> None:
    check_writable(output)
    _check_outside(source, output)
    if output.exists() and any(output.iterdir()):
        raise InputError(
            f"{output} is not empty. Name a new folder, so that copies of two kinds never mix."
        )


def _check_outside(source: Path, output: Path) -> None:
    if output.resolve().is_relative_to(source.resolve()):
        raise InputError(
            f"{output} is among the source images. Choose an --output outside {source}."
        )


def _under_one_folder(source: Path, files: list[Path]) -> tuple[Path, list[Path]]:
    """The folder that the copies mirror, and the files as paths within it."""
    if source.is_dir():
        return source, files
    folder = source.parent
    if all(file.is_relative_to(folder) and ".." not in file.parts for file in files):
        return folder, files
    # A list may name files outside its own folder.
    resolved = [file.resolve() for file in files]
    common_folder = os.path.commonpath([file.parent for file in resolved])
    return Path(common_folder), resolved
