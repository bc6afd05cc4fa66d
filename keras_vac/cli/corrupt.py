"""Usage: keras-vac corrupt FOLDER_OR_FILE --output=DIR_OR_PICTURE [FLAGS]

Write corrupted copies of images. If --output ends in .png or .jpg, write one contact sheet instead.
"""

import os
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.files import check_replaceable, check_writable
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import define_settings, define_skip_flag
from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.generate import CORRUPTIONS, NAMED_GROUPS
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.data.corrupted_copies import is_sheet_file, write_copies, write_sheet
from keras_vac.data.sources import gather_files
from keras_vac.training.choices import checked_choices

_SEVERITIES = list(map(str, SEVERITIES))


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
    sources = [Path(path).expanduser() for path in (*arguments, values.data) if path]
    if len(sources) != 1:
        raise InputError("Give one folder of images, or one image file.")
    source, output = sources[0], required_path(values, "output")
    is_sheet = output.suffix.lower() in (".png", ".jpg", ".jpeg")
    names = list(
        dict.fromkeys(
            one for name in values.corruption or BENCHMARK for one in NAMED_GROUPS.get(name, [name])
        )
    )
    severities = list(dict.fromkeys(values.severity or (_SEVERITIES if is_sheet else ["3"])))
    for name in names:
        check_name("corruption", name, CORRUPTIONS)
    for severity in severities:
        check_name("severity", severity, _SEVERITIES)
    checked_choices({"seed": values.seed, "image_size": values.image_size})
    _check_output(source, output, is_sheet, values.overwrite)

    files = gather_files([source], values.skip_bad_files, values.columns or ())
    cells = names, [int(severity) for severity in severities], values.image_size, values.seed
    if is_sheet:
        write_sheet(files, output, *cells)
        print(f"Wrote {output}")
    else:
        root = source if source.is_dir() else source.parent
        if (
            any(".." in file.parts or not file.is_relative_to(root) for file in files)
            and not source.is_dir()
        ):
            files = [
                file.resolve() for file in files
            ]  # A list may name files outside its own folder.
            root = Path(os.path.commonpath([file.parent for file in files]))
        count = write_copies(files, root, output.resolve(), *cells)
        print(f"Wrote {count:,} images to {output}")


def _check_output(source: Path, output: Path, is_sheet: bool, overwrite: bool) -> None:
    check_writable(output.parent if is_sheet else output)
    if output.resolve().is_relative_to(source.resolve()):
        raise InputError(
            f"{output} is among the source images. Choose an --output outside {source}."
        )
    if is_sheet:
        check_replaceable(output, is_sheet_file)
    if is_sheet and output.exists() and not overwrite:
        raise InputError(
            f"{output} exists. Choose another --output, or replace it with --overwrite."
        )
    if not is_sheet and output.exists() and any(output.iterdir()):
        raise InputError(
            f"{output} is not empty. Name a new folder, so that copies of two kinds never mix."
        )
