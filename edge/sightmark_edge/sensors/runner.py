"""Keeping one device read, in a thread of its own, and reopening it when it fails."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from sightmark_edge.sensors.driver import Driver, without_password
from sightmark_protocol.errors import SightmarkError

_START_S = 5.0  # a camera or a microcontroller takes a while to give its first reading
_RETRY_S = 0.5
_STUCK_S = 45.0


class Runner:
    def __init__(self, driver: Driver, deliver: Callable[[Any], None]) -> None:
        self.driver, self._deliver = driver, deliver
        self.error: BaseException | None = None  # the latest, until a reading comes
        self.has_tried = threading.Event()  # it is open, or has failed to
        self._failure: str | None = None
        self._returned_s = time.monotonic()
        self._due_s = self._returned_s + max(_START_S, driver.stall_s)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"sightmark {driver}", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        """Known even while the thread is held in a library's call."""
        failure = self._failure or (self._silence if time.monotonic() > self._due_s else None)
        return failure and without_password(f"{self.driver}: {failure}")

    @property
    def is_stuck(self) -> bool:
        """Then only a new process can reopen it."""
        return time.monotonic() - self._returned_s > _STUCK_S

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.stop()
        self._thread.join(2)

    @property
    def _silence(self) -> str:
        return f"sends nothing; {self.driver.advice}"

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._failure = self._read()
            except Exception as error:  # a device's library may raise anything
                self.error, self._failure = error, cause_of(error)
            self._returned_s = time.monotonic()
            self.has_tried.set()
            self._stop.wait(_RETRY_S)

    def _read(self) -> str:
        stall_s = self.driver.stall_s
        self._due_s = time.monotonic() + max(_START_S, stall_s)
        with contextlib.closing(self.driver.read()) as readings:
            for reading in readings:
                self._returned_s = now_s = time.monotonic()
                if reading is not None:
                    self._deliver(reading)
                    self._failure, self.error, self._due_s = None, None, now_s + stall_s
                if not self.has_tried.is_set():
                    self.has_tried.set()
                if self._stop.is_set() or (now_s > self._due_s and self.driver.reopens):
                    return self._silence
        return "stopped sending"


def cause_of(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "permission denied; add this user to the device's group (video, dialout or plugdev)"
    if isinstance(error, ModuleNotFoundError):
        return f"needs the module {error.name}, which is not installed"
    if isinstance(error, OSError):
        return str(error.strerror or error).lower()
    return str(error) if isinstance(error, SightmarkError) else f"{type(error).__name__}: {error}"
