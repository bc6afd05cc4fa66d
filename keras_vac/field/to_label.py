"""`to_label.csv` and its page: thirty field pictures for the user to label."""

from pathlib import Path

import numpy as np

from keras_vac._utils.files import csv_text, remove, write_texts
from keras_vac.data.folder import files_of
from keras_vac.data.split import Split
from keras_vac.field.parts import TEST_PICTURES, Field
from keras_vac.field.pictures import NO_CLASS
from keras_vac.images.framing import thumbnail
from keras_vac.report.page import template

LIST = "to_label.csv"
PAGE = "to_label.html"
COUNT = 30
_HEADINGS = ("file", "label", "split")
_FIRST_ROW = 2  # As a spreadsheet counts.
_PAGE_MARK = b'<p class="eyebrow">To label</p>'


def write_to_label(folder: Path, field: Field, worth_labelling: np.ndarray) -> None:
    """The reserved pictures will test, and the first of `worth_labelling` will teach."""
    testing = field.reserved.limited(TEST_PICTURES, seed=0)
    teaching = field.train.take(worth_labelling[: COUNT - len(testing)])
    entries = [*_entries(testing, "test"), *_entries(teaching, "train")]
    rows = [(file, "", split) for file, split, _ in entries]
    page = template(PAGE).render(
        entries=list(enumerate(entries, _FIRST_ROW)),
        class_names=field.train.class_names,
        no_class=NO_CLASS,
    )
    write_texts({folder / LIST: csv_text([_HEADINGS, *rows]), folder / PAGE: page})


def _entries(pictures: Split, split: str) -> list[tuple[str, str, str]]:
    """Whole paths, so that the list may be saved anywhere."""
    entries = []
    for index, file in enumerate(files_of(pictures) or []):
        entries.append((file.absolute().as_posix(), split, thumbnail(pictures.picture(index))))
    return entries


def holds_users_work(folder: Path) -> bool:
    """Whether the list there has been filled in, or either file is somebody else's."""
    page = folder / PAGE
    if page.exists() and not (page.is_file() and _PAGE_MARK in page.read_bytes()):
        return True
    listed = folder / LIST
    if not listed.exists():
        return False
    return not (listed.is_file() and _is_as_written(listed.read_bytes()))


def _is_as_written(content: bytes) -> bool:
    lines = content.splitlines()
    has_our_headings = lines[:1] == [",".join(_HEADINGS).encode()]
    return has_our_headings and all(line.endswith((b",,test", b",,train")) for line in lines[1:])


def remove_to_label(folder: Path) -> None:
    remove(folder / LIST)
    remove(folder / PAGE)
