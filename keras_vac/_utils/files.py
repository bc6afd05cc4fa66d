"""Writing files so that a kill or a full disk keeps the previous one; our JSON, and the versions that it records."""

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
from typing import Any

import filelock

import keras_vac
from keras_vac._utils.errors import InputError, first_line

PathLike = str | os.PathLike[str]
_SCRATCH_PREFIX, _SCRATCH_LOCK, _DISPLACED = ".partial-", ".keras-vac.lock", ".displaced"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder. It takes `target`'s place only if the block succeeds."""
    with replacing_all(target) as (draft,):
        yield draft


@contextmanager
def replacing_all(*targets: Path) -> Iterator[list[Path]]:
    """`replacing` for several neighbours, of which none is touched until all are written."""
    home = targets[0].parent
    home.mkdir(parents=True, exist_ok=True)
    sweep(home, *(target.name for target in targets))
    scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=home))
    try:
        with filelock.FileLock(scratch / _SCRATCH_LOCK):
            drafts = [scratch / target.name for target in targets]
            yield drafts
            for file in (
                file for draft in drafts for file in (draft, *draft.rglob("*")) if file.is_file()
            ):
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
            for draft, target in zip(drafts, targets, strict=True):
                if (
                    draft.is_dir() and target.is_dir()
                ):  # A rename cannot replace a folder that holds files.
                    target.replace(scratch / f"{target.name}{_DISPLACED}")
                draft.replace(target)
    finally:
        _clear(scratch)


def sweep(folder: Path, *drafts: str) -> None:
    """Clear what a killed `replacing` left in `folder`. An older release's scratch is known by the draft in it."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}{'?' * 8}/"):
        with suppress(OSError):  # A held lock raises one, too.
            names = {entry.name for entry in scratch.iterdir()}
            if _SCRATCH_LOCK in names or (names and names <= {*drafts}):
                filelock.FileLock(scratch / _SCRATCH_LOCK).acquire(timeout=0).lock.release()
                _clear(scratch)


def _clear(scratch: Path) -> None:
    for displaced in scratch.glob(f"*{_DISPLACED}"):
        if not (
            home := scratch.with_name(displaced.stem)
        ).exists():  # Stopped between the two renames.
            displaced.replace(home)
    shutil.rmtree(scratch, ignore_errors=True)


def check_replaceable(target: Path, is_ours: Callable[[bytes], bool]) -> None:
    """Refuse to write over a file, unless its content shows that an earlier command wrote it."""
    check_writable(target.parent)
    if target.exists() and not (
        target.is_file() and (not target.stat().st_size or is_ours(target.read_bytes()))
    ):
        raise InputError(
            f"{target} exists, and keras-vac did not write it. Move it away, or choose another --output."
        )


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
    """Files of one folder that belong together."""
    with replacing_all(*texts) as drafts:
        for draft, text in zip(drafts, texts.values(), strict=True):
            draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def json_text(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(target: Path, content: dict[str, Any]) -> None:
    write_text(target, json_text(content))


def read_json(source: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our JSON files, refusing a `format` newer than this release knows."""
    return parse_json(None, source, newest_format)


def parse_json(text: str | bytes | None, source: Path, newest_format: int) -> dict[str, Any]:
    """The same for `text` that was found inside `source`."""
    try:
        content = json.loads(text or source.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {source}: {first_line(error)}. Give a file that keras-vac wrote."
        ) from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{source} has no format number. Give a file that keras-vac wrote.")
    if content["format"] > newest_format:
        raise InputError(
            f"{source} has format {content['format']}, newer than this release reads. Upgrade keras-vac."
        )
    return content


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str) or re.fullmatch(r"-[0-9]+(\.[0-9]+)?", cell):
            return cell
        return f"'{cell}" if cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell

    text = io.StringIO()
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()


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
    if not (names := read_lines(source)):
        raise InputError(f"{source} names no class. Write one name on each line.")
    return names


_LIBRARIES = (
    "keras",
    "tensorflow",
    "tensorflow-datasets",
    "jax",
    "numpy",
    "pillow",
    "opencv-python-headless",
)


def versions() -> dict[str, str]:
    installed = {
        name: package.version
        for name in _LIBRARIES
        for package in metadata.distributions(name=name)
    }
    return {"keras-vac": keras_vac.__version__, "python": platform.python_version(), **installed}
