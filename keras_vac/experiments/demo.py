"""The whole path in a few minutes: train twice, export, and score the exports."""

from pathlib import Path

from keras_vac.evaluation.evaluate import Results, evaluate
from keras_vac.records.run_folder import RunFolder
from keras_vac.report.page import check_report_folder
from keras_vac.training.choices import check_choices
from keras_vac.training.request import Request
from keras_vac.training.run import run_without_report

CURRICULA = {"vanilla": "none", "vac": "vac"}
# Sized for about three minutes on two cores. The garments are centred, so shifting them would only slow the learning.
_SETTINGS = {
    "data": "sample",
    "recipe": "quick",
    "epochs": 5,
    "limit": 8000,
    "batch_size": 64,
    "crop": "none",
}
_TEST_IMAGES, _CELLS = 1000, 15


def demo(output: Path, overwrite: bool = False, limit: int | None = None) -> Results:
    """Runs that an earlier demo finished in `output` are scored again, not trained again."""
    check_report_folder(output)
    settings = _SETTINGS | ({"limit": limit} if limit is not None else {})
    for name, curriculum in CURRICULA.items():
        choices = check_choices(settings | {"curriculum": curriculum})
        run = RunFolder.around(output / name)
        if (
            not overwrite
            and run
            and run.finished
            and choices.items() <= vars(run.config().settings).items()
        ):
            print(f"\n{name}: already trained in {output / name}")
        else:
            print(f"\n{name}: training in {output / name}")
            run_without_report(Request(choices, output / name, overwrite=overwrite))
    runs, images = (
        {name: output / name for name in CURRICULA},
        min(limit or _TEST_IMAGES, _TEST_IMAGES),
    )
    results = evaluate(runs, "sample", limit=images, cells=_CELLS)
    results.save(output)
    return results
