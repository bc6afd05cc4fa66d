"""Finding a listed file that is not where its row says, among those below the list."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from keras_vac.data.listing import is_hidden, is_picture_name
from keras_vac.data.spellings import caseless

_DEEPEST = 3  # Folders below the list's own.
# A path on another machine, or an address.
_ELSEWHERE = re.compile(r"/|[A-Za-z]:/|\w+://")
# Label Studio puts eight digits before the name of each file that is uploaded.
_UPLOAD = re.compile(r".*/upload/\d+/(?:[0-9a-f]{8}-)?([^/]+)")
_LOCAL_STORAGE = re.compile(r".*/local-files/\?d=(.+)")


class FileSearch:
    def __init__(self, source: Path) -> None:
        self._source = source

    def matches(self, name: str) -> list[str]:
        """A path from elsewhere must end in a file's path from here. Any other must be the end."""
        name = _without_tools_marks(name.replace("\\", "/"))
        wanted = caseless(name).split("/")
        matches = []
        for parts in self._files.get(wanted[-1], []):
            folders = [caseless(part) for part in parts[:-1]]
            if _ELSEWHERE.match(name):
                is_match = _ends_with(wanted[:-1], folders)
            else:
                is_match = _ends_with(folders, wanted[:-1])
            if is_match:
                matches.append(parts)
        paths = [self._source.parent.joinpath(*parts) for parts in self._likeliest(matches)]
        return [path.as_posix() for path in paths]

    def _likeliest(self, matches: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
        """Where train.csv lies beside train_images, it does not mean a file of test_images."""
        if not self._own_folders:
            return matches
        return [parts for parts in matches if len(parts) == 1 or parts[0] in self._own_folders]

    @cached_property
    def _own_folders(self) -> set[str]:
        words = set(re.findall(r"train|val|test", caseless(self._source.stem)))
        folders = [entry.name for entry in self._source.parent.iterdir() if entry.is_dir()]
        return {name for name in folders if any(word in caseless(name) for word in words)}

    @cached_property
    def _files(self) -> dict[str, list[tuple[str, ...]]]:
        """Under their caseless names, both with and without their extension."""
        files = defaultdict(list)
        for parts in _pictures_below(self._source.parent, ()):
            name = caseless(parts[-1])
            for key in {name, name.rpartition(".")[0] or name}:
                files[key].append(parts)
        return files


def _without_tools_marks(name: str) -> str:
    if "/" not in name:
        return name
    match = _UPLOAD.fullmatch(name) or _LOCAL_STORAGE.fullmatch(name)
    if match is None:
        return name
    path = unquote(match[1])
    return f"/{path}" if "/" in path else path


def _ends_with(whole: list[str], end: list[str]) -> bool:
    return len(end) <= len(whole) and whole[len(whole) - len(end) :] == end


def _pictures_below(folder: Path, parts: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if not entry.is_dir():
            if is_picture_name(entry.name):
                yield (*parts, entry.name)
        elif len(parts) < _DEEPEST and not is_hidden(entry.name):
            yield from _pictures_below(Path(entry.path), (*parts, entry.name))
