"""Where the robust recipe gains, and what each of its ingredients adds."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from figures import grid
from figures.rows import scored_jobs
from keras_vac.corruptions import BENCHMARK, GROUPS
from keras_vac.results.comparison import read_results

_RESEMBLES = {
    "curriculum": (*GROUPS["blur"], "pixelate"),
    "swap": (*GROUPS["noise"], *GROUPS["blur"], "pixelate", "jpeg_compression"),
    "equalizer": (*GROUPS["noise"], *GROUPS["blur"], "fog", "contrast"),
}
_RESEMBLED_BY = {name: [part for part, like in _RESEMBLES.items() if name in like] for name in BENCHMARK}
_UNRESEMBLED = [name for name, parts in _RESEMBLED_BY.items() if not parts]


def _seeds(row: str) -> list[dict[str, Any]]:
    jobs = scored_jobs("ingredients", [row])
    return [model for job in jobs for model in read_results(job.evaluation)["models"].values()]


def _mean_error(seeds: list[dict[str, Any]], corruptions: Iterable[str]) -> float:
    return fmean(fmean(seed["corruptions"]["errors"][name]) for name in corruptions for seed in seeds)


def by_corruption(*rows: str) -> str:
    """Mean errors over severities and seeds, beside the ingredients that each corruption is like."""
    scored = [_seeds(row) for row in rows]

    def means(*corruptions: str) -> list[str]:
        return [f"{_mean_error(seeds, corruptions):.1f}" for seeds in scored]

    cells = {f"`{name}`": [", ".join(parts), *means(name)] for name, parts in _RESEMBLED_BY.items()}
    cells["**mCE**"] = ["", *means(*BENCHMARK)]
    cells["**mCE without the resembled**"] = ["", *means(*_UNRESEMBLED)]
    return grid(["Error, %", "Resembles", *(f"`{row}`" for row in rows)], cells, text_columns=2)


def left_out(*rows: str) -> str:
    """Each row's errors less those of the whole recipe, as means over the seeds that each has."""
    columns = {"mCE": BENCHMARK, **{name.title(): group for name, group in GROUPS.items()}, "Unresembled": _UNRESEMBLED}

    def errors(row: str) -> list[float]:
        seeds = _seeds(row)
        return [fmean(seed["clean"]["error"] for seed in seeds), *(_mean_error(seeds, one) for one in columns.values())]

    whole = errors("robust")
    cells = {
        f"`{row}`": [f"{error - base:+z.1f}" for error, base in zip(errors(row), whole, strict=True)] for row in rows
    }
    return grid(["Points of error above `robust`", "Clean", *columns], cells)
