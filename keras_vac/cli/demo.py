"""Usage: keras-vac demo [--output=DIR]

Train a small CNN on bundled Fashion-MNIST images with and without the curriculum, export both, and
score the exports. It needs no network.
"""

from absl import flags

from keras_vac._utils.startup import start_keras
from keras_vac.cli.parsing import no_arguments, required_path


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "output", "runs/demo", "Name the folder for both runs and the report.", values
    )
    flags.DEFINE_bool("overwrite", False, "Train again, even if --output holds the runs.", values)
    flags.DEFINE_integer(
        "limit", None, "Use this many images, to try an installation quickly.", flag_values=values
    )


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    no_arguments(arguments)
    output = required_path(values, "output")
    start_keras()
    from keras_vac.experiments.demo import demo

    results = demo(output, values.overwrite, values.limit)
    print(f"\n{results}\nReport: {output / 'report.html'}")
