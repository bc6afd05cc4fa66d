"""Folders of image files, one subfolder for each class."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.progress import console, in_order, progress
from keras_vac._utils.types import Picture
from keras_vac.data.cache import Cache
from keras_vac.data.file_checks import sketch_of_file
from keras_vac.data.listing import image_files, is_hidden, loose_pictures, visible_entries
from keras_vac.data.split import Split, checked_class_names, digest, pixel_digest
from keras_vac.images.decode import decode

# The split that each usual name stands for.
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class ImageFiles:
    """Pictures that are decoded on each access, so that memory does not grow with their number.

    Attributes:
        known_bytes: The digests of files' bytes that have been taken so far.
        known_pixels: The same for their pixels.
        known_sketches: The same for their perceptual hashes.
        is_listed: Whether they come from a spreadsheet, and were not found in class folders.
    """

    paths: Sequence[Path]
    known_bytes: dict[Path, str] = field(default_factory=dict)
    known_pixels: dict[Path, str] = field(default_factory=dict)
    known_sketches: dict[Path, str | None] = field(default_factory=dict)
    is_listed: bool = False

    def __getitem__(self, index: int) -> Picture:
        return self.decoded(index)

    def decoded(self, index: int, side: int | None = None, expected: str | None = None) -> Picture:
        """With the `expected` digest of its bytes, a file that has changed since is refused."""
        path = self.paths[index]
        try:
            if expected is None:
                return decode(path, side)
            return decode(_read_unchanged(path, expected), side)
        except InputError as error:
            raise InputError(f"Cannot read {path}: {error}. Fix or remove it.") from error

    def digests(self, rows: list[int]) -> list[str]:
        paths = [self.paths[row] for row in rows]
        unknown = [path for path in paths if path not in self.known_bytes]
        with progress("Reading files", len(unknown)) as advance:
            for path in unknown:
                self.known_bytes[path] = _digest_of_file(path)
                advance(1)
        return [self.known_bytes[path] for path in paths]

    def pixel_digests(self, rows: list[int]) -> list[str]:
        return [self._pixel_digest(row) for row in rows]

    def _pixel_digest(self, row: int) -> str:
        known = self.known_pixels.get(self.paths[row])
        if known:
            return known
        return pixel_digest(self[row])

    def sketches(self, rows: list[int]) -> list[str | None]:
        """None for a file that cannot be read, which is named when the files are checked."""
        paths = [self.paths[row] for row in rows]
        unknown = [path for path in paths if path not in self.known_sketches]
        cache = Cache.from_environment()
        jobs = (partial(sketch_of_file, path, cache) for path in unknown)
        with progress("Comparing files", len(unknown)) as advance:
            for path, sketch in zip(unknown, in_order(jobs), strict=True):
                self.known_sketches[path] = sketch
                advance(1)
        return [self.known_sketches[path] for path in paths]


def _digest_of_file(path: Path) -> str:
    try:
        return digest(path.read_bytes())
    except OSError:  # It is named when the files are checked.
        return digest(os.fsencode(path))


def _read_unchanged(path: Path, expected: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from error
    if digest(content) != expected:
        raise InputError("it has changed since this command first read it")
    return content


def files_of(split: Split) -> list[Path] | None:
    """The file of each picture, or None if the pictures are not files."""
    if not isinstance(split.pictures, ImageFiles):
        return None
    return [split.pictures.paths[row] for row in split.rows]


def read_folder(root: Path, wanted: Collection[str]) -> dict[str, Split]:
    """The wanted splits that `root` has, or the one split "all" if its subfolders are classes."""
    split_folders, unused = _split_folders(root)
    if unused:
        console.print(
            f"Left out of {root}, as they are no split with class folders: {', '.join(unused)}"
        )
    reference = split_folders.get("train") or split_folders.get("all") or split_folders["test"]
    every_class_folder = _resolved_class_folders(split_folders.values())
    splits = {}
    for split, folder in split_folders.items():
        if split == "all" or split in wanted:
            splits[split] = _read_split(folder, reference, every_class_folder)
    return splits


def class_folders(home: Path) -> dict[str, Path]:
    """The subfolders by class name, without the links that lead back up the tree."""
    folders = [
        folder
        for folder in _subfolders(home)
        if not home.resolve().is_relative_to(folder.resolve())
    ]
    names = checked_class_names([os.fsencode(folder.name) for folder in folders])
    return dict(zip(names, folders, strict=True))


def holds_data_sets(root: Path, class_names: Collection[str]) -> bool:
    """Whether the subfolders are neither classes nor splits, but each a folder of classes."""
    folders = class_folders(root)
    if not folders:
        return False
    if any(name in class_names or name.lower() in SPLIT_NAMES for name in folders):
        return False
    return all(class_folders(folder) for folder in folders.values())


def check_apart(output: Path, data: str, may_hold: bool = False) -> None:
    """Refuse an output folder that would be read as a class or its pictures, or holds the data."""
    root = Path(data).expanduser()
    if not data or not root.is_dir():
        return
    target = output.resolve()
    split_folders, _ = _split_folders(root)
    for split_folder in split_folders.values():
        is_split_folder = target == split_folder.resolve()
        for folder in (split_folder, *class_folders(split_folder).values()):
            resolved = folder.resolve()
            lies_among = _is_visible_in(target, resolved) and not is_split_folder
            holds = resolved.is_relative_to(target) and not may_hold
            if lies_among or holds:
                raise InputError(
                    f"{output} is, holds or lies among the classes of {data}. "
                    "Choose an --output apart."
                )


def _is_visible_in(path: Path, folder: Path) -> bool:
    """Whether `path` is `folder`, or a listing of `folder` would reach it."""
    if not path.is_relative_to(folder):
        return False
    return not any(is_hidden(name) for name in path.relative_to(folder).parts)


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in visible_entries(folder) if entry.is_dir()]


def _split_folders(root: Path) -> tuple[dict[str, Path], list[str]]:
    """The folder of each split's classes, and the names of the subfolders that are no split."""
    subfolders = _subfolders(root)
    splits = _named_as_splits(subfolders)
    if not splits or _is_one_class_among_others(splits, subfolders):
        return {"all": root}, []

    if "test" in splits and len(splits) > 1 and not class_folders(splits["test"]):
        del splits["test"]  # A competition's, which is unlabelled.
    unused = [folder.name for folder in subfolders if folder not in splits.values()]
    if len(splits) == 1:
        (only,) = splits.values()
        return {"all": only}, unused
    if "test" not in splits:
        splits["test"] = splits.pop("validation")
    return splits, unused


def _named_as_splits(folders: list[Path]) -> dict[str, Path]:
    splits: dict[str, Path] = {}
    for folder in folders:
        split = SPLIT_NAMES.get(folder.name.lower())
        if split is None:
            continue
        if split in splits:
            raise InputError(
                f"{splits[split]} and {folder} are both the {split} images. "
                "Merge them, or move one away."
            )
        splits[split] = folder
    return splits


def _is_one_class_among_others(splits: dict[str, Path], subfolders: list[Path]) -> bool:
    """Among other classes, a lone "train" that holds pictures is the vehicle."""
    if len(splits) != 1 or len(subfolders) == 1:
        return False
    (folder,) = splits.values()
    return any(loose_pictures(folder))


def _resolved_class_folders(split_folders: Iterable[Path]) -> list[tuple[str, Path]]:
    """The name and the real path of every class folder, in all the splits."""
    resolved = []
    for split_folder in split_folders:
        for name, folder in class_folders(split_folder).items():
            resolved.append((name, folder.resolve()))
    return resolved


def _read_split(
    split_folder: Path, reference: Path, every_class_folder: list[tuple[str, Path]]
) -> Split:
    """`reference` is the split folder whose classes give the labels their numbers."""
    folders = class_folders(split_folder)
    class_names = tuple(class_folders(reference))
    if not folders:
        raise InputError(
            f"{split_folder} has no class folders. "
            "Put each class's images in a subfolder named after it."
        )
    paths: list[Path] = []
    labels: list[int] = []
    for name, folder in folders.items():
        if name not in class_names:
            raise InputError(
                f"The class {name!r} in {split_folder} is not in {reference}."
                f"{suggestion(name, class_names)} Rename its folder, or add it there."
            )
        other_classes = [path for other, path in every_class_folder if other != name]
        files = list(image_files(folder, excluded=other_classes))
        if not files:
            raise InputError(f"The class folder {folder} is empty. Add images to it, or remove it.")
        paths += files
        labels += [class_names.index(name)] * len(files)
    loose = list(loose_pictures(split_folder))
    if loose:
        console.print(
            f"{len(loose)} files in {split_folder}, such as {loose[0].name}, "
            "are in no class folder and are left out."
        )
    return Split.of(ImageFiles(paths), np.array(labels), class_names)
