"""Usage: keras-vac train --data=DATA --output=DIR [FLAGS]

Train or fine-tune a classifier, and export it. Flags override the recipe. The same command resumes
a run that was cut short.
"""

from absl import flags

from keras_vac._utils.startup import start_keras
from keras_vac.cli.classifier_flags import classifiers, define_classifier_flags, describes_a_model
from keras_vac.cli.parsing import no_arguments, required_path
from keras_vac.cli.shared_flags import chosen_settings, define_setting_flags
from keras_vac.training.request import OPTIONS, check_command
from keras_vac.training.train import train


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "Name the run's folder.", values)
    flags.DEFINE_bool("overwrite", False, "Replace the run in --output.", values)
    flags.DEFINE_bool(
        "tensorboard", False, "Also write TensorBoard logs, to logs/ in the run's folder.", values
    )
    define_setting_flags(values)
    define_classifier_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    no_arguments(arguments)
    output = required_path(values, "output")
    choices = chosen_settings(values)
    check_command(choices, output, values.overwrite)  # Before Keras takes its seconds to load.
    start_keras(in_batches=choices.get("batch_size") != 1)

    if describes_a_model(values):
        paths = [choices["model"]] if "model" in choices else []
        choices["model"] = classifiers(values, paths)[0]
    data = choices.pop("data", None)
    options = {name: getattr(values, name) for name in OPTIONS}
    train(data, output, **options, **choices)
