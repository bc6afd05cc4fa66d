"""Reading and writing an evaluation folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from keras_vac.errors import InputError, check_name
from keras_vac.files import PathLike, check_replaceable, json_text, read_json, replacing_all, write_json, write_texts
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


def check_report_folder(folder: Path) -> None:
    """Refuse a folder in which `write_report` would replace somebody else's file."""
    check_replaceable(folder / "results.json", lambda content: b'"per_image"' in content and b'"format"' in content)
    check_replaceable(folder / "results.csv", lambda content: b"model,suite,measure," in content[:40])
    check_replaceable(folder / "report.html", is_report)


def is_report(content: bytes) -> bool:
    return b'<p class="eyebrow">Robustness report</p>' in content


def write_report(results: Results, folder: PathLike) -> None:
    """Write `results.json`, `results.csv` and `report.html`: all of them, or none in the place of an older one."""
    folder = Path(folder)
    check_report_folder(folder)
    paths = [folder / name for name in ("results.json", "results.csv", "report.html")]
    if not any(map(Path.exists, paths)):  # The figures are safe even if drawing fails, and can rebuild the rest.
        write_json(paths[0], results)
    write_texts(dict(zip(paths, [json_text(results), results_csv(results), html_report(results)], strict=True)))


def save_plots(results: Results, folder: PathLike, format: str = "png") -> list[Path]:
    """Write each plot as `<folder>/<plot>.<format>`, with its own title and legend, and return the paths."""
    check_name("plot format", format, _PLOT_FORMATS)
    from keras_vac.report import canvas, overview, plots  # Matplotlib takes a second to import.

    models = results["models"]
    drawn = [*overview.plots(models), *plots.page_plots(models)]
    paths = [Path(folder, f"{plot.name}.{format}") for plot in drawn]
    for path in paths:
        check_replaceable(path, canvas.is_our_figure)
    with replacing_all(*paths) as drafts:
        for plot, draft in zip(drawn, drafts, strict=True):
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
