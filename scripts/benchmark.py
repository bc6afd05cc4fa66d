"""Time keras-vac beside its peers, and print the ratios as a Markdown table.

pip install timm albumentations imagecorruptions-imaug   # the peers; keras-vac itself needs none
python scripts/benchmark.py [--contests=blur-32,startup] [--repeats=5] [--output=results/speed.json]
"""

import json
import os
from datetime import date
from pathlib import Path

from absl import app, flags
from benchmarks.contests import CONTESTS
from benchmarks.hardening import FLOWERS, WORK
from benchmarks.table import as_markdown
from benchmarks.timing import ContestTimings, measure, serve

from keras_vac._utils.files import write_json

_CONTESTS = flags.DEFINE_list("contests", list(CONTESTS), "Which to run.")
_REPEATS = flags.DEFINE_integer(
    "repeats", None, "Timed runs of each side. By default each contest has its own.", lower_bound=1
)
_OUTPUT = flags.DEFINE_string(
    "output", None, "A JSON file for the timings. Other contests in it are kept."
)
_SERVE = flags.DEFINE_integer("serve", None, "Internal: be this side of the one contest named.")
flags.register_validator(
    "contests", lambda names: set(names) <= CONTESTS.keys(), f"Choose from {', '.join(CONTESTS)}."
)


def _earlier_timings(output: str | None) -> dict[str, ContestTimings]:
    if output and Path(output).exists():
        return json.loads(Path(output).read_text())["contests"]
    return {}


def _time_contest(name: str) -> ContestTimings:
    """Each side is this script again, with `--serve`."""
    contest = CONTESTS[name]
    shared = [f"--contests={name}"]
    if contest.prepare:
        contest.prepare()
        shared += [f"--flowers={FLOWERS.value}", f"--work={WORK.value}"]
    commands = []
    for side in range(len(contest.sides)):
        commands.append([__file__, *shared, f"--serve={side}"])
    sides = measure(name, commands, _REPEATS.value or contest.repeats)
    return {"date": date.today().isoformat(), "cores": len(os.sched_getaffinity(0)), "sides": sides}


def main(_: list[str]) -> None:
    names = _CONTESTS.value
    if _SERVE.value is not None:
        contest = CONTESTS[names[0]]
        serve(contest.sides[_SERVE.value], contest.one_core)
        return

    needing_flowers = [name for name in names if CONTESTS[name].prepare]
    if needing_flowers and not FLOWERS.value:
        print(f"Leaving out {', '.join(needing_flowers)}: give --flowers for them.")
        names = [name for name in names if name not in needing_flowers]

    output = _OUTPUT.value
    timings = _earlier_timings(output)
    for name in names:
        timings[name] = _time_contest(name)
        if output:
            write_json(Path(output), {"format": 1, "contests": timings})
    print(as_markdown({name: timings[name] for name in names}))


if __name__ == "__main__":
    app.run(main)
