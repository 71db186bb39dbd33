"""A camera that OpenCV can open, as a source."""

import contextlib
import queue
import threading
import time

import cv2

from sightmark_edge.events import Frame
from sightmark_edge.source import Events, Source
from sightmark_edge.traces.video import frame_rate
from sightmark_protocol.errors import SourceError

_STALL_S = 10


def open_camera(device: int | str) -> Source:
    """`device` is a camera's number, a device file or a stream's URL."""
    capture = cv2.VideoCapture(device)
    if not capture.isOpened():
        raise SourceError(f"camera {device}: cannot be opened; is it connected, and not in use?")
    return Source(_newest_frames(capture, device), frame_rate(capture), is_live=True)


def _newest_frames(capture: cv2.VideoCapture, device: int | str) -> Events:
    """Drivers queue frames, so a thread keeps draining them and a slow reader skips ahead."""
    newest: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
    stop = threading.Event()

    def drain() -> None:
        while not stop.is_set() and (read := capture.read())[0]:
            with contextlib.suppress(queue.Empty):
                newest.get_nowait()
            newest.put(Frame(time.monotonic_ns(), read[1]))
        capture.release()
        newest.put(None)

    thread = threading.Thread(target=drain, name="sightmark camera", daemon=True)
    thread.start()
    try:
        with contextlib.suppress(queue.Empty):
            while (frame := newest.get(timeout=_STALL_S)) is not None:
                yield frame
        raise SourceError(f"camera {device}: stopped sending frames")
    finally:
        stop.set()
        thread.join(1)
