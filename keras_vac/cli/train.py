"""Usage: keras-vac train --data=DATA --output=DIR [FLAGS]

Train or fine-tune a classifier, and export it. Flags override the recipe. The same command resumes a run that was
cut short.
"""

from absl import flags

from keras_vac.cli.parsing import no_arguments, required_path
from keras_vac.cli.setting_flags import chosen_settings, define_setting_flags
from keras_vac.cli.startup import start_keras
from keras_vac.runs import RunFolder
from keras_vac.serving.layout import newest_version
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
    start_keras(in_batches=choices.get("batch_size") != 1)
    from keras_vac.training.run import train

    options = {name: getattr(values, name) for name in ("overwrite", "data_dir", "skip_bad_files", "tensorboard")}
    if not train(choices, output, score=True, **options):
        return
    run = RunFolder(output)
    if not run.export.exists():
        print(f"To serve it, run this with TensorFlow: keras-vac export {output} --output={run.saved_model}")
    elif (newest := newest_version(run.saved_model)) != run.export:
        print(f"SavedModel: {run.export}. A server would take {newest} instead, which this run did not write.")
    else:
        print(f"SavedModel: {run.saved_model}")
