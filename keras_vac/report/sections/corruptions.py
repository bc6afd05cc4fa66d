"""mCE, its heat maps, and examples."""

import math
from collections.abc import Iterator
from functools import partial

from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.report.heat_maps import HeatCell, HeatMap, error_row, gap_row, mean_row
from keras_vac.report.notes import is_budgeted
from keras_vac.report.section import Columns, Panel, Row, Section, error_column
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import heading, overlap_mark
from keras_vac.results.comparison import Estimate
from keras_vac.results.schema import Corruptions, Model, Models, blocks_of

_LEAST_GAP_SCALE = 10  # Points. It keeps differences that are mere noise pale.
_LEAST_IMAGES_IN_A_CELL = 400  # Its error is then good to 5 points.
_EXAMPLES_LEAD = (
    "Images that a model gets right when clean (left) and wrong when corrupted (right), with each "
    "model's answer for the corrupted one."
)


class CorruptionSection(Section):
    def columns(self, models: Models) -> Columns:
        errors: dict[str, dict[str, Estimate]] = {}
        for name, block in blocks_of(models, "corruptions").items():
            for title, error in _mean_errors(block).items():
                errors.setdefault(title, {})[name] = error
        columns = {}
        for title, by_model in errors.items():
            columns[title] = error_column(models, "corruptions", by_model)
        return columns

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        yield _heat_map_panel(models, verdict)
        yield _example_panel(models)

    def rows(self, model: Model) -> Iterator[Row]:
        if "corruptions" not in model:
            return
        block: Corruptions = model["corruptions"]
        row = partial(Row, "corruptions", images=block.get("images"))
        yield row("mce", block["mce"], block["interval"])
        yield row("non_blur_mce", block["non_blur_mce"], block["non_blur_interval"])
        if "alexnet_mce" in block:
            yield row("alexnet_mce", block["alexnet_mce"])
        if is_budgeted(block):
            yield row("cells_per_image", block["cells"], level="budget")
        for group, error in block["groups"].items():
            yield row("group_error", error, condition=group)
        for corruption, errors in block["errors"].items():
            intervals = block["intervals"][corruption]
            for severity, error, interval in zip(SEVERITIES, errors, intervals, strict=True):
                yield row("error", error, interval, corruption, severity)


def _mean_errors(block: Corruptions) -> dict[str, Estimate]:
    """The kinds of mCE and then each group's error, by the title of its column."""
    errors = {
        "mCE": Estimate(block["mce"], block["interval"]),
        "Non-blur mCE": Estimate(block["non_blur_mce"], block["non_blur_interval"]),
    }
    if "alexnet_mce" in block:
        errors["AlexNet-normalised mCE"] = Estimate(block["alexnet_mce"])
    for group, error in block["groups"].items():
        errors[heading(group)] = Estimate(error)
    return errors


def _heat_map_panel(models: Models, verdict: Verdict) -> Panel:
    blocks: dict[str, Corruptions] = blocks_of(models, "corruptions")
    shows_means = all(_has_sparse_cells(block) for block in blocks.values())
    maps = [_error_map(name, models[name], shows_means) for name in blocks]
    lead = "Error in percent at each severity; darker is worse."
    if shows_means:
        lead = (
            "Mean error in percent over the severities, with its 95% interval; darker is worse. "
            "Each severity had too few images to be shown by itself."
        )
    elif any(is_budgeted(block) for block in blocks.values()):
        lead += (
            " Under a budget of cells each square has only some of the images, so read the means."
        )
    if verdict.ranked and verdict.suite == "corruptions":
        best = verdict.scores[0].model
        runner_up = verdict.scores[1].model
        rows = _gap_rows(blocks[best], blocks[runner_up])
        if shows_means:
            rows = {title: cells[-1:] for title, cells in rows.items()}
        maps.append(HeatMap(best, maps[0].levels, rows, minus=runner_up))
        lead += (
            f" The last map is a difference in points: blue where {best} makes fewer errors than "
            f"{runner_up}, orange where it makes more."
        )
    return Panel("corruptions", "Corruptions", lead, content=maps)


def _has_sparse_cells(block: Corruptions) -> bool:
    if "mean_intervals" not in block:
        return False
    all_cells = len(block["errors"]) * len(SEVERITIES)
    return block["images"] * block["cells"] / all_cells < _LEAST_IMAGES_IN_A_CELL


def _error_map(name: str, model: Model, shows_means: bool) -> HeatMap:
    block: Corruptions = model["corruptions"]
    rows = {}
    for corruption, errors in block["errors"].items():
        title = heading(corruption) + overlap_mark(model, corruption)
        if shows_means:
            rows[title] = mean_row(errors, block["mean_intervals"][corruption])
        else:
            rows[title] = error_row(errors, block["intervals"][corruption])
    return HeatMap(name, () if shows_means else SEVERITIES, rows)


def _gap_rows(best: Corruptions, runner_up: Corruptions) -> dict[str, list[HeatCell]]:
    gaps = {}
    scale = _LEAST_GAP_SCALE
    for corruption, errors in best["errors"].items():
        if corruption not in runner_up["errors"]:
            continue
        pairs = zip(errors, runner_up["errors"][corruption], strict=True)
        gaps[corruption] = [error - other_error for error, other_error in pairs]
        largest = max(map(abs, gaps[corruption]))
        scale = max(scale, math.ceil(largest))
    return {heading(corruption): gap_row(row, scale) for corruption, row in gaps.items()}


def _example_panel(models: Models) -> Panel:
    blocks = blocks_of(models, "corruptions")
    examples = {name: block["examples"] for name, block in blocks.items() if block.get("examples")}
    return Panel("examples", "Examples", _EXAMPLES_LEAD, content=examples, late=True)
