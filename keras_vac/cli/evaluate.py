"""Usage: keras-vac evaluate MODEL... --data=DATA --output=DIR [FLAGS]

Score models on clean, corrupted and adjusted images, and write a report. MODEL is a run folder, a
SavedModel, or a .keras, .h5, .tflite or .onnx file. The exit status is 1 if one is past a limit, or
worse than --baseline.
"""

from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.startup import start_keras
from keras_vac.cli.classifier_flags import classifiers, define_classifier_flags
from keras_vac.cli.gates import Gates, define_gate_flags
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import define_corruptions_from_flag, define_data_flags
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.data.folder import check_apart
from keras_vac.evaluation import DEFAULT_SUITES
from keras_vac.report.page import check_report_folder

PAST_A_LIMIT = 1


def define_flags(values: flags.FlagValues) -> None:
    define_data_flags(values)
    flags.DEFINE_string(
        "output", None, "Name the folder for report.html, results.json and the CSV files.", values
    )
    flags.DEFINE_list(
        "suites",
        list(DEFAULT_SUITES),
        f"Any of clean, corruptions, {', '.join(SWEEPS)}, ecpe, fgsm, pgd; a corruption (fog) or a "
        "group (noise, camera); or my_file.py:function.",
        values,
    )
    flags.DEFINE_multi_string(
        "field", None, "NAME=FOLDER of labelled real bad pictures. It may be repeated.", values
    )
    flags.DEFINE_integer(
        "cells",
        None,
        "Score each image in this many of mCE's 75 cells: 15, say.",
        flag_values=values,
    )
    flags.DEFINE_string("split", "test", "test, validation or train.", values)
    flags.DEFINE_integer(
        "seed", 0, "Decides the corruptions' draws, --cells and --limit.", flag_values=values
    )
    flags.DEFINE_integer("batch_size", None, "Images in each call of a model.", flag_values=values)
    define_gate_flags(values)
    flags.DEFINE_string(
        "classes", None, "Keep only these: imagenet100, or a text file. Default: the run's.", values
    )
    flags.DEFINE_bool("score_seen", False, "Also score images that a run trained on.", values)
    define_corruptions_from_flag(values)
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    required_path(values, "data")
    output = required_path(values, "output")
    gates = Gates(values, output)
    field = _field_folders(values.field or [])
    check_report_folder(output)
    for data in (values.data, *field.values()):
        check_apart(output, data, may_hold=True)
    start_keras()
    from keras_vac.evaluation.evaluate import evaluate
    from keras_vac.evaluation.suites.baseline import SameImagesAs

    suites = list(values.suites)
    if gates.baseline:
        suites.append(SameImagesAs(gates.baseline))
    results = evaluate(
        classifiers(values, arguments),
        values.data,
        suites,
        field=field,
        limit=values.limit,
        cells=values.cells,
        seed=values.seed,
        split=values.split,
        classes=values.classes,
        corruptions_from=values.corruptions_from,
        batch_size=values.batch_size,
        data_dir=values.data_dir,
        skip_bad_files=values.skip_bad_files,
        score_seen=values.score_seen,
        columns=values.columns,
    )
    try:
        results.save(output)
    finally:  # Neither a full disk nor a closed pipe may lose the figures.
        print(results, flush=True)
    print(f"Report: {output / 'report.html'}")
    passed = gates.judge(results.to_dict()["models"])
    return 0 if passed else PAST_A_LIMIT


def _field_folders(texts: list[str]) -> dict[str, str]:
    """From each NAME=FOLDER. A folder that is given alone is named after itself."""
    folders = {}
    for text in texts:
        if "=" in text:
            name, folder = text.split("=", 1)
        else:
            name = Path(text).name
            folder = text
        if name in folders:
            raise InputError(
                "Two --field flags have one name. Give each as NAME=FOLDER, with a name of its own."
            )
        folders[name] = folder
    return folders
