"""Work on all cores."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AHEAD_PER_CORE = 32


class Mapper(Protocol):
    """As `mapped`. A cluster's needs a function and items that can be pickled."""

    def __call__(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Generator[_Result, None, None]: ...


def core_count() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def mapped(
    function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Generator[_Result, None, None]:
    """Results in order. Items are taken in the caller's thread, a bounded number ahead."""
    cores = core_count()
    # Decoding and extraction release the GIL, and threads ask no `__main__` guard of callers.
    pool = ThreadPoolExecutor(cores)
    waiting: deque[Future[_Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > _AHEAD_PER_CORE * cores:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(items: Iterable[_Item], size: int = 64) -> Iterator[list[_Item]]:
    rest = iter(items)
    return iter(lambda: list(itertools.islice(rest, size)), [])
