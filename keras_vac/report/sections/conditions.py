"""What is scored beside mCE: conditions asked for by name, and folders of real bad pictures."""

from collections.abc import Iterator

import numpy as np

from keras_vac.report.heat_maps import HeatMap, error_row
from keras_vac.report.section import Panel, Row, Section, Table, error_column, errors_of
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import overlap_mark
from keras_vac.results.comparison import Estimate, groups_of
from keras_vac.results.schema import Condition, Model, Models, blocks_of
from keras_vac.results.statistics import mean_interval, unpack_counts

_LEAD = "Error in percent at each level. None of these counts in mCE."


class ConditionSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        errors: dict[str, dict[str, Estimate]] = {}
        for name, model in models.items():
            for title, error in _mean_errors(model).items():
                errors.setdefault(title, {})[name] = error
        columns = {}
        for title, by_model in errors.items():
            columns[title] = error_column(models, f"conditions.{title}", by_model)
        yield Table("Mean error under each condition, % [95% interval]", list(models), columns)

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        maps = []
        for name, model in models.items():
            maps += _heat_maps(name, model)
        yield Panel("conditions", "Conditions", _LEAD, content=maps)

    def rows(self, model: Model) -> Iterator[Row]:
        for name, block in _conditions_of(model).items():
            yield Row("conditions", "mean_error", block["mean_error"], block["interval"], name)
            points = zip(block["levels"], block["errors"], block["intervals"], strict=True)
            for level, error, interval in points:
                yield Row("conditions", "error", error, interval, name, level)
        for group, mean in _group_errors(model).items():
            yield Row("conditions", "group_error", mean.value, mean.interval, group)


def _conditions_of(model: Model) -> dict[str, Condition]:
    return model.get("conditions", {})


def _mean_errors(model: Model) -> dict[str, Estimate]:
    """Each condition's and then each group's, by the title of its column."""
    errors = {}
    for name, block in _conditions_of(model).items():
        errors[name] = Estimate(block["mean_error"], block["interval"])
    for group, error in _group_errors(model).items():
        errors[f"{group}, mean"] = error
    return errors


def _group_errors(model: Model) -> dict[str, Estimate]:
    """The mean error over the conditions of each group."""
    members: dict[str, list[np.ndarray]] = {}
    for block in _conditions_of(model).values():
        if "group" in block:
            per_image = unpack_counts(block["per_image"]) / block["cells"]
            members.setdefault(block["group"], []).append(per_image)

    errors = {}
    for group, rows in members.items():
        per_image = np.mean(rows, axis=0)
        interval = mean_interval(per_image, groups_of(model, "conditions", len(per_image)))
        errors[group] = Estimate(100 * float(per_image.mean()), interval)
    return errors


def _heat_maps(name: str, model: Model) -> list[HeatMap]:
    """Conditions that have the same levels share a map."""
    maps: dict[tuple[float | str, ...], HeatMap] = {}
    for condition, block in _conditions_of(model).items():
        levels = tuple(block["levels"])
        heat_map = maps.setdefault(levels, HeatMap(name, levels, rows={}))
        title = condition + overlap_mark(model, condition)
        heat_map.rows[title] = error_row(block["errors"], block["intervals"])
    return list(maps.values())


class FieldSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        columns = {}
        for folder in _all_folders(models):
            suite = f"field.{folder}"
            blocks = blocks_of(models, suite).values()
            is_a_mean = all("per_image" not in block for block in blocks)
            title = f"{folder}, mean" if is_a_mean else folder
            columns[title] = error_column(models, suite, errors_of(models, suite, "error"))
        yield Table("Error on field pictures, % [95% interval]", list(models), columns)

    def rows(self, model: Model) -> Iterator[Row]:
        for name, block in model.get("field", {}).items():
            measure = "error" if "per_image" in block else "mean_error"
            yield Row(
                "field", measure, block["error"], block["interval"], name, images=block["images"]
            )


def _all_folders(models: Models) -> list[str]:
    folders: list[str] = []
    for field in blocks_of(models, "field").values():
        folders.extend(field)
    return list(dict.fromkeys(folders))
