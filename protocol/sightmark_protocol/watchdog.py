"""Telling systemd, if that watches this process, that it is up and still going round."""

import contextlib
import os
import socket
import time

_PING_EVERY_S = 1.0


class Watchdog:
    def __init__(self) -> None:
        is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        name = os.environ.get("NOTIFY_SOCKET", "") * is_ours
        self._address = "\0" + name[1:] if name.startswith("@") else name
        self._pinged_s = -_PING_EVERY_S

    def ping(self) -> None:
        if self._address and time.monotonic() - self._pinged_s >= _PING_EVERY_S:
            self._pinged_s = time.monotonic()
            with (
                contextlib.suppress(OSError),
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
            ):
                systemd.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, self._address)
