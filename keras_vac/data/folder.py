"""Folders of image files, one subfolder for each class."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.progress import console, in_order, progress, thread_count
from keras_vac.data.cache import Cache
from keras_vac.data.near_copies import DECODED_SIDE, sketch_of
from keras_vac.data.split import Split, checked_class_names, digest, pixel_digest
from keras_vac.images.decode import decode

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
# Labels and notes that often lie among pictures. Any other file must be a picture, whatever its extension.
_SIDECARS = {
    ".txt",
    ".md",
    ".csv",
    ".tsv",
    ".json",
    ".xml",
    ".xmp",
    ".aae",
    ".yaml",
    ".yml",
    ".ipynb",
    ".py",
}
_NAMED_IN_FULL = 50
_SLOW_TO_DECODE = 200_000  # Bytes.


@dataclass(frozen=True)
class ImageFiles:
    """Pictures that are decoded each time they are asked for, so that memory does not grow with their number."""

    paths: Sequence[Path]
    known_bytes: dict[Path, str] = field(default_factory=dict)
    known_pixels: dict[Path, str] = field(default_factory=dict)
    known_sketches: dict[Path, str | None] = field(default_factory=dict)
    is_listed: bool = False  # In a spreadsheet, and not found in class folders.

    def __getitem__(self, index: int) -> np.ndarray:
        return self.decoded(index)

    def decoded(
        self, index: int, side: int | None = None, expected: str | None = None
    ) -> np.ndarray:
        """With the `expected` digest of its bytes, a file that has changed since is refused."""
        try:
            return decode(
                self.paths[index] if expected is None else _unchanged(self.paths[index], expected),
                side,
            )
        except InputError as error:
            raise InputError(
                f"Cannot read {self.paths[index]}: {error}. Fix or remove it."
            ) from error

    def digests(self, rows: list[int]) -> list[str]:
        unknown = [self.paths[row] for row in rows if self.paths[row] not in self.known_bytes]
        with progress("Reading files", len(unknown)) as advance:
            for path in unknown:
                try:
                    self.known_bytes[path] = digest(path.read_bytes())
                except OSError:  # It is named when the files are checked.
                    self.known_bytes[path] = digest(os.fsencode(path))
                advance(1)
        return [self.known_bytes[self.paths[row]] for row in rows]

    def pixel_digests(self, rows: list[int]) -> list[str]:
        return [self.known_pixels.get(self.paths[row]) or pixel_digest(self[row]) for row in rows]

    def sketches(self, rows: list[int]) -> list[str | None]:
        """None for a file that cannot be read, which is named when the files are checked."""
        unknown = [self.paths[row] for row in rows if self.paths[row] not in self.known_sketches]
        cache = Cache.from_environment()

        def sketch(path: Path) -> str | None:
            with suppress(InputError):
                return _remembered(
                    cache, "sketch", path, lambda source: sketch_of(decode(source, DECODED_SIDE))
                )
            return None

        with progress("Comparing files", len(unknown)) as advance:
            for path, found in zip(
                unknown, in_order(partial(sketch, path) for path in unknown), strict=True
            ):
                self.known_sketches[path] = found
                advance(1)
        return [self.known_sketches[self.paths[row]] for row in rows]


def _unchanged(path: Path, expected: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from error
    if digest(content) != expected:
        raise InputError("it has changed since this command first read it")
    return content


def _remembered(
    cache: Cache, purpose: str, path: Path, describe: Callable[[Path | bytes], str]
) -> str:
    """A description of a file's picture. That of a large file is cached, under the very bytes that it was made from."""
    with suppress(OSError):  # Decoding names the fault.
        if path.stat().st_size > _SLOW_TO_DECODE:
            content = path.read_bytes()
            stored = cache.fetch(
                (purpose, digest(content)), lambda: np.frombuffer(describe(content).encode(), "u1")
            )
            return stored.tobytes().decode()
    return describe(path)


def files_of(split: Split) -> list[Path] | None:
    return (
        [split.pictures.paths[row] for row in split.rows]
        if isinstance(split.pictures, ImageFiles)
        else None
    )


def image_files(
    folder: Path, elsewhere: Collection[Path] = (), above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Every file at any depth that ought to be a picture, in order of name.

    No link is followed back up the tree, or to where it would reach one of the folders `elsewhere`.
    """
    above = (*above, folder.resolve())
    for entry in _entries(folder):
        if not entry.is_dir():
            yield from [entry] if is_picture_name(entry.name) else []
        elif not entry.is_symlink() or not _strays(entry, elsewhere, above):
            yield from image_files(entry, elsewhere, above)


def _strays(link: Path, elsewhere: Collection[Path], above: Collection[Path]) -> bool:
    target = link.resolve()
    strays = any(one.is_relative_to(target) for one in (*above, *elsewhere)) or any(
        map(target.is_relative_to, elsewhere)
    )
    if strays:
        console.print(f"Not following {link}, which leads back up or to another class.")
    return strays


def read_folder(root: Path, wanted: Collection[str]) -> dict[str, Split]:
    """The wanted splits that `root` has, or the one split "all" if its subfolders are the classes."""
    homes, unused = _homes(root)
    if unused:
        console.print(
            f"Left out of {root}, as they are no split with class folders: {', '.join(unused)}"
        )
    reference = homes.get("train") or homes.get("all") or homes["test"]
    classes = [
        (name, folder.resolve())
        for home in homes.values()
        for name, folder in class_folders(home).items()
    ]
    return {
        split: _read_split(home, reference, classes)
        for split, home in homes.items()
        if split in (*wanted, "all")
    }


def holds_data_sets(root: Path, class_names: Collection[str]) -> bool:
    """Whether the subfolders are neither classes nor splits, but each a folder of classes."""
    folders = class_folders(root)
    named = any(name in class_names or name.lower() in SPLIT_NAMES for name in folders)
    return bool(folders) and not named and all(map(class_folders, folders.values()))


def check_apart(output: Path, data: str, may_hold: bool = False) -> None:
    """Refuse an output folder that would be taken for a class or for its pictures, or that holds the data."""
    root, place = Path(data).expanduser(), output.resolve()
    if not data or not root.is_dir():
        return
    for home in _homes(root)[0].values():
        for folder in map(Path.resolve, (home, *class_folders(home).values())):
            inside = place.is_relative_to(folder) and not any(
                map(_is_litter, place.relative_to(folder).parts)
            )
            if (inside and place != home.resolve()) or (
                folder.is_relative_to(place) and not may_hold
            ):
                raise InputError(
                    f"{output} is, holds or lies among the classes of {data}. Choose an --output apart."
                )


def _homes(root: Path) -> tuple[dict[str, Path], list[str]]:
    """The folder of each split's classes, and the names of the subfolders that are no split."""
    subfolders = [entry for entry in _entries(root) if entry.is_dir()]
    homes: dict[str, Path] = {}
    unused = []
    for folder in subfolders:
        split = SPLIT_NAMES.get(folder.name.lower())
        if split and homes.setdefault(split, folder) != folder:
            raise InputError(
                f"{homes[split]} and {folder} are both the {split} images. Merge them, or move one away."
            )
    # Among other classes, a lone "train" is the vehicle.
    if not homes or (len(homes) == 1 and len(subfolders) > 1 and _holds_pictures(*homes.values())):
        homes = {"all": root}
    else:
        if (
            "test" in homes and len(homes) > 1 and not class_folders(homes["test"])
        ):  # A competition's, unlabelled.
            del homes["test"]
        unused = [folder.name for folder in subfolders if folder not in homes.values()]
    if len(homes) == 1:
        homes = {"all": next(iter(homes.values()))}
    elif "test" not in homes:
        homes["test"] = homes.pop("validation")
    return homes, unused


def readable(paths: Sequence[Path], skip_bad_files: bool) -> dict[Path, str]:
    """Decode every file once, for a digest of each good one's pixels. Bad ones are named, and refused or skipped."""
    good, cache = {}, Cache.from_environment()

    def fault(path: Path) -> str | None:
        try:
            good[path] = _remembered(
                cache, "pixel digest", path, lambda source: pixel_digest(decode(source))
            )
        except InputError as error:
            return f"{path} ({error})"
        return None

    faults: list[str | None] = []
    with (
        progress("Checking files", len(paths)) as advance,
        ThreadPoolExecutor(thread_count()) as pool,
    ):
        for start in range(0, len(paths), 256):
            faults += pool.map(fault, paths[start : start + 256])
            advance(len(faults) - start)
    if bad := [text for text in faults if text]:
        count = f"{len(bad)} of {len(paths)} files"
        if not skip_bad_files or len(bad) == len(paths):
            more = f"; and {len(bad) - _NAMED_IN_FULL} more" if len(bad) > _NAMED_IN_FULL else ""
            advice = "Fix or remove them" + (
                "." if skip_bad_files else ", or pass --skip_bad_files."
            )
            raise InputError(
                f"Cannot read {count}: {'; '.join(bad[:_NAMED_IN_FULL])}{more}. {advice}"
            )
        console.print("\n  ".join([f"Skipping {count}:", *bad]))
    return good


def _read_split(home: Path, reference: Path, classes: list[tuple[str, Path]]) -> Split:
    folders, class_names = class_folders(home), tuple(class_folders(reference))
    if not folders:
        raise InputError(
            f"{home} has no class folders. Put each class's images in a subfolder named after it."
        )
    paths: list[Path] = []
    labels: list[int] = []
    for name, folder in folders.items():
        if name not in class_names:
            raise InputError(
                f"The class {name!r} in {home} is not in {reference}.{suggestion(name, class_names)} "
                "Rename its folder, or add it there."
            )
        files = list(image_files(folder, [place for other, place in classes if other != name]))
        if not files:
            raise InputError(f"The class folder {folder} is empty. Add images to it, or remove it.")
        paths += files
        labels += [class_names.index(name)] * len(files)
    if loose := [
        entry for entry in _entries(home) if entry.is_file() and is_picture_name(entry.name)
    ]:
        console.print(
            f"{len(loose)} files in {home}, such as {loose[0].name}, are in no class folder and are left out."
        )
    return Split.of(ImageFiles(paths), np.array(labels), class_names)


def class_folders(home: Path) -> dict[str, Path]:
    folders = [
        entry
        for entry in _entries(home)
        if entry.is_dir() and not home.resolve().is_relative_to(entry.resolve())
    ]
    return dict(
        zip(
            checked_class_names([os.fsencode(folder.name) for folder in folders]),
            folders,
            strict=True,
        )
    )


def is_picture_name(name: str) -> bool:
    return not _is_litter(name) and f".{name.rpartition('.')[2].lower()}" not in _SIDECARS


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _holds_pictures(folder: Path) -> bool:
    return any(entry.is_file() and is_picture_name(entry.name) for entry in _entries(folder))


def _entries(folder: Path) -> list[Path]:
    kept = (entry for entry in folder.iterdir() if not _is_litter(entry.name))
    return sorted(kept, key=lambda entry: unicodedata.normalize("NFC", entry.name))
