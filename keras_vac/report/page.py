"""The results as HTML, and writing an evaluation's folder."""

import base64
from functools import cache
from pathlib import Path

import jinja2

from keras_vac._utils.errors import check_name
from keras_vac._utils.files import (
    PathLike,
    check_replaceable,
    json_text,
    replacing_all,
    write_json,
    write_texts,
)
from keras_vac.report import wording
from keras_vac.report.csv_files import (
    changed_csv,
    is_changed_csv,
    is_mistakes_csv,
    is_results_csv,
    mistakes_csv,
    results_csv,
)
from keras_vac.report.heat_maps import shades
from keras_vac.report.notes import hints, notes, settings
from keras_vac.report.palette import marks
from keras_vac.report.section import Plot
from keras_vac.report.sections import all_lines, all_panels, all_tables, summary_tables
from keras_vac.report.verdict import verdict_on
from keras_vac.results.comparison import measure_name
from keras_vac.results.schema import Results, blocks_of

REPORT_FILES = ("results.json", "results.csv", "mistakes.csv", "changed.csv", "report.html")
_PLOT_FORMATS = ("png", "svg", "pdf")


def html_report(results: Results) -> str:
    """One page that needs no other file, no network and no JavaScript."""
    models = results["models"]
    verdict = verdict_on(models)
    return template("report.html").render(
        models=models,
        versions=results["versions"],
        notice=results.get("notice"),
        marks=marks(models),
        shades=shades(),
        verdict=verdict,
        measure=measure_name(verdict.suite),
        hints=hints(models),
        tables=summary_tables(models, verdict),
        panels=all_panels(models, verdict),
        svg=base64_svg,
        training=blocks_of(models, "training"),
        serving=blocks_of(models, "serving"),
        settings=settings(models),
    )


def html_table(results: Results) -> str:
    """The verdict, the tables and how it was measured, in the colours of the page they join."""
    models = results["models"]
    verdict = verdict_on(models)
    sentences = [*hints(models), *all_lines(models), *notes(models)]
    if "notice" in results:
        sentences.insert(0, results["notice"])
    return template("fragment.html").render(
        verdict=verdict, tables=all_tables(models, verdict), notes=sentences
    )


def base64_svg(plot: Plot) -> str:
    from keras_vac.report.canvas import page_svg  # Matplotlib takes a second to import.

    return base64.b64encode(page_svg(plot)).decode("ascii")


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_vac.report"),
        autoescape=True,
        finalize=_printable_if_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=wording.counted,
        figure=wording.figure,
        heading=wording.heading,
        listed=wording.listed,
        serving_summary=wording.serving_summary,
    )
    return environment.get_template(name)


def _printable_if_text(value: object) -> object:
    is_markup = hasattr(value, "__html__")
    if isinstance(value, str) and not is_markup:
        return wording.printable(value)
    return value


def check_report_folder(folder: Path) -> None:
    """Refuse a folder in which `write_report` would replace somebody else's file."""
    check_replaceable(folder / "results.json", _is_results_json)
    check_replaceable(folder / "results.csv", is_results_csv)
    check_replaceable(folder / "mistakes.csv", is_mistakes_csv)
    check_replaceable(folder / "changed.csv", is_changed_csv)
    check_replaceable(folder / "report.html", is_report)


def _is_results_json(content: bytes) -> bool:
    return b'"per_image"' in content and b'"format"' in content


def is_report(content: bytes) -> bool:
    return b'<p class="eyebrow">Robustness report</p>' in content


def write_report(results: Results, folder: PathLike) -> None:
    """Write `results.json`, the CSV files and `report.html`.

    Either all of them replace the older ones, or none does.
    """
    folder = Path(folder)
    check_report_folder(folder)
    json_path = folder / "results.json"
    csv_path = folder / "results.csv"
    page_path = folder / "report.html"
    lists = {
        folder / "mistakes.csv": mistakes_csv(results),
        folder / "changed.csv": changed_csv(results),
    }

    has_older_report = any(path.exists() for path in (json_path, csv_path, page_path))
    if not has_older_report:
        # The figures are then safe even if drawing fails, and can rebuild the rest.
        write_json(json_path, results)

    texts = {
        json_path: json_text(results),
        csv_path: results_csv(results),
        page_path: html_report(results),
    }
    write_texts(texts | {path: text for path, text in lists.items() if text})
    for path, text in lists.items():
        if not text:
            path.unlink(missing_ok=True)


def save_plots(results: Results, folder: PathLike, format: str = "png") -> list[Path]:
    """Write each plot as `<folder>/<plot>.<format>`, and return the paths.

    Each has its own title and legend.
    """
    check_name("plot format", format, _PLOT_FORMATS)
    # Matplotlib takes a second to import.
    from keras_vac.report.canvas import is_our_figure, standalone
    from keras_vac.report.summary_plots import summary_plots

    models = results["models"]
    plots = list(summary_plots(models))
    for panel in all_panels(models, verdict_on(models)):
        plots += panel.plots

    paths = [Path(folder, f"{plot.name}.{format}") for plot in plots]
    for path in paths:
        check_replaceable(path, is_our_figure)
    with replacing_all(*paths) as drafts:
        for plot, draft in zip(plots, drafts, strict=True):
            draft.write_bytes(standalone(plot, models, format))
    return paths
