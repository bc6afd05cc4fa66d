"""The results as HTML: the whole report, and a fragment for notebooks."""

import base64
from functools import cache

import jinja2

from keras_vac.report import grids, palette, wording
from keras_vac.report.measures import measure_name
from keras_vac.report.schema import SEVERITIES, Models, Results, having
from keras_vac.report.tables import distance_table, ecpe_table, summary_tables
from keras_vac.report.verdict import verdict


def html_report(results: Results) -> str:
    """One page that needs no other file, no network and no JavaScript."""
    models = results["models"]
    judged = verdict(models)
    examples = {name: block.get("examples") for name, block in having(models, "corruptions").items()}
    return _template("report.html").render(
        models=models,
        versions=results["versions"],
        marks=palette.marks(models),
        shades=_shades(),
        verdict=judged,
        measure=measure_name(judged.suite),
        hints=wording.hints(models),
        tables=summary_tables(models, judged),
        distances=distance_table(models),
        ecpe=ecpe_table(models),
        severities=SEVERITIES,
        heat_maps=grids.heat_maps(models, judged),
        classes=grids.class_rows(models),
        plots=_plots(models),
        training=having(models, "training"),
        examples={name: shown for name, shown in examples.items() if shown},
        serving=having(models, "serving"),
        settings=wording.settings(models),
    )


def html_table(results: Results) -> str:
    """The verdict, the tables and how it was measured, in the colours of whatever page holds them."""
    models = results["models"]
    judged = verdict(models)
    serving = [wording.serving_summary(name, block) for name, block in having(models, "serving").items()]
    return _template("fragment.html").render(
        verdict=judged,
        tables=filter(None, [*summary_tables(models, judged), distance_table(models), ecpe_table(models)]),
        notes=[*wording.hints(models), *serving, *wording.notes(models)],
    )


def _plots(models: Models) -> dict[str, list[dict[str, object]]]:
    from keras_vac.report import canvas, plots  # Matplotlib takes a second to import.

    sections: dict[str, list[dict[str, object]]] = {}
    for plot in plots.page_plots(models):
        svg = base64.b64encode(canvas.page_svg(plot)).decode("ascii")
        sections.setdefault(plot.section, []).append({"title": plot.title, "legend": list(plot.legend), "svg": svg})
    return sections


def _shades() -> dict[str, tuple[str, str]]:
    """The background and the ink of each CSS class that `grids` uses."""
    backgrounds = {
        f"{prefix}{step}": palette.shade(ramp, step / grids.STEPS)
        for prefix, ramp in (("e", palette.ERROR_RAMP), ("g", palette.GAP_RAMP))
        for step in range(grids.STEPS + 1)
    }
    return {name: (background, palette.ink_on(background)) for name, background in backgrounds.items()}


@cache
def _template(name: str) -> jinja2.Template:
    def shown(value: object) -> object:
        return wording.printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_vac.report"),
        autoescape=True,
        finalize=shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = wording.counted, wording.figure, wording.heading, wording.listed, wording.serving_summary
    environment.filters |= {helper.__name__: helper for helper in helpers}
    return environment.get_template(name)
