"""A camera and its sensors as one live source."""

import contextlib
import dataclasses
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence

from sightmark_edge.events import DeviceState, Event, Frame, Located, Reading, Role
from sightmark_edge.sensors.driver import POLL_S, Driver, LazyFrame
from sightmark_edge.sensors.runner import Runner
from sightmark_edge.sensors.shedding import Governor
from sightmark_edge.source import Events
from sightmark_protocol.errors import PictureError, SightmarkError, SourceError

_MAX_WAITING = 20_000
_MAX_BAD_FRAMES = 10  # in a row
_REMIND_S = 1.0
_OPEN_S = 20.0


def live_events(drivers: Sequence[Driver], must_open: bool, hot_c: float) -> Events:
    """The first driver is the camera. Unless it `must_open`, it is waited for like the rest."""
    events = _events(drivers, must_open, hot_c)
    next(events)  # from here on, closing it stops the threads
    return events


def _events(drivers: Sequence[Driver], must_open: bool, hot_c: float) -> Events:
    with contextlib.closing(_Rig(drivers)) as rig:
        if must_open:
            rig.check_camera_opens()
        yield Located(None)
        governor = Governor(hot_c, time.monotonic())
        while True:
            newest, skipped = rig.newest_frame()
            started_s = time.monotonic()
            frame = rig.decoded(newest, skipped)
            yield from rig.news()
            if frame is not None:
                yield frame
                if shed := governor.note_frame(time.monotonic() - started_s, time.monotonic()):
                    yield shed


class _Rig:
    def __init__(self, drivers: Sequence[Driver]) -> None:
        self._arrived = threading.Condition()
        self._newest: Frame | LazyFrame | None = None
        self._skipped = self._bad_frames = 0
        self._bad_frame = ""
        self._readings: deque[Reading] = deque(maxlen=_MAX_WAITING)
        self._told: dict[Role, str | None] = {}
        self._located, self._reminded_s = Located(None), 0.0
        self._runners = [Runner(drivers[0], self._keep_frame)]
        self._runners += [Runner(driver, self._readings.append) for driver in drivers[1:]]

    def check_camera_opens(self) -> None:
        camera = self._runners[0]
        camera.has_tried.wait(_OPEN_S)
        if camera.error is not None and self._newest is None:
            is_plain = isinstance(camera.error, SourceError) or not isinstance(
                camera.error, SightmarkError
            )
            raise SourceError(camera.problem) if is_plain else camera.error

    def newest_frame(self) -> tuple[Frame | LazyFrame | None, int]:
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._newest is not None, POLL_S):
                return None, 0
            taken, self._newest, self._skipped = (self._newest, self._skipped), None, 0
        return taken

    def decoded(self, newest: Frame | LazyFrame | None, skipped: int) -> Frame | None:
        if newest is None:
            return None
        try:
            frame = newest if isinstance(newest, Frame) else newest()
        except PictureError as error:
            self._bad_frames, self._bad_frame = self._bad_frames + 1, str(error)
            return None
        skipped, self._bad_frames = skipped + self._bad_frames, 0
        return dataclasses.replace(frame, skipped=skipped) if skipped else frame

    def news(self) -> Iterator[Event]:
        for _ in range(len(self._readings)):
            reading = self._readings.popleft()
            if isinstance(reading, Located):
                yield from self._if_moved(reading)
            else:
                yield reading
        for runner in self._runners:
            role, problem = runner.driver.role, runner.problem
            if role == "camera":
                if runner.is_stuck:
                    raise SourceError(f"{runner.driver}: hangs, and cannot be reopened")
                if problem is None and self._bad_frames >= _MAX_BAD_FRAMES:
                    problem = f"{runner.driver}: sends {self._bad_frame}"
            # While no frames come, the reminder is what keeps the reader's loop turning.
            is_due = (
                role == "camera" and problem and time.monotonic() > self._reminded_s + _REMIND_S
            )
            if problem != self._told.get(role) or is_due:
                self._told[role], self._reminded_s = problem, time.monotonic()
                yield DeviceState(role, problem)
            if role == "position" and problem:
                yield from self._if_moved(Located(None))

    def close(self) -> None:
        for runner in self._runners:
            runner.stop()
        for runner in self._runners:
            runner.close()

    def _if_moved(self, located: Located) -> Iterator[Located]:
        if located != self._located:
            self._located = located
            yield located

    def _keep_frame(self, frame: Frame | LazyFrame) -> None:
        with self._arrived:
            self._skipped += self._newest is not None
            self._newest = frame
            self._arrived.notify()
