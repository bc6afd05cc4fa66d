"""What is scored beside mCE: conditions that were asked for by themselves, and folders of real bad pictures."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keras_vac.report.palette import heat_map
from keras_vac.report.section import Panel, Row, Section, Table, error_column
from keras_vac.report.wording import Verdict, overlap_mark
from keras_vac.results.comparison import groups_of
from keras_vac.results.schema import Condition, Models, blocks_of
from keras_vac.results.statistics import mean_interval, unpack_counts


class ConditionSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        errors: dict[str, dict[str, Any]] = {}
        for name, model in models.items():
            for row in (row for row in self.rows(model) if row.level is None):
                title = (
                    f"{row.condition}, mean" if row.measure == "group_error" else str(row.condition)
                )
                errors.setdefault(title, {})[name] = row.value, row.interval
        columns = {
            title: error_column(models, f"conditions.{title}", column)
            for title, column in errors.items()
        }
        yield Table("Mean error under each condition, % [95% interval]", list(models), columns)

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        curves: dict[tuple[str, Any], dict[str, Any]] = {}
        for name, own in blocks_of(models, "conditions").items():
            for key, block in own.items():
                curves.setdefault((name, tuple(block["levels"])), {})[
                    key + overlap_mark(models[name], key)
                ] = (
                    block["errors"],
                    block["intervals"],
                )
        maps = [heat_map(name, levels, rows) for (name, levels), rows in curves.items()]
        yield Panel(
            "conditions",
            "Conditions",
            "Error in percent at each level. None of these counts in mCE.",
            content=maps,
        )

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        conditions: dict[str, Condition] = model.get("conditions", {})
        for name, block in conditions.items():
            yield Row("conditions", "mean_error", block["mean_error"], block["interval"], name)
            for level, error, interval in zip(
                block["levels"], block["errors"], block["intervals"], strict=True
            ):
                yield Row("conditions", "error", error, interval, name, level)
        for group in dict.fromkeys(
            block["group"] for block in conditions.values() if "group" in block
        ):
            members = [block for block in conditions.values() if block.get("group") == group]
            shares = np.mean(
                [unpack_counts(block["per_image"]) / block["cells"] for block in members], axis=0
            )
            interval = mean_interval(shares, groups_of(model, "conditions", len(shares)))
            yield Row("conditions", "group_error", 100 * float(shares.mean()), interval, group)


class FieldSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        columns = {}
        for folder in dict.fromkeys(
            folder for block in blocks_of(models, "field").values() for folder in block
        ):
            blocks = blocks_of(models, f"field.{folder}")
            title = (
                folder
                if any("per_image" in block for block in blocks.values())
                else f"{folder}, mean"
            )
            columns[title] = error_column(
                models,
                f"field.{folder}",
                {name: (b["error"], b["interval"]) for name, b in blocks.items()},
            )
        yield Table("Error on field pictures, % [95% interval]", list(models), columns)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        for name, block in model.get("field", {}).items():
            measure = "error" if "per_image" in block else "mean_error"
            yield Row(
                "field", measure, block["error"], block["interval"], name, images=block["images"]
            )
