"""Telling a run's TensorBoard files from the user's own, which may lie beside them."""

import os
from collections.abc import Collection

from keras_vac._utils.files import read_lines, remove, write_text
from keras_vac.records.run_folder import RunFolder


def note_logs(run: RunFolder, draft: RunFolder) -> None:
    """Add to the draft's list the files that this process has written, which bear its number."""
    began = draft.config_file.stat().st_mtime
    written = set()
    for path in run.logs.glob(f"*/events.out.*.{os.getpid()}.*"):
        if path.stat().st_mtime >= began:
            written.add(path.relative_to(run.logs).as_posix())
    if written:
        write_text(draft.log_list, "\n".join(sorted(written | listed_logs(draft))))


def listed_logs(run: RunFolder) -> set[str]:
    if not run.log_list.exists():
        return set()
    return set(read_lines(run.log_list))


def remove_logs(run: RunFolder, listed_by: RunFolder, keep: Collection[str] = ()) -> None:
    """Remove from `run` the files that it, or a draft of its replacement, has listed."""
    for name in listed_logs(listed_by).difference(keep):
        (run.logs / name).unlink(missing_ok=True)
    remove(listed_by.log_list)
