"""Run `harden` with no flags on models made in plain Keras, and score each as its owner would.

python scripts/check_harden.py WORK --flowers=DIR --flowers_unseen=DIR --signs=DIR
    --cifar10=FILE.npz [--cases=a,b]

It writes results/owners/CASE-SEED.json, and passes over whatever is done already. keras-vac has no
part in the scoring but to make the corrupted images.
"""

import argparse
import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import keras
import numpy as np
from owners.cases import OWNERS, Owner, Sources
from owners.pictures import Pictures

import keras_vac as vac
from keras_vac.corruptions import BENCHMARK
from keras_vac.results.statistics import paired_interval

_CORRUPTED_IMAGES = 2250
_SEVERITIES = range(1, 6)
_REFUSAL = "No model was written"


def corrupted(pictures: Pictures) -> Pictures:
    """Equally many in each of mCE's 75 cells, taken in turn from one shuffle."""
    cells = list(product(BENCHMARK, _SEVERITIES))
    shuffled = np.random.default_rng(0).permutation(len(pictures.labels))
    order = np.resize(shuffled, _CORRUPTED_IMAGES)  # It repeats a shuffle that is too short.
    images = []
    for rows, (name, severity) in zip(np.split(order, len(cells)), cells, strict=True):
        images.append(vac.corrupt(pictures.images[rows], name, severity))
    return Pictures(np.concatenate(images), pictures.labels[order])


def answers(scores: np.ndarray) -> np.ndarray:
    is_one_sigmoid = scores.shape[1] == 1
    if is_one_sigmoid:
        return scores[:, 0] > 0.5
    return scores.argmax(axis=1)


def mistakes(owner: Owner, file: Path, suites: dict[str, Pictures]) -> dict[str, np.ndarray]:
    model = keras.saving.load_model(file)
    by_suite = {}
    for name, pictures in suites.items():
        scores = model.predict(owner.fed(pictures.images), batch_size=50, verbose=0)
        by_suite[name] = answers(scores) != pictures.labels
    return by_suite


def harden(owner: Owner, run: Path, teacher: str) -> None:
    arguments = [
        str(owner.start),
        f"--data={owner.data}",
        f"--output={run}",
        f"--teacher={teacher}",
    ]
    command = [sys.executable, "-m", "keras_vac", "harden", *arguments]
    finished = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    if finished.returncode and _REFUSAL not in finished.stderr:
        sys.exit(finished.stderr)


def record_of(run: Path) -> dict[str, object]:
    config = json.loads((run / "config.json").read_text("utf-8"))
    return {
        "feeding": config["feeding"] | {"resize": config["input"]["resize"]},
        "steps": config["settings"]["steps"],
        "outcome": config["outcome"],
    }


def measure(owner: Owner, split: str, teacher: str) -> dict[str, object]:
    owner.gather()
    if not owner.start_file.is_file():
        keras.utils.set_random_seed(owner.seed)
        owner.train()
    run = owner.folder / ("hard" if teacher == "none" else "taught")
    began = time.monotonic()
    if not (run / "report.html").exists():
        harden(owner, run, teacher)
    seconds = time.monotonic() - began

    clean = owner.held_out(split)
    suites = {"clean": clean, "mce": corrupted(clean)}
    unseen = owner.unseen(split)
    if unseen is not None:
        suites["unseen"] = unseen
    before = mistakes(owner, owner.start_file, suites)
    after = before  # If nothing beat it, the owner goes on with the start.
    record = {}
    if (run / "model.keras").exists():
        after = mistakes(owner, run / "model.keras", suites)
        record = record_of(run)
    return {
        "title": owner.title,
        "side": owner.side,
        "seed": owner.seed,
        "images": len(clean.labels),
        "before": {name: 100 * wrong.mean() for name, wrong in before.items()},
        "after": {name: 100 * wrong.mean() for name, wrong in after.items()},
        "clean_change_interval": paired_interval(after["clean"], before["clean"]),
        **record,
        "seconds": round(seconds),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path, help="A folder for the models and runs.")
    for source in ("flowers", "flowers_unseen", "signs", "cifar10"):
        parser.add_argument(f"--{source}", type=Path, required=True)
    parser.add_argument("--cases", default=",".join(OWNERS))
    parser.add_argument("--seeds", default="0,1")
    parser.add_argument("--split", choices=("test", "val"), default="test", help="Tune on val.")
    parser.add_argument("--teacher", default="none", help="Give it an --output of its own.")
    default_output = Path(__file__).parents[1] / "results" / "owners"
    parser.add_argument("--output", type=Path, default=default_output)
    return parser.parse_args()


def main(arguments: argparse.Namespace) -> None:
    sources = Sources(
        arguments.flowers, arguments.flowers_unseen, arguments.signs, arguments.cifar10
    )
    seeds = [int(seed) for seed in arguments.seeds.split(",")]
    cases = arguments.cases.split(",")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for seed, case in product(seeds, cases):
        file = arguments.output / f"{case}-{seed}.json"
        if file.exists():
            continue
        folder = arguments.work / f"{case}{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        owner = OWNERS[case](sources, folder, seed)
        result = measure(owner, arguments.split, arguments.teacher)
        file.write_text(json.dumps(result, indent=1) + "\n", "utf-8")
        print(f"{case}, seed {seed}: {result['before']} became {result['after']}", flush=True)
        keras.utils.clear_session()


if __name__ == "__main__":
    main(parse_arguments())
