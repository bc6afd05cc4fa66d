"""Usage: keras-vac report RESULTS... [--output=DIR] [--plots=png]

Rebuild the report from one or several results.json, or folders that hold one. One alone is rebuilt in place.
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


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "output", None, "Name a folder, or an .html file for the page alone.", values
    )
    flags.DEFINE_string("plots", None, "Also write each plot as a file: png, svg or pdf.", values)


def run(values: flags.FlagValues, arguments: list[str]) -> None:
    sources = [Path(path).expanduser() for path in arguments]
    results = read_results(sources)
    homes = [path if path.is_dir() else path.parent for path in sources]
    output = homes[0] if len(homes) == 1 and not values.output else required_path(values, "output")
    page = output if output.suffix == ".html" else output / "report.html"
    if page != output and len(homes) > 1 and output.resolve() in map(Path.resolve, homes):
        raise InputError(
            f"The joined results would replace those in {output}. Choose another --output."
        )
    neighbour = output / "results.json"
    if page != output and output.resolve() == homes[0].resolve() and neighbour.exists():
        check_report_folder(output)
        if read_results(neighbour) != results:
            raise InputError(
                f"{sources[0]} would replace the other results in {neighbour}. Choose another --output."
            )
    check_replaceable(page, is_report) if page == output else check_report_folder(output)

    if values.plots:
        save_plots(results, page.parent, values.plots)
    if page == output:
        write_text(page, html_report(results))
    else:
        write_report(results, output)
    print(f"{text_table(results)}\nReport: {page}")
