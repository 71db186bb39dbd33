"""Cutting one peer's connection by its descriptor. ZeroMQ has no call for that."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    """A copy of one of ZeroMQ's own sockets. Raises OSError if that has been closed."""
    copy = os.dup(descriptor)
    try:
        borrowed = socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise
    with borrowed:
        yield borrowed


def identity(descriptor: int) -> Any:
    with contextlib.suppress(OSError), _borrowed(descriptor) as link:
        return os.fstat(link.fileno()).st_ino, link.getpeername()
    return None


def cut(descriptor: int, link_identity: Any) -> None:
    """Unless the descriptor has been reused since its identity was taken."""
    if link_identity is not None and link_identity == identity(descriptor):
        with contextlib.suppress(OSError), _borrowed(descriptor) as link:
            link.shutdown(socket.SHUT_RDWR)
