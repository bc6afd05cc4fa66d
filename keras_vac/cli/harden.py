"""Usage: keras-vac harden MODEL --data=DATA --output=DIR [--against=low_light,my_file.py:function] [FLAGS]

Train a model that you have against damage, and report on it before and after. MODEL is a run folder or a .keras file,
and stays as it is. DATA may be a folder of good pictures with no labels. The same command resumes a run that was cut
short. If nothing beats MODEL, no model is written and the exit status is 1.
"""

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.startup import start_keras
from keras_vac.cli import train
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import chosen_settings, classifiers
from keras_vac.training.harden import TEST_LIMIT, harden
from keras_vac.training.request import OPTIONS


def define_flags(values: flags.FlagValues) -> None:
    train.define_flags(values)
    flags.DEFINE_integer(
        "test_limit", TEST_LIMIT, "Test images to score under corruption.", flag_values=values
    )


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    output, choices = required_path(values, "output"), chosen_settings(values)
    models = [*arguments, *([choices.pop("model")] if "model" in choices else [])]
    if len(models) != 1:
        raise InputError("Give one model to harden: a run folder or a .keras file.")
    start_keras(in_batches=choices.get("batch_size") != 1)
    options = {name: getattr(values, name) for name in (*OPTIONS, "test_limit")}
    harden(classifiers(values, models)[0], choices.pop("data", None), output, **options, **choices)
