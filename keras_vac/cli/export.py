"""Usage: keras-vac export MODEL --output=DIR [FLAGS]

Write a float32 SavedModel for TensorFlow Serving. MODEL is a run folder, a .keras file or a SavedModel.
"""

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.startup import start_keras
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import classifiers, define_classifier_flags


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "Name the base folder, in which the version's own is made.", values)
    flags.DEFINE_integer("version", 1, "TensorFlow Serving serves the highest.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace an export of this version.", values)
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    if len(arguments) != 1:
        raise InputError("Give one model to export, and its destination as --output=DIR.")
    output = required_path(values, "output")
    start_keras(in_batches=False)
    from keras_vac.serving.export import export

    (classifier,) = classifiers(values, arguments)
    print(f"Wrote {export(classifier, output, version=values.version, overwrite=values.overwrite)}")
