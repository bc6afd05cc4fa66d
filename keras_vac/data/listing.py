"""Listing the files of a folder that ought to be pictures."""

import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from keras_vac._utils.progress import console

# What operating systems and file servers leave behind.
_SYSTEM_FILES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
# Labels and notes that often lie among pictures. Any other file must be a picture, whatever its
# extension.
_SIDECAR_EXTENSIONS = {
    "txt",
    "md",
    "csv",
    "tsv",
    "xlsx",
    "json",
    "xml",
    "xmp",
    "aae",
    "yaml",
    "yml",
    "ipynb",
    "py",
}


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or the system's own."""
    return name.startswith(".") or name.lower() in _SYSTEM_FILES


def is_picture_name(name: str) -> bool:
    _, _, extension = name.rpartition(".")
    return not is_hidden(name) and extension.lower() not in _SIDECAR_EXTENSIONS


def visible_entries(folder: Path) -> list[Path]:
    """In order of name, however the file system spells accents."""
    entries = [entry for entry in folder.iterdir() if not is_hidden(entry.name)]
    return sorted(entries, key=lambda entry: unicodedata.normalize("NFC", entry.name))


def loose_pictures(folder: Path) -> Iterator[Path]:
    """The pictures that lie in the folder itself, and not in a subfolder."""
    for entry in visible_entries(folder):
        if entry.is_file() and is_picture_name(entry.name):
            yield entry


def image_files(
    folder: Path, excluded: Collection[Path] = (), ancestors: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Every file at any depth that ought to be a picture, in order of name.

    No link is followed back up the tree, or to where it would reach one of the `excluded` folders.
    """
    ancestors = (*ancestors, folder.resolve())
    for entry in visible_entries(folder):
        if not entry.is_dir():
            if is_picture_name(entry.name):
                yield entry
        elif entry.is_symlink() and _leads_astray(entry, excluded, ancestors):
            console.print(f"Not following {entry}, which leads back up or to another class.")
        else:
            yield from image_files(entry, excluded, ancestors)


def _leads_astray(link: Path, excluded: Collection[Path], ancestors: Collection[Path]) -> bool:
    target = link.resolve()
    leads_above = any(folder.is_relative_to(target) for folder in (*ancestors, *excluded))
    leads_inside = any(target.is_relative_to(folder) for folder in excluded)
    return leads_above or leads_inside
