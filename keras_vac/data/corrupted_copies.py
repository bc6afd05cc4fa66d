"""Corrupted pictures to look at or to keep: copies of files, and a contact sheet."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import replacing
from keras_vac._utils.progress import progress
from keras_vac.corruptions import corrupt_severities
from keras_vac.corruptions.strengths import table_for
from keras_vac.data.folder import ImageFiles
from keras_vac.images.framing import Framing

# The corruptions work in floats, at five severities at once. A camera's full picture would take gigabytes.
MAX_SIDE = 2048
_TILE, _GAP, _LABEL_WIDTH, _HEADING_HEIGHT = 160, 4, 150, 26


def write_copies(
    files: Sequence[Path],
    root: Path,
    output: Path,
    names: Sequence[str],
    severities: Sequence[int],
    side: int | None,
    seed: int,
) -> int:
    """Mirror `root` in `output` as PNG; for several cells, under `<corruption>/<severity>/`. Returns the count."""
    pictures, targets = ImageFiles(files), _png_names(files, root)
    if side is None:
        for path in files:
            with Image.open(path) as image:
                _check_size(path, image.height, image.width)
    one_cell = len(names) * len(severities) == 1
    with replacing(output) as draft, progress("Corrupting", len(files) * len(names)) as advance:
        for index, target in enumerate(targets):
            picture = Framing((side, side))(pictures[index]) if side else pictures[index]
            for name in names:
                results = _five_severities(picture, name, seed, index)
                for severity in severities:
                    path = draft / target if one_cell else draft / name / str(severity) / target
                    path.parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(results[severity - 1]).save(path, compress_level=1)
                advance(1)
    return len(files) * len(names) * len(severities)


def write_sheet(
    files: Sequence[Path],
    output: Path,
    names: Sequence[str],
    severities: Sequence[int],
    side: int | None,
    seed: int,
) -> None:
    """A row for each corruption: a clean picture, then each severity. The rows take turns among the files."""
    step = _TILE + _GAP
    size = _LABEL_WIDTH + step * (1 + len(severities)), _HEADING_HEIGHT + step * len(names)
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for column, heading in enumerate(
        ["clean", *(f"severity {severity}" for severity in severities)]
    ):
        pen.text(
            (_LABEL_WIDTH + step * column + _TILE / 2, _HEADING_HEIGHT / 2),
            heading,
            "black",
            font,
            "mm",
        )
    for row, name in enumerate(names):
        index = row * len(files) // len(names)
        picture = ImageFiles(files)[index]
        tile_side = side or min(*picture.shape[:2], 224)
        picture = Framing((tile_side, tile_side))(picture)
        results = _five_severities(picture, name, seed, index)
        top = _HEADING_HEIGHT + step * row
        pen.text((_LABEL_WIDTH - 2 * _GAP, top + _TILE / 2), name, "black", font, "rm")
        smoothing = Image.Resampling.NEAREST if tile_side < _TILE else Image.Resampling.LANCZOS
        for column, tile in enumerate(
            [picture, *(results[severity - 1] for severity in severities)]
        ):
            sheet.paste(
                Image.fromarray(tile).resize((_TILE, _TILE), smoothing),
                (_LABEL_WIDTH + step * column, top),
            )
    with replacing(output) as draft:
        sheet.save(draft)


def is_sheet_file(content: bytes) -> bool:
    """A sheet is known by its grid."""
    with suppress(OSError), Image.open(io.BytesIO(content)) as image:
        return (
            (image.width - _LABEL_WIDTH) % (_TILE + _GAP)
            == (image.height - _HEADING_HEIGHT) % (_TILE + _GAP)
            == 0
        )
    return False


def _five_severities(picture: np.ndarray, name: str, seed: int, index: int) -> list[np.ndarray]:
    table = table_for(*picture.shape[:2])
    return [
        batch[0]
        for batch in corrupt_severities(picture[None], name, seed=seed, table=table, start=index)
    ]


def _check_size(path: Path, height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise InputError(
            f"{path} is {width}×{height}, past the limit of {MAX_SIDE} px a side. "
            "Give the model's --image_size: the corruptions are made for about 224 px."
        )


def _png_names(files: Sequence[Path], root: Path) -> list[Path]:
    """Each file's place under `root`. `a.jpg` beside `a.png` keeps its old extension, and so a name of its own."""
    places = [path.relative_to(root) for path in files]
    short = [place.with_suffix(".png") for place in places]
    if len({str(place).lower() for place in short}) == len(short):
        return short
    return [place.with_name(f"{place.name}.png") for place in places]
