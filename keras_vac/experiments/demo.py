"""The whole path in a few minutes: train twice, export, and score the exports."""

from pathlib import Path

from keras_vac.evaluation.evaluate import Results, evaluate
from keras_vac.records.run_folder import RunFolder
from keras_vac.report.page import check_report_folder
from keras_vac.training.choices import Choices, choices_for_new_run
from keras_vac.training.request import Request
from keras_vac.training.run import run_without_report

CURRICULA = {"vanilla": "none", "vac": "vac"}
# Sized for about three minutes on two cores.
_SETTINGS = {
    "data": "sample",
    "recipe": "quick",
    "epochs": 5,
    "limit": 8000,
    "batch_size": 64,
    "crop": "none",  # The garments are centred, so shifting them would only slow the learning.
}
_TEST_IMAGES = 1000
_CELLS = 15


def demo(output: Path, overwrite: bool = False, limit: int | None = None) -> Results:
    """Runs that an earlier demo finished in `output` are scored again, not trained again."""
    check_report_folder(output)
    settings = dict(_SETTINGS)
    test_images = _TEST_IMAGES
    if limit is not None:
        settings["limit"] = limit
        test_images = min(limit, _TEST_IMAGES)

    runs = {name: output / name for name in CURRICULA}
    for name, folder in runs.items():
        choices = choices_for_new_run({**settings, "curriculum": CURRICULA[name]})
        if not overwrite and _is_trained(folder, choices):
            print(f"\n{name}: already trained in {folder}")
        else:
            print(f"\n{name}: training in {folder}")
            run_without_report(Request(choices, folder, overwrite=overwrite))

    results = evaluate(runs, "sample", limit=test_images, cells=_CELLS)
    results.save(output)
    return results


def _is_trained(folder: Path, choices: Choices) -> bool:
    """Whether the folder holds a finished run with these settings."""
    run = RunFolder.around(folder)
    if run is None or not run.finished:
        return False
    settings = run.config().settings
    return all(getattr(settings, name) == value for name, value in choices.items())
