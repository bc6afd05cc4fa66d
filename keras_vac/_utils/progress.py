"""Long work: its progress on standard error, and the threads that run ahead of it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import cv2
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LOG_LINES = 20


def duration(seconds: float) -> str:
    if seconds > 90 * 60:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds > 90 else f"{max(seconds, 1):.0f} s"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file, which cannot redraw, gets a line now and then instead."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    redraws = console.is_terminal or console.is_jupyter
    bar = Progress(*columns, console=console, transient=True, disable=not redraws)
    with bar if redraws else nullcontext():  # Rich 13 ends even a disabled bar with a blank line.
        task = bar.add_task(label, total=total)
        last_line = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal last_line
            bar.advance(task, amount)
            if not redraws and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                done = bar.tasks[0]
                console.print(
                    f"{label}: {done.percentage:.0f}%"
                    if total
                    else f"{label}: {done.completed:,.0f} done"
                )

        yield advance


Result = TypeVar("Result")
# Past this many, threads that run NumPy mostly wait for Python's lock.
_MOST_THREADS = 8


def thread_count() -> int:
    """OpenCV's count respects a container's limit, and `cv2.setNumThreads`."""
    return min(max(cv2.getNumThreads(), 1), _MOST_THREADS)


def in_order(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Each job's result. No more than one job for each core runs ahead, which bounds the memory."""
    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Result]] = deque()
        for job in jobs:
            ahead.append(pool.submit(job))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
