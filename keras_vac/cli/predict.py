"""Usage: keras-vac predict MODEL FILE_OR_FOLDER... [--output=FILE.csv] [FLAGS]

Classify image files. Prints CSV: file, class, probability, and abstain for an export made with --max_risk.
"""

import codecs
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, csv_text, write_text
from keras_vac._utils.startup import start_keras
from keras_vac.cli.shared_flags import classifiers, define_classifier_flags, define_settings, define_skip_flag
from keras_vac.data.sources import gather_files

_FEW = 16


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, "A file, a folder or a CSV list, beside any given as arguments.", values)
    flags.DEFINE_string("output", None, "Write the CSV to this file instead of printing it.", values)
    define_settings(values, ["columns"])
    define_skip_flag(values)
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    sources = [Path(path).expanduser() for path in (*arguments[1:], values.data) if path]
    if not sources:
        raise InputError("No image is named. Give the model, then image files or folders.")
    output = Path(values.output).expanduser() if values.output else None
    if output:
        check_replaceable(
            output, lambda content: content.removeprefix(codecs.BOM_UTF8).startswith(b"file,class,probability")
        )
    files = gather_files(sources, values.skip_bad_files, values.columns or ())
    start_keras(in_batches=len(files) >= _FEW)
    from keras_vac.formats.feeding import fed_by_its_file
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predict_files

    opened = fed_by_its_file(open_model(classifiers(values, arguments[:1])[0]))
    rows = predict_files(opened, files)
    width = 4 if opened.model.can_abstain else 3
    table = csv_text(row[:width] for row in [("file", "class", "probability", "abstain"), *rows])
    if output:
        write_text(output, table)
        print(f"Wrote {len(rows):,} predictions to {output}")
    else:
        print(table.replace("\r\n", "\n"), end="")
