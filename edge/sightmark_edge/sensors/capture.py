"""Cameras that OpenCV reads: V4L2 devices, and streams such as RTSP."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import cv2

from sightmark_edge.events import MILLISECOND, Frame
from sightmark_edge.sensors import images
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.driver import Camera, Readings
from sightmark_edge.settings_files import require
from sightmark_protocol.errors import SourceError

_MJPG = int.from_bytes(b"MJPG", "little")
_TIMEOUTS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 5000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 3000]


@dataclass(frozen=True)
class V4l2(Camera):
    """A USB camera, or any that has a /dev/video file. Off Linux, a number still works."""

    device: str = "0"
    size: tuple[int, int] | None = None
    fps: float | None = None
    format: str = "MJPG"  # asked for; a camera that lacks it keeps its own

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.format) == 4, 'format must have four letters, such as "MJPG" or "YUYV"')
        require(min(*(self.size or [1]), self.fps or 1) > 0, "size and fps must be positive")

    def read(self) -> Readings:
        with _released(self._opened()) as capture:
            is_jpeg = self._configure(capture)
            clock = Clock(may_be_ours=True)
            while (read := capture.read())[0]:
                t_ns = _stamp(capture, clock)
                yield (
                    functools.partial(images.frame_of, t_ns, read[1].tobytes())
                    if is_jpeg
                    else Frame(t_ns, read[1])
                )

    def _opened(self) -> cv2.VideoCapture:
        if sys.platform != "linux":
            return _checked(cv2.VideoCapture(int(self.device)), "is it connected, and not in use?")
        path = f"/dev/video{self.device}" if self.device.isdecimal() else self.device
        try:
            os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))  # OpenCV would not say why not
        except FileNotFoundError:
            raise SourceError("cannot be opened; is it connected?") from None
        return _checked(cv2.VideoCapture(path, cv2.CAP_V4L2), "is it a camera, and not in use?")

    def _configure(self, capture: cv2.VideoCapture) -> bool:
        """Returns whether frames will come as the camera's own JPEG."""
        capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(self.format.upper().encode(), "little"))
        if self.size is not None:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.size[1])
        if self.fps is not None:
            capture.set(cv2.CAP_PROP_FPS, self.fps)
        is_jpeg = sys.platform == "linux" and capture.get(cv2.CAP_PROP_FOURCC) == _MJPG
        return is_jpeg and bool(capture.set(cv2.CAP_PROP_CONVERT_RGB, 0))


@dataclass(frozen=True)
class Stream(Camera):
    """RTSP, or any other address that FFmpeg can play."""

    advice = "check its network"
    url: str

    def read(self) -> Readings:
        opened = cv2.VideoCapture(self.url, cv2.CAP_FFMPEG, _TIMEOUTS)
        with _released(_checked(opened, "is the address right, and the camera on?")) as capture:
            clock = Clock()
            while (read := capture.read())[0]:
                yield Frame(_stamp(capture, clock), read[1])


def _stamp(capture: cv2.VideoCapture, clock: Clock) -> int:
    own_ns, now_ns = capture.get(cv2.CAP_PROP_POS_MSEC) * MILLISECOND, time.monotonic_ns()
    return clock.stamp(own_ns, now_ns) if own_ns > 0 else now_ns


def _checked(capture: cv2.VideoCapture, question: str) -> cv2.VideoCapture:
    if not capture.isOpened():
        raise SourceError(f"cannot be opened; {question}")
    return capture


@contextlib.contextmanager
def _released(capture: cv2.VideoCapture) -> Iterator[cv2.VideoCapture]:
    try:
        yield capture
    finally:
        capture.release()
