"""Usage: keras-vac export MODEL --output=DIR|FILE.tflite|FILE.onnx
    [--like=OLD] [--quantize=int8] [--data=DATA] [--max_risk=5]

Write a SavedModel for TensorFlow Serving, or a file for LiteRT or ONNX Runtime. MODEL is a run
folder, a .keras file or a SavedModel.
"""

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.startup import start_keras
from keras_vac.cli.classifier_flags import classifiers, define_classifier_flags
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import define_settings


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "output", None, "Name a .tflite or .onnx file, or a SavedModel's base folder.", values
    )
    flags.DEFINE_string(
        "like", None, "The file that your program runs today, whose interface to copy.", values
    )
    flags.DEFINE_integer("version", 1, "TensorFlow Serving serves the highest.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace an earlier export.", values)
    flags.DEFINE_string(
        "quantize", None, "int8; for .tflite also dynamic, float16 or integer; or none.", values
    )
    flags.DEFINE_string(
        "data",
        None,
        "Its training images show the range and calibrate int8; validation images fit --max_risk.",
        values,
    )
    flags.DEFINE_float(
        "max_risk",
        None,
        "Add the output abstain, so that at most this percentage of the answers is wrong. "
        "It needs --data.",
        flag_values=values,
    )
    flags.DEFINE_bool(
        "held_out",
        False,
        "The model has seen none of --data, so --max_risk may use it all.",
        values,
    )
    define_settings(values, ["columns"])
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    if len(arguments) != 1:
        raise InputError("Give one model to export, and its destination as --output=DIR.")
    output = required_path(values, "output")
    start_keras(in_batches=values.max_risk is not None)
    from keras_vac.serving.export import export

    classifier, *old = classifiers(values, [*arguments, values.like] if values.like else arguments)
    written = export(
        classifier,
        output,
        like=old[0] if old else None,
        version=values.version,
        overwrite=values.overwrite,
        quantize=values.quantize,
        data=values.data,
        columns=values.columns,
        max_risk=values.max_risk,
        held_out=values.held_out,
    )
    print(f"Wrote {written}")
