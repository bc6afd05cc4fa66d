"""Usage: keras-vac explain MODEL... --data=DATA --output=DIR_OR_PICTURE
    [--corruption=NAME] [--severity=N] [FLAGS]

Draw the models' Grad-CAM maps side by side, with true and predicted labels. MODEL is a run folder
or a .keras file.
"""

from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.files import check_replaceable
from keras_vac._utils.startup import start_keras
from keras_vac.cli.classifier_flags import classifiers, define_classifier_flags
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import define_data_flags
from keras_vac.corruptions.generate import CORRUPTIONS
from keras_vac.data.folder import check_apart

_ROWS = 6
_MOST_ROWS = 50
_PICTURE_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")


def define_flags(values: flags.FlagValues) -> None:
    define_data_flags(values)
    values.set_default("limit", _ROWS)
    flags.DEFINE_string(
        "output", None, "Name a .png, .svg or .pdf, or a folder for grad_cam.png.", values
    )
    flags.DEFINE_string("corruption", None, "Corrupt the images first: fog, say.", values)
    flags.DEFINE_integer("severity", 3, "1 to 5.", lower_bound=1, upper_bound=5, flag_values=values)
    flags.DEFINE_integer("seed", 0, "Decides which images are shown.", flag_values=values)
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    required_path(values, "data")
    output = _checked_output(values)
    _check_flags(values)
    start_keras(in_batches=False)
    from keras_vac.evaluation.explain import explain
    from keras_vac.evaluation.selection import Selection

    models = classifiers(values, arguments)
    selection = Selection(
        limit=values.limit,
        seed=values.seed,
        data_dir=values.data_dir,
        skip_bad_files=values.skip_bad_files,
        columns=values.columns or (),
    )
    explain(
        models,
        values.data,
        output,
        selection,
        corruption=values.corruption,
        severity=values.severity,
    )
    print(f"Wrote {output}")


def _checked_output(values: flags.FlagValues) -> Path:
    """The picture to write."""
    output = required_path(values, "output")
    if output.suffix.lower() not in _PICTURE_SUFFIXES:
        output /= "grad_cam.png"
    from keras_vac.report.canvas import is_our_figure  # Matplotlib takes a second to import.

    check_replaceable(output, is_our_figure)
    check_apart(output.parent, values.data, may_hold=True)
    return output


def _check_flags(values: flags.FlagValues) -> None:
    if values.corruption:
        check_name("corruption", values.corruption, CORRUPTIONS)
    elif values["severity"].present:
        raise InputError("--severity is that of a corruption. Name one with --corruption.")
    check_whole("seed", values.seed, minimum=0)
    if not 1 <= values.limit <= _MOST_ROWS:
        raise InputError(
            f"--limit is the number of rows, from 1 to {_MOST_ROWS}, not {values.limit}."
        )
