"""Usage: keras-vac diagnose FOLDER --data=DATA [--output=DIR] [FLAGS]

Compare field pictures, which need no labels, with the training ones, and say what to harden a model against.
"""

import shlex
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, write_text
from keras_vac.cli.parsing import required_path
from keras_vac.cli.shared_flags import define_data_flags
from keras_vac.data.folder import check_apart
from keras_vac.data.sources import is_unlabelled, read_source, unlabelled, without_bad_files
from keras_vac.data.split import Split
from keras_vac.training.choices import checked_choices

_LIMIT = 500


def define_flags(values: flags.FlagValues) -> None:
    define_data_flags(values)
    values.set_default("limit", _LIMIT)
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
    from keras_vac.report.diagnosis import (  # SciPy is slow to import.
        diagnosis_page,
        diagnosis_text,
        is_diagnosis_page,
    )
    from keras_vac.results.diagnosis import diagnose

    if not arguments:
        raise InputError(
            "No field pictures are named. Give their folder, and the training pictures as --data."
        )
    data = required_path(values, "data")
    checked_choices({"limit": values.limit, "image_size": values.image_size})
    if page := values.output and Path(values.output).expanduser() / "diagnosis.html":
        check_replaceable(page, is_diagnosis_page)
        check_apart(page.parent, values.data, may_hold=True)
        if any(
            page.resolve().is_relative_to(Path(folder).expanduser().resolve())
            for folder in arguments
        ):
            raise InputError(
                f"{page.parent} is among the field pictures. Choose an --output apart."
            )
    columns = values.columns or []
    sides = {
        "field": unlabelled([Path(path).expanduser() for path in arguments], columns),
        "training": unlabelled([data]) if is_unlabelled(data) else _training(values, columns),
    }
    for name, split in sides.items():
        sides |= without_bad_files({name: split.limited(values.limit, 0)}, values.skip_bad_files)
    diagnosis = diagnose(sides["field"], sides["training"], values.image_size)

    advice = "There is nothing in particular to harden against."
    if against := diagnosis.against():
        reading = [
            f"--data={values.data}",
            *([f"--columns={','.join(columns)}"] if columns else []),
        ]
        advice = shlex.join(
            [
                "keras-vac",
                "harden",
                "MODEL",
                *reading,
                "--output=hardened",
                f"--against={','.join(against)}",
            ]
        )
    if page:
        write_text(page, diagnosis_page(diagnosis, advice))
    print(diagnosis_text(diagnosis), *([f"Page: {page}"] if page else []), f"\n{advice}", sep="\n")


def _training(values: flags.FlagValues, columns: list[str]) -> Split:
    splits = read_source(values.data, ["train"], values.data_dir, columns=columns)
    if not splits:
        raise InputError(
            f"{values.data} has no training images. Give the data that the model learnt from."
        )
    return next(iter(splits.values()))
