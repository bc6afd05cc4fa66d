"""Making the next few results on other threads while the caller uses this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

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
