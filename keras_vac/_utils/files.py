"""Writing files so that a kill or a full disk keeps the previous one, and our text formats."""

import csv
import io
import json
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

import keras_vac
from keras_vac._utils.errors import InputError, first_line

if TYPE_CHECKING:  # That module loads NumPy, which `--help` does without.
    from keras_vac._utils.types import JsonObject

PathLike = str | os.PathLike[str]

_SCRATCH_PREFIX = ".partial-"
_SCRATCH_PATTERN = f"{_SCRATCH_PREFIX}????????/"  # `mkdtemp` adds eight characters.
_SCRATCH_LOCK = ".keras-vac.lock"
_DISPLACED_SUFFIX = ".displaced"

_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

_LIBRARIES = (
    "keras",
    "tensorflow",
    "tensorflow-datasets",
    "jax",
    "numpy",
    "pillow",
    "opencv-python-headless",
)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder.

    It takes `target`'s place only if the block succeeds.
    """
    with replacing_all(target) as (draft,):
        yield draft


@contextmanager
def replacing_all(*targets: Path) -> Iterator[list[Path]]:
    """`replacing` for several neighbours, of which none is touched until all are written."""
    folder = targets[0].parent
    folder.mkdir(parents=True, exist_ok=True)
    sweep(folder)
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=folder))
    try:
        with filelock.FileLock(scratch / _SCRATCH_LOCK):
            drafts = [scratch / target.name for target in targets]
            yield drafts
            for draft in drafts:
                _flush_to_disk(draft)
            for draft, target in zip(drafts, targets, strict=True):
                _move_into_place(draft, target)
    finally:
        _remove_scratch(scratch)


def _flush_to_disk(draft: Path) -> None:
    for path in (draft, *draft.rglob("*")):
        if path.is_file():
            with path.open("rb+") as stream:
                os.fsync(stream.fileno())


def _move_into_place(draft: Path, target: Path) -> None:
    if draft.is_dir() and target.is_dir():
        # A rename cannot replace a folder that holds files, so the old one moves out first.
        target.replace(draft.with_name(target.name + _DISPLACED_SUFFIX))
    draft.replace(target)


def sweep(folder: Path) -> None:
    """Clear what a killed `replacing` left in `folder`."""
    for scratch in folder.glob(_SCRATCH_PATTERN):
        lock_file = scratch / _SCRATCH_LOCK
        with suppress(OSError):  # A lock that a running writer holds raises one, too.
            if lock_file.exists():
                lock = filelock.FileLock(lock_file)
                lock.acquire(timeout=0)
                lock.release()
                _remove_scratch(scratch)


def _remove_scratch(scratch: Path) -> None:
    for displaced in scratch.glob(f"*{_DISPLACED_SUFFIX}"):
        target = scratch.with_name(displaced.stem)
        if not target.exists():  # The writer stopped between its two renames.
            displaced.replace(target)
    shutil.rmtree(scratch, ignore_errors=True)


def check_replaceable(target: Path, is_ours: Callable[[bytes], bool]) -> None:
    """Refuse to write over a file, unless its content shows that an earlier command wrote it."""
    check_writable(target.parent)
    if not target.exists():
        return
    if target.is_file():
        is_empty = target.stat().st_size == 0
        if is_empty or is_ours(target.read_bytes()):
            return
    raise InputError(
        f"{target} exists, and keras-vac did not write it. "
        "Move it away, or choose another --output."
    )


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Refuse an output folder that could not be written, before any long work. It is not made."""
    lineage = (folder, *folder.absolute().parents)
    nearest = next(path for path in lineage if path.exists())
    if not nearest.is_dir():
        raise InputError(
            f"Cannot write into {folder}: {nearest} is a file. Choose another output folder."
        )
    if not os.access(nearest, os.W_OK):
        raise InputError(
            f"Cannot write into {folder}: {nearest} is read-only. Choose another output folder."
        )


def write_text(target: Path, text: str) -> None:
    write_texts({target: text})


def write_texts(texts: Mapping[Path, str]) -> None:
    """Write files of one folder that belong together."""
    with replacing_all(*texts) as drafts:
        for draft, text in zip(drafts, texts.values(), strict=True):
            draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def json_text(content: "JsonObject") -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(target: Path, content: "JsonObject") -> None:
    write_text(target, json_text(content))


def read_json(source: Path, newest_format: int) -> "JsonObject":
    """Read one of our JSON files, refusing a `format` newer than this release knows."""
    return parse_json(None, source, newest_format)


def parse_json(text: str | bytes | None, source: Path, newest_format: int) -> "JsonObject":
    """The same for `text` that was found inside `source`. With no text, `source` itself is read."""
    try:
        if not text:
            text = source.read_bytes()
        content = json.loads(text)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {source}: {first_line(error)}. Give a file that keras-vac wrote."
        ) from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{source} has no format number. Give a file that keras-vac wrote.")
    if content["format"] > newest_format:
        raise InputError(
            f"{source} has format {content['format']}, newer than this release reads. "
            "Upgrade keras-vac."
        )
    return content


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow([_escape_formula(cell) for cell in row])
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str) or _NEGATIVE_NUMBER.fullmatch(cell):
        return cell
    if cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def read_lines(source: Path) -> list[str]:
    """The lines of a user's text file, trimmed, without the blank ones."""
    try:
        text = source.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"Cannot read {source}: {first_line(error)}. Give a text file saved as UTF-8."
        ) from error
    return [line.strip() for line in text.splitlines() if line.strip()]


def read_class_names(source: Path) -> list[str]:
    names = read_lines(source)
    if not names:
        raise InputError(f"{source} names no class. Write one name on each line.")
    return without_numbers(names)


def without_numbers(names: list[str]) -> list[str]:
    """Teachable Machine writes "0 cardboard". Only numbers that count the lines are dropped."""
    matches = [re.fullmatch(r"(\d{1,9})(?:[:,.]?\s+|[:,])(\S.*)", name) for name in names]
    found = [match for match in matches if match]
    numbers = [int(match[1]) for match in found]
    if numbers not in (list(range(len(names))), list(range(1, len(names) + 1))):
        return names
    return [match[2] for match in found]


def versions() -> dict[str, str]:
    """The versions that our JSON records: ours, Python's, and those of the installed libraries."""
    found = {"keras-vac": keras_vac.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        for package in metadata.distributions(name=name):
            found[name] = package.version
    return found
