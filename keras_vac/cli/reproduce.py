"""Usage: keras-vac reproduce TABLE [--output=DIR] [--recipe=NAME] [--data=DATA]
    [--seeds=0,1,2] [--dry_run] [FLAGS]

Train and score every row of a paper's table, and print the figures beside the published ones. TABLE
is architectures, strategies, augmentations, ablations, deficit, sigma, prelayernorm, or ingredients
(of the robust recipe). Finished rows are skipped, so the same command resumes. Training flags apply
to every row.
"""

from absl import flags

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.files import check_writable
from keras_vac._utils.startup import start_keras
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import (
    chosen_settings,
    define_corruptions_from_flag,
    define_setting_flags,
)
from keras_vac.experiments.commands import Options, commands_for
from keras_vac.experiments.tables import TABLES, plan
from keras_vac.training.choices import Choices


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "output", "runs/reproduce", "Name the folder for the runs and the tables.", values
    )
    flags.DEFINE_list("seeds", ["0"], "Each row is trained with each of these.", values)
    flags.DEFINE_list("rows", [], "Only these rows.", values)
    flags.DEFINE_bool(
        "dry_run", False, "List the rows and their commands, and run nothing.", values
    )
    flags.DEFINE_integer(
        "test_limit", None, "Score this many test images. Default: --limit.", flag_values=values
    )
    define_corruptions_from_flag(values)
    define_setting_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    if len(arguments) != 1:
        raise InputError(f"Name one table: {', '.join(TABLES)}.")
    name = arguments[0]
    output = required_path(values, "output")
    choices = chosen_settings(values)
    check_name("table", name, TABLES)
    table = TABLES[name]
    seeds = _checked_seeds(values.seeds, choices)
    if values.test_limit is not None:
        check_whole("test_limit", values.test_limit)
    if values.corruptions_from and "corruptions" not in table.suites:
        raise InputError(f"The table {name} has no mCE. Leave --corruptions_from out.")
    jobs = plan(table, choices, seeds, values.rows, output)
    options = Options(
        data_dir=values.data_dir or None,
        skip_bad_files=values.skip_bad_files,
        test_limit=values.test_limit or values.limit,
        corruptions_from=values.corruptions_from,
    )

    if values.dry_run:
        for job in jobs:
            print(f"# {job.title}")
            for command in commands_for(job, table.suites, options):
                print(command)
        return
    check_writable(output)
    start_keras()
    from keras_vac.experiments.reproduce import reproduce

    markdown = reproduce(name, jobs, output, options)
    print(f"\n{markdown}\nWritten to {output / name}.md and .json")


def _checked_seeds(texts: list[str], choices: Choices) -> list[int]:
    """Each once. `--seed` is refused, since `--seeds` would override it."""
    if "seed" in choices or not texts or not all(text.isdecimal() for text in texts):
        raise InputError("Give the seeds as a list of whole numbers, such as --seeds=0,1,2.")
    seeds = [int(text) for text in texts]
    return list(dict.fromkeys(seeds))
