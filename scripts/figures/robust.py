"""Where the robust recipe gains."""

from collections.abc import Iterable
from statistics import fmean

from figures import grid, spread
from figures.rows import scored_jobs
from keras_vac._utils.types import JsonObject
from keras_vac.corruptions import GROUPS
from keras_vac.report.wording import overlap_mark
from keras_vac.results.comparison import read_results

_GROUP_TITLES = [name.title() for name in GROUPS]


def seeds_of(row: str) -> list[JsonObject]:
    """The scored model of each seed, for a row of the table of ingredients."""
    models: list[JsonObject] = []
    for job in scored_jobs("ingredients", [row]):
        models += read_results(job.evaluation)["models"].values()
    return models


def _mean_error(seeds: list[JsonObject], corruptions: Iterable[str]) -> float:
    errors = []
    for name in corruptions:
        errors += [fmean(seed["corruptions"]["errors"][name]) for seed in seeds]
    return fmean(errors)


def _group_errors(seeds: list[JsonObject]) -> list[float]:
    return [_mean_error(seeds, group) for group in GROUPS.values()]


def by_group(*rows: str) -> str:
    """Means over the seeds."""
    cells = {}
    for row in rows:
        seeds = seeds_of(row)
        clean = spread([seed["clean"]["error"] for seed in seeds])
        mce = spread([seed["corruptions"]["mce"] for seed in seeds])
        mark = overlap_mark(seeds[0], "corruptions")
        groups = [f"{error:.1f}" for error in _group_errors(seeds)]
        cells[f"`{row}`"] = [str(len(seeds)), clean, mce + mark, *groups]
    return grid(["Error, %", "Seeds", "Clean", "mCE", *_GROUP_TITLES], cells)
