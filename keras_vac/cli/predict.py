"""Usage: keras-vac predict MODEL FILE_OR_FOLDER... [--output=FILE.csv] [FLAGS]

Classify image files. Prints CSV: file, class, probability, and abstain for an export made with
--max_risk.
"""

import codecs
import csv
from functools import partial
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, csv_text, write_texts
from keras_vac._utils.startup import start_keras
from keras_vac.cli.classifier_flags import classifiers, define_classifier_flags
from keras_vac.cli.parsing import given_paths, optional_path
from keras_vac.cli.shared_flags import define_settings, define_skip_flag
from keras_vac.data.sources import gather_files
from keras_vac.data.split import digest

_LEAST_FILES_FOR_BATCHES = 16
_COLUMNS = ["file", "class", "probability"]
_COLUMNS_WITH_ABSTAIN = [*_COLUMNS, "abstain"]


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
    sources = given_paths([*arguments[1:], values.data])
    if not sources:
        raise InputError("No image is named. Give the model, then image files or folders.")
    output = optional_path(values.output)
    if output:
        check_replaceable(output, partial(_is_our_table, output))
    files = gather_files(sources, values.skip_bad_files, values.columns or ())
    start_keras(in_batches=len(files) >= _LEAST_FILES_FOR_BATCHES)
    from keras_vac.formats.feeding import fed_by_its_file
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predict import predict_files

    (classifier,) = classifiers(values, arguments[:1])
    opened = fed_by_its_file(open_model(classifier))
    columns = _COLUMNS_WITH_ABSTAIN if opened.model.can_abstain else _COLUMNS
    rows = [row[: len(columns)] for row in predict_files(opened, files)]
    table = csv_text([columns, *rows])
    if output:
        table_digest = digest(table.encode(errors="backslashreplace"))
        write_texts({output: table, _digest_file(output): table_digest})
        print(f"Wrote {len(rows):,} predictions to {output}")
    else:
        print(table.replace("\r\n", "\n"), end="")


def _digest_file(output: Path) -> Path:
    """It holds the digest of what was written, since a corrected class shows in no other way."""
    return output.with_name(f".{output.name}.digest")


def _is_our_table(output: Path, content: bytes) -> bool:
    """Whether `predict` wrote it. One that has been edited since is refused."""
    text = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    rows = list(csv.reader(text.splitlines()))
    if not rows or rows[0][: len(_COLUMNS)] != _COLUMNS:
        return False
    if not _has_our_shape(rows) or _differs_from_its_digest(output, content):
        raise InputError(
            f"{output} has been edited since it was written. "
            "Move it away, or choose another --output."
        )
    return True


def _has_our_shape(rows: list[list[str]]) -> bool:
    header = rows[0]
    has_our_columns = header in (_COLUMNS, _COLUMNS_WITH_ABSTAIN)
    return has_our_columns and all(len(row) == len(header) for row in rows)


def _differs_from_its_digest(output: Path, content: bytes) -> bool:
    digest_file = _digest_file(output)
    return digest_file.is_file() and digest_file.read_text("utf-8") != digest(content)
