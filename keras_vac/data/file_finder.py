"""Finding the file that a row of a spreadsheet means."""

import os
from collections import defaultdict
from functools import cache
from pathlib import Path

from keras_vac.data.listing import is_picture_name
from keras_vac.data.spellings import caseless


class FileFinder:
    """Finds files by their paths from `folder`.

    It lists each folder once, which is far faster than asking after each file.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.as_posix()
        self._entries = cache(_scan)
        self._spellings = cache(self._index_spellings)

    def find(self, name: str) -> str | None:
        """The file's path, with forward slashes. None if no file matches, or several do."""
        joined = os.path.join(self._folder, name.replace("\\", "/"))  # noqa: PTH118
        path = os.path.normpath(joined).replace(os.sep, "/")
        folder, _, file = path.rpartition("/")
        if self._entries(folder or ".").get(file):
            return path
        return self._find_loosely(path)

    def _find_loosely(self, path: str) -> str | None:
        """Windows and macOS forgive another case, and some lists leave the extension out."""
        found = ""
        for part in path.split("/"):
            matches = self._matches(found or ".", part)
            if len(matches) != 1:
                return None
            found += f"{matches[0]}/"
        found = found.removesuffix("/")
        if not Path(found).is_file():
            return None
        return found

    def _matches(self, folder: str, part: str) -> list[str]:
        """The entries of `folder` that one part of a path may mean."""
        is_root_or_parent = part in ("", "..") or part.endswith(":")
        if is_root_or_parent or part in self._entries(folder):
            return [part]
        return self._spellings(folder).get(caseless(part), [])

    def _index_spellings(self, folder: str) -> dict[str, list[str]]:
        """The entries under their caseless names, both with and without their extension."""
        index = defaultdict(list)
        for name in self._entries(folder):
            if not is_picture_name(name):
                continue
            index[caseless(name)].append(name)
            stem, _, _ = name.rpartition(".")
            if stem:
                index[caseless(stem)].append(name)
        return index


def _scan(folder: str) -> dict[str, bool]:
    """The name of each entry, and whether it is a file."""
    try:
        return {entry.name: entry.is_file() for entry in os.scandir(folder)}
    except (OSError, ValueError):
        return {}
