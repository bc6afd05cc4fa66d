"""Measure `harden --field` on two real sets, with models made in plain Keras.

python scripts/check_field.py WORK --signs=DIR --webcam=DIR --flowers=DIR [--runs=a,b] [--score]

Each set has good/{train,val,test} and field/{adapt,test}, and a file's name up to its last _ is one
object. It passes over the runs that are done. A run's name is such as signs/resnet-field-0. --score
trains nothing, and writes results/field.json from those that are done.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import keras
import numpy as np
from field_study.runs import ROWS, Place, Run
from field_study.starts import STARTS
from owners.pictures import read_folder

import keras_vac as vac

_SEEDS = (0, 1)
_RESULTS = Path(__file__).parents[1] / "results" / "field.json"


def all_runs(arguments: argparse.Namespace) -> Iterator[Run]:
    work = arguments.work
    places = [
        Place("signs", arguments.signs, 64, work / "signs", arguments.flowers),
        Place(
            "webcam",
            arguments.webcam,
            96,
            work / "webcam",
            arguments.flowers,
            our_flags=("--image_size=154", "--epochs=1"),
        ),
    ]
    for place, seed in product(places, _SEEDS):
        yield Run(place, "ours", "ours", seed)
        for network, row in product(STARTS, ROWS):
            is_repeat = row == "start" and seed != _SEEDS[0]
            if row != "ours" and not is_repeat:
                yield Run(place, network, row, seed)


def mistakes(run: Run, folder: Path) -> np.ndarray:
    """For each file, in order of name. An owner's model is fed by Keras's own loader."""
    if run.network == "ours":
        answers = vac.predict(run.model_file, folder)
        return np.array([one.class_name != Path(one.file).parent.name for one in answers])
    pictures = read_folder(folder, run.place.side)
    model = keras.saving.load_model(run.model_file)
    scores = model.predict(pictures.images.astype(np.float32), verbose=0)
    return scores.argmax(axis=1) != pictures.labels


def objects_in(folder: Path) -> np.ndarray:
    """For each file, the number of the object that it shows."""
    names = [str(file).rpartition("_")[0] for file in sorted(folder.glob("*/*"))]
    return np.unique(names, return_inverse=True)[1]


def score(run: Run) -> dict[str, object]:
    field = run.place.source / "field/test"
    objects = objects_in(field)
    return {
        "clean_error": 100 * mistakes(run, run.place.source / "good/test").mean(),
        "pictures": " ".join(map(str, np.bincount(objects))),
        "mistakes": " ".join(map(str, np.bincount(objects, mistakes(run, field)).astype(int))),
    }


def write_scores(runs: list[Run]) -> None:
    """A run is scored once."""
    results = json.loads(_RESULTS.read_text("utf-8")) if _RESULTS.exists() else {}
    for run in runs:
        if run.is_done and run.name not in results:
            results[run.name] = score(run)
            _RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n", "utf-8")
            keras.utils.clear_session()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, help="A folder for the models and runs.")
    for source in ("signs", "webcam", "flowers"):
        parser.add_argument(f"--{source}", type=Path, required=True)
    parser.add_argument("--runs", help="By default, all.")
    parser.add_argument("--score", action="store_true")
    arguments = parser.parse_args()

    by_name = {run.name: run for run in all_runs(arguments)}
    names = arguments.runs.split(",") if arguments.runs else list(by_name)
    runs = [by_name[name] for name in names]
    if arguments.score:
        write_scores(runs)
        return
    for run in runs:
        run.make()


if __name__ == "__main__":
    main()
