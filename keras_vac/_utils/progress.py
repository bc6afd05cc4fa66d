"""Long work: its progress on standard error, and the threads that run ahead of it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import cv2
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    Task,
    TextColumn,
    TimeRemainingColumn,
)

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
Result = TypeVar("Result")

_SECONDS_BETWEEN_LOG_LINES = 20
# Past this many, threads that run NumPy mostly wait for Python's lock.
_MOST_THREADS = 8


def duration(seconds: float) -> str:
    if seconds > 90 * 60:
        return f"{seconds / 3600:.1f} hours"
    if seconds > 90:
        return f"{seconds / 60:.0f} minutes"
    return f"{max(seconds, 1):.0f} s"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar.

    A log file, which cannot redraw, gets a line now and then instead.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    redraws = console.is_terminal or console.is_jupyter
    bar = Progress(*columns, console=console, transient=True, disable=not redraws)
    with ExitStack() as stack:
        if redraws:  # Rich 13 ends even a disabled bar with a blank line.
            stack.enter_context(bar)
        task = bar.add_task(label, total=total)
        last_logged = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal last_logged
            bar.advance(task, amount)
            if not redraws and time.monotonic() - last_logged > _SECONDS_BETWEEN_LOG_LINES:
                last_logged = time.monotonic()
                console.print(_log_line(bar.tasks[0]))

        yield advance


def _log_line(task: Task) -> str:
    if task.total:
        return f"{task.description}: {task.percentage:.0f}%"
    return f"{task.description}: {task.completed:,.0f} done"


def thread_count() -> int:
    """OpenCV's count respects a container's limit, and `cv2.setNumThreads`."""
    return min(max(cv2.getNumThreads(), 1), _MOST_THREADS)


def in_order(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Each job's result. At most one job for each core runs ahead, which bounds the memory."""
    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for job in jobs:
            ahead.append(pool.submit(job))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
