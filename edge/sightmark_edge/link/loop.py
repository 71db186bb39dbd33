"""A thread that owns some sockets, and that other threads can hand work to without waiting."""

import contextlib
import os
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

import zmq

from sightmark_protocol.endpoints import readable
from sightmark_protocol.errors import ArgumentError

_Item = TypeVar("_Item")


class Loop:
    """Calls `turn` over and over, and `finish` once, both in its own thread."""

    def __init__(
        self, name: str, turn: Callable[["Loop"], None], finish: Callable[[], None]
    ) -> None:
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._lock = threading.Lock()
        self._is_open, self._process = True, os.getpid()
        self._thread = threading.Thread(
            target=self._run, args=(turn, finish), name=name, daemon=True
        )
        self._thread.start()

    def hand_over(self, inbox: deque[_Item], item: _Item) -> bool:
        """False if the loop has ended."""
        if os.getpid() != self._process:  # the thread did not come along
            raise ArgumentError("a client or session cannot be used after a fork; make a new one")
        with self._lock:
            if self._is_open:
                inbox.append(item)
                self._ring()
            return self._is_open

    def wait(self, sockets: Iterable[zmq.Socket[bytes]], seconds: float) -> None:
        """Inside `turn`: until a socket is readable, or something is handed over."""
        if self._ear.fileno() in readable([self._ear.fileno(), *sockets], seconds):
            self._ear.recv(4096)

    def close(self) -> None:
        with self._lock:
            if self._is_open:
                self._is_open = False
                self._ring()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _ring(self) -> None:
        with contextlib.suppress(BlockingIOError):  # it has been rung enough
            self._bell.send(b"!")

    def _run(self, turn: Callable[["Loop"], None], finish: Callable[[], None]) -> None:
        try:
            while self._is_open:
                turn(self)
        finally:
            with self._lock:
                self._is_open = False
            finish()
            self._bell.close()
            self._ear.close()
