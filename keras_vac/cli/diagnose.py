"""Usage: keras-vac diagnose FOLDER --data=DATA [--output=DIR] [FLAGS]

Compare field pictures, which need no labels, with the training ones, and say what to harden a model
against.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, write_text
from keras_vac.cli.parsing import optional_path, required_path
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
    # These load SciPy, which is slow to import.
    from keras_vac.report.diagnosis import diagnosis_page, diagnosis_text, is_diagnosis_page
    from keras_vac.results.diagnosis import diagnose

    if not arguments:
        raise InputError(
            "No field pictures are named. Give their folder, and the training pictures as --data."
        )
    field_paths = [Path(argument).expanduser() for argument in arguments]
    data = required_path(values, "data")
    checked_choices({"limit": values.limit, "image_size": values.image_size})
    output = optional_path(values.output)
    page = output / "diagnosis.html" if output else None
    if page:
        check_replaceable(page, is_diagnosis_page)
        check_apart(page.parent, values.data, may_hold=True)
        _check_outside(field_paths, page)

    columns = values.columns or []
    field = unlabelled(field_paths, columns)
    training = _training_pictures(data, values, columns)
    field = _sample("field", field, values)
    training = _sample("training", training, values)
    diagnosis = diagnose(field, training, values.image_size)
    advice = _advice(diagnosis.against(), values.data, columns)

    if page:
        write_text(page, diagnosis_page(diagnosis, advice))
    print(diagnosis_text(diagnosis))
    if page:
        print(f"Page: {page}")
    print(f"\n{advice}")


def _check_outside(field_paths: list[Path], page: Path) -> None:
    if any(page.resolve().is_relative_to(path.resolve()) for path in field_paths):
        raise InputError(f"{page.parent} is among the field pictures. Choose an --output apart.")


def _training_pictures(data: Path, values: flags.FlagValues, columns: list[str]) -> Split:
    if is_unlabelled(data):
        return unlabelled([data])
    splits = read_source(values.data, ["train"], values.data_dir, columns=columns)
    if not splits:
        raise InputError(
            f"{values.data} has no training images. Give the data that the model learnt from."
        )
    return next(iter(splits.values()))  # It is "train", or "all" for data with no splits.


def _sample(name: str, pictures: Split, values: flags.FlagValues) -> Split:
    sample = pictures.limited(values.limit, seed=0)
    readable = without_bad_files({name: sample}, values.skip_bad_files)
    return readable[name]


def _advice(against: Sequence[str], data: str, columns: list[str]) -> str:
    """The `harden` command for the damage that was found."""
    if not against:
        return "There is nothing in particular to harden against."
    command = ["keras-vac", "harden", "MODEL", f"--data={data}"]
    if columns:
        command.append(f"--columns={','.join(columns)}")
    command += ["--output=hardened", f"--against={','.join(against)}"]
    return shlex.join(command)
