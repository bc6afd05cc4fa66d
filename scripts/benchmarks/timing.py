"""Timing the sides of a contest in turns.

Each lives in its own process, so that its memory and threads are its own.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypedDict

from keras_vac._utils.progress import progress
from keras_vac._utils.types import JsonObject

Work = Callable[[], object]
# A side builds its inputs, warms up, and returns the work to time.
Side = Callable[[], Work]

_STDOUT = 1
_STDERR = 2


class SideTimings(TypedDict):
    seconds: list[float]
    peak_mb: int


class ContestTimings(TypedDict):
    """The peer is the last of the sides."""

    date: str
    cores: int
    sides: list[SideTimings]


def warmed_up(work: Work) -> Work:
    work()
    return work


def python_process(*arguments: object) -> Work:
    """The work of running Python with these arguments, from start to exit."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, capture_output=True, check=True)


def measure(name: str, commands: Sequence[list[str]], repeats: int) -> list[SideTimings]:
    """Each side's seconds in every round, and its peak memory. Only one side runs at a time."""
    timings = [SideTimings(seconds=[], peak_mb=0) for _ in commands]
    with ExitStack() as stack, progress(name, (repeats + 1) * len(commands)) as advance:
        processes = []
        for command in commands:
            process = stack.enter_context(_start(command))
            _read_reply(name, process)  # The first says that it is ready.
            processes.append(process)
            advance(1)

        turns = list(zip(processes, timings, strict=True))
        for _ in range(repeats):
            for process, side in turns:
                print(file=process.stdin)
                reply = _read_reply(name, process)
                side["seconds"].append(reply["seconds"])
                side["peak_mb"] = reply["peak_mb"]
                advance(1)
            # The order alternates, so that a drift in the machine's speed falls on all sides alike.
            turns.reverse()
    return timings


def _start(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )


def _read_reply(name: str, process: subprocess.Popen[str]) -> JsonObject:
    assert process.stdout is not None
    line = process.stdout.readline()
    if not line:
        sys.exit(f"A side of {name} failed, as shown above. If a peer is missing, see --help.")
    return json.loads(line)


def serve(side: Side, one_core: bool) -> None:
    """Do the work once for each line read, and reply with a line of JSON."""
    if one_core:
        first_core = min(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [first_core])
    with os.fdopen(os.dup(_STDOUT), "w", buffering=1) as replies:
        os.dup2(_STDERR, _STDOUT)  # Whatever the work prints must not pass for a reply.
        work = side()
        print("{}", file=replies)
        for _ in sys.stdin:
            start = time.perf_counter()
            work()
            seconds = round(time.perf_counter() - start, 4)
            print(json.dumps({"seconds": seconds, "peak_mb": _peak_mb()}), file=replies)


def _peak_mb() -> int:
    own_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    childrens_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return max(own_kb, childrens_kb) // 1024
