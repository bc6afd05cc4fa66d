"""Usage: keras-vac train --data=DATA --output=DIR [FLAGS]

Train or fine-tune a classifier, and export it. Flags override the recipe. The same command resumes a run that was
cut short.
"""

from absl import flags

from keras_vac.cli.parsing import no_arguments, required_path
from keras_vac.cli.setting_flags import chosen_settings, define_setting_flags
from keras_vac.cli.startup import start_keras
from keras_vac.runs import RunFolder
from keras_vac.training.recipes import check_choices


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", None, "Name the run's folder.", values)
    flags.DEFINE_bool("overwrite", False, "Replace the run in --output.", values)
    flags.DEFINE_bool("tensorboard", False, "Also write TensorBoard logs, to logs/ in the run's folder.", values)
    define_setting_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    no_arguments(arguments)
    output = required_path(values, "output")
    choices = chosen_settings(values)
    check_choices(choices)
    start_keras()
    from keras_vac.evaluation.evaluate import evaluate
    from keras_vac.training.run import train

    options = {name: getattr(values, name) for name in ("overwrite", "data_dir", "skip_bad_files", "tensorboard")}
    if test_images := train(choices, output, **options):
        print(f"\n{evaluate(output, test_images, ['clean'])}")
        if (export := RunFolder(output).saved_model).exists():
            print(f"SavedModel: {export}")
        else:
            print(f"To serve it, run this with TensorFlow: keras-vac export {output} --output={export}")
