"""Time keras-vac beside its peers, and print the ratios as a Markdown table.

pip install timm albumentations imagecorruptions-imaug   # the peers; keras-vac itself needs none
python scripts/benchmark.py [--contests=blur-32,startup] [--repeats=5] [--output=results/speed.json]
"""

import json
import os
from datetime import date
from pathlib import Path
from typing import Any

from absl import app, flags
from benchmarks import contests, table
from benchmarks.referee import measure, serve

from keras_vac._utils.files import write_json

_CONTESTS = flags.DEFINE_list("contests", list(contests.CONTESTS), "Which to run.")
_REPEATS = flags.DEFINE_integer(
    "repeats", None, "Timed runs of each side. By default each contest has its own.", 1
)
_OUTPUT = flags.DEFINE_string(
    "output", None, "A JSON file for the timings. Other contests in it are kept."
)
_SERVE = flags.DEFINE_integer("serve", None, "Internal: be this side of the one contest named.")
flags.register_validator(
    "contests",
    lambda names: set(names) <= contests.CONTESTS.keys(),
    f"Choose from {', '.join(contests.CONTESTS)}.",
)


def main(_: list[str]) -> None:
    if _SERVE.value is not None:
        contest = contests.CONTESTS[_CONTESTS.value[0]]
        return serve(contest.sides[_SERVE.value], contest.one_core)

    output = Path(_OUTPUT.value) if _OUTPUT.value else None
    timings: dict[str, Any] = (
        json.loads(output.read_text())["contests"] if output and output.exists() else {}
    )
    for name in _CONTESTS.value:
        contest = contests.CONTESTS[name]
        commands = [
            [__file__, f"--contests={name}", f"--serve={side}"]
            for side in range(len(contest.sides))
        ]
        sides = measure(name, commands, _REPEATS.value or contest.repeats)
        timings[name] = {
            "date": date.today().isoformat(),
            "cores": len(os.sched_getaffinity(0)),
            "sides": sides,
        }
        if output:
            write_json(output, {"format": 1, "contests": timings})
    return print(table.as_markdown({name: timings[name] for name in _CONTESTS.value}))


if __name__ == "__main__":
    app.run(main)
