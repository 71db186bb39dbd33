"""This process's own memory."""

import contextlib
import ctypes
import mmap
from pathlib import Path

_ALLOWED_GROWTH = 384 * 2**20  # twice what the queue of requests may hold
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class MemoryWatch:
    """ZeroMQ keeps a message's parts until its last one, however many a peer sends. On Linux,
    this notices."""

    def __init__(self) -> None:
        self._limit = private_bytes() + _ALLOWED_GROWTH

    def is_flooded(self) -> bool:
        if private_bytes() <= self._limit:
            return False
        _give_back()
        return private_bytes() > self._limit

    def start_afresh(self) -> None:
        """After the connections were dropped. What is still in use was not theirs."""
        _give_back()
        self._limit = private_bytes() + _ALLOWED_GROWTH


def keep_freed_memory() -> None:
    """For a program that owns its process. glibc would hand each picture's arrays back to the
    system, and faulting them in again costs a tenth of the time."""
    with contextlib.suppress(AttributeError):
        for parameter, size in ((_M_MMAP_THRESHOLD, 2**24), (_M_TRIM_THRESHOLD, 2**26)):
            ctypes.CDLL(None).mallopt(parameter, size)


def _give_back() -> None:
    with contextlib.suppress(AttributeError):  # glibc keeps small freed blocks unless asked
        ctypes.CDLL(None).malloc_trim(0)


def private_bytes(process: int | str = "self") -> int:
    """Resident, and not of a mapped file."""
    with contextlib.suppress(OSError):
        _, resident, shared, *_ = map(int, Path(f"/proc/{process}/statm").read_text().split())
        return (resident - shared) * mmap.PAGESIZE
    return 0
