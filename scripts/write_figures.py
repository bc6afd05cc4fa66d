"""Rewrite the tables and plots of the docs from the files in results/.

python scripts/write_figures.py

A table stands between `<!-- table: NAME ARGUMENTS -->` and `<!-- end -->`, in any page of the docs or a model's card.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.table import as_markdown

from keras_vac import report
from keras_vac.experiments.plan import Job, plan
from keras_vac.experiments.summary import summarise, with_spread
from keras_vac.experiments.tables import TABLES as PAPERS_TABLES
from keras_vac.report.measures import gap, measure_name, scores

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results"
# A study is a folder of results/, or several runs read together.
JOINED = {
    "curriculum": ["runs/vanilla/seed0/evaluation", "runs/vac/seed0/evaluation"],
    "robust": ["runs/vanilla/seed0/evaluation", "runs/robust/seed0/evaluation"],
    "finetuned-vit": [f"finetuned-vit/{run}" for run in ("none", "none-0.001", "pre", "dual")],
}
SEEDS = (0, 1, 2)
PLOTS = {
    "curriculum": ["headline", "corruptions"],
    "vit": ["contrast", "brightness", "ecpe"],
    "pretrained": ["contrast"],
    "finetuned-vit": ["contrast"],
}
_NOISES, _BLURS = (
    ("gaussian_noise", "shot_noise", "impulse_noise"),
    ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
)
RESEMBLES = {
    "curriculum": (*_BLURS, "pixelate"),
    "swap": (*_NOISES, *_BLURS, "pixelate", "jpeg_compression"),
    "equalizer": (*_NOISES, *_BLURS, "fog", "contrast"),
}
_TABLE = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _results(study: str) -> dict[str, Any]:
    return report.read_results([RESULTS / folder for folder in JOINED.get(study, [study])])


def _models(study: str, only: Iterable[str] = ()) -> dict[str, Any]:
    models = _results(study)["models"]
    return {name: models[name] for name in only or models}


def _grid(header: list[str], rows: dict[str, list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in [header, *([name, *cells] for name, cells in rows.items())]]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(header) - 1), *lines[1:]])


def _with_interval(value: float, interval: list[float]) -> str:
    return f"{value:.1f} ({interval[0]:.1f}–{interval[1]:.1f})"


def robustness(study: str, *only: str) -> str:
    rows = {}
    for name, model in _models(study, only).items():
        clean, corruptions = model["clean"], model["corruptions"]
        rows[f"`{name}`"] = [
            _with_interval(clean["error"], clean["interval"]),
            _with_interval(corruptions["mce"], corruptions["interval"]),
            _with_interval(corruptions["non_blur_mce"], corruptions["non_blur_interval"]),
        ]
    return _grid(["Model", "Clean error, %", "mCE, %", "mCE without the blurs, %"], rows)


def sweep(study: str, suite: str, *only: str) -> str:
    blocks = {name: model[suite] for name, model in _models(study, only).items()}
    rows = {
        f"`{name}`": [f"{value:.1f}" for value in (*block["errors"], block["rise"])] for name, block in blocks.items()
    }
    factors = next(iter(blocks.values()))["factors"]
    return _grid([f"Error, %, at {suite}", *(f"×{factor:g}" for factor in factors), "Mean rise"], rows)


def gaps(study: str, suite: str, baseline: str) -> str:
    """Each model's error less the baseline's, with the interval from pairing the images."""
    models = _models(study)
    by_suite = {name: scores(models, name) for name in ("clean", suite)}
    rows = {}
    for name in (name for name in models if name != baseline):
        found = [gap(scored[name], scored[baseline]) for scored in by_suite.values()]
        rows[f"`{name}`"] = [f"{one.points:+.1f} ({one.interval[0]:+.1f} to {one.interval[1]:+.1f})" for one in found]
    return _grid([f"Points above `{baseline}`", *(f"in {measure_name(name)}" for name in by_suite)], rows)


def ecpe(study: str) -> str:
    blocks = {name: model["ecpe"] for name, model in _models(study).items() if "ecpe" in model}
    rows = {
        f"`{name}`": [f"{value / block['values'][block['factors'].index(1)]:.2f}" for value in block["values"]]
        for name, block in blocks.items()
    }
    factors = next(iter(blocks.values()))["factors"]
    return _grid(["Relative ECPE at contrast", *(f"×{factor:g}" for factor in factors)], rows)


def _was_scored(evaluation: Path, suites: Iterable[str]) -> bool:
    models = report.read_results(evaluation)["models"].values() if evaluation.exists() else ()
    return any(set(suites) <= set(model) for model in models)


def _as_published(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _scored_jobs(name: str, rows: Sequence[str]) -> list[Job]:
    table = PAPERS_TABLES[name]
    recipe = {} if "recipe" in table.rows[0].choices else {"recipe": "quick"}
    jobs = plan(table, {**recipe, "data": "cifar10.npz"}, SEEDS, rows, RESULTS)
    return [job for job in jobs if _was_scored(job.evaluation, table.suites)]


def by_corruption(*rows: str) -> str:
    """Mean errors over severities and seeds, and the ingredients of the robust recipe that each corruption is like."""
    errors: dict[str, list[dict[str, list[float]]]] = {row: [] for row in rows}
    for job in _scored_jobs("ingredients", rows):
        errors[job.row.name] += [
            one["corruptions"]["errors"] for one in report.read_results(job.evaluation)["models"].values()
        ]

    def means(*corruptions: str) -> list[str]:
        return [f"{fmean(fmean(seed[name]) for seed in errors[row] for name in corruptions):.1f}" for row in rows]

    names = list(errors[rows[0]][0])
    resembled = {name: ", ".join(part for part, like in RESEMBLES.items() if name in like) for name in names}
    cells = {f"`{name}`": [*means(name), resembled[name]] for name in names}
    cells["**mCE**"] = [*means(*names), ""]
    cells["**mCE without the resembled**"] = [*means(*(name for name in names if not resembled[name])), ""]
    return _grid(["Error, %", *(f"`{row}`" for row in rows), "Resembles"], cells)


def paper(name: str, *rows: str) -> str:
    """Rows of a table of `keras-vac reproduce`, over the seeds that were scored on its suites."""
    table = PAPERS_TABLES[name]
    summary = summarise(name, table, _scored_jobs(name, rows))
    published = [m for m in table.measures if summary["rows"][0]["figures"][m]["published"] is not None]
    cells = {
        f"`{row['name']}`": [
            str(len(row["seeds"])),
            *(with_spread(figure) for figure in row["figures"].values()),
            *(_as_published(row["figures"][measure]["published"]) for measure in published),
        ]
        for row in summary["rows"]
    }
    return _grid(["Row", "Seeds", *(f"{m}, %" for m in table.measures), *(f"{m}, published" for m in published)], cells)


def speed() -> str:
    return as_markdown(json.loads((RESULTS / "speed.json").read_text())["contests"])


TABLES: dict[str, Callable[..., str]] = {
    table.__name__: table for table in (robustness, sweep, gaps, ecpe, by_corruption, paper, speed)
}


def pages() -> list[Path]:
    return [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("saved_models/*/README.md")]


def with_fresh_tables(text: str) -> str:
    def fresh(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        return f"{match[1]}{TABLES[name](*arguments)}\n{match[3]}"

    return _TABLE.sub(fresh, text)


def main() -> None:
    for page in pages():
        page.write_text(with_fresh_tables(page.read_text("utf-8")), "utf-8")
    for study, names in PLOTS.items():
        with tempfile.TemporaryDirectory() as folder:
            report.save_plots(_results(study), folder)
            for name in names:
                shutil.copy(Path(folder, f"{name}.png"), ROOT / "docs" / "images" / f"{study}_{name}.png")


if __name__ == "__main__":
    main()
