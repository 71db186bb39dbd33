"""ZeroMQ keeps a message's parts until its last one, however many a peer sends. This notices."""

import contextlib
import ctypes
import mmap
from pathlib import Path

_ALLOWED_GROWTH = 384 * 2**20  # twice what the queue of requests may hold


class MemoryWatch:
    """It works on Linux; elsewhere it sees no growth."""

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


def _give_back() -> None:
    with contextlib.suppress(AttributeError):  # glibc keeps small freed blocks unless asked
        ctypes.CDLL(None).malloc_trim(0)


def private_bytes(process: int | str = "self") -> int:
    """Resident, and not of a mapped file."""
    with contextlib.suppress(OSError):
        _, resident, shared, *_ = map(int, Path(f"/proc/{process}/statm").read_text().split())
        return (resident - shared) * mmap.PAGESIZE
    return 0
