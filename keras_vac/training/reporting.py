"""What a run says of its export: `train`'s test error, and `harden`'s report."""

import math
from pathlib import Path

from keras_vac.evaluation.budget import ALL_CELLS
from keras_vac.evaluation.evaluate import evaluate
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.changed_answers import ChangedAnswersSuite
from keras_vac.evaluation.suites.field import HeldOutField
from keras_vac.field.parts import Field
from keras_vac.report.page import write_report
from keras_vac.report.text import text_table
from keras_vac.report.wording import MAY_BE_SEEN, figure, span
from keras_vac.results.comparison import gap, scores
from keras_vac.results.schema import Results
from keras_vac.training.plan import Plan
from keras_vac.training.user_model import UserModel

# Each model scores this many corrupted images for each one that was trained on.
_SCORED_FOR_EACH_TRAINED = 0.09
_LEAST_CELLS = 3
_MOST_CELLS = 15  # More would hardly narrow the interval.
_LEAST_IN_A_CELL = 5
_FIELD = "held out"
_NO_FIELD_LABELS = (
    "No labelled field picture was kept from training, so nothing is claimed of the error there."
)
_HOW_TO_MEASURE = "To measure it, fill in to_label.csv, and give it as another --field."
_UNLABELLED = (
    "These pictures have no labels, so an error is a departure from the first model's answer on "
    "the clean one. For true errors, evaluate both models on labelled pictures that neither has "
    "trained on."
)


def print_test_error(plan: Plan, export: Path) -> None:
    if _has_seen_every_test_image(plan):
        return
    name = plan.request.output.resolve().name
    results = evaluate({name: export}, plan.data.test, ["clean", *_field_test(plan)])
    print(f"\n{results}", flush=True)


def report_before_and_after(plan: Plan, export: Path, limit: int) -> None:
    """Score the start and the export on the test images. Print the table, and write the report."""
    assert isinstance(plan.source, UserModel)
    test = plan.data.test
    models = {"before": plan.source.as_given(), "after": export}
    against = plan.damage.against if plan.damage else ()
    suites = ["corruptions", *against, *_field_test(plan)]
    if plan.field:
        suites.append(ChangedAnswersSuite(plan.field.train))
    trained = plan.settings.epochs * plan.batches.steps_per_epoch * plan.settings.batch_size
    cells = cells_for(min(limit, len(test)), trained)
    all_seen = _has_seen_every_test_image(plan)
    scored = evaluate(models, test, suites, limit=limit, cells=cells, score_seen=all_seen)
    results = scored.to_dict()
    results["models"]["after"]["source"] = plan.request.output.as_posix()

    if not plan.data.is_labelled:
        results["notice"] = _UNLABELLED
    elif all_seen or "notice" in results:
        results["notice"] = MAY_BE_SEEN
        for model in results["models"].values():
            model["images"]["may_be_seen"] = True
    elif len(test) > limit:
        results["notice"] = _clean_change(evaluate(models, test, ["clean"]).to_dict())
    else:
        results["notice"] = _clean_change(results)
    if plan.field:
        results["notice"] += f" {_field_change(results, plan.field)}"
    write_report(results, _folder_of(export))
    print(f"\n{text_table(results)}\nReport: {plan.request.output / 'report.html'}", flush=True)


def cells_for(test_images: int, trained_images: int) -> int:
    """Few cells for each of many images narrow the interval more than the reverse."""
    affordable = round(_SCORED_FOR_EACH_TRAINED * trained_images / test_images)
    cells = min(max(affordable, _LEAST_CELLS), _MOST_CELLS)
    needed = math.ceil(_LEAST_IN_A_CELL * ALL_CELLS / test_images)
    return min(max(cells, needed), ALL_CELLS)


def _field_test(plan: Plan) -> list[Suite]:
    if plan.field is None or not len(plan.field.test):
        return []
    return [HeldOutField(_FIELD, plan.field.test)]


def _field_change(results: Results, field: Field) -> str:
    field_scores = scores(results["models"], f"field.{_FIELD}")
    if not field_scores and len(field.reserved):
        return f"{_NO_FIELD_LABELS} {_HOW_TO_MEASURE}"
    if not field_scores:
        return _NO_FIELD_LABELS
    before, after = field_scores.values()
    rise = gap(after, before)
    noise = ", which is within noise" if rise.within_noise else ""
    return (
        f"Field error went from {figure(before.error)}% to {figure(after.error)}% on "
        f"{before.per_image.size:,} labelled pictures that were kept from training "
        f"(paired 95% interval {span(rise.interval, True)} points){noise}."
    )


def _has_seen_every_test_image(plan: Plan) -> bool:
    return bool(plan.data.seen.copies_in(plan.data.test).all())


def _folder_of(export: Path) -> Path:
    """The report lies beside the new model, so that the two move in together."""
    if export.is_file():
        return export.parent
    return export.parents[1]


def _clean_change(results: Results) -> str:
    before, after = scores(results["models"], "clean").values()
    rise = gap(after, before)
    errors = (
        f"from {figure(before.error)}% to {figure(after.error)}% "
        f"on {before.per_image.size:,} test images"
    )
    if rise.interval[0] > 0:
        return (
            f"Warning: clean error rose beyond noise, {errors}, though not on the validation "
            "images. Give validation images that are like the test images, and more of them."
        )
    return f"Clean error went {errors} (paired 95% interval {span(rise.interval, True)} points)."
