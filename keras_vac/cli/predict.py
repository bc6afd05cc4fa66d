"""Usage: keras-vac predict MODEL FILE_OR_FOLDER... [--output=FILE.csv] [FLAGS]

Classify image files. Prints CSV: file, class, probability, and abstain for an export made with --max_risk.
"""

import codecs
import csv
from functools import partial
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, csv_text, write_texts
from keras_vac._utils.startup import start_keras
from keras_vac.cli.shared_flags import (
    classifiers,
    define_classifier_flags,
    define_settings,
    define_skip_flag,
)
from keras_vac.data.sources import gather_files
from keras_vac.data.split import digest

_FEW = 16
_COLUMNS = ["file", "class", "probability", "abstain"]


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "data", None, "A file, a folder or a CSV list, beside any given as arguments.", values
    )
    flags.DEFINE_string(
        "output", None, "Write the CSV to this file instead of printing it.", values
    )
    define_settings(values, ["columns"])
    define_skip_flag(values)
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    sources = [Path(path).expanduser() for path in (*arguments[1:], values.data) if path]
    if not sources:
        raise InputError("No image is named. Give the model, then image files or folders.")
    output = Path(values.output).expanduser() if values.output else None
    if output:
        check_replaceable(output, partial(_is_as_written, output))
    files = gather_files(sources, values.skip_bad_files, values.columns or ())
    start_keras(in_batches=len(files) >= _FEW)
    from keras_vac.formats.feeding import fed_by_its_file
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predict_files

    opened = fed_by_its_file(open_model(classifiers(values, arguments[:1])[0]))
    rows = predict_files(opened, files)
    width = 4 if opened.model.can_abstain else 3
    table = csv_text(row[:width] for row in [_COLUMNS, *rows])
    if output:
        write_texts(
            {output: table, _receipt_of(output): digest(table.encode(errors="backslashreplace"))}
        )
        print(f"Wrote {len(rows):,} predictions to {output}")
    else:
        print(table.replace("\r\n", "\n"), end="")


def _receipt_of(output: Path) -> Path:
    """It holds the digest of what was written, since a corrected class shows in no other way."""
    return output.with_name(f".{output.name}.digest")


def _is_as_written(output: Path, content: bytes) -> bool:
    lines = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace").splitlines()
    rows = list(csv.reader(lines))
    if rows[0][:3] != _COLUMNS[:3]:
        return False
    receipt = _receipt_of(output)
    has_our_shape = rows[0] == _COLUMNS[: len(rows[0])] and all(
        len(row) == len(rows[0]) for row in rows
    )
    if not has_our_shape or (receipt.is_file() and receipt.read_text("utf-8") != digest(content)):
        raise InputError(
            f"{output} has been edited since it was written. Move it away, or choose another --output."
        )
    return True
