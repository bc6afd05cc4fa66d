"""Putting a whole replacement in the place of the run that a folder holds."""

import shutil
from contextlib import suppress
from pathlib import Path

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import remove, replacing
from keras_vac.field import to_label
from keras_vac.formats.folders import carry_over
from keras_vac.records.run_folder import RunFolder
from keras_vac.report.page import REPORT_FILES, check_report_folder
from keras_vac.training.logs import listed_logs, remove_logs


def move_in(run: RunFolder) -> None:
    """Each step may be repeated, and until the last the run counts as unfinished."""
    new = run.staged
    if new.config_file.exists():
        remove_logs(run, listed_by=run, keep=listed_logs(new))
        files = [new.history_file, new.seen_files, new.log_list, new.keras_file, new.config_file]
        _copy_into(run, files)
        _remove_report(run)
        _copy_into(run, [new.path / name for name in REPORT_FILES])
        if not to_label.holds_users_work(run.path):
            to_label.remove_to_label(run.path)
            _copy_into(run, [new.path / to_label.LIST, new.path / to_label.PAGE])
        _replace_export(run, new)
        remove(run.checkpoint_file)
        remove(new.config_file)
    remove(new.path)


def _copy_into(run: RunFolder, files: list[Path]) -> None:
    for file in filter(Path.exists, files):
        with replacing(run.path / file.name) as copy:
            shutil.copy2(file, copy)


def _remove_report(run: RunFolder) -> None:
    """The old model's report would pass for the new one's."""
    try:
        check_report_folder(run.path)
    except InputError:  # Somebody else's files of those names stay.
        return
    for name in REPORT_FILES:
        remove(run.path / name)


def _replace_export(run: RunFolder, new: RunFolder) -> None:
    if new.export.exists():
        with replacing(run.export) as folder:
            shutil.copytree(new.export, folder)
            carry_over(run.export, folder)
    elif new.config().hardware.backend != "tensorflow":  # It could write no export.
        remove(run.export)
        with suppress(OSError):  # The user's other versions stay.
            run.saved_model.rmdir()
