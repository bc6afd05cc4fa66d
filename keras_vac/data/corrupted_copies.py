"""Corrupted pictures to look at or to keep: copies of files, and a contact sheet."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import replacing
from keras_vac._utils.progress import progress
from keras_vac._utils.types import Picture
from keras_vac.corruptions import corrupt_severities
from keras_vac.corruptions.strengths import table_for
from keras_vac.data.folder import ImageFiles
from keras_vac.images.framing import Framing

# The corruptions work in floats, at five severities at once. A camera's full picture would take
# gigabytes.
MAX_SIDE = 2048
_LARGEST_DEFAULT_SIDE = 224

# The sheet's grid, in pixels.
_TILE = 160
_GAP = 4
_STEP = _TILE + _GAP
_LABEL_WIDTH = 150
_HEADING_HEIGHT = 26
_FONT_SIZE = 14


def write_copies(
    files: Sequence[Path],
    root: Path,
    output: Path,
    names: Sequence[str],
    severities: Sequence[int],
    side: int | None,
    seed: int,
) -> int:
    """Mirror `root` in `output` as PNG, and return the number of files written.

    With several corruptions or severities, each goes under `<corruption>/<severity>/`.
    """
    pictures = ImageFiles(files)
    targets = _png_names(files, root)
    if side is None:
        for path in files:
            _check_size(path)
    is_one_cell = len(names) * len(severities) == 1
    with replacing(output) as draft, progress("Corrupting", len(files) * len(names)) as advance:
        for index, target in enumerate(targets):
            picture = pictures[index]
            if side:
                picture = Framing((side, side))(picture)
            for name in names:
                corrupted = _five_severities(picture, name, seed, index)
                for severity in severities:
                    folder = draft if is_one_cell else draft / name / str(severity)
                    _save_png(corrupted[severity - 1], folder / target)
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
    """A row for each corruption: a clean picture, then each severity.

    The rows take turns among the files.
    """
    pictures = ImageFiles(files)
    headings = ["clean"] + [f"severity {severity}" for severity in severities]
    sheet = _labelled_sheet(headings, names)
    for row, name in enumerate(names):
        index = row * len(files) // len(names)
        clean = _central_square(pictures[index], side)
        corrupted = _five_severities(clean, name, seed, index)
        tiles = [clean] + [corrupted[severity - 1] for severity in severities]
        for column, tile in enumerate(tiles):
            sheet.paste(_as_tile(tile), (_left_of(column), _top_of(row)))
    with replacing(output) as draft:
        sheet.save(draft)


def is_sheet_file(content: bytes) -> bool:
    """A sheet is known by its grid."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            width, height = image.size
    except OSError:
        return False
    return (width - _LABEL_WIDTH) % _STEP == 0 and (height - _HEADING_HEIGHT) % _STEP == 0


def _labelled_sheet(headings: Sequence[str], row_labels: Sequence[str]) -> Image.Image:
    """A sheet with its text, and no tiles yet."""
    size = (_left_of(len(headings)), _top_of(len(row_labels)))
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(_FONT_SIZE)
    for column, heading in enumerate(headings):
        centre = (_left_of(column) + _TILE / 2, _HEADING_HEIGHT / 2)
        draw.text(centre, heading, "black", font, anchor="mm")
    for row, label in enumerate(row_labels):
        right_end = (_LABEL_WIDTH - 2 * _GAP, _top_of(row) + _TILE / 2)
        draw.text(right_end, label, "black", font, anchor="rm")
    return sheet


def _left_of(column: int) -> int:
    return _LABEL_WIDTH + _STEP * column


def _top_of(row: int) -> int:
    return _HEADING_HEIGHT + _STEP * row


def _central_square(picture: Picture, side: int | None) -> Picture:
    if not side:
        side = min(*picture.shape[:2], _LARGEST_DEFAULT_SIDE)
    return Framing((side, side))(picture)


def _as_tile(square: Picture) -> Image.Image:
    image = Image.fromarray(square)
    if image.width < _TILE:
        return image.resize((_TILE, _TILE), Image.Resampling.NEAREST)
    return image.resize((_TILE, _TILE), Image.Resampling.LANCZOS)


def _five_severities(picture: Picture, name: str, seed: int, index: int) -> list[Picture]:
    table = table_for(*picture.shape[:2])
    batches = corrupt_severities(picture[None], name, seed=seed, table=table, start=index)
    return [batch[0] for batch in batches]


def _save_png(picture: Picture, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path, compress_level=1)


def _check_size(path: Path) -> None:
    with Image.open(path) as image:
        width, height = image.size
    if max(height, width) > MAX_SIDE:
        raise InputError(
            f"{path} is {width}×{height}, past the limit of {MAX_SIDE} px a side. "
            "Give the model's --image_size: the corruptions are made for about 224 px."
        )


def _png_names(files: Sequence[Path], root: Path) -> list[Path]:
    """Each file's path under `root`, as a PNG.

    If two would collide, as `a.jpg` and `a.png` do, all keep their old extension in their name.
    """
    originals = [path.relative_to(root) for path in files]
    renamed = [path.with_suffix(".png") for path in originals]
    distinct = {str(path).lower() for path in renamed}
    if len(distinct) == len(renamed):
        return renamed
    return [path.with_name(f"{path.name}.png") for path in originals]
