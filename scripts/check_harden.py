"""Run `harden` with no flags on models made in plain Keras, and score each result as its owner's program would.

python scripts/check_harden.py WORK --flowers=DIR --flowers_unseen=DIR --signs=DIR --cifar10=FILE.npz [--cases=a,b]

It writes results/owners/CASE-SEED.json, and passes over whatever is done already. keras-vac has no part in the scoring
but to make the corrupted images.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
from owners.cases import OWNERS, Owner, Sources
from owners.pictures import Pictures

import keras_vac as vac
from keras_vac.corruptions import BENCHMARK
from keras_vac.results.statistics import paired_interval

_CORRUPTED = 2250
_SEVERITIES = range(1, 6)


def corrupted(pictures: Pictures) -> Pictures:
    """Equally many in each of mCE's 75 cells, taken in turn from one shuffle."""
    cells = [(name, severity) for name in BENCHMARK for severity in _SEVERITIES]
    order = np.resize(np.random.default_rng(0).permutation(len(pictures.labels)), _CORRUPTED)
    parts = np.split(order, len(cells))
    images = [
        vac.corrupt(pictures.images[rows], *cell) for rows, cell in zip(parts, cells, strict=True)
    ]
    return Pictures(np.concatenate(images), pictures.labels[order])


def mistakes(owner: Owner, file: Path, suites: dict[str, Pictures]) -> dict[str, np.ndarray]:
    model = keras.saving.load_model(file)
    found = {}
    for name, pictures in suites.items():
        scores = model.predict(owner.fed(pictures.images), batch_size=50, verbose=0)
        answers = scores[:, 0] > 0.5 if scores.shape[1] == 1 else scores.argmax(axis=1)
        found[name] = answers != pictures.labels
    return found


def measure(owner: Owner, split: str) -> dict[str, object]:
    owner.gather()
    if not owner.start_file.is_file():
        keras.utils.set_random_seed(owner.seed)
        owner.train()
    run = owner.folder / "hard"
    began = time.monotonic()
    if not (run / "report.html").exists():
        arguments = [str(owner.start), f"--data={owner.data}", f"--output={run}"]
        subprocess.run([sys.executable, "-m", "keras_vac", "harden", *arguments], check=True)
    seconds = time.monotonic() - began

    clean = owner.held_out(split)
    suites = {"clean": clean, "mce": corrupted(clean)}
    if unseen := owner.unseen(split):
        suites["unseen"] = unseen
    before = mistakes(owner, owner.start_file, suites)
    after = mistakes(owner, run / "model.keras", suites)
    config = json.loads((run / "config.json").read_text("utf-8"))
    return {
        "title": owner.title,
        "side": owner.side,
        "seed": owner.seed,
        "images": len(clean.labels),
        "before": {name: 100 * wrong.mean() for name, wrong in before.items()},
        "after": {name: 100 * wrong.mean() for name, wrong in after.items()},
        "clean_change_interval": paired_interval(after["clean"], before["clean"]),
        "feeding": config["feeding"] | {"resize": config["input"]["resize"]},
        "steps": config["settings"]["steps"],
        "outcome": config["outcome"],
        "seconds": round(seconds),
    }


def main(given: argparse.Namespace) -> None:
    sources = Sources(given.flowers, given.flowers_unseen, given.signs, given.cifar10)
    given.output.mkdir(parents=True, exist_ok=True)
    for seed in map(int, given.seeds.split(",")):
        for case in given.cases.split(","):
            file = given.output / f"{case}-{seed}.json"
            if file.exists():
                continue
            folder = given.work / f"{case}{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            result = measure(OWNERS[case](sources, folder, seed), given.split)
            file.write_text(json.dumps(result, indent=1) + "\n", "utf-8")
            print(f"{case}, seed {seed}: {result['before']} became {result['after']}", flush=True)
            keras.utils.clear_session()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, help="A folder for the models and runs.")
    for source in ("flowers", "flowers_unseen", "signs", "cifar10"):
        parser.add_argument(f"--{source}", type=Path, required=True)
    parser.add_argument("--cases", default=",".join(OWNERS))
    parser.add_argument("--seeds", default="0,1")
    parser.add_argument("--split", choices=("test", "val"), default="test", help="Tune on val.")
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).parents[1] / "results" / "owners"
    )
    main(parser.parse_args())
