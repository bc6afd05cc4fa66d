"""Usage: keras-vac report RESULTS... [--output=DIR] [--plots=png]

Rebuild the report from one or several results.json, or folders that hold one. One alone is rebuilt
in place.
"""

from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_replaceable, write_text
from keras_vac.cli.parsing import required_path
from keras_vac.report.page import (
    check_report_folder,
    html_report,
    is_report,
    save_plots,
    write_report,
)
from keras_vac.report.text import text_table
from keras_vac.results.comparison import read_results
from keras_vac.results.schema import Results


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "output", None, "Name a folder, or an .html file for the page alone.", values
    )
    flags.DEFINE_string("plots", None, "Also write each plot as a file: png, svg or pdf.", values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    sources = [Path(path).expanduser() for path in arguments]
    results = read_results(sources)
    if len(sources) == 1 and not values.output:
        output = _folder_of(sources[0])
    else:
        output = required_path(values, "output")

    is_page_alone = output.suffix == ".html"
    if is_page_alone:
        page = output
        check_replaceable(page, is_report)
    else:
        page = output / "report.html"
        _check_no_results_are_lost(sources, results, output)
        check_report_folder(output)

    if values.plots:
        save_plots(results, page.parent, values.plots)
    if is_page_alone:
        write_text(page, html_report(results))
    else:
        write_report(results, output)
    print(f"{text_table(results)}\nReport: {page}")


def _folder_of(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def _check_no_results_are_lost(sources: list[Path], results: Results, output: Path) -> None:
    """Refuse to write into a source's folder, unless its `results.json` would stay as it is."""
    source_folders = [_folder_of(source).resolve() for source in sources]
    if output.resolve() not in source_folders:
        return
    if len(sources) > 1:
        raise InputError(
            f"The joined results would replace those in {output}. Choose another --output."
        )
    existing = output / "results.json"
    if not existing.exists():
        return
    check_report_folder(output)  # A file that is not ours is refused as that, and is not read.
    if read_results(existing) != results:
        raise InputError(
            f"{sources[0]} would replace the other results in {existing}. Choose another --output."
        )
