"""Usage: keras-vac diagnose FOLDER --data=DATA [--output=DIR] [FLAGS]

Compare field pictures, which need no labels, with the training ones, and say how they differ.
"""

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable
from keras_vac.cli.parsing import optional_path, required_path
from keras_vac.cli.shared_flags import define_data_flags
from keras_vac.data.folder import check_apart
from keras_vac.field import DIAGNOSED_PICTURES
from keras_vac.field.pictures import check_outside_the_field
from keras_vac.training.choices import checked_choices


def define_flags(values: flags.FlagValues) -> None:
    define_data_flags(values)
    values.set_default("limit", DIAGNOSED_PICTURES)
    values["limit"].help = "Measure a seeded sample of this many pictures on each side."
    flags.DEFINE_string(
        "output",
        None,
        "Name a folder for diagnosis.html, with the spreads and the worst pictures.",
        values,
    )
    flags.DEFINE_integer(
        "image_size",
        None,
        "The model's side. Default: the training pictures', up to 224.",
        flag_values=values,
    )


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    # These load SciPy, which is slow to import.
    from keras_vac.field.diagnose import PAGE, diagnose
    from keras_vac.field.diagnosis_page import is_diagnosis_page

    if not arguments:
        raise InputError(
            "No field pictures are named. Give their folder, and the training pictures as --data."
        )
    required_path(values, "data")
    checked_choices({"limit": values.limit, "image_size": values.image_size})
    output = optional_path(values.output)
    if output:
        check_replaceable(output / PAGE, is_diagnosis_page)
        check_apart(output, values.data, may_hold=True)
        check_outside_the_field(output, arguments)

    diagnosis = diagnose(
        arguments,
        values.data,
        limit=values.limit,
        image_size=values.image_size,
        columns=values.columns or (),
        data_dir=values.data_dir,
        skip_bad_files=values.skip_bad_files,
    )
    if output:
        diagnosis.save(output)
        print(f"Page: {output / PAGE}\n")
    print(diagnosis)
