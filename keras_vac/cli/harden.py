"""Usage: keras-vac harden MODEL --data=DATA --output=DIR
    [--field=FOLDER_OR_CSV]... [--against=low_light,my_file.py:function] [FLAGS]

Train a model that you have against damage, and report on it before and after. MODEL is a run folder
or a .keras file, and stays as it is. DATA may be a folder of good pictures with no labels. --field
adds real bad pictures, which need none. The same command resumes a run that was cut short. If
nothing beats MODEL, no model is written and the exit status is 1.
"""

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.startup import start_keras
from keras_vac.cli import train
from keras_vac.cli.classifier_flags import classifiers
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import chosen_settings
from keras_vac.training.harden import TEST_LIMIT, harden
from keras_vac.training.request import OPTIONS


def define_flags(values: flags.FlagValues) -> None:
    train.define_flags(values)
    flags.DEFINE_integer(
        "test_limit", TEST_LIMIT, "Test images to score under corruption.", flag_values=values
    )


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    output = required_path(values, "output")
    choices = chosen_settings(values)
    paths = list(arguments)
    if "model" in choices:
        paths.append(choices.pop("model"))
    if len(paths) != 1:
        raise InputError("Give one model to harden: a run folder or a .keras file.")
    start_keras(in_batches=choices.get("batch_size") != 1)

    (model,) = classifiers(values, paths)
    data = choices.pop("data", None)
    options = {name: getattr(values, name) for name in OPTIONS}
    harden(model, data, output, test_limit=values.test_limit, **options, **choices)
