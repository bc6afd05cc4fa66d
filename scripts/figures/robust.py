"""Where the robust recipe gains, and what each of its ingredients adds."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from figures import grid, spread
from figures.rows import scored_jobs
from keras_vac.corruptions import BENCHMARK, GROUPS
from keras_vac.report.wording import overlap_mark
from keras_vac.results.comparison import read_results


def seeds_of(row: str) -> list[dict[str, Any]]:
    jobs = scored_jobs("ingredients", [row])
    return [model for job in jobs for model in read_results(job.evaluation)["models"].values()]


def _mean_error(seeds: list[dict[str, Any]], corruptions: Iterable[str]) -> float:
    return fmean(
        fmean(seed["corruptions"]["errors"][name]) for name in corruptions for seed in seeds
    )


def by_group(*rows: str) -> str:
    """Means over the seeds."""
    scored = [seeds_of(row) for row in rows]
    groups = {name.title(): group for name, group in GROUPS.items()}
    cells = {
        f"`{row}`": [
            str(len(seeds)),
            spread([seed["clean"]["error"] for seed in seeds]),
            spread([seed["corruptions"]["mce"] for seed in seeds])
            + overlap_mark(seeds[0], "corruptions"),
            *(f"{_mean_error(seeds, group):.1f}" for group in groups.values()),
        ]
        for row, seeds in zip(rows, scored, strict=True)
    }
    return grid(["Error, %", "Seeds", "Clean", "mCE", *groups], cells)


def left_out(*rows: str) -> str:
    """Each row's errors less those of the whole recipe, as means over the seeds that each has."""
    columns = {"mCE": BENCHMARK, **{name.title(): group for name, group in GROUPS.items()}}

    def errors(row: str) -> list[float]:
        seeds = seeds_of(row)
        return [
            fmean(seed["clean"]["error"] for seed in seeds),
            *(_mean_error(seeds, one) for one in columns.values()),
        ]

    whole = errors("detail-swap")
    cells = {
        f"`{row}`": [
            f"{error - base:+z.1f}" for error, base in zip(errors(row), whole, strict=True)
        ]
        for row in rows
    }
    return grid(["Points of error above `detail-swap`", "Clean", *columns], cells)
