"""Keeping a measurement on one core."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_Result = TypeVar("_Result")


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Processes and threads started in the block share the core. Only Linux can promise that."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def timed(function: Callable[..., _Result], *arguments: Any) -> tuple[_Result, float]:
    """A call's result, and the milliseconds it took."""
    started = time.perf_counter()
    result = function(*arguments)
    return result, 1000 * (time.perf_counter() - started)
