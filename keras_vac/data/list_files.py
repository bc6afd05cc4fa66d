"""The kinds of file that list pictures, each read as the lines of a CSV file."""

import csv
import io
import re
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from keras_vac._utils.errors import InputError, first_line

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
PICTURE_EXTENSION = r"\.(?:jpe?g|jfif|png|webp|bmp|gif|tiff?|avif|hei[cf]|p[bgnp]m|jp2|tga)"
_PATH_AND_LABEL = re.compile(rf"(.*?{PICTURE_EXTENSION}) +([^,;|\t\s].*)", re.IGNORECASE)


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def lines_of(source: Path) -> Generator[str]:
    if source.suffix.lower() == ".xlsx":
        yield from _lines_of_workbook(source)
        return
    with source.open(encoding="utf-8-sig", newline="") as stream:
        if source.suffix.lower() == ".txt":
            yield from map(_with_cells, stream)
        else:
            yield from stream


def _with_cells(line: str) -> str:
    """Caffe's lists have a space between a path and its label, and either may hold more."""
    match = _PATH_AND_LABEL.fullmatch(line.strip())
    return _line_of(match.groups()) if match else line


def _lines_of_workbook(source: Path) -> Iterator[str]:
    """Its first sheet, with the values of formulas."""
    import openpyxl  # Slow to import.

    try:
        with closing(openpyxl.load_workbook(source, read_only=True, data_only=True)) as workbook:
            sheet = workbook.worksheets[0]
            sheet.reset_dimensions()  # Some programs state too few rows.
            rows = list(sheet.iter_rows(values_only=True))
    except (zipfile.BadZipFile, LookupError, ValueError, SyntaxError) as error:
        raise InputError(
            f'Cannot read {source}: {first_line(error)}. Save it as "CSV UTF-8".'
        ) from error
    # A sheet leaves out the empty cells at the end of a row.
    width = max(map(len, rows), default=0)
    for row in rows:
        cells = ["" if cell is None else " ".join(str(cell).splitlines()) for cell in row]
        yield _line_of(cells + [""] * (width - len(row)))


def _line_of(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()
