"""The live display. It draws in a thread of its own, and always the newest frame."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

from sightmark_edge.display import scene
from sightmark_edge.display.options import DisplayOptions
from sightmark_edge.display.page import Page
from sightmark_edge.display.scene import Card, Scene
from sightmark_edge.display.screen import Screen, has_screen
from sightmark_edge.display.view import View
from sightmark_edge.events import MILLISECOND, DeviceState, Event, Frame, Shed
from sightmark_edge.results import FrameResult, TrackedObject
from sightmark_edge.session import Session
from sightmark_protocol import geometry, pictures
from sightmark_protocol.errors import PictureError, SightmarkError
from sightmark_protocol.messages import ObjectDetails

_EVERY = (1, 2, 4)  # frames, by how much work is shed
_LEAD_NS = 16 * MILLISECOND  # until what is drawn now is seen
_MAX_PIXELS = 1280 * 720
_RETRY_S = 2.0

_Job = tuple[Frame | None, Sequence[TrackedObject], Card | None, tuple[str, ...]]


class Display:
    def __init__(self, session: Session, options: DisplayOptions, is_live: bool = True) -> None:
        self._session, self._options, self._is_live = session, options, is_live
        self.delays_ms: deque[float] = deque(maxlen=10_000)  # from capture until drawn
        is_screen = options.output == "screen" or (options.output == "auto" and has_screen(options))
        self._output = (Screen if is_screen else Page)(options, self._note_shown)
        self.place = self._output.place
        self._shed, self._frame_size = 0, (640, 480)
        self._asked: tuple[int, float, Future[ObjectDetails]] | None = None
        self._changed = threading.Condition()
        self._job: _Job | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="sightmark display", daemon=True)
        self._thread.start()

    def show(self, event: Event, result: FrameResult | None) -> None:
        """Give it each event that the session was fed, with what that returned."""
        if isinstance(event, Shed):
            self._shed = event.level
        elif isinstance(event, DeviceState) and event.role == "camera" and event.problem:
            self._hand_over((None, (), None, ("no camera",)))
        elif isinstance(event, Frame) and result and result.frame % _EVERY[self._shed] == 0:
            objects = result.objects
            if self._options.labels_only and self._is_live:  # the world seen through has no lag
                objects = self._session.predict(time.monotonic_ns() + _LEAD_NS)
            notices = ("no network",) if result.server_problem else ()
            self._hand_over((event, objects, self._card(result), notices))

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        self._output.close()

    def _card(self, result: FrameResult) -> Card | None:
        chosen = next((found for found in result.objects if found.track == result.selected), None)
        if chosen is None:
            self._asked = None
            return None
        if self._asked is None or self._asked[0] != chosen.track:
            self._asked = chosen.track, time.monotonic(), self._session.details(chosen.id)
        _, asked_s, details = self._asked
        with contextlib.suppress(SightmarkError):
            return Card.of(chosen, (details.done() and details.result().description) or "")
        if time.monotonic() - asked_s > _RETRY_S:
            self._asked = None
        return Card.of(chosen, "")

    def _hand_over(self, job: _Job) -> None:
        with self._changed:
            self._job = job
            self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._job or self._is_closed)
                job, self._job = self._job, None
            if job is None:
                return
            with contextlib.suppress(PictureError):  # its grey decoded, but its colour does not
                self._output.show(self._view(*job))

    def _view(
        self,
        frame: Frame | None,
        objects: Sequence[TrackedObject],
        card: Card | None,
        notices: tuple[str, ...],
    ) -> View:
        options = self._options
        if frame is not None:
            self._frame_size = geometry.size_of(frame.pixels)
        size = self._output.size or scene.turned(self._frame_size, options.camera_rotation)
        if options.size is None and options.display_from_camera is None:
            size = pictures.size_within(size, _MAX_PIXELS)  # the output enlarges it more cheaply
        mapping = scene.display_from_camera(self._frame_size, size, options)
        drawn = Scene(size, scene.marks_of(objects, size, mapping), card, notices)
        return View(
            drawn, frame.t_ns if frame else None, None if options.labels_only else frame, mapping
        )

    def _note_shown(self, view: View) -> None:
        if self._is_live and view.captured_ns is not None:
            self.delays_ms.append((time.monotonic_ns() - view.captured_ns) / MILLISECOND)
