"""Writing files so that a kill or a full disk keeps the previous version, and reading our versioned JSON."""

import csv
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from keras_vac.errors import InputError, first_line

PathLike = str | os.PathLike[str]
SCRATCH_PREFIX = ".partial-"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder. It takes `target`'s place only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        if draft.is_dir() and target.is_dir():  # A rename cannot replace a folder that holds files.
            target.replace(draft.with_name(f"{target.name}.old"))
        draft.replace(target)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Refuse an output folder that could not be written, before any long work and without making it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write into {folder}: {nearest} is a file. Choose another output folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write into {folder}: {nearest} is read-only. Choose another output folder.")


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(target: Path, content: dict[str, Any]) -> None:
    write_text(target, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(source: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our JSON files, refusing a `format` newer than this release knows."""
    try:
        content = json.loads(source.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {source}: {first_line(error)}. Give a file that keras-vac wrote.") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{source} has no format number. Give a file that keras-vac wrote.")
    if content["format"] > newest_format:
        raise InputError(f"{source} has format {content['format']}, newer than this release reads. Upgrade keras-vac.")
    return content


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell

    text = io.StringIO()
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def read_lines(source: Path) -> list[str]:
    """The lines of a user's text file, trimmed, without the blank ones."""
    try:
        text = source.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {source}: {first_line(error)}. Give a text file saved as UTF-8.") from error
    return [line.strip() for line in text.splitlines() if line.strip()]


def read_class_names(source: Path) -> list[str]:
    if not (names := read_lines(source)):
        raise InputError(f"{source} names no class. Write one name on each line.")
    return names
