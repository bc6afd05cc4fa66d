"""Timing the sides of a contest in turns. Each lives in its own process, so that its memory and threads are its own."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from keras_vac._utils.progress import progress

Work = Callable[[], object]
# A side builds its inputs, warms up, and returns the work to time.
Side = Callable[[], Work]


def warmed_up(work: Work) -> Work:
    work()
    return work


def measure(name: str, commands: Sequence[list[str]], repeats: int) -> list[dict[str, Any]]:
    """Each side's seconds in every round, and its peak memory. Only one side runs at a time."""
    with ExitStack() as stack, progress(name, (repeats + 1) * len(commands)) as advance:
        processes = []
        for command in commands:
            pipes: dict[str, Any] = {
                "stdin": subprocess.PIPE,
                "stdout": subprocess.PIPE,
                "text": True,
                "bufsize": 1,
            }
            processes.append(
                stack.enter_context(subprocess.Popen([sys.executable, *command], **pipes))
            )
            _answer(name, processes[-1])
            advance(1)
        answers: list[list[dict[str, float]]] = [[] for _ in commands]
        for turn in range(repeats):
            # The order alternates, so that a drift in the machine's speed falls on all sides alike.
            for process, own in list(zip(processes, answers, strict=True))[
                :: -1 if turn % 2 else 1
            ]:
                print(file=process.stdin)
                own.append(_answer(name, process))
                advance(1)
    return [
        {"seconds": [answer["seconds"] for answer in own], "peak_mb": own[-1]["peak_mb"]}
        for own in answers
    ]


def _answer(name: str, process: "subprocess.Popen[str]") -> dict[str, float]:
    if not (line := process.stdout and process.stdout.readline()):
        sys.exit(f"A side of {name} failed, as shown above. If a peer is missing, see --help.")
    return json.loads(line)


def serve(side: Side, one_core: bool) -> None:
    """Do the work once for each line read."""
    if one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with os.fdopen(os.dup(1), "w", buffering=1) as referee:
        os.dup2(2, 1)  # Whatever the work prints must not pass for an answer.
        work = side()
        print({}, file=referee)
        for _ in sys.stdin:
            start = time.perf_counter()
            work()
            seconds = round(time.perf_counter() - start, 4)
            peak = max(
                resource.getrusage(who).ru_maxrss
                for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
            )
            print(json.dumps({"seconds": seconds, "peak_mb": peak // 1024}), file=referee)
