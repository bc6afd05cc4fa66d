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
from keras_vac.report import palette, wording
from keras_vac.report.sections import SECTIONS, all_panels, all_tables, summary_tables
from keras_vac.report.text import MISTAKE_COLUMNS, mistakes_csv, results_csv
from keras_vac.report.wording import verdict
from keras_vac.results.comparison import measure_name
from keras_vac.results.schema import Results, blocks_of


def html_report(results: Results) -> str:
    """One page that needs no other file, no network and no JavaScript."""
    from keras_vac.report.canvas import page_svg  # Matplotlib takes a second to import.

    models = results["models"]
    judged = verdict(models)
    return template("report.html").render(
        models=models,
        versions=results["versions"],
        notice=results.get("notice"),
        marks=palette.marks(models),
        shades=palette.shades(),
        verdict=judged,
        measure=measure_name(judged.suite),
        hints=wording.hints(models),
        tables=summary_tables(models, judged),
        panels=all_panels(models, judged),
        svg=lambda plot: base64.b64encode(page_svg(plot)).decode("ascii"),
        training=blocks_of(models, "training"),
        serving=blocks_of(models, "serving"),
        settings=wording.settings(models),
    )


def html_table(results: Results) -> str:
    """The verdict, the tables and how it was measured, in the colours of whatever page holds them."""
    models = results["models"]
    judged, lines = (
        verdict(models),
        (line for section in SECTIONS for line in section.lines(models)),
    )
    notice = [results["notice"]] if "notice" in results else []
    notes = [*notice, *wording.hints(models), *lines, *wording.notes(models)]
    return template("fragment.html").render(
        verdict=judged, tables=all_tables(models, judged), notes=notes
    )


@cache
def template(name: str) -> jinja2.Template:
    def shown(value: object) -> object:
        return (
            wording.printable(value)
            if isinstance(value, str) and not hasattr(value, "__html__")
            else value
        )

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_vac.report"),
        autoescape=True,
        finalize=shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (
        wording.counted,
        wording.figure,
        wording.heading,
        wording.listed,
        wording.serving_summary,
    )
    environment.filters |= {helper.__name__: helper for helper in helpers}
    return environment.get_template(name)


REPORT_FILES = ("results.json", "results.csv", "mistakes.csv", "report.html")
_PLOT_FORMATS = ("png", "svg", "pdf")


def check_report_folder(folder: Path) -> None:
    """Refuse a folder in which `write_report` would replace somebody else's file."""
    check_replaceable(
        folder / "results.json",
        lambda content: b'"per_image"' in content and b'"format"' in content,
    )
    check_replaceable(
        folder / "results.csv", lambda content: b"model,suite,measure," in content[:40]
    )
    check_replaceable(
        folder / "mistakes.csv", lambda content: ",".join(MISTAKE_COLUMNS).encode() in content[:60]
    )
    check_replaceable(folder / "report.html", is_report)


def is_report(content: bytes) -> bool:
    return b'<p class="eyebrow">Robustness report</p>' in content


def write_report(results: Results, folder: PathLike) -> None:
    """Write `results.json`, the CSV files and `report.html`: all of them, or none in the place of an older one."""
    folder = Path(folder)
    check_report_folder(folder)
    paths = [folder / name for name in ("results.json", "results.csv", "report.html")]
    if not any(
        map(Path.exists, paths)
    ):  # The figures are safe even if drawing fails, and can rebuild the rest.
        write_json(paths[0], results)
    texts = dict(
        zip(paths, [json_text(results), results_csv(results), html_report(results)], strict=True)
    )
    mistakes = mistakes_csv(results)
    write_texts(texts | ({folder / "mistakes.csv": mistakes} if mistakes else {}))
    if not mistakes:
        (folder / "mistakes.csv").unlink(missing_ok=True)


def save_plots(results: Results, folder: PathLike, format: str = "png") -> list[Path]:
    """Write each plot as `<folder>/<plot>.<format>`, with its own title and legend, and return the paths."""
    check_name("plot format", format, _PLOT_FORMATS)
    from keras_vac.report import canvas, figures  # Matplotlib takes a second to import.

    models = results["models"]
    drawn = [
        *figures.plots(models),
        *(plot for panel in all_panels(models, verdict(models)) for plot in panel.plots),
    ]
    paths = [Path(folder, f"{plot.name}.{format}") for plot in drawn]
    for path in paths:
        check_replaceable(path, canvas.is_our_figure)
    with replacing_all(*paths) as drafts:
        for plot, draft in zip(drawn, drafts, strict=True):
            draft.write_bytes(canvas.standalone(plot, models, format))
    return paths
