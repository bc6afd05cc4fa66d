"""mCE, its heat maps, and examples."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import fmean
from typing import Any

from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.report.palette import HeatMap, Square, gap_shade, heat_map
from keras_vac.report.section import Columns, Panel, Row, Section, error_column
from keras_vac.report.wording import Verdict, figure, heading, is_budgeted, overlap_mark
from keras_vac.results.schema import Corruptions, Models, blocks_of

_TITLES = {"mce": "mCE", "non_blur_mce": "Non-blur mCE", "alexnet_mce": "AlexNet-normalised mCE"}


class CorruptionSection(Section):
    def columns(self, models: Models) -> Columns:
        errors: dict[str, dict[str, Any]] = {}
        for name, model in models.items():
            for row in (row for row in self.rows(model) if row.level is None):
                errors.setdefault(_TITLES.get(row.measure) or heading(str(row.condition)), {})[
                    name
                ] = (
                    row.value,
                    row.interval,
                )
        return {
            title: error_column(models, "corruptions", column) for title, column in errors.items()
        }

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        blocks: dict[str, Corruptions] = blocks_of(models, "corruptions")
        lead = "Error in percent at each severity; darker is worse."
        if any(map(is_budgeted, models.values())):
            lead += " Under a budget of cells each square has only some of the images, so read the means."
        maps = []
        for name, block in blocks.items():
            titles = {
                key: heading(key) + overlap_mark(models[name], key) for key in block["errors"]
            }
            rows = {
                titles[key]: (errors, block["intervals"][key])
                for key, errors in block["errors"].items()
            }
            maps.append(heat_map(name, SEVERITIES, rows))
        if verdict.ranked and verdict.suite == "corruptions":
            best, rival = (score.model for score in verdict.scores[:2])
            maps.append(
                HeatMap(best, SEVERITIES, _differences(blocks[best], blocks[rival]), minus=rival)
            )
            lead += f" The last map is a difference in points: blue where {best} makes fewer errors than {rival}, "
            lead += "orange where it makes more."
        yield Panel("corruptions", "Corruptions", lead, content=maps)
        lead = (
            "Images that a model gets right when clean (left) and wrong when corrupted (right), with each model's "
            "answer for the corrupted one."
        )
        examples = {
            name: block["examples"] for name, block in blocks.items() if block.get("examples")
        }
        yield Panel("examples", "Examples", lead, content=examples, late=True)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        if block := model.get("corruptions"):
            row = partial(Row, "corruptions", images=block.get("images"))
            yield row("mce", block["mce"], block["interval"])
            yield row("non_blur_mce", block["non_blur_mce"], block["non_blur_interval"])
            if "alexnet_mce" in block:
                yield row("alexnet_mce", block["alexnet_mce"])
            if is_budgeted(model):
                yield row("cells_per_image", block["cells"], level="budget")
            for group, error in block["groups"].items():
                yield row("group_error", error, condition=group)
            for corruption, errors in block["errors"].items():
                for severity, error, interval in zip(
                    SEVERITIES, errors, block["intervals"][corruption], strict=True
                ):
                    yield row("error", error, interval, corruption, severity)


def _differences(best: Corruptions, rival: Corruptions) -> dict[str, list[Square]]:
    ours, theirs = best["errors"], rival["errors"]
    gaps = {
        key: [a - b for a, b in zip(ours[key], theirs[key], strict=True)]
        for key in ours
        if key in theirs
    }
    # The floor keeps differences that are mere noise pale.
    reach = max([10, *(math.ceil(abs(points)) for row in gaps.values() for points in row)])
    return {
        heading(corruption): [
            Square(
                f"{gap:+.0f}" if round(gap) else "0",
                gap_shade(gap / reach),
                f"{figure(gap, signed=True)} points",
            )
            for gap in [*row, fmean(row)]
        ]
        for corruption, row in gaps.items()
    }
