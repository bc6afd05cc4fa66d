"""Reading and writing an evaluation folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from keras_vac.errors import InputError, check_name
from keras_vac.files import PathLike, check_writable, read_json, replacing, write_json, write_text
from keras_vac.report.merging import merged
from keras_vac.report.page import html_report
from keras_vac.report.schema import FORMAT, Results, first_fault
from keras_vac.report.spreadsheet import results_csv
from keras_vac.report.wording import printable

_PLOT_FORMATS = ("png", "svg", "pdf")


def read_results(paths: PathLike | Iterable[PathLike]) -> Results:
    """Read one or several `results.json` files, or folders that hold one, as a single set of results."""
    files = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        source = path / "results.json" if path.is_dir() else path
        files[source.resolve()] = _read_checked(source)
    if not files:
        raise InputError("No results were named. Give a results.json, or a folder that holds one.")
    return merged(files) if len(files) > 1 else next(iter(files.values()))


def write_report(results: Results, folder: PathLike) -> None:
    """Write `results.json`, `results.csv` and `report.html`. The JSON goes first, as it can rebuild the others."""
    folder = Path(folder)
    check_writable(folder)
    write_json(folder / "results.json", results)
    write_text(folder / "results.csv", results_csv(results))
    write_text(folder / "report.html", html_report(results))


def save_plots(results: Results, folder: PathLike, format: str = "png") -> list[Path]:
    """Write each plot as `<folder>/<plot>.<format>`, with its own title and legend, and return the paths."""
    check_name("plot format", format, _PLOT_FORMATS)
    check_writable(Path(folder))
    from keras_vac.report import canvas, overview, plots  # Matplotlib takes a second to import.

    models, paths = results["models"], []
    for plot in [*overview.plots(models), *plots.page_plots(models)]:
        paths.append(Path(folder, f"{plot.name}.{format}"))
        with replacing(paths[-1]) as draft:
            draft.write_bytes(canvas.standalone(plot, models, format))
    return paths


def _read_checked(source: Path) -> Results:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a results.json, or a folder that holds one.")
    try:
        results = read_json(source, FORMAT)
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply. Give a file that keras-vac evaluate wrote.") from error
    if fault := first_fault(results):
        raise InputError(f"Cannot use {source}: {printable(fault)}. Give a file that keras-vac evaluate wrote.")
    return results
